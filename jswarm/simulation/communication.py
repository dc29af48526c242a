"""The physics of a synchronous round: phases, each of which waits for its slowest UAV."""

from typing import NamedTuple

import jax

from jswarm.core import trees
from jswarm.core.shapes import check_shape
from jswarm.core.trees import PyTree
from jswarm.data import Data
from jswarm.federated import Delivery, Traffic
from jswarm.simulation import view
from jswarm.simulation.computing import Computing, compute
from jswarm.simulation.experiment import Experiment
from jswarm.simulation.pending import PendingUpdates
from jswarm.simulation.selection import Invitation, accept
from jswarm.simulation.state import Buffer, State
from jswarm.swarm import Medium, SwarmView, Timeline

_BY_UAV = "aggregated", "in_sync", "receiver", "uplink_bps", "upload_s", "late", "sent_bits"


class Exchange(NamedTuple):
    """What a round's computing and sending came to. It follows sizes, and never the weights."""

    timeline: Timeline
    computing: Computing
    delivery: Delivery
    senders: jax.Array  # [K] tried to deliver an update in this round
    unfinished: jax.Array  # [K] has an update that it could carry on with
    selection_state: PyTree
    buffer: Buffer | None = None


def exchange_in_phases(
    experiment: Experiment,
    data: Data,
    state: State,
    swarm: SwarmView,
    timeline: Timeline,
    invitation: Invitation,
    pending: PendingUpdates,
) -> Exchange:
    """Clients compute, and the topology carries their updates, and the new models back."""
    timeline, computing = compute(experiment, data, timeline, invitation.polled, pending)
    accepted, selection_state = accept(experiment, state, invitation, pending, computing.trained)
    senders, topology = accepted | pending.sending, experiment.topology

    here, aggregation = senders & timeline.present, experiment.aggregation
    traffic = Traffic(
        senders=here,
        bits=pending.bits(here),
        sent_bits=pending.sent_bits,
        receiver=pending.receiver,
        in_sync=state.in_sync,
        summable=aggregation.is_weighted_mean,
        always_new=not aggregation.needs_updates,
    )
    voters = view.electorate(experiment, state, swarm)
    timeline, delivery = topology.plan(
        state.topology, medium_of(experiment, data, swarm), voters, traffic, timeline
    )
    for name in _BY_UAV:
        check_shape(topology, name, getattr(delivery, name), senders.shape)
    unfinished = computing.late | senders & ~delivery.aggregated
    return Exchange(timeline, computing, delivery, senders, unfinished, selection_state)


def medium_of(experiment: Experiment, data: Data, swarm: SwarmView) -> Medium:
    """The round's radios and processors."""
    return Medium(
        swarm,
        experiment.radio,
        experiment.processor,
        experiment.timing.upload_cutoff_s(experiment.deadline),
        float(experiment.broadcast_bits(data)),
        parameters=trees.count_bytes(experiment.shared_shapes(data)["params"]) / 4,
    )
