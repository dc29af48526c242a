"""Poisson sampling, which the accountant assumes: each example joins a batch independently."""

from collections.abc import Callable

import jax
import jax.numpy as jnp


def fold_poisson_batch[T](
    key: jax.Array,
    size: jax.Array,
    rate: jax.Array,
    width: int,
    function: Callable[[T, jax.Array, jax.Array], T],
    carry: T,
) -> T:
    """Folds `function(carry, positions[width], mask[width])` over a sample of `range(size)`.

    The gaps between sampled positions are geometric, so the work follows the batch and not the
    size. There is no buffer to overflow: a batch of any size is processed whole. The width changes
    no draw.
    """

    def draw(first: jax.Array, previous: jax.Array) -> jax.Array:
        keys = jax.vmap(jax.random.fold_in, (None, 0))(key, first + jnp.arange(width))
        skipped = jnp.log1p(-jax.vmap(jax.random.uniform)(keys)) / jnp.log1p(-rate)
        gaps = jnp.where(rate > 0, jnp.minimum(skipped, size), size).astype(jnp.int32) + 1
        return previous + gaps.cumsum()

    def body(state: tuple[jax.Array, jax.Array, T]) -> tuple[jax.Array, jax.Array, T]:
        drawn, positions, carry = state
        mask = positions < size
        carry = function(carry, jnp.where(mask, positions, 0), mask)
        return drawn + width, draw(drawn, positions[-1]), carry

    start = jnp.int32(width), draw(jnp.int32(0), jnp.int32(-1)), carry
    return jax.lax.while_loop(lambda state: state[1][0] < size, body, start)[2]
