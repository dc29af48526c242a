"""Calls the event-driven kernels from XLA, wherever they beat its dense products."""

import functools
import logging
import math
import os
from collections.abc import Callable
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.custom_batching import sequential_vmap
from jax.experimental.buffer_callback import buffer_callback

from jswarm.core.compiler import tuning_for_cpu

_log = logging.getLogger(__name__)

MIN_MULTIPLICATIONS = 2**20
"""A smaller dense product takes little longer than the call to a kernel."""

SWITCH = "JSWARM_SPIKE_KERNELS"
"""The environment variable that turns the kernels off, if it is 0."""

_SAMPLED_ROWS, _SAMPLED_ENTRIES = 16, 2**11

type Product = Callable[[jax.Array, jax.Array], jax.Array]


@functools.cache
def kernels() -> ModuleType | None:
    """The compiled kernels; or None without Numba, which lags new releases of NumPy."""
    try:
        from jswarm.snn.products import kernels
    except (ImportError, RuntimeError) as error:  # The latter, if it has nowhere to cache them.
        _log.info(f'Spiking layers are slower without Numba, from ".[cpu]": {error}')
        return None
    return kernels


def suits(x: jax.Array, weights: jax.Array) -> bool:
    """Whether a product of these types may go to a kernel."""
    return (
        math.prod(x.shape[:-1]) * weights.size >= MIN_MULTIPLICATIONS
        and x.dtype == weights.dtype == jnp.float32
        and tuning_for_cpu()
        and os.environ.get(SWITCH) != "0"
        and not (_has_mesh_type(x) or _has_mesh_type(weights))
        and kernels() is not None
    )


def _has_mesh_type(x: jax.Array) -> bool:
    """Whether its type says how it is dealt over devices, which a callback's result can't."""
    kind = jax.typeof(x)
    return any(kind.sharding.spec) or bool(kind.manual_axis_type.varying)


def product(dense: Product, kernel: str, max_density: float) -> Product:
    """`dense`; but on a CPU the named kernel, while at most `max_density` of `x` is not zero."""

    def callback(context: Any, out: Any, *inputs: Any) -> None:
        getattr(kernels(), kernel)(*map(np.asarray, inputs), np.asarray(out))

    # Each row of a vmap chooses alone. The two paths round differently, so under privacy a shared
    # choice would let one example change another's gradient.
    @sequential_vmap
    def on_cpu(x: jax.Array, other: jax.Array) -> jax.Array:
        event_driven = buffer_callback(callback, jax.eval_shape(dense, x, other))
        if max_density >= 1:
            return event_driven(x, other)
        return lax.cond(_density(x) <= max_density, event_driven, dense, x, other)

    @jax.custom_jvp
    def anywhere(x: jax.Array, other: jax.Array) -> jax.Array:
        return lax.platform_dependent(x, other, cpu=on_cpu, default=dense)

    @anywhere.defjvp
    def for_second_derivatives(inputs: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
        return anywhere(*inputs), jax.jvp(dense, inputs, tangents)[1]

    return anywhere


def _density(x: jax.Array) -> jax.Array:
    """Estimated from some rows, since reading all would take a third of the kernel's time."""
    rows = x.reshape(-1, x.shape[-1])
    wanted = max(_SAMPLED_ROWS, _SAMPLED_ENTRIES // x.shape[-1])
    sample = lax.slice_in_dim(rows, 0, len(rows), len(rows) // wanted | 1)
    return jnp.count_nonzero(sample) / sample.size
