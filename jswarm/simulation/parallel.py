"""Several runs in one program, and one run on several devices."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import AxisType, Mesh, PartitionSpec

from jswarm.core import trees
from jswarm.core.sharding import CLIENTS
from jswarm.data import Data, Dataset, Partition
from jswarm.simulation.experiment import Experiment
from jswarm.simulation.round import init, step
from jswarm.simulation.state import Record, State

POINTS = "points"
"""The mesh axis over which whole runs are dealt."""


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
    be a multiple of the mesh's rows. Every device takes, and returns, all of them.
    """

    def advance(dataset: Dataset, point: Points, state: State, live: jax.Array) -> Any:
        experiment, data = point.experiments, Data(dataset, point.partitions)
        shapes = init.eval_shape(jax.random.wrap_key_data(state.key), experiment, data)
        after, record = step(experiment, data, trees.wrap_keys(state, shapes))
        return trees.select(live & record.finite, trees.unwrap_keys(after), state), record

    def advance_all(dataset: Dataset, *rows: Any) -> Any:
        return trees.map_rows(functools.partial(advance, dataset), *rows)

    def advance_own(dataset: Dataset, *rows: Any) -> Any:
        return jax.lax.all_gather(advance_all(dataset, *rows), POINTS, tiled=True)

    if mesh.size == 1:
        return advance_all(dataset, points, states, live)
    whole, dealt = PartitionSpec(), PartitionSpec(POINTS)
    specs = whole, dealt, dealt, dealt
    sharded = jax.shard_map(
        advance_own, mesh=mesh, in_specs=specs, out_specs=whole, check_vma=False
    )
    return sharded(dataset, points, states, live)
