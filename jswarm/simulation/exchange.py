"""The exchange of a round, as a star: elect a leader, upload, aggregate and broadcast."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jswarm.core import trees
from jswarm.core.metrics import join_columns
from jswarm.core.streams import stream
from jswarm.core.trees import PyTree
from jswarm.data import Data
from jswarm.federated import Updates
from jswarm.simulation.experiment import Experiment
from jswarm.simulation.state import State
from jswarm.simulation.upload import plan_uploads
from jswarm.simulation.work import Jobs
from jswarm.snn import Variables
from jswarm.swarm import Ballot, Links, Phase, Processor, Station, Timeline, watts


class Learnt(NamedTuple):
    """What changes only in a round that has an update."""

    model: Variables | None
    aggregation: PyTree
    server: PyTree


class Exchange(NamedTuple):
    learnt: Learnt
    jobs: Jobs  # with the bits sent so far
    in_sync: jax.Array  # [K] holds the new model
    aggregated: jax.Array  # [K] its update is in that model
    late: jax.Array  # [K] its upload missed the deadline
    leader: jax.Array  # [] -1 if no UAV led
    uplink_bps: jax.Array  # [K] NaN if it sent nothing
    upload: Phase
    aggregation: Phase
    broadcast: Phase
    election_state: PyTree
    metrics: dict[str, jax.Array]


def exchange(
    experiment: Experiment,
    data: Data,
    state: State,
    timeline: Timeline,
    jobs: Jobs,
    senders: jax.Array,
) -> tuple[Timeline, Exchange]:
    """Carries the work of `senders[K]` to a leader, and the new model back."""
    uavs, processor, radio = experiment.uavs, experiment.processor, experiment.radio
    power_w, senders = watts(radio.power_dbm), senders & timeline.present

    # Elect. A station is node K: it has no row in the timeline, which is told its times instead.
    key, position_m = stream(state.key, "fading", state.round), state.flight.position_m
    links = Links.between(key, experiment.channel, radio, position_m, experiment.fading)
    ballot = Ballot(links, timeline.present, senders, state.last_energy_j)
    leader, election_state = experiment.election.elect(
        stream(state.key, "election", state.round), state.election, ballot
    )
    leads = (jnp.arange(uavs) == leader) & timeline.present
    station = experiment.election if isinstance(experiment.election, Station) else None
    if station:
        links = station.join(links)

    def still_leading(timeline: Timeline) -> jax.Array:
        return (leads & timeline.present).any() | bool(station)

    # Upload. Bits that an earlier leader got must be sent again.
    uploaders = senders & ~leads & still_leading(timeline)
    update_bits = jobs.slots(senders).spread(jobs.work.bits, uavs, 0)
    earlier_bits = jnp.where(jobs.receiver == leader, jobs.sent_bits, 0)
    upload_bits = jnp.where(uploaders, update_bits - earlier_bits, 0)
    uploads = plan_uploads(experiment, links.paths(leader, outgoing=False), upload_bits)
    timeline, upload = timeline.run(uploaders, uploads.seconds, power_w)
    arrived = (upload.finished & uploads.whole | senders & leads) & still_leading(timeline)

    # Aggregate.
    work_bits = jnp.where(arrived, update_bits, 0).sum()
    station_s = _station_time_s(station, processor, work_bits)
    timeline, aggregation = timeline.run(
        leads, processor.time_s(work_bits), processor.power_w(), station_s
    )
    learnt, metrics = _merge(experiment, data, state, jobs, arrived, uploads.seconds)

    # Broadcast, at the rate of the worst link that is no outage, to all who lack the model.
    bits, band_hz = float(experiment.broadcast_bits(data)), links.bandwidth_hz[leader]
    slowest_bps = bits / radio.time_limit_s
    downlink_bps = links.paths(leader, outgoing=True).rates_bps(radio.broadcast_hz(band_hz))[:uavs]
    has_model = arrived.any() | (leads & state.in_sync).any() | bool(station)
    listeners = timeline.present & ~leads & (arrived.any() | ~state.in_sync)
    listeners &= (downlink_bps >= slowest_bps) & has_model & still_leading(timeline)
    broadcast_s = jnp.where(listeners, bits / jnp.maximum(downlink_bps, slowest_bps), 0).max()
    timeline, broadcast = timeline.run(leads, broadcast_s, power_w, broadcast_s * bool(station))

    # A leader that had to leave takes the round's work with it.
    delivered = still_leading(timeline)
    changed = delivered & arrived.any()
    received = delivered & has_model & (listeners & timeline.present | leads)
    held_bits = jnp.where(delivered & ~uploads.whole, earlier_bits + uploads.sent_bits, 0)
    totals = {"upload_bits": upload_bits.sum(), "outages": uploads.outage.sum()}
    return timeline, Exchange(
        learnt=trees.select(changed, learnt, Learnt(state.model, state.aggregation, state.server)),
        jobs=jobs._replace(sent_bits=held_bits, receiver=jnp.full(uavs, leader, int)),
        in_sync=received | state.in_sync & ~changed,
        aggregated=arrived & changed,
        late=upload.finished & ~uploads.whole & ~uploads.outage,
        leader=jnp.where(leads.any(), leader, -1),
        uplink_bps=jnp.where(uploaders, uploads.rate_bps, jnp.nan),
        upload=upload,
        aggregation=aggregation,
        broadcast=broadcast,
        election_state=election_state,
        metrics=join_columns(metrics, totals),
    )


def _merge(
    experiment: Experiment,
    data: Data,
    state: State,
    jobs: Jobs,
    arrived: jax.Array,
    arrival_s: jax.Array,
) -> tuple[Learnt, dict[str, jax.Array] | None]:
    if state.model is None:
        return Learnt(None, None, None), None
    slots, work = jobs.slots(arrived), jobs.work
    size, age, arrival_s = trees.index(
        (jnp.asarray(data.partition.size), jobs.age, arrival_s), slots.uavs
    )
    weight = jnp.ones_like(size) if experiment.selection.draws_by_size else None
    merged = experiment.aggregation.aggregate(
        stream(state.key, "aggregation", state.round),
        state.aggregation,
        state.model,
        Updates(work.models, work.reports, size, slots.mask, age, arrival_s, weight),
    )
    model, server_state = experiment.server.step(state.server, state.model, merged.model)
    return Learnt(model, merged.state, server_state), merged.metrics


def _station_time_s(station: Station | None, processor: Processor, bits: jax.Array) -> jax.Array:
    if station is None:
        return jnp.zeros(())
    return bits * jnp.mean(jnp.asarray(processor.cycles_per_bit)) / station.frequency_hz
