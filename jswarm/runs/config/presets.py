"""Finds and runs config files: the presets, and the user's own."""

import ast
import itertools
import runpy
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jswarm.core.errors import InputError, suggest
from jswarm.core.run_format import read_json

DEFAULT = "quickstart"
MAX_POINTS = 100_000


def presets() -> dict[str, Path]:
    """Each preset's file, by name."""
    package = Path(__file__).parents[2]
    # A wheel holds them inside the package, and a checkout beside it.
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.py"))}


def label(config: Any) -> str:
    """The first word of a new folder's name."""
    return Path(config).stem if isinstance(config, str | Path) else "run"


def headline(path: Path) -> str:
    """The first line of a config file's docstring."""
    return (ast.get_docstring(ast.parse(path.read_bytes())) or "").partition("\n")[0]


def read(source: str | Path) -> Any:
    """The config of a preset, of a Python file with a `get_config()`, or in a JSON file."""
    return read_with_sweep(source, wanted=False)[0]


def read_with_sweep(source: str | Path, wanted: bool = True) -> tuple[Any, Any]:
    """That config, and what the file's `get_sweep()` returns, if it has one."""
    path = presets().get(str(source), Path(source).expanduser())
    if path.suffix.lower() == ".json":
        return read_json(path, []), None
    if path.suffix.lower() != ".py":
        hint = suggest(source, presets())
        raise InputError(f"{str(source)!r} is neither a preset nor a .py or .json file. {hint}")
    if not path.is_file():
        raise InputError(f"There is no config file {path}.")
    try:
        names = runpy.run_path(str(path))
        config = names["get_config"]() if callable(names.get("get_config")) else None
        sweep = names["get_sweep"]() if wanted and "get_sweep" in names else None
        if isinstance(sweep, Iterator):  # Its faults too should name their line.
            sweep = list(itertools.islice(sweep, MAX_POINTS + 1))
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        line = "".join([f", line {f.lineno}" for f in frames if f.filename == str(path)][-1:])
        raise InputError(f"{path}{line}: {type(error).__name__}: {error}") from error
    if not hasattr(config, "items"):
        raise InputError(f"{path} must define get_config(), returning a ConfigDict or a dict.")
    return config, sweep
