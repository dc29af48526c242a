"""Shares a run's work among devices, inside a `shard_map` in which each holds the whole run."""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp

T = TypeVar("T")

CLIENTS = "clients"
"""The mesh axis over which one run's clients, and its test batches, are dealt."""


def count_devices() -> int:
    """The devices that share the run being traced."""
    sharded = CLIENTS in jax.sharding.get_abstract_mesh().manual_axes
    return jax.lax.axis_size(CLIENTS) if sharded else 1


def across_devices(function: Callable[..., T], *rows: jax.Array) -> T:
    """`function(*rows)`, for a function whose every leaf has a row for each row given.

    Rows are dealt to the devices in turn, so a sorted list stays sorted on each. To fill the last
    turn, some get a row of zeros, whose result is dropped. Every device gets all the results.
    """
    devices, count = count_devices(), len(rows[0])
    if devices == 1:
        return function(*rows)

    def own(column: jax.Array) -> jax.Array:
        turns = jnp.pad(column, (0, -count % devices)).reshape(-1, devices)
        return turns[:, jax.lax.axis_index(CLIENTS)]

    gathered = jax.lax.all_gather(function(*map(own, rows)), CLIENTS, axis=1)
    return jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:])[:count], gathered)
