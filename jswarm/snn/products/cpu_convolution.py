"""Dense convolutions and their gradients, written for XLA's CPU back end.

It has fast kernels only for ungrouped NHWC/HWIO convolutions. Autodiff's transposed convolutions
and `vmap`'s grouped ones are neither, and run up to 30 times slower.
"""

import functools
import itertools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.custom_batching import custom_vmap, sequential_vmap

# With fewer output channels, XLA turns to a kernel that is slower than computing spare ones.
_MIN_FEATURES = 17
_MAX_WRITTEN_OUT = 9  # weights for each output
# A tile of a cotangent fits a core's own cache, and has enough examples to fill a vector.
_TILE_BYTES, _VECTOR = 2**19, 16
# Bands of rows are quicker to copy than groups of examples, but each is compiled on its own.
_BANDS = 4


def nhwc(x: jax.Array, kernel: jax.Array, padding: Any, **options: Any) -> jax.Array:
    layout = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(x, kernel, (1, 1), padding, dimension_numbers=layout, **options)


@custom_vmap
def forward(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """Treats the batch as one wide image, whose neighbouring pixels are B columns apart.

    Edges are the slow part of the CPU's kernel, and one wide image has few.
    """
    t, h, w, b, c = x.shape
    if math.prod(kernel.shape[:3]) <= _MAX_WRITTEN_OUT:
        return _written_out(x, kernel)
    rows, columns = kernel.shape[0] // 2, kernel.shape[1] // 2 * b
    padding = [(rows, rows), (columns, columns)]
    features = kernel.shape[-1]
    kernel = jnp.pad(kernel, [(0, 0)] * 3 + [(0, max(_MIN_FEATURES - features, 0))])
    wide = nhwc(x.reshape(t, h, w * b, c), kernel, padding, rhs_dilation=(1, b))
    return wide.reshape(t, h, w, b, -1)[..., :features]


def _written_out(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """A sum of shifted images, which XLA makes one loop. It suits a first layer on one channel."""
    (_, h, w, _, _), (tall, wide, channels, _) = x.shape, kernel.shape
    padding = [(0, 0), (tall // 2,) * 2, (wide // 2,) * 2, (0, 0), (0, 0)]
    padded, taps = lax.optimization_barrier(jnp.pad(x, padding)), np.ndindex(tall, wide, channels)
    terms = (padded[:, i : i + h, j : j + w, :, c, None] * kernel[i, j, c] for i, j, c in taps)
    return lax.optimization_barrier(functools.reduce(jnp.add, terms))


@forward.def_vmap
def _forward_under_vmap(
    size: int, mapped: list[bool], x: jax.Array, kernel: jax.Array
) -> tuple[jax.Array, bool]:
    if mapped[1]:
        x = x if mapped[0] else jnp.broadcast_to(x, (size, *x.shape))
        return lax.map(lambda pair: forward(*pair), (x, kernel)), True
    # With one kernel, as for per-example gradients, the mapped axis joins the batch.
    _, t, h, w, b, c = x.shape
    y = forward(jnp.moveaxis(x, 0, 3).reshape(t, h, w, size * b, c), kernel)
    return jnp.moveaxis(y.reshape(t, h, w, size, b, -1), 3, 0), True


def weight_gradient(x: jax.Array, cotangent: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """Convolves the input with the cotangent, a tile at a time to stay in the cache."""
    h, w, c, d = shape
    if x.shape[3] < len(x):  # Time and batch are both summed over: loop over the shorter.
        x, cotangent = x.swapaxes(0, 3), cotangent.swapaxes(0, 3)
    steps, height, width, batch, _ = x.shape
    examples, bands = batch, 1
    if c > 1:  # One channel reads the cotangent too seldom for tiles to pay.
        image_bytes = 4 * height * width * d
        examples = min(max(_BANDS * _TILE_BYTES // (image_bytes * _VECTOR), 1) * _VECTOR, batch)
        bands = min(-(-examples * image_bytes // _TILE_BYTES), 2 * _BANDS, height)
    edges = [height * band // bands for band in range(bands + 1)]

    @sequential_vmap
    def over_tiles(x: jax.Array, cotangent: jax.Array) -> jax.Array:
        def add_tile(first: int, count: int, i: jax.Array, total: jax.Array) -> jax.Array:
            def rows(array: jax.Array, top: int, bottom: int) -> jax.Array:
                start = i // tiles, top, 0, first + i % tiles * count, 0
                size = 1, bottom - top, width, count, array.shape[-1]
                return lax.dynamic_slice(array, start, size, allow_negative_indices=False)[0]

            tiles = (batch - first) // count
            for top, bottom in itertools.pairwise(edges):
                above, below = min(h // 2, top), min(h // 2, height - bottom)
                # The barrier keeps XLA from folding the transpose back into the convolution.
                images = jnp.moveaxis(rows(x, top - above, bottom + below), -1, 0)
                padding = [(h // 2 - above, h // 2 - below), (w // 2, w // 2)]
                images = lax.optimization_barrier(images)
                total += nhwc(images, rows(cotangent, top, bottom), padding)
            return total

        whole, rest = divmod(batch, examples)
        total = jnp.zeros((c, h, w, d), x.dtype)
        total = lax.fori_loop(0, steps * whole, functools.partial(add_tile, 0, examples), total)
        if rest:
            total = lax.fori_loop(0, steps, functools.partial(add_tile, batch - rest, rest), total)
        return total

    return jnp.moveaxis(over_tiles(x, cotangent), 0, 2)
