"""Of a few candidates, those with the highest loss (Cho, Wang and Joshi 2022)."""

from typing import ClassVar

import jax
import jax.numpy as jnp

from jswarm.core.component import component
from jswarm.core.errors import InputError
from jswarm.core.fields import field
from jswarm.core.streams import stream
from jswarm.core.trees import PyTree
from jswarm.federated.client.reports import Report
from jswarm.federated.selection.base import Cohort, Roster, SomeOf


@component
class _ByLoss(SomeOf):
    candidates: int | None = field(
        None,
        "How many are drawn, by their examples; twice count unless set",
        low=1,
        up_to_uavs=True,
    )

    draws_by_size: ClassVar[bool] = True

    def validate(self) -> None:
        if (self.candidates or self.count) < self.count:
            raise InputError(f"candidates must be at least count, {self.count}.")

    def draw(self, key: jax.Array, roster: Roster) -> Cohort:
        """Candidates without replacement, each in proportion to its examples."""
        uavs = len(roster.eligible)
        scores = jax.random.gumbel(stream(key, "candidates"), (uavs,)) + jnp.log(roster.size)
        return Cohort.top(scores, roster.eligible, min(self.candidates or 2 * self.count, uavs))

    def worst(self, candidates: Cohort, losses: jax.Array) -> Cohort:
        """A tie goes to the one drawn first."""
        losses = jnp.nan_to_num(losses, nan=jnp.inf)[candidates.uavs]
        top = Cohort.top(losses, candidates.mask, min(self.count, len(losses)))
        return top._replace(uavs=candidates.uavs[top.uavs])


@component
class PowerOfChoice(_ByLoss):
    """Candidates try the current model on their own data, and those that it serves worst train.

    pow-d of Cho, Wang and Joshi (2022, arXiv:2010.01243). `candidates` are drawn in proportion to
    their examples, and each pays for its poll. The updates are then averaged equally.
    """

    reads: ClassVar[frozenset[str]] = frozenset({"poll"})

    def poll(self, key: jax.Array, state: None, roster: Roster) -> Cohort:
        return self.draw(key, roster)

    def invite(self, key: jax.Array, state: None, roster: Roster) -> tuple[Cohort, None]:
        return self.worst(self.draw(key, roster), roster.loss), None


@component
class PowerOfChoiceStale(_ByLoss):
    """The same by each one's last training loss, which privacy can cover. New ones go first.

    rpow-d of Cho, Wang and Joshi (2022, arXiv:2010.01243), which needs no poll.
    """

    reads: ClassVar[frozenset[str]] = frozenset({"loss"})

    def init(self, uavs: int) -> jax.Array:
        return jnp.full(uavs, jnp.finfo(jnp.float32).max, float)

    def invite(self, key: jax.Array, state: jax.Array, roster: Roster) -> tuple[Cohort, jax.Array]:
        return self.worst(self.draw(key, roster), state), state

    def accept(
        self, key: jax.Array, state: jax.Array, cohort: Cohort, reports: Report
    ) -> tuple[jax.Array, PyTree]:
        reported = cohort.spread(jnp.asarray(reports.loss), len(state), jnp.nan)
        return cohort.mask, jnp.where(jnp.isnan(reported), state, reported)
