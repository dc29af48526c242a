"""Oort: clients whose data is still useful, and who are quick."""

from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp

from jswarm.core.component import component
from jswarm.core.fields import field
from jswarm.federated.client.reports import Report
from jswarm.federated.selection.base import Cohort, Roster, SomeOf

_CLIP_QUANTILE = 0.98
_ADMITTED_SHARE = 0.95


class Explored(NamedTuple):
    rms_loss: jax.Array  # [K] when it last trained
    last_round: jax.Array  # [K] in which it was invited, from 1; 0 if it never was


@component
class Oort(SomeOf):
    """UAVs with many examples and a high loss, unless they are slow; and some not yet tried.

    After Lai et al. (2021, arXiv:2010.06081). A UAV's statistical utility is n sqrt(mean loss^2),
    clipped at its 98th percentile and scaled to [0, 1]. In round R, one last invited in round L
    gains sqrt(0.1 ln R / L). If its training and upload take t, past the preferred T, the sum is
    multiplied by (T / t)^`penalty`. Those within 95% of the last to make the cut are drawn in
    proportion to that. A falling share of the cohort is drawn from the untried, in proportion to
    their speed. T is fixed or follows a quantile: the paper's pacer, which relaxes it, is left out.
    """

    preferred_s: float | None = field(
        None, "T; the quantile below of all times unless set", above=0
    )
    quantile: float = field(0.3, "Of the eligible UAVs' times, which gives T", low=0, high=1)
    penalty: float = field(2.0, "Exponent of the penalty for being slow", low=0, high=10)
    exploration: float = field(0.9, "Share of the first cohort that is untried", low=0, high=1)
    exploration_decay: float = field(0.95, "Its factor in each round", low=0, high=1)
    min_exploration: float = field(0.2, "Its floor", low=0, high=1)

    reads: ClassVar[frozenset[str]] = frozenset({"rms_loss"})

    def init(self, uavs: int) -> Explored:
        return Explored(jnp.zeros(uavs), jnp.zeros(uavs, int))

    def utility(self, state: Explored, roster: Roster) -> jax.Array:
        """Of each eligible UAV that has been tried, `[K]`; zero for the rest."""
        tried, now = roster.eligible & (state.last_round > 0), roster.swarm.round + 1
        worth = jnp.where(tried, roster.size * state.rms_loss, jnp.nan)
        worth = jnp.minimum(worth, jnp.nanquantile(worth, _CLIP_QUANTILE)) - jnp.nanmin(worth)
        worth /= jnp.maximum(jnp.nanmax(worth), 1e-30)
        worth += jnp.sqrt(0.1 * jnp.log(now) / jnp.maximum(state.last_round, 1))
        seconds = _seconds(roster)
        usual_s = jnp.nanquantile(jnp.where(roster.eligible, seconds, jnp.nan), self.quantile)
        preferred_s = usual_s if self.preferred_s is None else self.preferred_s
        return jnp.where(tried, worth * jnp.minimum(preferred_s / seconds, 1) ** self.penalty, 0)

    def invite(self, key: jax.Array, state: Explored, roster: Roster) -> tuple[Cohort, Explored]:
        count, tried = self.capacity(len(roster.eligible)), state.last_round > 0
        old, new = roster.eligible & tried, roster.eligible & ~tried
        share = self.exploration * self.exploration_decay**roster.swarm.round
        wanted = jnp.round(count * jnp.maximum(share, self.min_exploration)).astype(int)
        explored = jnp.minimum(jnp.maximum(wanted, count - old.sum()), new.sum())

        utility = self.utility(state, roster)
        cut = jnp.sort(utility, descending=True)[jnp.maximum(count - explored - 1, 0)]
        admitted = old & (utility >= _ADMITTED_SHARE * cut)
        # The highest of log weights plus Gumbel noise are a draw without replacement.
        noise = jax.random.gumbel(key, tried.shape)
        weights = jnp.maximum(jnp.where(tried, utility, 1 / _seconds(roster)), 1e-30)
        chosen = jnp.zeros_like(tried)
        for pool, number in ((new, explored), (admitted, count - explored)):
            top = Cohort.top(jnp.log(weights) + noise, pool, count)
            chosen |= top.spread(jnp.arange(count) < number, len(tried), False)
        last_round = jnp.where(chosen, roster.swarm.round + 1, state.last_round)
        return Cohort.of(chosen, count), state._replace(last_round=last_round)

    def accept(
        self, key: jax.Array, state: Explored, cohort: Cohort, reports: Report
    ) -> tuple[jax.Array, Explored]:
        reported = jnp.nan_to_num(jnp.asarray(reports.rms_loss), posinf=0)
        return cohort.mask, state._replace(rms_loss=cohort.put(reported, state.rms_loss))


def _seconds(roster: Roster) -> jax.Array:
    """Each UAV's expected training and upload."""
    upload_s = roster.swarm.model_bits / jnp.maximum(roster.uplink_bps, 1e-9)
    return jnp.maximum(roster.swarm.training_s + upload_s, 1e-9)
