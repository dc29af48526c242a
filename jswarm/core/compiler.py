"""Options for XLA's compiler, any of which a later release may drop."""

import functools
from typing import Any

import jax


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
