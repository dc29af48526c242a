"""How the leader merges the models that reach it."""

from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp

from jswarm.core import trees
from jswarm.core.component import component
from jswarm.core.trees import PyTree
from jswarm.federated.training import Report
from jswarm.snn import Variables


class Updates(NamedTuple):
    """A cohort's work. Every leaf has a row for each slot."""

    models: Variables
    reports: Report
    size: jax.Array  # examples held
    mask: jax.Array  # False for a slot that must count for nothing, whatever it holds


class Aggregation(Protocol):
    def init(self, model: Variables) -> PyTree:
        """What the rule remembers between rounds."""
        return None

    def aggregate(
        self, key: jax.Array, state: PyTree, model: Variables, updates: Updates
    ) -> tuple[Variables, PyTree]:
        """The next model, and the next state."""


@component
class FedAvg(Aggregation):
    """The mean of the models, running statistics included, weighted by their examples."""

    def aggregate(
        self, key: jax.Array, state: None, model: Variables, updates: Updates
    ) -> tuple[Variables, None]:
        weights = jnp.where(updates.mask, updates.size, 0).astype(jnp.float32)
        mean = trees.weighted_mean(updates.models, weights)
        return trees.select(weights.sum() > 0, mean, model), None


AGGREGATIONS = {"fedavg": FedAvg}
