"""Under `jax.distributed`, every process runs the same program, and the first alone has files."""

import pickle
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jswarm.core import trees
from jswarm.core.errors import InputError

T = TypeVar("T")


def is_writer() -> bool:
    # Asking for the index would start a back end, which a sweep's launcher must not.
    return not jax.distributed.is_initialized() or jax.process_index() == 0


def from_writer(function: Callable[[], T]) -> T:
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


def require_same(value: Any, what: str) -> None:
    """Refuses, in every process, to go on if any holds another value than the writer's."""
    same = from_writer(lambda: value) == value
    if jax.distributed.is_initialized() and not multihost_utils.process_allgather(same).all():
        raise InputError(f"The processes differ in their {what}: give each the same.")


def replicate(tree: T, mesh: Mesh) -> T:
    """A copy of a tree on each of a mesh's devices. Each process must hold the same tree."""
    sharding = NamedSharding(mesh, PartitionSpec())
    return jax.make_array_from_process_local_data(sharding, trees.to_host(tree))


def local(tree: T) -> T:
    """A replicated tree, as it lies on this process's first device."""
    return jax.tree.map(lambda leaf: leaf.addressable_data(0), tree)


def first_devices(count: int | None) -> list[Any]:
    """That many of JAX's devices; all unless told."""
    devices = jax.devices()
    if count not in (None, len(devices)) and jax.process_count() > 1:
        raise InputError(f"devices must be all {len(devices)} under jax.distributed; got {count}.")
    if count is not None and not 1 <= count <= len(devices):
        raise InputError(
            f"devices must be from 1 to the {len(devices)} that JAX sees; got {count}."
        )
    return devices[:count]
