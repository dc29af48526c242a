"""What XLA compiles for, and its options, any of which a later release may drop."""

import functools
from typing import Any

import jax
from jax._src.xla_bridge import backends_are_initialized


def tuning_for_cpu() -> bool:
    """Whether to trace the forms that are fastest on a CPU, which are right on any device.

    Asking JAX would start a back end, and a sweep's launcher traces but must take no GPU.
    """
    return not backends_are_initialized() or jax.default_backend() == "cpu"


def known_options(**options: Any) -> dict[str, Any]:
    """Those that this XLA takes. None is needed for a right result."""
    return dict(_known(tuple(options.items())))


@functools.cache
def _known(options: tuple[tuple[str, Any], ...]) -> tuple[tuple[str, Any], ...]:
    try:
        jax.jit(lambda: None).lower().compile(dict(options))
    except jax.errors.JaxRuntimeError, ValueError:
        return tuple(x for x in options if len(options) > 1 and _known((x,)))
    return options
