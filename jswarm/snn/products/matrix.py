"""A dense layer's product of `[M, C]` and `[C, D]`, and its two gradients."""

import jax
import jax.numpy as jnp

from jswarm.snn.products.precision import in_precision

KERNELS = "matmul", "matmul_weight_gradient"


def forward(x: jax.Array, weights: jax.Array) -> jax.Array:
    return in_precision(jnp.matmul, x, weights)


def input_gradient(cotangent: jax.Array, weights: jax.Array) -> jax.Array:
    return forward(cotangent, weights.T)


def weight_gradient(x: jax.Array, cotangent: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    return forward(x.T, cotangent)
