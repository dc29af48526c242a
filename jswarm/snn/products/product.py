"""The product of an input and weights, for dense layers and convolutions, and its gradients.

Its `kind` is the module `matrix` or `convolution`, which have the same functions.
"""

import functools
import math
from types import ModuleType
from typing import Any

import jax

from jswarm.core.errors import InputError
from jswarm.snn.products import convolution, events, matrix


def dense_product(x: jax.Array, weights: jax.Array) -> jax.Array:
    """`spike_product` for any input, by XLA's dense products alone."""
    return _product(x, weights, event_driven=False)


def spike_product(spikes: jax.Array, weights: jax.Array) -> jax.Array:
    """The currents that spikes cause through weights, at a cost that follows the number of spikes.

    On a CPU with Numba, the product and the weights' gradient skip every zero of `spikes`. The
    gradient of `spikes` is dense, since silent neurons have one too. XLA's dense product takes
    over on an accelerator, for a small product, and wherever firing is heavy. The two agree to
    rounding, except that a skipped weight has no effect even if it is NaN. Under `vmap`, no row's
    result depends on another's.

    Args:
        spikes: `[..., C]`, or images `[T, H, W, B, C]`. They may take any value, as after a pool
            or dropout.
        weights: A matrix `[C, D]`; or for images, a kernel `[h, w, C, D]` of odd size, which is
            applied at every pixel with zero padding.

    Returns:
        The shape of `spikes`, with D channels.

    >>> import jax.numpy as jnp
    >>> spike_product(jnp.array([1.0, 0.0, 1.0]), jnp.array([[2.0], [3.0], [4.0]])).tolist()
    [6.0]
    """
    return _product(spikes, weights, events.suits(spikes, weights))


@functools.partial(jax.jit, static_argnames="event_driven", inline=True)
def _product(x: jax.Array, weights: jax.Array, event_driven: bool) -> jax.Array:
    _check_shapes(x.shape, weights.shape)
    precision = jax.config.jax_default_matmul_precision  # type: ignore[attr-defined]
    if weights.ndim == 4:
        return _with_gradients(convolution, event_driven, precision, x, weights)
    rows = x.reshape(math.prod(x.shape[:-1]), x.shape[-1])  # One product over all steps.
    if event_driven:
        y = _with_gradients(matrix, event_driven, precision, rows, weights)
    else:
        y = matrix.forward(rows, weights)
    return y.reshape(*x.shape[:-1], weights.shape[-1])


def _check_shapes(x: tuple[int, ...], weights: tuple[int, ...]) -> None:
    """The kernels check no bound."""
    convolves = len(x) == 5 and len(weights) == 4 and weights[0] % 2 == weights[1] % 2 == 1
    if not (convolves or len(weights) == 2) or x[-1:] != weights[-2:-1]:
        raise InputError(
            "A product takes [..., C] with [C, D], or [T, H, W, B, C] with [h, w, C, D] for odd "
            f"h and w; got {list(x)} with {list(weights)}."
        )


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 1, 2))
def _with_gradients(
    kind: ModuleType, event_driven: bool, precision: str | None, x: jax.Array, weights: jax.Array
) -> jax.Array:
    return _forward(kind, event_driven, precision, x, weights)[0]


def _forward(
    kind: ModuleType, event_driven: bool, precision: str | None, x: jax.Array, weights: jax.Array
) -> tuple[jax.Array, Any]:
    forward = kind.forward
    if event_driven:
        forward = events.product(
            forward, kind.KERNELS[0], 1 if kind.is_narrow(weights) else kind.MAX_DENSITY
        )
    with jax.default_matmul_precision(precision):
        return forward(x, weights), (x, weights)


def _backward(
    kind: ModuleType, event_driven: bool, precision: str | None, saved: Any, cotangent: jax.Array
) -> tuple[jax.Array, jax.Array]:
    x, weights = saved
    transposed, of_input = kind.transposed(weights), kind.forward
    of_weights: events.Product = functools.partial(kind.weight_gradient, shape=weights.shape)
    if event_driven:
        of_weights = events.product(of_weights, kind.KERNELS[1], kind.MAX_DENSITY)
        if kind.is_narrow(transposed):
            of_input = events.product(of_input, kind.KERNELS[0], max_density=1)
    # Without the barrier, XLA would compute the cotangent once for each use.
    cotangent = jax.lax.optimization_barrier(cotangent)
    with jax.default_matmul_precision(precision):  # The caller's context may have ended.
        return of_input(cotangent, transposed), of_weights(x, cotangent)


_with_gradients.defvjp(_forward, _backward)
