"""Per-example clipping and Gaussian noise, for any JAX loss."""

import functools
import math
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jswarm.core.trees import PyTree, map_rows

# On the CPU, a written-out sum reads each gradient once, where a reduction would copy them all.
_MAX_UNROLLED = 8


class Clipped(NamedTuple):
    """Sums over the examples that a mask keeps.

    Attributes:
        clipped: How many had their gradient shrunk or dropped.
    """

    gradient: PyTree
    loss: jax.Array
    examples: jax.Array
    clipped: jax.Array


def clipped_sum(
    loss: Callable[[PyTree, PyTree], jax.Array],
    params: PyTree,
    examples: PyTree,
    clip_norm: float,
    mask: jax.Array | None = None,
    per_layer: bool = False,
) -> Clipped:
    """Sums the gradients of `loss(params, example)`, each scaled to a norm of at most `clip_norm`.

    So adding or removing an example moves the sum by at most `clip_norm`, whatever the loss does.
    A gradient whose norm is not finite counts as zero.

    Args:
        loss: A scalar for one example, which has no batch axis.
        params: What is differentiated.
        examples: A tree whose leaves have a leading batch axis.
        clip_norm: The bound on each example's gradient, over all parameters.
        mask: False for rows that only pad the batch.
        per_layer: Clips each of the L layers to `clip_norm / sqrt(L)` instead. A layer is the
            leaves that share a parent in `params`.

    >>> x = jnp.array([[3.0, 4.0], [0.0, 0.5]])
    >>> clipped_sum(jnp.dot, jnp.zeros(2), x, clip_norm=2.5).gradient.tolist()
    [1.5, 2.5]
    """
    losses, gradients = map_rows(functools.partial(jax.value_and_grad(loss), params), examples)
    mask = jnp.ones(len(losses), bool) if mask is None else mask

    def layer_of(path: tuple) -> tuple:
        return (path[:-1] or path) if per_layer else ()

    squares: dict[tuple, jax.Array] = defaultdict(lambda: jnp.zeros(len(losses), jnp.float32))
    for path, leaf in jax.tree.leaves_with_path(gradients):
        squares[layer_of(path)] += jnp.square(leaf.astype(jnp.float32)).sum(range(1, leaf.ndim))
    norms = jnp.sqrt(jnp.stack(list(squares.values())))
    bound = clip_norm / math.sqrt(len(squares))
    kept = mask & jnp.isfinite(norms).all(0)
    scales = dict(zip(squares, bound / jnp.maximum(norms, bound), strict=True))

    def total(path: tuple, leaf: jax.Array) -> jax.Array:
        rows = kept, scales[layer_of(path)], leaf
        if len(leaf) <= _MAX_UNROLLED:
            return jnp.asarray(sum(map(_scaled, *rows, strict=False)), leaf.dtype)
        return jax.vmap(_scaled)(*rows).sum(0).astype(leaf.dtype)

    return Clipped(
        jax.tree.map_with_path(total, gradients),
        jnp.where(mask, losses, 0).sum(),
        mask.sum(),
        (mask & ~(norms <= bound).all(0)).sum(),
    )


def _scaled(kept: jax.Array, scale: jax.Array, gradient: jax.Array) -> jax.Array:
    return jnp.where(kept, scale * gradient, 0)


def noisy_mean(
    key: jax.Array,
    total: PyTree,
    clip_norm: float,
    noise_multiplier: float | jax.Array,
    expected_size: float | jax.Array,
) -> PyTree:
    """(total + N(0, (noise_multiplier clip_norm)^2)) / expected_size: Eq. 3 of Pereira et al.

    The divisor must be the batch's expected size, since its real size is private.
    """
    leaves, structure = jax.tree.flatten(total)
    deviation = noise_multiplier * clip_norm
    noisy = [
        jnp.asarray(
            (leaf + deviation * jax.random.normal(leaf_key, leaf.shape)) / expected_size, leaf.dtype
        )
        for leaf_key, leaf in zip(jax.random.split(key, len(leaves)), leaves, strict=True)
    ]
    return jax.tree.unflatten(structure, noisy)


def noisy_counts(key: jax.Array, counts: jax.Array, deviation: jax.Array | float) -> jax.Array:
    """Histograms `[..., classes]` under Gaussian noise, as whole numbers.

    Counts within three deviations of zero become zero, or every class would seem to be held. The
    largest is always kept.
    """
    noisy = counts + deviation * jax.random.normal(key, counts.shape)
    kept = (noisy > 3 * deviation) | (noisy == noisy.max(-1, keepdims=True))
    return jnp.where(kept, jnp.maximum(jnp.round(noisy), 1), 0).astype(jnp.int32)
