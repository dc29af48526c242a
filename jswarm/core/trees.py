"""Arithmetic on pytrees of arrays."""

import functools
import hashlib
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

PyTree = Any


def select[T](condition: jax.Array, if_true: T, if_false: T) -> T:
    """One of two trees, by a scalar condition."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)


def weighted_mean[T](stacked: T, weights: jax.Array) -> T:
    """The mean over each leaf's first axis. Rows of weight 0 count for nothing, even if NaN."""
    total = weights.sum()
    return weighted_sum(stacked, weights / jnp.where(total > 0, total, 1))


def weighted_sum[T](
    stacked: T, weights: jax.Array, factor: Callable[[jax.Array], jax.Array] | None = None
) -> T:
    """The same with a sum. If there is a `factor`, row i is first multiplied by `factor(i)`."""

    # Row by row: on the CPU, one masked reduction would first copy the whole stack.
    def add_row(i: jax.Array, total: T) -> T:
        def add(leaf_total: jax.Array, leaf: jax.Array) -> jax.Array:
            row = factor(i) * leaf[i] if factor else leaf[i]
            return leaf_total + jnp.where(weights[i] > 0, weights[i] * row, 0).astype(leaf.dtype)

        return jax.tree.map(add, total, stacked)

    zeros = jax.tree.map(lambda leaf: jnp.zeros(leaf.shape[1:], leaf.dtype), stacked)
    # Many rows are added eight to a pass, in the same order.
    return jax.lax.fori_loop(0, len(weights), add_row, zeros, unroll=8 if len(weights) > 64 else 1)


def all_finite(tree: PyTree) -> jax.Array:
    """Whether no leaf holds a NaN or an infinity."""
    checks = (jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(tree))
    return functools.reduce(jnp.logical_and, checks, jnp.bool_(True))


def count_bytes(tree: PyTree) -> int:
    """The size of a tree of arrays, or of their shapes."""
    arrays = [leaf for leaf in jax.tree.leaves(tree) if hasattr(leaf, "shape")]
    return sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in arrays)


def digest(tree: PyTree) -> str:
    """A hash of the arrays' shapes and contents, on the host."""
    total = hashlib.sha256()
    for array in jax.tree.leaves(tree):
        total.update(str(np.shape(array)).encode())
        total.update(np.ascontiguousarray(array).data)
    return total.hexdigest()


def zeros_like[T](shapes: T, *leading: int) -> T:
    """Zeros in the shape of each leaf, with extra leading axes if given."""
    return jax.tree.map(lambda leaf: jnp.zeros((*leading, *leaf.shape), leaf.dtype), shapes)


def index[T](tree: T, where: Any) -> T:
    """`leaf[where]` for each leaf."""
    return jax.tree.map(lambda leaf: leaf[where], tree)


def stack[T](rows: Sequence[T]) -> T:
    """Trees on the host, as one whose leaves have a row for each."""
    return jax.tree.map(lambda *leaves: np.stack(leaves), *rows)


def repeat[T](tree: T, count: int) -> T:
    """A tree with that many equal rows."""
    return jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (count, *jnp.shape(leaf))), tree)


def scale_rows[T](stacked: T, factors: jax.Array) -> T:
    """Each leaf's rows, times a number for each."""
    return jax.tree.map(lambda leaf: jax.vmap(jnp.multiply)(factors, leaf), stacked)


def select_rows[T](mask: jax.Array, if_true: T, if_false: T) -> T:
    """Each row from one of two trees."""
    return jax.vmap(select)(mask, if_true, if_false)


def map_rows[T](function: Callable[..., T], *rows: PyTree) -> T:
    """`vmap(function)(*rows)`; but one row is run plainly, since batched kernels are slower."""
    if len(jax.tree.leaves(rows)[0]) > 1:
        return jax.vmap(function)(*rows)
    return index(function(*index(rows, 0)), None)


@jax.custom_batching.custom_vmap
def in_any_row(condition: jax.Array) -> jax.Array:
    """A condition; but under `vmap`, one for all rows, so that a `cond` can still skip its work."""
    return condition


@in_any_row.def_vmap
def _any_row(size: int, mapped: list[bool], condition: jax.Array) -> tuple[jax.Array, bool]:
    return in_any_row(condition.any()), False


def unwrap_keys[T](tree: T) -> T:
    """A tree with each random key as its raw bits, which NumPy can hold."""
    return jax.tree.map(lambda leaf: jax.random.key_data(leaf) if _is_key(leaf) else leaf, tree)


def wrap_keys[T](tree: T, like: T) -> T:
    """Undoes `unwrap_keys`, given a tree with keys in the same places."""
    return jax.tree.map(lambda x, y: jax.random.wrap_key_data(x) if _is_key(y) else x, tree, like)


def to_host[T](tree: T) -> T:
    """A tree of NumPy arrays, in the types that the device would use, with keys unwrapped."""
    return jax.tree.map(lambda leaf: np.asarray(leaf, jnp.result_type(leaf)), unwrap_keys(tree))


def _is_key(leaf: Any) -> bool:
    return hasattr(leaf, "dtype") and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
