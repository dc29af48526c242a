"""Krum: the update that lies closest to the others."""

from typing import ClassVar

import jax
import jax.numpy as jnp

from jswarm.core.component import component
from jswarm.core.fields import field
from jswarm.federated.aggregation.base import Aggregation, Merged, Updates, weighted_mean
from jswarm.snn import Variables


@component
class Krum(Aggregation):
    """The model that is nearest to its neighbours, which a minority of faulty ones cannot be.

    After Blanchard et al. (2017, arXiv:1703.02757). Of n models, each is scored by the sum of its
    squared distances to the n - f - 2 nearest others, and the lowest score wins. That withstands f
    faulty models if n >= 2f + 3. Multi-Krum takes the `keep` best, weighted as in FedAvg. It
    stores n x n distances.
    """

    faulty: int | None = field(None, "f; the most that the updates can withstand unless set", low=0)
    keep: int = field(1, "How many of the best are averaged", low=1)

    reads: ClassVar[frozenset[str]] = frozenset()
    reads_changes: ClassVar[bool] = False

    def scores(self, model: Variables, updates: Updates) -> jax.Array:
        """Each slot's score, `[C]`. It is infinite for one that is masked out or not finite."""
        mask, count = updates.mask, updates.mask.sum()

        def products(stacked: jax.Array, centre: jax.Array) -> jax.Array:
            # About the old model, or the large weights would round the small distances away.
            rows = (stacked - centre).reshape(len(mask), -1)
            return jnp.matmul(rows, rows.T, precision="highest")

        gram = sum(jax.tree.leaves(jax.tree.map(products, updates.models, model)))
        distances = jnp.diag(gram)[:, None] + jnp.diag(gram) - 2 * gram
        counted = mask[:, None] & mask & ~jnp.eye(len(mask), dtype=bool) & ~jnp.isnan(distances)
        nearest = jnp.sort(jnp.where(counted, jnp.maximum(distances, 0), jnp.inf))
        faulty = jnp.maximum(count - 3, 0) // 2 if self.faulty is None else self.faulty
        neighbours = jnp.minimum(jnp.maximum(count - faulty - 2, 1), count - 1)
        scores = nearest.sum(1, where=jnp.arange(len(mask)) < neighbours)
        return jnp.where(mask & jnp.isfinite(jnp.diag(gram)), scores, jnp.inf)

    def aggregate(self, key: jax.Array, state: None, model: Variables, updates: Updates) -> Merged:
        scores = self.scores(model, updates)
        kept = (scores.argsort().argsort() < self.keep) & jnp.isfinite(scores)
        return Merged(weighted_mean(model, updates, jnp.where(kept, updates.weights, 0)))
