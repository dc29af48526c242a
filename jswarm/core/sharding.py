"""Shares a run's work among devices, inside a `shard_map` in which each holds the whole run."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from jswarm.core import trees

CLIENTS = "clients"
"""The mesh axis over which one run's clients, and its test batches, are dealt."""


def count_devices() -> int:
    """The devices that share the run being traced."""
    sharded = CLIENTS in jax.sharding.get_abstract_mesh().manual_axes
    return jax.lax.axis_size(CLIENTS) if sharded else 1


def across_devices[T](function: Callable[..., T], *rows: jax.Array) -> T:
    """`function(*rows)`, for a function whose every leaf has a row for each row given.

    Rows are dealt to and fro along the devices, so a sorted list stays sorted, and is shared
    evenly. To fill the last turn, some get a row of zeros. Every device gets all the results.
    """
    devices, count = count_devices(), len(rows[0])
    if devices == 1:
        return function(*rows)

    turns = np.arange(count + -count % devices).reshape(-1, devices)
    turns[1::2] = turns[1::2, ::-1]
    own = jnp.asarray(turns)[:, jax.lax.axis_index(CLIENTS)]
    results = function(*(column.at[own].get(mode="fill", fill_value=0) for column in rows))
    places = np.argsort(turns.T.ravel())[:count]
    return trees.index(jax.lax.all_gather(results, CLIENTS, tiled=True), places)
