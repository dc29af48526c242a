"""Under `jax.distributed`, every process runs the same program, and the first alone has files."""

import pickle
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jswarm.core import trees
from jswarm.core.errors import InputError


def is_writer() -> bool:
    # Asking for the index would start a back end, which a sweep's launcher must not.
    return not jax.distributed.is_initialized() or jax.process_index() == 0


def from_writer[T](function: Callable[[], T]) -> T:
    """Calls a function on the writer. Every process gets its result, or its `InputError`."""
    if not jax.distributed.is_initialized():
        return function()
    outcome: Any = None
    if is_writer():
        try:
            outcome = function()
        except InputError as error:
            outcome = error
    message = np.frombuffer(pickle.dumps(outcome), np.uint8)
    length = int(multihost_utils.broadcast_one_to_all(np.int32(len(message))))
    # In powers of two, since each length is a new program.
    received = multihost_utils.broadcast_one_to_all(np.resize(message, 1 << length.bit_length()))
    if not is_writer():
        outcome = pickle.loads(received.astype(np.uint8).tobytes())
    if isinstance(outcome, InputError):
        raise outcome
    return outcome


def anywhere(condition: bool) -> bool:
    """Whether a condition holds in any process."""
    if not jax.distributed.is_initialized():
        return condition
    return bool(multihost_utils.process_allgather(condition).any())


def require_same(value: Any, what: str) -> None:
    """Refuses, in every process, to go on if any holds another value than the writer's."""
    if anywhere(from_writer(lambda: value) != value):
        raise InputError(f"The processes differ in their {what}: give each the same.")


def place[T](tree: T, mesh: Mesh, axis: str | None = None) -> T:
    """A tree on a mesh: whole on each device, or with its rows dealt along an `axis`.

    Each process must hold all of it.
    """
    sharding, tree = NamedSharding(mesh, PartitionSpec(*filter(None, [axis]))), trees.to_host(tree)
    if sharding.is_fully_addressable:
        return jax.device_put(tree, sharding)
    # `device_put` would first send each process's copy to all others, to compare them.
    return jax.tree.map(
        lambda x: jax.make_array_from_callback(x.shape, sharding, x.__getitem__), tree
    )


def fetch[T](tree: T) -> T:
    """A tree from a mesh, whole in each process."""
    if jax.distributed.is_initialized():
        return multihost_utils.process_allgather(tree, tiled=True)
    return jax.tree.map(np.asarray, tree)


def local[T](tree: T) -> T:
    """A tree that is whole on each device, as it lies on this process's first."""
    return jax.tree.map(lambda leaf: leaf.addressable_data(0), tree)
