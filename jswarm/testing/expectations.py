"""Assertions whose messages speak of the component, and not of the test."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jswarm.core import trees


class ContractError(AssertionError):
    """A component breaks its contract. The message says how, and what to do.

    `check` raises it. Its cause is the component's own error, if there was one.
    """


def expect(condition: Any, fault: str) -> None:
    if not condition:
        raise ContractError(fault)


def expect_shape(value: Any, shape: tuple[int, ...], what: str) -> None:
    expect(jnp.shape(value) == shape, f"{what} must have shape {shape}, and has {jnp.shape(value)}")


def expect_type(value: Any, kind: type, what: str) -> None:
    expect(
        isinstance(value, kind),
        f"{what} must be a {kind.__name__}, and is a {type(value).__name__}",
    )


def expect_like(value: Any, like: Any, what: str) -> None:
    """The same tree, with the same shapes and types."""
    ours, theirs = (
        jax.tree.map(lambda x: jax.typeof(x).str_short(), tree) for tree in (value, like)
    )
    expect(ours == theirs, f"{what} must keep the form {theirs}, and has {ours}")


def agree(a: Any, b: Any) -> bool:
    pairs = zip(*(jax.tree.leaves(trees.to_host(tree)) for tree in (a, b)), strict=True)
    return all(np.allclose(x, y, 1e-4, 1e-5, equal_nan=True) for x, y in pairs)
