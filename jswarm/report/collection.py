"""`load`: every run under a folder, as tidy tables."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jswarm.core.errors import InputError
from jswarm.core.keys import Settings, flatten
from jswarm.report.csv_files import read_tables
from jswarm.report.reading import ERROR_FILE, read_error, read_json


class Results(NamedTuple):
    """`rounds` and `uavs` start with `run`, and with the settings in which the runs differ."""

    runs: pd.DataFrame  # a row for each: its folder as `run`, its summary, and every setting
    rounds: pd.DataFrame  # the rows of each rounds.csv
    uavs: pd.DataFrame  # the rows of each uavs.csv


def load(folder: str | Path, uavs: bool = True) -> Results:
    """Reads a run, or every run at any depth under a folder, also while they go on.

    The table of UAVs is by far the largest, and is left empty unless `uavs`.
    """
    return load_with_keys(Path(folder).expanduser(), uavs)[0]


def load_with_keys(
    root: Path, uavs: bool, only: list[Path] | None = None
) -> tuple[Results, list[str]]:
    """Those tables, for all runs or `only` some, and the keys of the settings that differ."""
    folders = only or list(_run_folders(root))
    if not folders:
        raise InputError(
            f"{root} holds no run: give the folder of a run or a sweep that has begun."
        )
    configs = [_config(path) for path in folders]
    keys = _differing(configs)
    configs, folders = _in_order(configs, folders, keys)
    runs = pd.DataFrame(
        {"run": path.relative_to(root).as_posix()}
        | {key: config.get(key) for key in keys}
        | _outcome(path)
        | config
        for path, config in zip(folders, configs, strict=True)
    )
    labels = runs[["run", *keys]].apply(
        lambda x: x if x.dtype.kind in "biuf" else x.astype("category")
    )

    def table(name: str, first: list[str], counts: np.ndarray) -> pd.DataFrame:
        rows = {path / name: n for path, n in zip(folders, counts.tolist(), strict=True) if n}
        frame = read_tables(rows, first) if rows else pd.DataFrame(columns=first)
        own = labels.take(np.repeat(np.arange(len(runs)), counts)).reset_index(drop=True)
        return pd.concat([own.drop(columns=frame.columns, errors="ignore"), frame], axis=1)

    done = runs["rounds_done"].to_numpy()
    rounds = table("rounds.csv", ["round", "test_accuracy", "time_s", "energy_j"], done)
    per_uav = table("uavs.csv", ["round", "uav"], done * runs["uavs"].to_numpy() * uavs)
    return Results(runs, rounds, per_uav), keys


def _run_folders(root: Path) -> Iterator[Path]:
    for folder, inner, files in os.walk(root):
        inner[:] = sorted(name for name in inner if not name.startswith("."))
        if "config.json" in files and {"rounds.csv", "partition.csv", ERROR_FILE} & {*files}:
            yield Path(folder)


def _config(folder: Path) -> Settings:
    flat = flatten(read_json(folder / "config.json", ["uavs", "seed"]))
    return {key: tuple(value) if isinstance(value, list) else value for key, value in flat.items()}


def _outcome(folder: Path) -> dict[str, Any]:
    """A run's summary. It is written after the tables, which therefore have all its rounds."""
    summary: dict[str, Any] = {"status": "running", "rounds": 0}
    if (folder / "summary.json").exists():
        summary = flatten(read_json(folder / "summary.json", ["status", "rounds"]))
    outcome = {"status": summary["status"], "rounds_done": summary.pop("rounds"), "error": None}
    if (error := read_error(folder)) is not None:
        outcome |= {"status": "failed", "error": error}
    numbers = "test_accuracy", "time_s", "energy_j", "epsilon"
    summary |= {name: np.nan for name in numbers if summary.get(name) is None}
    return outcome | summary | outcome


def _differing(configs: list[Settings]) -> list[str]:
    """The keys that have two values, among the runs that have them."""
    values: dict[str, set[Any]] = {}
    for config in configs:
        for key, value in config.items():
            values.setdefault(key, set()).add(value)
    return [key for key, seen in values.items() if len(seen) > 1]


def _in_order(
    configs: list[Settings], folders: list[Path], keys: list[str]
) -> tuple[list[Settings], list[Path]]:
    """Sorted by the differing settings, with the seed last."""
    keys = sorted(keys, key=lambda key: key == "seed")
    ranks = [[(type(c.get(key)).__name__, c.get(key) or 0) for key in keys] for c in configs]
    order = sorted(range(len(configs)), key=ranks.__getitem__)
    return [configs[i] for i in order], [folders[i] for i in order]
