"""A selection that takes the UAVs in turn."""

import jax
import jax.numpy as jnp

from jswarm.core.component import component
from jswarm.federated.selection.base import Cohort, Roster, SomeOf


@component
class RoundRobin(SomeOf):
    """The next UAVs by index. One that is not eligible loses its turn.

    This is cyclic selection: with all eligible, each trains once in every K / count rounds.
    """

    def init(self, uavs: int) -> jax.Array:
        return jnp.zeros((), int)

    def invite(self, key: jax.Array, state: jax.Array, roster: Roster) -> tuple[Cohort, jax.Array]:
        uavs = len(roster.eligible)
        wait = (jnp.arange(uavs) - state) % uavs
        cohort = Cohort.top(-1.0 * wait, roster.eligible, self.capacity(uavs))
        passed = jnp.where(cohort.mask, wait[cohort.uavs] + 1, 0).max()
        return cohort, (state + passed) % uavs
