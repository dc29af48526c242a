"""A round as a series of phases, each lasting until its slowest UAV is done: Eq. 7."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jswarm.core.fields import PerUav


class Phase(NamedTuple):
    """What one phase of a round took.

    Attributes:
        duration_s: `[]`.
        energy_j: `[K]` spent on the phase's own work, flight aside.
        finished: `[K]` had work to do, and the energy to finish it.
    """

    duration_s: jax.Array
    energy_j: jax.Array
    finished: jax.Array

    @classmethod
    def none(cls, uavs: int) -> Phase:
        """A phase in which nothing happens."""
        return cls(jnp.zeros(()), jnp.zeros(uavs), jnp.zeros(uavs, bool))

    def then(self, later: Phase) -> Phase:
        """Two phases as one, with the later one's `finished`."""
        duration_s, energy_j = self.duration_s + later.duration_s, self.energy_j + later.energy_j
        return Phase(duration_s, energy_j, later.finished)

    def total(self) -> Phase:
        """The phases that a `scan` has stacked, as one."""
        return Phase(self.duration_s.sum(), self.energy_j.sum(0), self.finished.any(0))


class Timeline(NamedTuple):
    """The swarm partway through a round. All fields are `[K]`.

    Attributes:
        present: False once a UAV has had to leave.
        spare_j: What it may still use before it must leave; infinite without a battery.
        drain_w: How fast that falls while it only waits.
        stayed_s: How long it has been present.
    """

    present: jax.Array
    spare_j: jax.Array
    drain_w: jax.Array
    stayed_s: jax.Array

    @classmethod
    def start(cls, present: jax.Array, spare_j: jax.Array, drain_w: jax.Array) -> Timeline:
        return cls(present, spare_j, drain_w, jnp.zeros(present.shape))

    def set_aside(self, energy_j: jax.Array) -> Timeline:
        """With that much less to spare, for work that goes on beside a UAV's own tasks."""
        return self._replace(spare_j=jnp.maximum(self.spare_j - energy_j, 0))

    def run(
        self,
        workers: jax.Array,
        seconds: PerUav,
        power_w: PerUav,
        at_least_s: jax.Array | float = 0.0,
    ) -> tuple[Timeline, Phase]:
        """Runs a phase in which `workers[K]` work, each for its own time, while the rest wait.

        A UAV whose spare energy runs out stops at that moment, and is not waited for.
        """
        workers = workers & self.present
        wanted_s = jnp.where(workers, seconds, 0)
        worked_s, spare_j, finished = _endure(wanted_s, self.drain_w + power_w, self.spare_j)
        duration_s = jnp.maximum(worked_s.max(), at_least_s)
        idle_s = jnp.where(self.present & finished, duration_s - worked_s, 0)
        waited_s, spare_j, lasted = _endure(idle_s, self.drain_w, spare_j)
        timeline = self._replace(
            present=self.present & finished & lasted,
            spare_j=spare_j,
            stayed_s=self.stayed_s + worked_s + waited_s,
        )
        return timeline, Phase(duration_s, worked_s * power_w, workers & finished)

    def run_freely(
        self, tasks: Sequence[tuple[jax.Array, PerUav]], until_s: jax.Array
    ) -> tuple[Timeline, list[jax.Array]]:
        """Each UAV does its tasks in turn without waiting for the others, and then waits.

        A task is its seconds, `[K]`, and its power. It also returns the time spent on each.
        """
        timeline, left_s, spent_s = self, jnp.broadcast_to(until_s, self.present.shape), []
        for seconds, power_w in [*tasks, (left_s, 0.0)]:
            wanted_s = jnp.where(timeline.present, jnp.minimum(seconds, left_s), 0)
            worked_s, spare_j, lasted = _endure(wanted_s, self.drain_w + power_w, timeline.spare_j)
            timeline = Timeline(
                timeline.present & lasted, spare_j, self.drain_w, timeline.stayed_s + worked_s
            )
            left_s -= worked_s
            spent_s.append(worked_s)
        return timeline, spent_s[:-1]


def _endure(
    seconds: jax.Array, power_w: jax.Array, spare_j: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """How much of a time the energy lasts for, what is left of it, and whether it sufficed."""
    needed_j = seconds * power_w
    enough = (needed_j <= spare_j) | (needed_j == 0)
    used_j = jnp.where(enough, needed_j, spare_j)
    lasted_s = jnp.where(enough, seconds, used_j / jnp.where(enough, 1, power_w))
    return lasted_s, spare_j - used_j, enough
