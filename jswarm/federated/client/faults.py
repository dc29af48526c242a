"""UAVs that send something other than what they learnt."""

from typing import Protocol

import jax
import jax.numpy as jnp
import optax

from jswarm.core.component import component
from jswarm.core.fields import field
from jswarm.core.trees import PyTree


class Faults(Protocol):
    """Byzantine clients, which send something other than what they learnt.

    Write `faulty` and `corrupt`. A fault acts on the change in parameters, before any compression.
    """

    def faulty(self, key: jax.Array, uavs: int) -> jax.Array | None:
        """Which UAVs are faulty, `[K]`, or None if none can be. The key is the same each round."""

    def corrupt(self, key: jax.Array, change: PyTree) -> PyTree:
        """What one of them sends in place of the change to its parameters."""


@component
class NoFaults(Faults):
    """Every UAV is sound.

    This is the default: every UAV sends what it learnt.
    """

    def faulty(self, key: jax.Array, uavs: int) -> None:
        return None

    def corrupt(self, key: jax.Array, change: PyTree) -> PyTree:
        return change


@component
class _OfSome(Faults):
    share: float = field(0.2, "Of the swarm that is faulty, for the whole run", low=0, high=1)

    def faulty(self, key: jax.Array, uavs: int) -> jax.Array:
        return jax.random.permutation(key, uavs) < jnp.round(self.share * uavs)


@component
class Reversed(_OfSome):
    """Some UAVs send the opposite of their update, enlarged.

    This is the sign-flip attack: -scale d in place of the change d. Which are faulty is drawn once,
    from the seed.
    """

    scale: float = field(5.0, "How many times larger; 0 sends the model back as it came", low=0)

    def corrupt(self, key: jax.Array, change: PyTree) -> PyTree:
        return optax.tree.scale(-self.scale, change)


@component
class Noisy(_OfSome):
    """Some UAVs add Gaussian noise to their update.

    A faulty UAV sends d + deviation N(0, I) in place of its change d. Which are faulty is drawn
    once, from the seed.
    """

    deviation: float = field(1.0, "Of the noise on each parameter", low=0)

    def corrupt(self, key: jax.Array, change: PyTree) -> PyTree:
        return optax.tree.add_scale(change, self.deviation, optax.tree.random_like(key, change))


FAULTS = {"none": NoFaults, "reversed": Reversed, "noisy": Noisy}
