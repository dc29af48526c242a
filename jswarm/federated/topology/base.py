"""What a topology is given, and what it returns."""

from typing import ClassVar, NamedTuple, Protocol

import jax

from jswarm.core import trees
from jswarm.core.metrics import Stateful
from jswarm.core.trees import PyTree
from jswarm.federated.aggregation import Updates
from jswarm.federated.topology.merge import Merge, ServerState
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
        summable: The aggregation is a weighted mean, so sums may be formed on the way.
        always_new: There is a new model to send even if no update arrives.
    """

    senders: jax.Array
    bits: jax.Array
    sent_bits: jax.Array
    receiver: jax.Array
    in_sync: jax.Array
    summable: bool
    always_new: bool


class Transfers(NamedTuple):
    """The links on which updates or models went towards an aggregator: the rows of links.csv.

    Attributes:
        sender: `[E]` a node.
        receiver: `[E]` a node.
        used: `[E]` False for a row that is to be left out.
        arrived: `[E]`.
        rate_bps: `[E]`.
    """

    sender: jax.Array
    receiver: jax.Array
    used: jax.Array
    arrived: jax.Array
    rate_bps: jax.Array


class LocalModels(NamedTuple):
    """The models of a swarm that has several.

    Attributes:
        models: With a row for each.
        row: `[K]` the one that each UAV holds.
    """

    models: PyTree
    row: jax.Array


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
        metrics: Columns: scalars for rounds.csv, and `[K]` for uavs.csv.
        transfers: For links.csv and the report's map, unless all went straight to the leader.
        topology_state: The topology's state, if the plan changes it. `mix` then gets this one.
        notes: Whatever else `mix` needs of the plan.
        snr: `[K]` of the sum in which its update arrived over the air.
        new_model: `[]` whether the leader made one, if `aggregated` does not tell.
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
    transfers: Transfers | None = None
    topology_state: PyTree = None
    notes: PyTree = None
    snr: jax.Array | None = None
    new_model: jax.Array | None = None


class Topology(Stateful, Protocol):
    """The protocol by which updates travel and become models.

    A round first calls `plan`, which runs the radio and keeps the clock, and sees no weight. It
    then calls `mix`, which turns what was delivered into models. Under `training.skip` only `plan`
    runs. For one global model, write `plan` and `expected_receiver`. For several, keep them in the
    state, and also write `init`, `local_models` and `mix`.
    """

    sends_models: ClassVar[bool] = False
    """True if UAVs exchange their models, and not their updates. `mix` then applies any compression
    itself, and gets each update as added to the model that its UAV now holds."""

    def init(self, model: Variables | None, uavs: int) -> PyTree:
        """What it remembers between rounds. The model is None under `training.skip`."""
        return None

    def init_compressed(self, model: Variables | None, uavs: int) -> PyTree:
        """In place of `init`, if there is compression."""
        return self.init(model, uavs)

    def local_models(self, state: PyTree) -> LocalModels | None:
        """If there are several models: those, and who holds which. They are scored too."""
        return None

    def model_of(self, state: PyTree, model: Variables, uav: jax.Array) -> Variables:
        """The model from which a UAV trains, given the global one."""
        local = self.local_models(state)
        return model if local is None else trees.index(local.models, local.row[uav])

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
        return state, *merge(server, updates, delivery.new_model)
