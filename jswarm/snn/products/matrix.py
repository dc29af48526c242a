"""A dense layer's product of `[M, C]` and `[C, D]`, and its two gradients."""

import jax
import jax.numpy as jnp

from jswarm.core.compiler import tuning_for_cpu
from jswarm.snn.products.precision import in_precision

KERNELS = "matmul", "matmul_weight_gradient"
MAX_DENSITY = 0.2  # Above it, XLA on two cores is faster than a kernel on one.

# With so few rows, a large gradient costs less to compute in place than to store and read again.
_FEW_ROWS, _MANY_WEIGHTS = 16, 2**12


def forward(x: jax.Array, weights: jax.Array) -> jax.Array:
    few = 0 < len(x) <= _FEW_ROWS and weights.size >= _MANY_WEIGHTS and tuning_for_cpu()
    return in_precision(_of_few_rows if few else jnp.matmul, x, weights)


@jax.custom_jvp
def _of_few_rows(x: jax.Array, weights: jax.Array) -> jax.Array:
    """`x @ weights`, whose gradient is a written-out sum that XLA fuses with the optimiser."""
    return x @ weights


def _tangent_by_rows(d_weights: jax.Array, y: jax.Array, x: jax.Array, _: jax.Array) -> jax.Array:
    # The barriers keep XLA from computing the input and the cotangent again for each weight.
    rows = [(row[:, None] * d_weights).sum(0) for row in jax.lax.optimization_barrier(x)]
    return jax.lax.optimization_barrier(jnp.stack(rows))


_of_few_rows.defjvps(lambda d_x, y, x, weights: d_x @ weights, _tangent_by_rows)


def transposed(weights: jax.Array) -> jax.Array:
    return weights.T


def is_narrow(weights: jax.Array) -> bool:
    return False


def weight_gradient(x: jax.Array, cotangent: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    return in_precision(jnp.matmul, x.T, cotangent)
