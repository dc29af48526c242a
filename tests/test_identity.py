"""Which edits to a user's code make a run another run."""

import importlib
import sys
import types

import pytest

import jswarm
from jswarm.runs.storage import own_code
from tests import helpers

RULE = """
import functools
import jax
import jswarm
from mine_helpers import shift

BACK = 1
TABLE = {"a": jax.numpy.array([1, 2])}


@jax.jit
def last(present):
    return len(present) - BACK + shift() + 0 * TABLE["a"][0]


def unrelated():
    return 1


@jswarm.component
class Last(jswarm.swarm.Election):
    'Elects the last.'

    patience: float = 1.0

    def elect(self, key, state, ballot, offset=0):
        return last(ballot.present) - 0 + offset, state
"""
HELPERS = "def shift():\n    return 0\n"


@pytest.fixture
def digest_of(tmp_path, monkeypatch):
    """Of the rule in those modules, freshly saved and imported."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def digest(old="", new=""):
        for name, text in (("mine_helpers", HELPERS), ("mine", RULE)):
            (tmp_path / f"{name}.py").write_text(text.replace(old, new) if old else text)
            monkeypatch.delitem(sys.modules, name, raising=False)
        importlib.invalidate_caches()
        return own_code.digest(importlib.import_module("mine").Last)

    yield digest
    del sys.modules["mine"], sys.modules["mine_helpers"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("import jax\n", "import jax  # For jit.\n\n\n"),
        ("'Elects the last.'", "'Elects the highest index.'"),
        ("        return last(", "        'Why not.'\n        return  last(\n"),
        ("return 1", "return 2"),
    ],
)
def test_comments_layout_and_unrelated_code_change_nothing(digest_of, old, new):
    assert old in RULE
    assert digest_of() == digest_of(old, new)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("BACK = 1", "BACK = 2"),
        ("- 0 + offset", "- 1 + offset"),
        ("offset=0", "offset=1"),
        ("- BACK", "+ BACK"),
        ("[1, 2]", "[1, 3]"),
        ("patience: float = 1.0", "patience: float = 2.0"),
        ("return 0", "return -1"),
    ],
)
def test_whatever_the_class_reaches_counts(digest_of, old, new):
    assert digest_of() != digest_of(old, new)


@pytest.mark.heavy
def test_a_constant_edited_in_a_notebook_makes_another_run(tmp_path, monkeypatch):
    cell = """
@jswarm.component
class Last(jswarm.swarm.Election):
    def elect(self, key, state, ballot):
        return len(ballot.present) - int({:.1f}), state
"""
    monkeypatch.chdir(tmp_path)
    notebook = types.ModuleType("notebook")
    monkeypatch.setitem(sys.modules, "notebook", notebook)

    def run(back):
        exec("import jswarm" + cell.format(back), vars(notebook))
        swept = jswarm.sweep(helpers.FLIGHT, {"election": [notebook.Last()]})
        return swept.folder / swept.points.run[0]

    first, second, again = map(run, (1, 2, 1))
    assert first == again
    assert [jswarm.load(x).rounds.leader[0] for x in (first, second)] == [7, 6]


def test_a_library_installed_on_the_python_path_is_known_by_name_alone(digest_of, tmp_path):
    (record := tmp_path / "helpers-1.0.dist-info" / "RECORD").parent.mkdir()
    record.write_text("mine_helpers.py,,\n")
    own_code._is_library.cache_clear()
    assert digest_of() == digest_of("def shift():\n    return 0", "def shift():\n    return 1")
    own_code._is_library.cache_clear()
