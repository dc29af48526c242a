"""Reads a run's folder."""

from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from jswarm.core.errors import InputError
from jswarm.core.run_format import read_json
from jswarm.report.csv_files import read_tables

ENERGY_PARTS = ["flight_j", "transit_j", "training_j", "upload_j", "aggregation_j", "broadcast_j"]
TIME_PARTS = ["training_s", "upload_s", "aggregation_s", "broadcast_s", "waiting_s"]

_ROUND_COLUMNS = ["round", "test_accuracy", "time_s", "energy_j", *ENERGY_PARTS, *TIME_PARTS]
_ROUND_COLUMNS += ["classes_covered", "class_distance", "selected_power_w", "available"]
_UAV_COLUMNS = ["round", "uav", "x_m", "y_m", "leader", "available", "selected", "aggregated"]
_UAV_COLUMNS += ["uplink_bps", "battery"]
_LINK_COLUMNS = ["round", "sender", "receiver", "arrived", "rate_bps"]


class RunTables(NamedTuple):
    config: dict[str, Any]
    summary: dict[str, Any]
    rounds: pd.DataFrame
    uavs: pd.DataFrame
    partition: pd.DataFrame
    links: pd.DataFrame | None = None


def read_run(folder: Path) -> RunTables:
    """The rounds that a run's summary covers, also while the run goes on."""
    if not (folder / "rounds.csv").is_file():
        raise InputError(f"{folder} holds no rounds.csv: give the folder of a run that has begun.")
    config = read_json(
        folder / "config.json", ["uavs", "election", "battery", "privacy", "selection"]
    )
    summary = read_json(folder / "summary.json", ["status", "rounds", "time_s", "energy_j"])
    rounds = read_tables({folder / "rounds.csv": summary["rounds"]}, _ROUND_COLUMNS)
    nodes = config["uavs"] + config.get("ground", {}).get("devices", 0)
    uavs = read_tables({folder / "uavs.csv": summary["rounds"] * nodes}, _UAV_COLUMNS, _is_read)
    partition = read_tables({folder / "partition.csv": nodes}, ["uav", "class_0"])
    links = None
    if "links" in summary:
        links = read_tables({folder / "links.csv": summary["links"]}, _LINK_COLUMNS)
    return RunTables(config, summary, rounds, uavs, partition, links)


def _is_read(column: str) -> bool:
    optional = "epsilon", "gradient_epsilon", "clipped_share", "firing_rate", "rate_change"
    return column in (*_UAV_COLUMNS, "head", "on_ground") or column.startswith(optional)
