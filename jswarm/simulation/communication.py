"""The exchange of a round, which the topology plans on sizes alone."""

import jax

from jswarm.core.shapes import check_shape
from jswarm.data import Data
from jswarm.federated import Delivery, Traffic
from jswarm.simulation import view
from jswarm.simulation.experiment import Experiment
from jswarm.simulation.pending import PendingUpdates
from jswarm.simulation.state import State
from jswarm.swarm import Medium, SwarmView, Timeline


def communicate(
    experiment: Experiment,
    data: Data,
    state: State,
    swarm: SwarmView,
    timeline: Timeline,
    pending: PendingUpdates,
    senders: jax.Array,
) -> tuple[Timeline, Delivery]:
    """Carries the updates of `senders[K]` to be aggregated, and the new models back."""
    topology, senders = experiment.topology, senders & timeline.present
    bits = pending.slots(senders).spread(pending.work.bits, experiment.uavs, 0)
    traffic = Traffic(senders, bits, pending.sent_bits, pending.receiver, state.in_sync)
    medium = Medium(
        swarm,
        experiment.radio,
        experiment.processor,
        experiment.timing.upload_cutoff_s(experiment.deadline),
        float(experiment.broadcast_bits(data)),
    )
    electorate = view.electorate(experiment, state, swarm)
    timeline, delivery = topology.plan(state.topology, medium, electorate, traffic, timeline)
    for name in (
        "aggregated",
        "in_sync",
        "receiver",
        "uplink_bps",
        "upload_s",
        "late",
        "sent_bits",
    ):
        check_shape(topology, name, getattr(delivery, name), senders.shape)
    return timeline, delivery
