"""Aggregations that a minority of faulty UAVs cannot drag away (Yin et al. 2018)."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import lax

from jswarm.core.component import component
from jswarm.core.fields import field
from jswarm.core.top_k import kth_smallest
from jswarm.federated.aggregation.base import Aggregation, Merged, Updates
from jswarm.snn import Variables

# Each value is read 64 times, so a block of them should stay in the cache.
_CPU_VALUES = 2**16


def trimmed_mean(stacked: jax.Array, mask: jax.Array, cut: jax.Array | int) -> jax.Array:
    """Each coordinate's mean over the rows that the mask keeps, less `cut` at either end.

    >>> float(trimmed_mean(jnp.array([1.0, 2.0, 4.0, 99.0]), jnp.ones(4, bool), 1))
    3.0
    """
    count, kept, columns = mask.sum(), mask[:, None], stacked.reshape(len(mask), -1)

    def of_columns(values: jax.Array) -> jax.Array:
        values = jnp.where(kept & ~jnp.isnan(values), values, jnp.inf)
        low, high = kth_smallest(values, cut), kth_smallest(values, count - 1 - cut)
        excess = jnp.where(kept, jnp.clip(values, low, high) - low, 0).sum(0) - cut * (high - low)
        return low + excess / jnp.maximum(count - 2 * cut, 1)

    def in_blocks(columns: jax.Array) -> jax.Array:
        def fill(i: jax.Array, means: jax.Array) -> jax.Array:
            # A last block that would overhang is moved back by the slices themselves.
            block = of_columns(lax.dynamic_slice_in_dim(columns, i * width, width, 1))
            return lax.dynamic_update_slice_in_dim(means, block, i * width, 0)

        size = columns.shape[1]
        width = min(max(_CPU_VALUES // len(mask) // 64, 1) * 64, size)
        return lax.fori_loop(0, -(-size // width), fill, jnp.zeros(size, columns.dtype))

    means = lax.platform_dependent(columns, cpu=in_blocks, default=of_columns)
    return means.reshape(stacked.shape[1:])


@component
class Median(Aggregation):
    """Each coordinate's median over the models, whatever their examples.

    It withstands fewer than half of the models being faulty (Yin et al. 2018, arXiv:1803.01498).
    """

    reads: ClassVar[frozenset[str]] = frozenset()
    reads_changes: ClassVar[bool] = False

    def cut(self, count: jax.Array) -> jax.Array:
        """How many of `count` values go at either end."""
        return jnp.maximum(count - 1, 0) // 2

    def aggregate(self, key: jax.Array, state: None, model: Variables, updates: Updates) -> Merged:
        cut = self.cut(updates.mask.sum())
        return Merged(jax.tree.map(lambda x: trimmed_mean(x, updates.mask, cut), updates.models))


@component
class TrimmedMean(Median):
    """Each coordinate's mean over the models, without its lowest and highest values.

    Of n values, floor(share n) go at either end (Yin et al. 2018, arXiv:1803.01498).
    """

    share: float = field(0.2, "Of the updates, cut at either end; rounded down", low=0, below=0.5)

    def cut(self, count: jax.Array) -> jax.Array:
        # The margin keeps float32 from rounding a whole number down.
        return jnp.minimum((self.share * count * (1 + 1e-6)).astype(int), super().cut(count))
