"""How much of a signal is lost between two points."""

from typing import Protocol

import jax
import jax.numpy as jnp

from jswarm.core.component import component
from jswarm.core.fields import field
from jswarm.swarm.mobility import distance_m


class Channel(Protocol):
    def loss_db(self, key: jax.Array, sender_m: jax.Array, receiver_m: jax.Array) -> jax.Array:
        """The loss of one link. A pair of nodes has one key a round, in both directions."""


def path_loss_db(
    distance_m: jax.Array | float, loss_at_1km_db: float = 128.1, db_per_decade: float = 37.6
) -> jax.Array:
    """A log-distance law; by default the one of Shang et al. Distances count as at least 1 m.

    >>> round(float(path_loss_db(100.0)), 3)
    90.5
    """
    return loss_at_1km_db + db_per_decade * jnp.log10(jnp.maximum(distance_m, 1.0) / 1000)


@component
class LogDistance(Channel):
    """A loss that grows with the logarithm of distance."""

    loss_at_1km_db: float = field(128.1, "Loss at 1 km", low=0, high=500)
    db_per_decade: float = field(37.6, "Ten times the path-loss exponent", low=0, high=100)

    def loss_db(self, key: jax.Array, sender_m: jax.Array, receiver_m: jax.Array) -> jax.Array:
        distance = distance_m(sender_m, receiver_m)
        return path_loss_db(distance, self.loss_at_1km_db, self.db_per_decade)


CHANNELS = {"log_distance": LogDistance}
