"""Who aggregates and broadcasts the model."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Protocol

import jax
import jax.numpy as jnp

from jswarm.core.component import component
from jswarm.core.errors import InputError
from jswarm.core.fields import field
from jswarm.core.metrics import Stateful
from jswarm.core.shapes import check_shape
from jswarm.core.trees import PyTree
from jswarm.swarm.nodes import Nodes
from jswarm.swarm.radio.links import Links, map_in_blocks
from jswarm.swarm.view import SwarmView


class Ballot(NamedTuple):
    """What an election may look at. All but `links` are `[K]`.

    Attributes:
        present: Can lead.
        senders: Have a model to upload.
        energy_j: Drawn in the last round.
        swarm: The round's `SwarmView`.
        devices: `[D]` which of the ground devices, the last D of the K, the leader is to serve.
    """

    links: Links
    present: jax.Array
    senders: jax.Array
    energy_j: jax.Array
    swarm: Any = None
    devices: jax.Array | None = None

    @property
    def served(self) -> jax.Array:
        """Whom the leader is to reach: those who can lead, and its ground devices."""
        if self.devices is None:
            return self.present
        return self.present.at[-len(self.devices) :].set(self.devices)

    def for_each_uav(self, score: Callable[[jax.Array], jax.Array]) -> jax.Array:
        """`score(uav)`, a block of UAVs at a time; and zero for ground devices."""
        nodes, devices = len(self.present), 0 if self.devices is None else len(self.devices)
        return jnp.pad(map_in_blocks(score, nodes - devices, nodes), (0, devices))


class Election(Stateful, Protocol):
    """Chooses the leader, which aggregates and broadcasts.

    Write `elect`. It gets a `Ballot`, with the links and the swarm's view. It is also asked before
    the selection, with the same key and state, whom it would choose; that answer changes no state.
    """

    on_the_ground: ClassVar[bool] = False
    """True if every leader that it names is."""

    def add_stations(self, nodes: Nodes, links: Links) -> tuple[Nodes, Links]:
        """The UAVs' nodes and links, with any nodes that it brings along."""
        return nodes, links

    def init(self, uavs: int) -> PyTree:
        """What the rule remembers between rounds."""
        return None

    def elect(self, key: jax.Array, state: PyTree, ballot: Ballot) -> tuple[jax.Array, PyTree]:
        """The leader's index, and the next state. If that UAV is not present, nobody leads."""


class Electorate(NamedTuple):
    """A round's election, ready for a topology to hold among any of the UAVs.

    Attributes:
        key: For this round.
        state: The election's, from the last round.
        uavs: How many of the K are UAVs, and not ground devices.
    """

    election: Election
    key: jax.Array
    state: PyTree
    swarm: SwarmView
    uavs: int

    def elect(self, present: jax.Array, senders: jax.Array) -> tuple[jax.Array, PyTree]:
        """The node that leads those `present[K]`, and the election's next state."""
        links, devices = self.swarm.links.among_first(len(present)), present[self.uavs :]
        candidates = present.at[self.uavs :].set(False)
        ballot = Ballot(links, candidates, senders, self.swarm.last_energy_j, self.swarm)
        ballot = ballot._replace(devices=devices) if len(devices) else ballot
        leader, state = self.election.elect(self.key, self.state, ballot)
        check_shape(self.election, "the leader's index", leader, ())
        return jnp.asarray(leader, int), state


def best(scores: jax.Array, mask: jax.Array) -> jax.Array:
    """The index of the highest score that the mask keeps; the lowest index in a tie."""
    floor = jnp.finfo(scores.dtype).min
    return jnp.where(mask, jnp.maximum(scores, floor), -jnp.inf).argmax()


def log_likelihood(
    rate_mbps: jax.Array, energy_kj: jax.Array, rate_weight: float = 1.0, energy_weight: float = 1.0
) -> jax.Array:
    """The logarithm of Eq. 16 of Shang et al.

    It is log sigmoid(rate_weight rate_mbps - energy_weight energy_kj).
    """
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
    """The UAV with the highest posterior, from its mean link rate and its last round's energy.

    The likelihood is sigmoid(rate_weight Mbit/s - energy_weight kJ), and the prior is the last
    posterior to the power `memory`: Eq. 16-17 of Shang et al. (2024).
    """

    memory: float = field(1.0, "1 keeps the posterior as the next prior; 0 forgets", low=0, high=1)
    rate_weight: float = field(1.0, "Weight of the mean rate, per Mbit/s", low=0, high=10**6)
    energy_weight: float = field(1.0, "Weight of the energy, per kJ", low=0, high=10**6)

    def init(self, uavs: int) -> jax.Array:
        return jnp.zeros(uavs)

    def elect(
        self, key: jax.Array, state: jax.Array, ballot: Ballot
    ) -> tuple[jax.Array, jax.Array]:
        links, present, served = ballot.links, ballot.present, ballot.served
        count = jnp.maximum(present.sum(), 1)
        total_bps = ballot.for_each_uav(lambda k: links.rates_from(k).sum(where=_others(served, k)))
        rate_mbps, energy_kj = total_bps / jnp.maximum(served.sum(), 1) / 1e6, ballot.energy_j / 1e3
        evidence = log_likelihood(rate_mbps, energy_kj, self.rate_weight, self.energy_weight)
        # An absent UAV gets the average evidence, so it neither gains nor loses by being away.
        evidence = jnp.where(present, evidence, evidence.sum(where=present) / count)
        posterior = log_posterior(state, evidence, self.memory)
        # Above about 90 Mbit/s likelihoods round to 1, and only their arguments still differ.
        tied = present & (posterior == posterior[best(posterior, present)])
        return best(self.rate_weight * rate_mbps - self.energy_weight * energy_kj, tied), posterior


@component
class Minimax(Election):
    """The UAV whose slowest link, up or down, is fastest.

    A round waits for its slowest link, so on dedicated bands this shortens it. It looks at all K^2
    links, and stores none.
    """

    def elect(self, key: jax.Array, state: None, ballot: Ballot) -> tuple[jax.Array, None]:
        links = ballot.links

        def slowest_bps(uav: jax.Array) -> jax.Array:
            up = jnp.where(_others(ballot.senders, uav), links.rates_to(uav), jnp.inf)
            down = jnp.where(_others(ballot.served, uav), links.rates_from(uav), jnp.inf)
            return jnp.minimum(up, down).min()

        return best(ballot.for_each_uav(slowest_bps), ballot.present), None


@component
class RandomLeader(Election):
    """A leader drawn uniformly each round.

    It is the baseline without an election of Shang et al. (2024).
    """

    def elect(self, key: jax.Array, state: None, ballot: Ballot) -> tuple[jax.Array, None]:
        return best(jax.random.uniform(key, ballot.present.shape), ballot.present), None


@component
class FixedLeader(Election):
    """Always the same UAV. While it is away, the lowest-numbered one present stands in.

    Unlike a station, it flies, trains and draws on its battery.
    """

    uav: int = field(0, "Its index, from 0", low=0)

    def validate_swarm(self, uavs: int) -> None:
        if self.uav >= uavs:
            raise InputError(f"uav must be below uavs, which is {uavs}.")

    def elect(self, key: jax.Array, state: None, ballot: Ballot) -> tuple[jax.Array, None]:
        return jnp.where(ballot.present[self.uav], self.uav, ballot.present.argmax()), None


@component
class Station(Election):
    """No election: a station outside the swarm always leads, and never runs out of energy.

    It joins the UAVs as a last node, with the role `STATION`. It holds no data, and its energy is
    not in the ledger.
    """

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

    def add_stations(self, nodes: Nodes, links: Links) -> tuple[Nodes, Links]:
        nodes = nodes.with_station(
            jnp.array([self.x_m, self.y_m, self.altitude_m]), self.frequency_hz
        )
        own_hz = links.bandwidth_hz.mean() if self.bandwidth_hz is None else self.bandwidth_hz
        return nodes, links._replace(
            position_m=nodes.position_m,
            power_dbm=jnp.append(links.power_dbm, self.power_dbm),
            bandwidth_hz=jnp.append(links.bandwidth_hz, own_hz),
        )


@component
class GroundStation(Station):
    """A station on the ground, for the channels `air_to_ground` and `urban_macro`.

    It is a `Station` whose antenna is at most 50 m high.
    """

    altitude_m: float = field(0.0, "Height of its antenna", low=0, high=50)

    on_the_ground: ClassVar[bool] = True


ELECTIONS = {
    "bayes": Bayes,
    "minimax": Minimax,
    "random": RandomLeader,
    "fixed": FixedLeader,
    "station": Station,
    "ground_station": GroundStation,
}
