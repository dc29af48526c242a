"""`load`: every run under a folder, as tidy tables."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jswarm.core.errors import InputError
from jswarm.core.run_format import ENDED_WELL, ERROR_FILE, read_error, read_json
from jswarm.core.settings import Settings, flatten
from jswarm.report.csv_files import read_tables
from jswarm.report.grouping import differing, group
from jswarm.report.provenance import Provenance


class Results(NamedTuple):
    """`rounds` and `uavs` start with `run`, and the settings and versions that differ."""

    runs: pd.DataFrame  # a row for each: its folder as `run`, its `method`, summary and settings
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
    """Those tables, for all runs or `only` some, and the keys that tell their methods apart."""
    folders = only or list(_run_folders(root))
    if not folders:
        raise InputError(
            f"{root} holds no run: give the folder of a run or a sweep that has begun."
        )
    summaries = [_summary(path) for path in folders]
    stored = [
        Provenance.of(path, read_json(path / "config.json", ["uavs", "seed"]), summary)
        for path, summary in zip(folders, summaries, strict=True)
    ]
    grouping = group(stored)
    configs = [run.config | own for run, own in zip(stored, grouping.versions, strict=True)]
    keys = list(dict.fromkeys([*differing(configs), *(k for x in grouping.versions for k in x)]))
    order = _order(configs, keys)
    folders, methods = [folders[i] for i in order], pd.Series(grouping.methods)[order]
    runs = pd.DataFrame(
        {"run": path.relative_to(root).as_posix()}
        | {key: configs[i].get(key) for key in keys}
        | {"method": method}
        | _outcome(path, summaries[i])
        | {"horizon": stored[i].horizon}
        | configs[i]
        for i, path, method in zip(order, folders, methods.factorize()[0], strict=True)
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
    _share_final_scores(runs, rounds)
    nodes = np.array([configs[i]["uavs"] + configs[i].get("ground.devices", 0) for i in order])
    per_uav = table("uavs.csv", ["round", "uav"], done * nodes * uavs)
    return Results(runs, rounds, per_uav), grouping.keys


def _run_folders(root: Path) -> Iterator[Path]:
    for folder, inner, files in os.walk(root):
        inner[:] = sorted(name for name in inner if not name.startswith("."))
        if "config.json" in files and {"rounds.csv", "partition.csv", ERROR_FILE} & {*files}:
            yield Path(folder)


def _summary(folder: Path) -> dict[str, Any]:
    """It is written after the tables, which therefore have all its rounds."""
    if not (folder / "summary.json").exists():
        return {"status": "running", "rounds": 0}
    return read_json(folder / "summary.json", ["status", "rounds"])


def _outcome(folder: Path, summary: dict[str, Any]) -> dict[str, Any]:
    summary = flatten({k: x for k, x in summary.items() if k not in ("identity", "sources")})
    outcome = {"status": summary["status"], "rounds_done": summary.pop("rounds"), "error": None}
    if (error := read_error(folder)) is not None:
        outcome |= {"status": "failed", "error": error}
    numbers = "test_accuracy", "validation_accuracy", "time_s", "energy_j", "epsilon"
    summary |= {name: np.nan for name in numbers if summary.get(name) is None}
    return outcome | summary | outcome


def _share_final_scores(runs: pd.DataFrame, rounds: pd.DataFrame) -> None:
    """Fills in each of a run's summary and its last row from the other, where only one has a score.

    The final model is always scored, but its row has that score only if one was due.
    """
    ended = runs.index[runs["status"].isin(ENDED_WELL) & (runs["rounds_done"] > 0)]
    last_rows = runs["rounds_done"].cumsum()[ended].to_numpy() - 1
    for name in ("test_accuracy", "validation_accuracy"):
        in_table = rounds.reindex(index=last_rows, columns=[name])[name].set_axis(ended)
        final = in_table.astype(float).fillna(runs.loc[ended, name])
        if final.notna().any():
            runs.loc[ended, name] = rounds.loc[last_rows, name] = final.to_numpy()


def _order(configs: list[Settings], keys: list[str]) -> list[int]:
    """By the differing settings, with the seed last."""
    keys = sorted(keys, key=lambda key: key == "seed")
    ranks = [[(type(c.get(key)).__name__, c.get(key) or 0) for key in keys] for c in configs]
    return sorted(range(len(configs)), key=ranks.__getitem__)
