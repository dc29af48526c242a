"""Reads a run's folder."""

import itertools
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from jswarm.core.errors import InputError

TWIN_FOLDER = "non_private"
"""Where, inside a private run's folder, its paired run is kept."""

ENERGY_PARTS = ["flight_j", "transit_j", "training_j", "upload_j", "aggregation_j", "broadcast_j"]
TIME_PARTS = ["training_s", "upload_s", "aggregation_s", "broadcast_s", "waiting_s"]

_ROUND_COLUMNS = ["round", "test_accuracy", "time_s", "energy_j", *ENERGY_PARTS, *TIME_PARTS]
_ROUND_COLUMNS += ["classes_covered", "class_distance", "selected_power_w", "available"]
_UAV_COLUMNS = ["round", "uav", "x_m", "y_m", "leader", "available", "selected", "aggregated"]
_UAV_COLUMNS += ["uplink_bps", "battery"]


class Tables(NamedTuple):
    config: dict[str, Any]
    summary: dict[str, Any]
    rounds: pd.DataFrame
    uavs: pd.DataFrame
    partition: pd.DataFrame


def read_run(folder: Path) -> Tables:
    """The rounds that a run's summary covers, also while the run goes on."""
    if not (folder / "rounds.csv").is_file():
        raise InputError(f"{folder} holds no rounds.csv: give the folder of a run that has begun.")
    config = _read_json(
        folder / "config.json", ["uavs", "election", "battery", "privacy", "selection"]
    )
    summary = _read_json(folder / "summary.json", ["status", "rounds", "time_s", "energy_j"])
    rounds = _read_csv(folder / "rounds.csv", _ROUND_COLUMNS, summary["rounds"])
    rows = summary["rounds"] * config["uavs"]
    uavs = _read_csv(folder / "uavs.csv", _UAV_COLUMNS, rows, _is_read)
    partition = _read_csv(folder / "partition.csv", ["uav", "class_0"], config["uavs"])
    return Tables(config, summary, rounds, uavs, partition)


def read_twin(folder: Path, run: Tables, reference: Path | None) -> Tables | None:
    """The run to compare a private one with: `reference`, or else its own twin if it has one."""
    path = reference or folder / TWIN_FOLDER
    if reference is None and not all(
        (path / name).is_file() for name in ("rounds.csv", "summary.json")
    ):
        return None
    twin = read_run(path)
    if run.config["privacy"]["name"] == "none" or twin.config["privacy"]["name"] != "none":
        raise InputError(f"To compare them, {folder} must be private, and {path} must not.")
    ours, theirs = (_compared(item.config) for item in (run, twin))
    if differing := sorted(key for key in ours | theirs if ours.get(key) != theirs.get(key)):
        raise InputError(f"{path} is no twin of {folder}: they differ in {', '.join(differing)}.")
    return twin


def _compared(config: dict[str, Any]) -> dict[str, Any]:
    """A config as dotted keys, less those in which twins may differ."""
    flat: dict[Any, Any] = pd.json_normalize(config).iloc[0].to_dict()
    if flat.get("rates.source") == "auto":
        flat["rates.source"] = "raw" if flat["privacy.name"] == "none" else "public"
    free = "privacy.", "rounds", "planned_rounds", "paired", "data.path", "data.url"
    return {key: value for key, value in flat.items() if not key.startswith(free)}


def _is_read(column: str) -> bool:
    optional = "epsilon", "gradient_epsilon", "clipped_share", "firing_rate", "rate_change"
    return column in _UAV_COLUMNS or column.startswith(optional)


def _read_json(path: Path, keys: list[str]) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', error)}.") from error
    if not isinstance(content, dict) or not all(key in content for key in keys):
        raise InputError(f"{path} is not as a run writes it: it needs {', '.join(keys)}.")
    return content


def _read_csv(
    path: Path, columns: list[str], rows: int, wanted: Callable[[str], bool] = bool
) -> pd.DataFrame:
    """A table that starts with `columns[0]`, also after a spreadsheet has saved it its own way."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            header = re.compile(rf'\s*"?{columns[0]}"?\s*?([,;\t])', re.IGNORECASE)
            starts = enumerate(map(header.match, itertools.islice(file, 20)))
            line, separator = next(((i, m[1]) for i, m in starts if m), (0, ","))
        frame = pd.read_csv(
            path,
            sep=separator,
            skiprows=line,
            skipinitialspace=True,
            index_col=False,
            usecols=lambda name: wanted(_plain(name)),
        )
        frame = frame.rename(columns=_plain).dropna(how="all").reset_index(drop=True)[:rows]
        if missing := [name for name in columns if name not in frame]:
            raise ValueError(f"it has no column {missing[0]}")
        frame = frame.astype(
            {name: float for name in frame.columns if name in columns or _is_read(name)}
        )
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', error)}.") from error
    if len(frame) < rows or not frame[columns[0]].is_monotonic_increasing:
        raise InputError(f"{path} should have {rows:,} rows, in order of {columns[0]}.")
    return frame


def _plain(column: Any) -> str:
    return str(column).strip().lower()
