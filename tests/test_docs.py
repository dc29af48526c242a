"""The examples in docstrings and in the manual run as written."""

import doctest
import importlib
import pkgutil
import re

import pytest

import jswarm
from jswarm.cli.listing import reference
from tests import helpers

MODULES = [module.name for module in pkgutil.walk_packages(jswarm.__path__, "jswarm.")]
PAGES = [helpers.ROOT / "README.md", *sorted((helpers.ROOT / "docs").glob("*.md"))]
PAGES += sorted((helpers.ROOT / "results").rglob("*.md"))


def test_docstrings():
    results = [doctest.testmod(importlib.import_module(name)) for name in MODULES]
    assert sum(result.attempted for result in results) > 0
    assert not any(result.failed for result in results)


def test_every_public_name_has_a_docstring_that_says_more_than_its_name():
    for package in (jswarm, *(getattr(jswarm, name) for name in jswarm._PACKAGES)):
        for name in set(package.__all__) - {"Variables"}:
            assert len((getattr(package, name).__doc__ or "").split()) > 7, name
    assert "count: How many" in jswarm.federated.Oort.__doc__


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
@pytest.mark.heavy
def test_a_pages_code_runs_and_its_links_lead_somewhere(page, tmp_path, monkeypatch):
    text = page.read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    if page.name != "walkthroughs.md":  # Which tests/test_install.py runs.
        blocks = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
        exec("\n".join(blocks), {"__name__": __name__})
    for target in re.findall(r"\]\((?!http|#)([^)#]+)", text):
        assert (page.parent / target).exists(), target


def test_the_page_of_settings_is_what_the_components_declare():
    page = (helpers.ROOT / "docs" / "settings.md").read_text(encoding="utf-8")
    assert page == reference() + "\n", "Run: jswarm list --markdown > docs/settings.md"
