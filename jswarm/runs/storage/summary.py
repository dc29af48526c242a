"""`summary.json`: where a run stands, and what it ran on."""

import functools
import importlib.metadata
import platform
from typing import Any, NamedTuple

import jax
import numpy as np

from jswarm.federated import Scores
from jswarm.runs.storage.tables import Totals


class LastScores(NamedTuple):
    """Of the last model that was scored. Each is None if there is none."""

    accuracy: float | None
    validation_accuracy: float | None
    silent_layers: str | None

    def after(self, test: Scores | None, validation: Scores | None) -> LastScores:
        """Given further scores, with a row for each round, and NaN in those that have none."""
        if (
            test is None
            or not (scored := np.flatnonzero(~np.isnan(np.asarray(test.accuracy)))).size
        ):
            return self

        def last(values: jax.Array) -> float:
            return float(str(np.float32(values[scored[-1]])))  # The digits that the table shows.

        on_validation = last(validation.accuracy) if validation else None
        return LastScores(last(test.accuracy), on_validation, silent_layers(test, int(scored[-1])))


def silent_layers(scores: Scores, row: int) -> str | None:
    """The names of the spiking layers that fired on no example, in that row of the scores."""
    columns = [name for name, rates in scores.activity.items() if rates[row] == 0]
    prefix = "firing_rate_"
    return (
        ", ".join(name.removeprefix(prefix) for name in columns if name.startswith(prefix)) or None
    )


def device_kind() -> str:
    return str(jax.local_devices()[0].device_kind)


@functools.cache
def environment() -> dict[str, Any]:
    """The versions and the device in use."""
    versions = {
        name: importlib.metadata.version(name) for name in ("jswarm", "jax", "flax", "optax")
    }
    return {
        "versions": versions | {"python": platform.python_version()},
        "device": device_kind(),
    }


def summarize(
    status: str, totals: Totals, scores: LastScores, epsilons: dict[str, float]
) -> dict[str, Any]:
    """The results so far."""
    return {
        "status": status,
        "rounds": totals.rounds,
        "test_accuracy": None if status == "diverged" else scores.accuracy,
        "validation_accuracy": None if status == "diverged" else scores.validation_accuracy,
        "silent_layers": scores.silent_layers,
        "time_s": totals.time_s,
        "energy_j": totals.energy_j,
        "epsilon": None,
        **epsilons,
        "skipped_rounds": totals.skipped,
        **({"links": totals.links} if totals.links else {}),
        "availability": totals.available_s / totals.time_s if totals.time_s else None,
        "mission_lifetime_s": totals.time_s if status == "spent" else None,
        "diverged_round": totals.rounds + 1 if status == "diverged" else None,
    }
