"""A round as a series of phases, each lasting until its slowest UAV is done: Eq. 7."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jswarm.core.component import component
from jswarm.core.errors import InputError
from jswarm.core.fields import PerUav, field


@component
class Deadline:
    """How long a round waits for its slowest UAVs, and what becomes of their updates."""

    training_s: float | None = field(None, "Training is cut off after this", above=0, high=10**7)
    upload_s: float | None = field(None, "Uploads are cut off after this", above=0, high=10**7)
    max_age: int = field(
        0, "Further rounds in which a late UAV may finish; 0 drops its update", low=0, high=10**6
    )

    def validate(self) -> None:
        if self.max_age and not self.is_set:
            raise InputError("max_age needs a deadline to be late for: training_s or upload_s.")

    @property
    def is_set(self) -> bool:
        return self.training_s is not None or self.upload_s is not None

    @property
    def cutoffs_s(self) -> tuple[float, ...]:
        """Those of training and of the uploads, which are infinite unless set."""
        return tuple(jnp.inf if x is None else x for x in (self.training_s, self.upload_s))


class Phase(NamedTuple):
    duration_s: jax.Array  # []
    energy_j: jax.Array  # [K] spent on the phase's own work, flight aside
    finished: jax.Array  # [K] had work to do, and the energy to finish it


class Timeline(NamedTuple):
    """The swarm partway through a round. All fields are `[K]`."""

    present: jax.Array  # False once a UAV has had to leave
    spare_j: jax.Array  # what it may still use before it must leave; infinite without a battery
    drain_w: jax.Array  # how fast that falls while it only waits
    stayed_s: jax.Array  # how long it has been present

    @classmethod
    def start(cls, present: jax.Array, spare_j: jax.Array, drain_w: jax.Array) -> Timeline:
        return cls(present, spare_j, drain_w, jnp.zeros(present.shape))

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


def _endure(
    seconds: jax.Array, power_w: jax.Array, spare_j: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """How much of a time the energy lasts for, what is left of it, and whether it sufficed."""
    needed_j = seconds * power_w
    enough = (needed_j <= spare_j) | (needed_j == 0)
    used_j = jnp.where(enough, needed_j, spare_j)
    lasted_s = jnp.where(enough, seconds, used_j / jnp.where(enough, 1, power_w))
    return lasted_s, spare_j - used_j, enough
