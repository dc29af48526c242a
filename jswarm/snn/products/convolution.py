"""A convolution of `[T, H, W, B, C]` with an odd-sized `[h, w, C, D]`, and its two gradients."""

import functools

import jax
import jax.numpy as jnp
from jax import lax

from jswarm.snn.products import cpu_convolution
from jswarm.snn.products.precision import in_precision

KERNELS = "convolve", "convolve_weight_gradient"
MAX_DENSITY = 0.3  # Above it, XLA on two cores is faster than a kernel on one.


def forward(x: jax.Array, kernel: jax.Array) -> jax.Array:
    elsewhere = functools.partial(in_precision, convolve_plainly)
    return lax.platform_dependent(x, kernel, cpu=cpu_convolution.forward, default=elsewhere)


def transposed(kernel: jax.Array) -> jax.Array:
    """The kernel that takes the cotangent to the input's gradient."""
    # The barrier keeps XLA from folding the mirror into a convolution of another layout.
    return lax.optimization_barrier(kernel[::-1, ::-1].swapaxes(2, 3))


def is_narrow(kernel: jax.Array) -> bool:
    """Whether it has so few outputs that XLA is slower than events, even with no zero to skip."""
    return kernel.shape[-1] <= 8


def weight_gradient(x: jax.Array, cotangent: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    on_cpu = functools.partial(cpu_convolution.weight_gradient, shape=shape)
    elsewhere = functools.partial(weight_gradient_as_product, shape=shape)
    return lax.platform_dependent(x, cotangent, cpu=on_cpu, default=elsewhere)


def convolve_plainly(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """The convolution, left to the device's own library."""
    t, h, w, b, c = x.shape
    images = jnp.moveaxis(x, 3, 1).reshape(t * b, h, w, c)
    return jnp.moveaxis(cpu_convolution.nhwc(images, kernel, "SAME").reshape(t, b, h, w, -1), 1, 3)


def weight_gradient_as_product(
    x: jax.Array, cotangent: jax.Array, shape: tuple[int, ...]
) -> jax.Array:
    """The kernel's gradient as one matrix product, which `vmap` makes a batched one.

    Autodiff's would become a grouped convolution whose window is the whole image. Here the input
    is shifted by rows and the cotangent by columns, so there are h + w copies, and not h x w.
    """
    rows = jnp.stack(_shifts(x, shape[0], axis=1), -2)
    columns = jnp.stack(_shifts(cotangent, shape[1], axis=2)[::-1], -2)
    return in_precision(functools.partial(jnp.einsum, "thwbic,thwbjd->ijcd"), rows, columns)


def _shifts(x: jax.Array, count: int, axis: int) -> list[jax.Array]:
    """`x[i + shift]` along an axis, with zeros past its ends, for `count` shifts around 0."""
    padded = jnp.pad(x, [(count // 2,) * 2 if i == axis else (0, 0) for i in range(x.ndim)])
    return [lax.slice_in_dim(padded, i, i + x.shape[axis], axis=axis) for i in range(count)]
