"""Records as the rows of a run's tables."""

from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd

from jswarm.data import Partition
from jswarm.simulation import Record


class Totals(NamedTuple):
    """Sums over the rounds so far, in float64."""

    rounds: int = 0
    skipped: int = 0
    time_s: float = 0.0
    energy_j: float = 0.0
    available_s: float = 0.0  # time weighted by the share of the swarm available

    def add(self, record: Record) -> "Totals":
        duration_s, energy_j = _increments(record)
        return Totals(
            self.rounds + 1,
            self.skipped + int(record.skipped),
            self.time_s + duration_s,
            self.energy_j + energy_j,
            self.available_s + duration_s * float(np.mean(record.uavs.available)),
        )


def _increments(record: Record) -> tuple[float, float]:
    duration_s = np.sum(record.durations, dtype=np.float64)
    return float(duration_s), float(np.sum(record.ledger, dtype=np.float64))


def partition_csv(partition: Partition, extra: dict[str, np.ndarray]) -> str:
    """How many examples of each class each UAV holds, and any `extra` columns."""
    frame = pd.DataFrame(np.asarray(partition.class_counts)).add_prefix("class_")
    frame.insert(0, "examples", np.asarray(partition.size))
    return frame.assign(**extra).to_csv(index_label="uav", lineterminator="\n")


class Round(NamedTuple):
    """A finished round, with what the host adds to its record."""

    record: Record
    totals: Totals  # at its end
    epsilons: dict[str, np.ndarray]  # by column, `[K]` each


def tabulate(rounds: list[Round]) -> dict[str, pd.DataFrame]:
    """The rows of each file for some rounds."""
    parts = [(item.record, item.epsilons) for item in rounds]
    records, epsilons = jax.tree.map(lambda *leaves: np.stack(leaves), *parts)
    return {
        "rounds.csv": _round_rows(records, epsilons, rounds),
        "uavs.csv": _uav_rows(records, epsilons),
    }


def _round_rows(records: Any, epsilons: dict[str, np.ndarray], rounds: list[Round]) -> pd.DataFrame:
    duration_s, energy_j = zip(*(_increments(item.record) for item in rounds), strict=True)
    test, validation, uavs = records.test, records.validation, records.uavs
    columns = {
        "round": records.round,
        "test_accuracy": test.accuracy if test else np.nan,
        "time_s": [item.totals.time_s for item in rounds],
        "energy_j": [item.totals.energy_j for item in rounds],
        "leader": pd.Series(records.leader, dtype="Int32").where(records.leader >= 0),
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
    columns |= {"round_time_s": duration_s, **records.durations._asdict()}
    columns["round_energy_j"] = energy_j
    columns |= {name: x.sum(1, dtype=np.float64) for name, x in records.ledger._asdict().items()}
    return _frame(columns | records.metrics | (test.activity if test else {}))


def _uav_rows(records: Any, epsilons: dict[str, np.ndarray]) -> pd.DataFrame:
    fields = records.uavs._asdict()
    metrics = fields.pop("metrics")
    x_m, y_m, z_m = np.moveaxis(fields.pop("position_m"), -1, 0)
    round_, uav = np.meshgrid(records.round, np.arange(x_m.shape[1]), indexing="ij")
    columns = {"round": round_, "uav": uav, "x_m": x_m, "y_m": y_m, "z_m": z_m}
    columns |= {"leader": uav == records.leader[:, None], **fields}
    columns |= {"round_energy_j": records.ledger.total_j, **records.ledger._asdict()}
    return _frame({name: values.ravel() for name, values in (columns | epsilons | metrics).items()})


def _frame(columns: dict[str, Any]) -> pd.DataFrame:
    frame = pd.DataFrame(columns)
    return frame.astype(dict.fromkeys(frame.select_dtypes(bool).columns, np.int8))
