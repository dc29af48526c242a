"""The aggregation of Pereira et al., which goes by firing rates."""

from typing import ClassVar

import jax
import jax.numpy as jnp

from jswarm.core.component import component
from jswarm.core.fields import field
from jswarm.federated.aggregation.base import Aggregation, Merged, Updates, weighted_mean
from jswarm.federated.client.reports import require_rates
from jswarm.snn import Variables


def rate_density(rates: jax.Array, mask: jax.Array) -> jax.Array:
    """Zeta, Eq. 4 of Pereira et al.: each rate's density under a normal fitted to those kept.

    If they are all equal, each gets the peak for a spread of 0.01, at which kappa zeta is about 1.
    """
    count = jnp.maximum(mask.sum(), 1)
    # Measured from one of them, so that equal rates differ from their mean by exactly zero.
    offsets = jnp.where(mask, rates - rates[mask.argmax()], 0)
    deviations = jnp.where(mask, offsets - offsets.sum() / count, 0)
    spread = jnp.sqrt(jnp.square(deviations).sum() / count)
    spread = jnp.where(spread > 0, spread, 0.01)
    return jnp.exp(-jnp.square(deviations / spread) / 2) / (jnp.sqrt(2 * jnp.pi) * spread)


@component
class RateWeighted(Aggregation):
    """Favours updates that are fresh, large, and typical in their firing rate.

    An update's weight is beta psi zeta: (1 + age)^(-1/2), its share of the examples, and
    `rate_density`. The `normalized` form takes the mean by those weights. The `sequential` form,
    as printed, mixes updates into the model in order of arrival, each by kappa times its weight,
    clipped to 1.
    """

    form: str = field("normalized", "How weights are used", options=("normalized", "sequential"))
    kappa: float = field(0.025, "Scales the sequential form's weights", above=0)

    reads: ClassVar[frozenset[str]] = frozenset({"rates"})
    reads_start_rates: ClassVar[bool] = False
    reads_changes: ClassVar[bool] = False

    def aggregate(self, key: jax.Array, state: None, model: Variables, updates: Updates) -> Merged:
        mask, size = updates.mask, jnp.where(updates.mask, updates.weights, 0)
        zeta = rate_density(require_rates(updates.reports)[0].network, mask)
        weights = jnp.where(mask, updates.freshness(0.5) * size / size.sum() * zeta, 0)
        if self.form == "normalized":
            return Merged(weighted_mean(model, updates, weights))
        order = jnp.argsort(updates.arrival_s)
        mixing = jnp.minimum(self.kappa * weights[order], 1)
        # What is left of the old model, and of each update, once all later ones are mixed in.
        survives = jnp.append(jnp.cumprod(1 - mixing[::-1])[::-1], 1)
        shares = jnp.zeros_like(weights).at[order].set(mixing * survives[1:])
        mean = weighted_mean(model, updates, shares)
        mixed = jax.tree.map(
            lambda old, new: new + survives[0].astype(new.dtype) * (old - new), model, mean
        )
        return Merged(mixed, metrics={"mixing_clips": (self.kappa * weights > 1).sum()})
