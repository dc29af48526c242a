"""Arithmetic on pytrees of arrays."""

import functools
import math
from typing import Any, TypeVar

import jax
import jax.numpy as jnp

PyTree = Any
T = TypeVar("T")


def select(condition: jax.Array, if_true: T, if_false: T) -> T:
    """One of two trees, by a scalar condition."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)


def weighted_mean(stacked: T, weights: jax.Array) -> T:
    """The mean over each leaf's first axis. Rows of weight 0 count for nothing, even if NaN."""
    total = weights.sum()
    shares = weights / jnp.where(total > 0, total, 1)

    # Row by row: on the CPU, one masked reduction would first copy the whole stack.
    def add_row(i: jax.Array, total: T) -> T:
        def add(leaf_total: jax.Array, leaf: jax.Array) -> jax.Array:
            return leaf_total + jnp.where(shares[i] > 0, shares[i] * leaf[i], 0).astype(leaf.dtype)

        return jax.tree.map(add, total, stacked)

    zeros = jax.tree.map(lambda leaf: jnp.zeros(leaf.shape[1:], leaf.dtype), stacked)
    return jax.lax.fori_loop(0, len(weights), add_row, zeros)


def all_finite(tree: PyTree) -> jax.Array:
    """Whether no leaf holds a NaN or an infinity."""
    checks = (jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(tree))
    return functools.reduce(jnp.logical_and, checks, jnp.bool_(True))


def count_bytes(tree: PyTree) -> int:
    """The size of a tree of arrays, or of their shapes."""
    return sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def zeros_like(shapes: T, *leading: int) -> T:
    """Zeros in the shape of each leaf, with extra leading axes if given."""
    return jax.tree.map(lambda leaf: jnp.zeros((*leading, *leaf.shape), leaf.dtype), shapes)
