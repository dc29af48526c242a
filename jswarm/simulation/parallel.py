"""Several runs in one program, and one run on several devices."""

import functools
import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import AxisType, Mesh, PartitionSpec

from jswarm.core import trees
from jswarm.core.compiler import known_options
from jswarm.core.sharding import CLIENTS
from jswarm.data import Data, Dataset, Partition
from jswarm.simulation.experiment import Experiment
from jswarm.simulation.round import init, step
from jswarm.simulation.state import Record, State

POINTS = "points"
"""The mesh axis over which whole runs are dealt."""

_MONTH_S = 30 * 24 * 3600
_CPU_OPTIONS: dict[str, Any] = {
    # XLA leaves half of AVX-512's width unused unless asked.
    "xla_cpu_prefer_vector_width": 512,
    # It would abort the process if one device waited under a minute for another's clients.
    "xla_cpu_collective_call_terminate_timeout_seconds": _MONTH_S,
    "xla_cpu_collective_call_warn_stuck_seconds": _MONTH_S,
    "xla_cpu_collective_timeout_seconds": _MONTH_S,
}
_GPU_OPTIONS: dict[str, Any] = {
    # No atomic sums, and no kernel chosen by timing it, so that a run repeats.
    "xla_gpu_deterministic_ops": True,
    # A host that finds a program in its cache would leave the others waiting for its share.
    "xla_gpu_shard_autotuning": False,
}


class Points(NamedTuple):
    """Runs that differ only in numbers. Every leaf has a row for each."""

    experiments: Experiment
    partitions: Partition


def device_mesh(points: int = 1, devices: Sequence[Any] | None = None) -> Mesh:
    """A mesh for that many runs at once. Devices that runs can't fill share each run's clients."""
    devices = jax.devices() if devices is None else devices
    rows = max(n for n in range(1, min(points, len(devices)) + 1) if len(devices) % n == 0)
    grid = np.reshape(np.array(devices), (rows, -1))
    return Mesh(grid, (POINTS, CLIENTS), axis_types=(AxisType.Auto,) * 2)


@functools.partial(jax.jit, static_argnames="mesh")
def step_points(
    points: Points, dataset: Dataset, states: State, live: jax.Array, mesh: Mesh
) -> tuple[State, Record]:
    """Advances each run by a round. One that is not `live`, or that diverges, keeps its state.

    Random keys in the states are raw, as `trees.unwrap_keys` leaves them. The number of runs must
    be a multiple of the mesh's rows.
    """

    def advance(dataset: Dataset, point: Points, state: State, live: jax.Array) -> Any:
        experiment, data = point.experiments, Data(dataset, point.partitions)
        shapes = init.eval_shape(jax.random.wrap_key_data(state.key), experiment, data)
        after, record = step(experiment, data, trees.wrap_keys(state, shapes))
        return trees.select(live & record.finite, trees.unwrap_keys(after), state), record

    def advance_all(dataset: Dataset, *rows: Any) -> Any:
        return trees.map_rows(functools.partial(advance, dataset), *rows)

    # Runs exchange nothing, so one that fails leaves no device waiting for it.
    dealt = PartitionSpec(POINTS)
    specs = PartitionSpec(), dealt, dealt, dealt
    return _sharded(advance_all, mesh, specs, dealt)(dataset, points, states, live)


def compile_step(
    experiment: Experiment, data: Data, state: State, devices: Sequence[Any] | None = None
) -> jax.stages.Compiled:
    """`step` compiled for a loop on the host, with options that a nested `jit` cannot set.

    If several `devices` are given, the clients are dealt over them.
    """
    mesh, whole = device_mesh(1, devices or jax.local_devices()[:1]), PartitionSpec()
    lowered = jax.jit(_sharded(step, mesh, whole, whole)).lower(experiment, data, state)
    return lowered.compile(compiler_options())


def compiler_options() -> dict[str, Any]:
    """Those for JAX's platform. Whatever `XLA_FLAGS` names is left to it."""
    options = {"cpu": _CPU_OPTIONS, "gpu": _GPU_OPTIONS}.get(jax.default_backend(), {})
    flags = os.environ.get("XLA_FLAGS", "")
    return known_options(**{name: x for name, x in options.items() if name not in flags})


def _sharded(function: Callable[..., Any], mesh: Mesh, inputs: Any, outputs: Any) -> Any:
    if mesh.size == 1:
        return function
    return jax.shard_map(function, mesh=mesh, in_specs=inputs, out_specs=outputs, check_vma=False)
