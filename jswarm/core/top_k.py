"""Order statistics without a sort, which XLA does one comparison at a time on the CPU."""

import jax
import jax.numpy as jnp
from jax import lax

_ALL_BUT_SIGN = 0x7FFFFFFF


def _flip(bits: jax.Array) -> jax.Array:
    """Takes a float's bits to an integer of the same order, and back."""
    return jnp.where(bits < 0, bits ^ _ALL_BUT_SIGN, bits)


def kth_smallest(values: jax.Array, k: jax.Array | int) -> jax.Array:
    """`jnp.sort(values, axis=0)[k]` for float32, found one bit at a time. NaN counts as infinite.

    >>> float(kth_smallest(jnp.array([3.0, -1.0, 2.0]), 1))
    2.0
    """
    values = jnp.where(jnp.isnan(values), jnp.inf, values).astype(jnp.float32)
    ranks = _flip(lax.bitcast_convert_type(values, jnp.int32))

    def try_bit(i: jax.Array, found: jax.Array) -> jax.Array:
        higher = found + (jnp.int32(1) << (31 - i))
        return jnp.where((ranks < higher).sum(0, dtype=jnp.int32) <= k, higher, found)

    lowest = jnp.full(ranks.shape[1:], jnp.iinfo(jnp.int32).min, jnp.int32)
    found = lax.fori_loop(jnp.int32(0), jnp.int32(32), try_bit, lowest)
    return lax.bitcast_convert_type(_flip(found), jnp.float32)
