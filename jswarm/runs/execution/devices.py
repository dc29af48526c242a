"""Which devices a run or a sweep uses.

XLA shares a small operation among CPU cores poorly. So each core is made a device, and trains
clients of its own, just as one of several GPUs would.
"""

import functools
import os
from typing import Any

import jax
import numpy as np

from jswarm.core.errors import InputError
from jswarm.data import Data
from jswarm.simulation import Experiment
from jswarm.simulation.sizing import Device, Fit

# Passing a client's model to another core costs about as much as going through it this often.
_GATHERING_COST = 16


def count_cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def available() -> list[Any]:
    """JAX's devices; but on a CPU, one for each core, unless JAX was told how many to make."""
    return _cores() or jax.devices()


@functools.cache
def _cores() -> list[Any]:
    """They belong to a client of our own, so that the caller's JAX keeps the devices it has."""
    told = jax.config.jax_num_cpu_devices > 0  # type: ignore[attr-defined]
    told |= "device_count" in os.environ.get("XLA_FLAGS", "") or jax.distributed.is_initialized()
    if told or jax.default_backend() != "cpu" or count_cores() == 1:
        return []
    try:
        from jaxlib.xla_client import make_cpu_client

        return make_cpu_client(num_devices=count_cores()).devices()  # type: ignore[attr-defined]
    except ImportError, TypeError:  # jaxlib makes no promise to keep it.
        return []


def for_run(asked: int | None, fit: Fit, experiment: Experiment, data: Data) -> list[Any]:
    """The devices asked for; or else all, but only as many cores as are of use."""
    device = Device.default()
    if asked or not _cores():
        return _first(asked)
    training, sizes = experiment.training, np.asarray(data.partition.size)
    steps = training.epochs * np.ceil(sizes / training.batch_size).mean()
    if steps * fit.step_cost < _GATHERING_COST:
        return _first(1)
    # Cores share one memory, in which each would hold the data and all the updates.
    room = device.bytes // 8 // (fit.data_bytes + fit.run_bytes)
    return _first(max(min(fit.clients, room, len(_cores())), 1))


def for_sweep(asked: int | None) -> list[Any]:
    """The devices asked for; or else all, but the CPU as one, since threads keep its cores busy."""
    return _first(asked) if asked else jax.devices()


def _first(count: int | None) -> list[Any]:
    devices = available()
    if count not in (None, len(devices)) and jax.process_count() > 1:
        raise InputError(f"devices must be all {len(devices)} under jax.distributed; got {count}.")
    if count is not None and not 1 <= count <= len(devices):
        raise InputError(
            f"devices must be from 1 to the {len(devices)} that JAX sees; got {count}."
        )
    return jax.devices()[:1] if count == 1 else devices[:count]
