"""The exchange of a round, as a star: elect a leader, upload, aggregate and broadcast."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jswarm.core import trees
from jswarm.core.metrics import join_columns
from jswarm.core.streams import stream
from jswarm.core.trees import PyTree
from jswarm.federated import Cohort, Updates
from jswarm.simulation.clients import Work
from jswarm.simulation.experiment import Experiment
from jswarm.simulation.state import State
from jswarm.snn import Variables
from jswarm.swarm import Ballot, Links, Phase, Processor, Station, Timeline, watts


class Exchange(NamedTuple):
    model: Variables | None
    in_sync: jax.Array  # [K] holds that model
    aggregated: jax.Array  # [K] its update is in that model
    leader: jax.Array  # [] -1 if no UAV led
    uplink_bps: jax.Array  # [K] NaN if it sent nothing
    upload: Phase
    aggregation: Phase
    broadcast: Phase
    election_state: PyTree
    aggregation_state: PyTree
    metrics: dict[str, jax.Array]


def exchange(
    experiment: Experiment,
    state: State,
    timeline: Timeline,
    cohort: Cohort,
    work: Work,
    size: jax.Array,
    bits: float,
) -> tuple[Timeline, Exchange]:
    """Carries the work that the cohort's mask keeps to a leader, and the new model back.

    The model is `bits` long, and `size` is the examples behind each slot.
    """
    uavs, processor, limit_s = experiment.uavs, experiment.processor, experiment.radio.time_limit_s
    slowest_bps = bits / limit_s
    power_w = watts(experiment.radio.power_dbm)
    senders = cohort.spread(cohort.mask, uavs, False) & timeline.present

    # Elect. A station is node K: it has no row in the timeline, which is told its times instead.
    links = Links.between(
        stream(state.key, "fading", state.round),
        experiment.channel,
        experiment.radio,
        state.flight.position_m,
    )
    ballot = Ballot(links, timeline.present, senders, state.last_energy_j)
    leader, election_state = experiment.election.elect(
        stream(state.key, "election", state.round), state.election, ballot
    )
    leads = (jnp.arange(uavs) == leader) & timeline.present
    station = experiment.election if isinstance(experiment.election, Station) else None
    if station:
        links = station.join(links)
    led = leads.any() | bool(station)

    def still_leading(timeline: Timeline) -> jax.Array:
        return (leads & timeline.present).any() | bool(station)

    # Upload. A link that is too slow is tried, and paid for, until the time limit.
    uplink_bps = links.rates_to(leader)[:uavs]
    uploaders = senders & ~leads & led
    upload_bits = jnp.where(uploaders, cohort.spread(work.bits, uavs, 0), 0)
    in_time = uplink_bps * limit_s >= upload_bits
    upload_s = jnp.where(in_time, upload_bits / jnp.maximum(uplink_bps, 1e-9), limit_s)
    timeline, upload = timeline.run(uploaders, upload_s, power_w)
    arrived = upload.finished & in_time | senders & leads
    arrived &= still_leading(timeline)

    # Aggregate.
    work_bits = arrived.sum() * bits
    station_s = _station_time_s(station, processor, work_bits)
    timeline, aggregation = timeline.run(
        leads, processor.time_s(work_bits), processor.power_w(), station_s
    )
    model, aggregation_state, metrics = state.model, state.aggregation, None
    if state.model is not None:
        model, aggregation_state, metrics = experiment.aggregation.aggregate(
            stream(state.key, "aggregation", state.round),
            state.aggregation,
            state.model,
            Updates(
                work.models,
                work.reports,
                size,
                mask=cohort.mask & arrived[cohort.uavs],
                # Only a UAV that holds the current model trains, and late updates are dropped.
                age=jnp.zeros_like(size),
                arrival_s=jnp.where(uploaders, upload_s, 0)[cohort.uavs],
            ),
        )

    # Broadcast, at the rate of the worst link that is no outage, to all who lack the model.
    downlink_bps = links.rates_from(leader)[:uavs]
    has_model = arrived.any() | (leads & state.in_sync).any() | bool(station)
    listeners = timeline.present & ~leads & (arrived.any() | ~state.in_sync)
    listeners &= (downlink_bps >= slowest_bps) & has_model & still_leading(timeline)
    broadcast_s = jnp.where(listeners, bits / jnp.maximum(downlink_bps, slowest_bps), 0).max()
    timeline, broadcast = timeline.run(leads, broadcast_s, power_w, broadcast_s * bool(station))

    # A leader that had to leave takes the round's work with it.
    delivered = still_leading(timeline)
    changed = delivered & arrived.any()
    received = delivered & has_model & (listeners & timeline.present | leads)
    model, aggregation_state = trees.select(
        changed, (model, aggregation_state), (state.model, state.aggregation)
    )
    metrics = join_columns(metrics, {"upload_bits": upload_bits.sum(), "outages": (~in_time).sum()})
    return timeline, Exchange(
        model=model,
        in_sync=received | state.in_sync & ~changed,
        aggregated=arrived & changed,
        leader=jnp.where(leads.any(), leader, -1),
        uplink_bps=jnp.where(uploaders, uplink_bps, jnp.nan),
        upload=upload,
        aggregation=aggregation,
        broadcast=broadcast,
        election_state=election_state,
        aggregation_state=aggregation_state,
        metrics=metrics,
    )


def _station_time_s(station: Station | None, processor: Processor, bits: jax.Array) -> jax.Array:
    if station is None:
        return jnp.zeros(())
    return bits * jnp.mean(jnp.asarray(processor.cycles_per_bit)) / station.frequency_hz
