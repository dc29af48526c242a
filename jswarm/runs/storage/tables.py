"""Records as the rows of a run's tables."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jswarm.core.metrics import join_columns
from jswarm.data import Partition

Columns = dict[str, Any]


class Totals(NamedTuple):
    """Sums over the rounds so far, in float64."""

    rounds: int = 0
    skipped: int = 0
    time_s: float = 0.0
    energy_j: float = 0.0
    available_s: float = 0.0  # time weighted by the share of the swarm available
    links: int = 0  # rows of links.csv


def partition_csv(partition: Partition, extra: Columns) -> str:
    """How many examples of each class each UAV holds, and any `extra` columns."""
    columns = {"uav": np.arange(len(partition.size)), "examples": partition.size}
    if partition.held_out is not None:
        columns["held_out"] = partition.held_out
    columns |= {f"class_{i}": counts for i, counts in enumerate(partition.class_counts.T)}
    return _frame(columns | extra).to_csv(index=False, lineterminator="\n")


def tabulate(
    records: Any, epsilons: Columns, before: Totals
) -> tuple[Totals, dict[str, pd.DataFrame]]:
    """The new totals and each file's new rows, from a `Record` with a row for each round."""
    parts_j = {name: _row_sums(x) for name, x in records.ledger._asdict().items()}
    duration_s = _row_sums(np.column_stack(records.durations))
    energy_j = _row_sums(np.column_stack(list(parts_j.values())))
    flies = np.logical_not(records.uavs.metrics.get("on_ground", False))
    available_s = duration_s * records.uavs.available.mean(1, where=flies)
    ones = np.ones_like(records.round)
    links = 0 * ones if records.transfers is None else records.transfers.used.sum(1)
    increments = ones, records.skipped, duration_s, energy_j, available_s, links
    running = Totals._make(
        np.concatenate([[a], b]).cumsum()[1:] for a, b in zip(before, increments, strict=True)
    )
    spent = {"round_time_s": duration_s, **records.durations._asdict()}
    spent |= {"round_energy_j": energy_j, **parts_j}
    tables = {
        "rounds.csv": _round_rows(records, epsilons, running, spent),
        "uavs.csv": _uav_rows(records, epsilons),
    }
    if records.transfers is not None:
        tables["links.csv"] = _link_rows(records)
    return Totals._make(np.asarray(column)[-1].item() for column in running), tables


def _row_sums(rows: np.ndarray) -> np.ndarray:
    # In one layout, so that a row's sum does not depend on the rows that it was saved with.
    return np.ascontiguousarray(rows, np.float64).sum(1)


def _round_rows(records: Any, epsilons: Columns, running: Totals, spent: Columns) -> pd.DataFrame:
    test, validation, uavs = records.test, records.validation, records.uavs
    columns = {
        "round": records.round,
        "test_accuracy": test.accuracy if test else np.nan,
        "time_s": running.time_s,
        "energy_j": running.energy_j,
        "leader": pd.arrays.IntegerArray(records.leader, records.leader < 0),
        "available": uavs.available.sum(1),
        "selected": uavs.selected.sum(1),
        "trained": uavs.trained.sum(1),
        "aggregated": uavs.aggregated.sum(1),
        "skipped": records.skipped,
        "epsilon": np.nan,
        "test_loss": test.loss if test else np.nan,
    }
    columns |= {name: values.max(1) for name, values in epsilons.items()}
    if validation:
        columns |= {"validation_accuracy": validation.accuracy, "validation_loss": validation.loss}
    return _frame(join_columns(columns, spent, records.metrics, test and test.activity))


def _uav_rows(records: Any, epsilons: Columns) -> pd.DataFrame:
    fields = records.uavs._asdict()
    metrics = fields.pop("metrics")
    x_m, y_m, z_m = np.moveaxis(fields.pop("position_m"), -1, 0)
    round_, uav = np.meshgrid(records.round, np.arange(x_m.shape[1]), indexing="ij")
    columns = {"round": round_, "uav": uav, "x_m": x_m, "y_m": y_m, "z_m": z_m}
    columns |= {"leader": uav == records.leader[:, None], **fields}
    columns |= {"round_energy_j": records.ledger.total_j, **records.ledger._asdict()}
    columns = join_columns(columns, epsilons, metrics)
    return _frame({name: values.ravel() for name, values in columns.items()})


def _link_rows(records: Any) -> pd.DataFrame:
    columns = records.transfers._asdict()
    used = columns.pop("used")
    columns = {"round": np.broadcast_to(records.round[:, None], used.shape)} | columns
    return _frame({name: values[used] for name, values in columns.items()})


def _frame(columns: Columns) -> pd.DataFrame:
    flags = {k: v.astype(np.int8) for k, v in columns.items() if getattr(v, "dtype", 0) == np.bool_}
    return pd.DataFrame(columns | flags, copy=False)
