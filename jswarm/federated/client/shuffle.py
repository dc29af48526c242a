"""Shuffling a shard whose size is known only at run time.

`jax.random.permutation` needs a static size and sorts all of it. The swap-or-not network of
Hoang, Morris and Rogaway instead tells where any one position goes, so a batch costs only its own
size. It is a permutation whatever the hash, because each pass only swaps disjoint pairs.
"""

import jax
import jax.numpy as jnp
import numpy as np

# Two positions keep their distance only if every pass treats them alike: a chance of 2^-24.
_PASSES = 24
# Each pass reads its input several times, so XLA 0.11 never finishes fusing all of them at once.
_UNROLLED = 4


def _hash(x: jax.Array) -> jax.Array:
    """MurmurHash3's finaliser."""
    x = (x ^ (x >> 16)) * np.uint32(0x85EBCA6B)
    x = (x ^ (x >> 13)) * np.uint32(0xC2B2AE35)
    return x ^ (x >> 16)


def shuffled(seed: jax.Array, epoch: jax.Array, positions: jax.Array, size: jax.Array) -> jax.Array:
    """Where `positions` go in an epoch's permutation of `range(size)`. The seed is a uint32."""
    size = jnp.maximum(size, 1).astype(jnp.uint32)
    counters = epoch.astype(jnp.uint32) * _PASSES + jnp.arange(_PASSES, dtype=jnp.uint32)
    words = _hash(seed ^ _hash(counters))

    def swap_or_not(x: jax.Array, word: jax.Array) -> tuple[jax.Array, None]:
        pivot = word % size
        partner = jnp.where(pivot >= x, pivot - x, pivot + size - x)
        return jnp.where(_hash(jnp.maximum(x, partner) ^ word) & 1, partner, x), None

    start = positions.astype(jnp.uint32) % size
    return jax.lax.scan(swap_or_not, start, words, unroll=_UNROLLED)[0].astype(jnp.int32)
