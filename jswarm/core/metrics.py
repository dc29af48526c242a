"""How a component's own numbers become columns of the tables."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp

from jswarm.core.errors import InputError


class Stateful(Protocol):
    """A component that carries a state from round to round."""

    def metrics(self, state: Any) -> dict[str, jax.Array]:
        """Columns, from the state at a round's end: scalars for rounds.csv, `[K]` for uavs.csv."""
        return {}


def join_columns(*parts: Mapping[str, Any] | None) -> dict[str, Any]:
    """All the columns, none of which may hide another."""
    columns: dict[str, Any] = {}
    for part in filter(None, parts):
        if twice := sorted(columns.keys() & part.keys()):
            raise InputError(
                f"There is already a column {twice[0]}: give your metric another name."
            )
        columns |= part
    return columns


class TrainMetrics(NamedTuple):
    """Sums over the examples that a client trained on. Under privacy, no rule may see them."""

    loss: jax.Array
    squared_loss: jax.Array
    examples: jax.Array
    clipped: jax.Array

    @classmethod
    def zero(cls) -> TrainMetrics:
        return cls(jnp.zeros(()), jnp.zeros(()), jnp.zeros((), int), jnp.zeros((), int))
