"""FedVARP: the absent clients' last updates stand in for them."""

from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import optax

from jswarm.core import trees
from jswarm.core.component import component
from jswarm.core.trees import PyTree
from jswarm.federated.aggregation.base import Aggregation, Merged, Updates, weighted_mean
from jswarm.federated.selection import Cohort
from jswarm.snn import Variables


class LastChanges(NamedTuple):
    changes: PyTree  # a row for each client: y
    mean: PyTree  # of those rows, kept up to date so that a round's cost follows its cohort
    share: jax.Array  # [K] of all examples


@component
class FedVarp(Aggregation):
    """FedAvg, with the variance from partial participation taken out.

    After Jhunjhunwala et al. (2022, arXiv:2207.14130). The leader keeps each client's last change
    y_i, at first zero. Given the cohort's changes d_i, the model moves by the mean of all y plus
    the cohort's mean of d_i - y_i. Means are weighted by examples, so with everyone taking part
    this is FedAvg. Running statistics are plainly averaged. It stores a model for each UAV.
    """

    reads: ClassVar[frozenset[str]] = frozenset()

    def init_for_clients(self, model: Variables, size: jax.Array) -> LastChanges:
        zeros = trees.zeros_like(model["params"])
        return LastChanges(trees.repeat(zeros, len(size)), zeros, size / jnp.maximum(size.sum(), 1))

    def aggregate(
        self, key: jax.Array, state: LastChanges, model: Variables, updates: Updates
    ) -> Merged:
        changes = updates.changes["params"]
        news = optax.tree.sub(changes, trees.index(state.changes, updates.client))
        correction = trees.weighted_mean(news, jnp.where(updates.mask, updates.weights, 0))
        params = jax.tree.map(lambda *x: sum(x), model["params"], state.mean, correction)

        shares = jnp.where(updates.mask, state.share[updates.client], 0)
        mean = optax.tree.add_scale(state.mean, shares.sum(), trees.weighted_mean(news, shares))
        remembered = Cohort(updates.client, updates.mask).put(changes, state.changes)
        merged = weighted_mean(model, updates, updates.weights) | {"params": params}
        return Merged(merged, LastChanges(remembered, mean, state.share))
