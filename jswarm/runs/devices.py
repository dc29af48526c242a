"""Which devices a run or a sweep uses.

XLA shares a small operation among CPU cores poorly. So each core is made a device, and trains
clients of its own, just as one of several GPUs would.
"""

import contextlib
import os
from typing import Any

import jax
import numpy as np

from jswarm.core.errors import InputError
from jswarm.data import Data
from jswarm.simulation import Experiment
from jswarm.simulation.memory import Device, Fit

# Passing a client's model to another core costs about as much as going through it this often.
_GATHERING_COST = 16

_made_of_cores = False


def count_cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def split_cpu() -> None:
    """Makes each core a device, unless JAX has already started or been told how many to make."""
    global _made_of_cores
    told = jax.config.jax_num_cpu_devices > 0  # type: ignore[attr-defined]
    if (
        told
        or "device_count" in os.environ.get("XLA_FLAGS", "")
        or jax.distributed.is_initialized()
    ):
        return
    with contextlib.suppress(RuntimeError):
        jax.config.update("jax_num_cpu_devices", count_cores())
        _made_of_cores = True


def for_run(asked: int | None, fit: Fit, experiment: Experiment, data: Data) -> list[Any]:
    """The devices asked for; or else all, but only as many cores as are of use."""
    device = Device.default()
    if asked or not (_made_of_cores and device.is_cpu):
        return _first(asked)
    training, sizes = experiment.training, np.asarray(data.partition.size)
    steps = training.epochs * np.ceil(sizes / training.batch_size).mean()
    if steps * fit.step_cost < _GATHERING_COST:
        return _first(1)
    # Cores share one memory, in which each would hold the data and all the updates.
    room = device.bytes // 8 // (fit.data_bytes + fit.run_bytes)
    return jax.devices()[: max(min(fit.clients, room), 1)]


def for_sweep(asked: int | None) -> list[Any]:
    """The devices asked for; or else all, but the CPU as one, since threads keep its cores busy."""
    return _first(asked or (1 if _made_of_cores and Device.default().is_cpu else None))


def _first(count: int | None) -> list[Any]:
    devices = jax.devices()
    if count not in (None, len(devices)) and jax.process_count() > 1:
        raise InputError(f"devices must be all {len(devices)} under jax.distributed; got {count}.")
    if count is not None and not 1 <= count <= len(devices):
        raise InputError(
            f"devices must be from 1 to the {len(devices)} that JAX sees; got {count}."
        )
    return devices[:count]
