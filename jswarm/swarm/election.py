"""Who aggregates and broadcasts the model."""

from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp

from jswarm.core.component import component
from jswarm.core.errors import InputError
from jswarm.core.fields import field
from jswarm.core.metrics import Stateful
from jswarm.core.trees import PyTree
from jswarm.swarm.links import Links


class Ballot(NamedTuple):
    """What an election may look at. All but `links` are `[K]`."""

    links: Links
    present: jax.Array  # can be heard, and can lead
    senders: jax.Array  # have a model to upload
    energy_j: jax.Array  # drawn in the last round


class Election(Stateful, Protocol):
    def init(self, uavs: int) -> PyTree:
        """What the rule remembers between rounds."""
        return None

    def elect(self, key: jax.Array, state: PyTree, ballot: Ballot) -> tuple[jax.Array, PyTree]:
        """The leader's index, and the next state. If that UAV is not present, nobody leads."""


def best(scores: jax.Array, mask: jax.Array) -> jax.Array:
    """The index of the highest score that the mask keeps; the lowest index in a tie."""
    floor = jnp.finfo(scores.dtype).min
    return jnp.where(mask, jnp.maximum(scores, floor), -jnp.inf).argmax()


def log_likelihood(
    rate_mbps: jax.Array, energy_kj: jax.Array, rate_weight: float = 1.0, energy_weight: float = 1.0
) -> jax.Array:
    """The logarithm of Eq. 16 of Shang et al."""
    return jax.nn.log_sigmoid(rate_weight * rate_mbps - energy_weight * energy_kj)


def log_posterior(log_prior: jax.Array, evidence: jax.Array, memory: float = 1.0) -> jax.Array:
    """The logarithm of Eq. 17 over its largest value, with the prior raised to `memory`.

    On fast links every likelihood is nearly 1, and normalising would round their order away.
    """
    scores = memory * log_prior + evidence
    return scores - scores.max()


def _others(mask: jax.Array, uav: jax.Array) -> jax.Array:
    return mask & (jnp.arange(len(mask)) != uav)


@component
class Bayes(Election):
    """The UAV with the highest posterior, from its mean link rate and its last round's energy."""

    memory: float = field(1.0, "1 keeps the posterior as the next prior; 0 forgets", low=0, high=1)
    rate_weight: float = field(1.0, "Weight of the mean rate, per Mbit/s", low=0, high=10**6)
    energy_weight: float = field(1.0, "Weight of the energy, per kJ", low=0, high=10**6)

    def init(self, uavs: int) -> jax.Array:
        return jnp.zeros(uavs)

    def elect(
        self, key: jax.Array, state: jax.Array, ballot: Ballot
    ) -> tuple[jax.Array, jax.Array]:
        links, present = ballot.links, ballot.present
        count = jnp.maximum(present.sum(), 1)
        total_bps = links.for_each_node(
            lambda k: links.rates_from(k).sum(where=_others(present, k))
        )
        rate_mbps, energy_kj = total_bps / count / 1e6, ballot.energy_j / 1e3
        evidence = log_likelihood(rate_mbps, energy_kj, self.rate_weight, self.energy_weight)
        # An absent UAV gets the average evidence, so it neither gains nor loses by being away.
        evidence = jnp.where(present, evidence, evidence.sum(where=present) / count)
        posterior = log_posterior(state, evidence, self.memory)
        # Above about 90 Mbit/s likelihoods round to 1, and only their arguments still differ.
        tied = present & (posterior == posterior[best(posterior, present)])
        return best(self.rate_weight * rate_mbps - self.energy_weight * energy_kj, tied), posterior


@component
class Minimax(Election):
    """The UAV whose slowest link, up or down, is fastest."""

    def elect(self, key: jax.Array, state: None, ballot: Ballot) -> tuple[jax.Array, None]:
        links = ballot.links

        def slowest_bps(uav: jax.Array) -> jax.Array:
            up = jnp.where(_others(ballot.senders, uav), links.rates_to(uav), jnp.inf)
            down = jnp.where(_others(ballot.present, uav), links.rates_from(uav), jnp.inf)
            return jnp.minimum(up, down).min()

        return best(links.for_each_node(slowest_bps), ballot.present), None


@component
class RandomLeader(Election):
    """A leader drawn uniformly each round."""

    def elect(self, key: jax.Array, state: None, ballot: Ballot) -> tuple[jax.Array, None]:
        return best(jax.random.uniform(key, ballot.present.shape), ballot.present), None


@component
class FixedLeader(Election):
    """Always the same UAV. While it is away, the lowest-numbered one present stands in."""

    uav: int = field(0, "Its index, from 0", low=0)

    def validate_swarm(self, uavs: int) -> None:
        if self.uav >= uavs:
            raise InputError(f"uav must be below uavs, which is {uavs}.")

    def elect(self, key: jax.Array, state: None, ballot: Ballot) -> tuple[jax.Array, None]:
        return jnp.where(ballot.present[self.uav], self.uav, ballot.present.argmax()), None


@component
class Station(Election):
    """No election: a station outside the swarm always leads, and never runs out of energy."""

    x_m: float = field(0.0, "East of the area's centre", low=-(10**7), high=10**7)
    y_m: float = field(0.0, "North of the area's centre", low=-(10**7), high=10**7)
    altitude_m: float = field(100.0, "Height above the ground", low=0, high=10**7)
    power_dbm: float = field(20.0, "Transmit power", low=-100, high=100)
    bandwidth_hz: float | None = field(
        None,
        "Its own band; the UAVs' mean unless set. A shared one replaces it",
        low=1,
        high=10**12,
    )
    frequency_hz: float = field(2e9, "Clock rate of its processor", low=1, high=10**13)

    def elect(self, key: jax.Array, state: None, ballot: Ballot) -> tuple[jax.Array, None]:
        return jnp.asarray(len(ballot.present)), None

    def join(self, links: Links) -> Links:
        """The links of K UAVs, with the station added as node K."""
        position = jnp.array([self.x_m, self.y_m, self.altitude_m])
        own_hz = links.bandwidth_hz.mean() if self.bandwidth_hz is None else self.bandwidth_hz
        return links._replace(
            position_m=jnp.vstack([links.position_m, position]),
            power_dbm=jnp.append(links.power_dbm, self.power_dbm),
            bandwidth_hz=jnp.append(links.bandwidth_hz, own_hz),
        )


@component
class GroundStation(Station):
    """A station on the ground, for the channel `air_to_ground`."""

    altitude_m: float = field(0.0, "Height of its antenna", low=0, high=50)


ELECTIONS = {
    "bayes": Bayes,
    "minimax": Minimax,
    "random": RandomLeader,
    "fixed": FixedLeader,
    "station": Station,
    "ground_station": GroundStation,
}
