"""Checks what a component returns, while a round is traced. They cost nothing when it runs."""

from typing import Any

import jax
import jax.numpy as jnp

from jswarm.core.errors import InputError
from jswarm.core.trees import PyTree

# chex is imported on use, since importing it defines absl flags.


def check_shape(source: object, what: str, array: Any, shape: tuple[int | None, ...]) -> None:
    """Names the component if an array has another shape. None stands for any length."""
    import chex

    try:
        chex.assert_shape(jnp.asarray(array), shape)
    except AssertionError:
        raise InputError(
            f"{type(source).__name__}: {what} must have shape {shape}; got {jnp.shape(array)}."
        ) from None


def check_like(source: object, what: str, tree: PyTree, like: PyTree) -> None:
    """Names the component if a tree has another structure, or other shapes."""
    import chex

    try:
        chex.assert_trees_all_equal_shapes(tree, like)
    except AssertionError:
        ours, theirs = (jax.tree.map(jnp.shape, x) for x in (like, tree))
        raise InputError(
            f"{type(source).__name__}: {what} must have the shapes {ours}; got {theirs}."
        ) from None
