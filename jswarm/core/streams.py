"""Named random streams.

Each purpose draws from its own stream, so two methods run on one seed fly the same swarm, hold
the same data and see the same batches.
"""

import zlib

import jax
import numpy as np


def stream(key: jax.Array, purpose: str, *indices: int | jax.Array) -> jax.Array:
    """The key for a purpose, folded by each index in turn (a round, a UAV, a step)."""
    for value in (np.uint32(zlib.crc32(purpose.encode())), *indices):
        key = jax.random.fold_in(key, value)
    return key


def host_stream(seed: int, purpose: str) -> np.random.Generator:
    """A NumPy generator for a purpose, for draws made on the host."""
    return np.random.default_rng([seed, zlib.crc32(purpose.encode())])
