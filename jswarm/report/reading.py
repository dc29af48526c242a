"""Reads a run's folder."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from jswarm.core.errors import InputError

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
    config = _read_json(folder / "config.json", ["uavs", "election", "battery"])
    summary = _read_json(folder / "summary.json", ["status", "rounds", "time_s", "energy_j"])
    rounds = _read_csv(folder / "rounds.csv", _ROUND_COLUMNS, summary["rounds"])
    rows = summary["rounds"] * config["uavs"]
    uavs = _read_csv(folder / "uavs.csv", _UAV_COLUMNS, rows, usecols=_UAV_COLUMNS.__contains__)
    partition = _read_csv(folder / "partition.csv", ["uav", "class_0"], config["uavs"])
    return Tables(config, summary, rounds, uavs, partition)


def _read_json(path: Path, keys: list[str]) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', error)}.") from error
    if not isinstance(content, dict) or not all(key in content for key in keys):
        raise InputError(f"{path} is not as a run writes it: it needs {', '.join(keys)}.")
    return content


def _read_csv(path: Path, columns: list[str], rows: int, **options: Any) -> pd.DataFrame:
    advice = "It must be as the run wrote it: plain commas, numbers and one header line."
    try:
        frame = pd.read_csv(path, nrows=rows, dtype=float, index_col=False, **options)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except ValueError as error:
        raise InputError(f"Cannot read {path}: {str(error)[:100].strip()}. {advice}") from error
    if missing := [name for name in columns if name not in frame]:
        raise InputError(f"{path} has no column {missing[0]}. {advice}")
    if len(frame) < rows or not frame[columns[0]].is_monotonic_increasing:
        raise InputError(f"{path} should have {rows:,} rows, in order of {columns[0]}. {advice}")
    return frame
