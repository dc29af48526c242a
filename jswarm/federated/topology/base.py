"""What a topology is given, and what it returns."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import jax

from jswarm.core.metrics import Stateful
from jswarm.core.trees import PyTree
from jswarm.federated.aggregation import Updates
from jswarm.snn import Variables
from jswarm.swarm import Electorate, Medium, Phase, Timeline


class Traffic(NamedTuple):
    """What a round has to carry: sizes, and no weights.

    Attributes:
        senders: `[K]` has an update to send.
        bits: `[K]` of that update; zero for the rest.
        sent_bits: `[K]` of a late update, which earlier rounds got through.
        receiver: `[K]` the node that has those.
        in_sync: `[K]` holds the current model.
    """

    senders: jax.Array
    bits: jax.Array
    sent_bits: jax.Array
    receiver: jax.Array
    in_sync: jax.Array


class Delivery(NamedTuple):
    """What a round's exchange took, and what got through. Learning follows from this.

    Attributes:
        aggregated: `[K]` its update is in a new model.
        in_sync: `[K]` holds the model that it is to train from next.
        receiver: `[K]` the node that it sent to.
        uplink_bps: `[K]` NaN if it sent nothing.
        upload_s: `[K]` until its update had arrived, or was cut off.
        late: `[K]` its upload missed the cutoff.
        sent_bits: `[K]` of an unfinished update, which its receiver keeps.
        leader: `[]` -1 unless one UAV led.
        metrics: Scalars, which become columns of rounds.csv.
    """

    aggregated: jax.Array
    in_sync: jax.Array
    receiver: jax.Array
    uplink_bps: jax.Array
    upload_s: jax.Array
    late: jax.Array
    sent_bits: jax.Array
    leader: jax.Array
    upload: Phase
    aggregation: Phase
    broadcast: Phase
    election_state: PyTree
    metrics: dict[str, jax.Array]


class ServerState(NamedTuple):
    """What an aggregator holds. It changes only in a round that brings it an update.

    Attributes:
        aggregation: The aggregation's state.
        server: That of the leader's optimiser.
    """

    model: Variables
    aggregation: PyTree
    server: PyTree


type Merge = Callable[[ServerState, Updates], tuple[ServerState, dict[str, jax.Array]]]
"""The experiment's aggregation, privacy and optimiser, in turn. It also gives their columns."""


class Topology(Stateful, Protocol):
    """The protocol by which updates travel and become models.

    A round first calls `plan`, which runs the radio and keeps the clock, and sees no weight. It
    then calls `mix`, which turns what was delivered into models. Under `training.skip` only `plan`
    runs. For one global model, write `plan` and `expected_receiver`. For several, keep them in the
    state, and also write `init`, `model_of` and `mix`.
    """

    def init(self, model: Variables | None, uavs: int) -> PyTree:
        """What it remembers between rounds. The model is None under `training.skip`."""
        return None

    def model_of(self, state: PyTree, model: Variables, uav: jax.Array) -> Variables:
        """The model from which a UAV trains, given the global one."""
        return model

    def expected_receiver(
        self, state: PyTree, electorate: Electorate, senders: jax.Array
    ) -> jax.Array:
        """The node, `[]` or `[K]`, to which UAVs would send now. A selection sees those links."""

    def plan(
        self,
        state: PyTree,
        medium: Medium,
        electorate: Electorate,
        traffic: Traffic,
        timeline: Timeline,
    ) -> tuple[Timeline, Delivery]:
        """Carries the traffic, by running the medium's phases on the timeline."""

    def mix(
        self, state: PyTree, server: ServerState, updates: Updates, delivery: Delivery, merge: Merge
    ) -> tuple[PyTree, ServerState, dict[str, jax.Array]]:
        """Its next state, that of the global or mean model, which is scored, and any columns."""
        return state, *merge(server, updates)
