"""Products in bfloat16, for layers whose weights and activations stay in float32."""

from collections.abc import Callable

import jax
import jax.numpy as jnp


def in_precision(product: Callable[..., jax.Array], x: jax.Array, kernel: jax.Array) -> jax.Array:
    """`product(x, kernel)`, in bfloat16 under `jax.default_matmul_precision("bfloat16")`.

    That setting alone changes nothing on a CPU, and means tensorfloat32 on a GPU.
    """
    if jax.config.jax_default_matmul_precision != "bfloat16":  # type: ignore[attr-defined]
        return product(x, kernel)
    return product(x.astype(jnp.bfloat16), kernel.astype(jnp.bfloat16)).astype(x.dtype)
