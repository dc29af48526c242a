"""`summary.json`: where a run stands, and what it ran on."""

import functools
import importlib.metadata
import platform
from typing import Any

import jax

from jswarm.runs.tables import Totals


@functools.cache
def environment() -> dict[str, Any]:
    """The versions and the device in use."""
    versions = {
        name: importlib.metadata.version(name) for name in ("jswarm", "jax", "flax", "optax")
    }
    return {
        "versions": versions | {"python": platform.python_version()},
        "device": jax.local_devices()[0].device_kind,
    }


def summarize(
    status: str, totals: Totals, accuracy: float | None, epsilons: dict[str, float]
) -> dict[str, Any]:
    """The results so far."""
    return {
        "status": status,
        "rounds": totals.rounds,
        "test_accuracy": None if status == "diverged" else accuracy,
        "time_s": totals.time_s,
        "energy_j": totals.energy_j,
        "epsilon": None,
        **epsilons,
        "skipped_rounds": totals.skipped,
        "availability": totals.available_s / totals.time_s if totals.time_s else None,
        "mission_lifetime_s": totals.time_s if status == "spent" else None,
        "diverged_round": totals.rounds + 1 if status == "diverged" else None,
    }
