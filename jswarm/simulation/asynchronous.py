"""The physics of an asynchronous round, which lasts until the leader's buffer is full.

Each client downloads, trains and uploads at its own pace. Links hold for the round, so the time of
every arrival is known at its start, and sorting those times takes the place of an event queue.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jswarm.data import Data
from jswarm.federated import Delivery
from jswarm.simulation import view
from jswarm.simulation.communication import Exchange, medium_of
from jswarm.simulation.computing import Computing
from jswarm.simulation.experiment import Experiment
from jswarm.simulation.pending import PendingUpdates
from jswarm.simulation.selection import Invitation, accept
from jswarm.simulation.state import Buffer, State
from jswarm.swarm import Buffered, Medium, Phase, SwarmView, Timeline, watts


class _Tasks(NamedTuple):
    """Seconds, or watts, for each of a client's three tasks in turn. All are `[K]`."""

    download: jax.Array
    training: jax.Array
    upload: jax.Array


class _Work(NamedTuple):
    """What each client has left to do, on this round's links. All are `[K]`."""

    seconds: _Tasks  # zero from the first task whose link is out
    download_bits: jax.Array
    sent_bits: jax.Array
    down_bps: jax.Array
    up_bps: jax.Array
    can_download: jax.Array
    can_arrive: jax.Array


def exchange_until_full(
    experiment: Experiment,
    data: Data,
    state: State,
    swarm: SwarmView,
    timeline: Timeline,
    invitation: Invitation,
    pending: PendingUpdates,
) -> Exchange:
    """Runs the clock until enough updates have arrived, and the leader has aggregated them."""
    timing: Buffered = experiment.timing  # type: ignore[assignment]
    buffer: Buffer = state.buffer  # type: ignore[assignment]
    medium, busy = medium_of(experiment, data, swarm), pending.busy
    leader, election_state = buffer.elect(view.electorate(experiment, state, swarm), busy)
    leads = (jnp.arange(len(busy)) == leader) & swarm.present

    fetches = jnp.where(state.in_sync, 0, medium.broadcast_bits)
    download_bits = jnp.where(invitation.selected, fetches, buffer.download_bits)
    work = _work_left(medium, timeline, leader, pending, download_bits)
    power_w = _Tasks(jnp.zeros(()), medium.processor.power_w(), watts(medium.radio.power_dbm))
    tasks = list(zip(work.seconds, power_w, strict=True))

    # The leader sets aside the energy for the downloads, and then for the aggregation.
    leader_w = watts(swarm.links.power_dbm[leader])
    timeline = timeline.set_aside(leads * leader_w * work.seconds.download.sum())
    needed_s = work.seconds.download + work.seconds.training + work.seconds.upload
    will_arrive = work.can_arrive & timeline.run_freely(tasks, needed_s)[0].present
    waited_s = jnp.where(~invitation.selected & (needed_s == 0), buffer.waited_s, 0)
    arrival_s = jnp.where(will_arrive, needed_s - waited_s, jnp.inf)
    in_buffer, last = _first_to_arrive(arrival_s, timing.size)
    # If none can arrive, the round lasts until they have all found that out.
    last = jnp.where(will_arrive.any(), last, needed_s.argmax())

    accepted, selection_state = accept(experiment, state, invitation, pending, in_buffer)
    aggregation_s = medium.aggregation_s(leader, pending.bits(accepted & in_buffer)).sum()
    timeline = timeline.set_aside(leads * power_w.training * aggregation_s)
    planned_s = needed_s[last] + aggregation_s
    trial, _ = timeline.run_freely(tasks, planned_s)
    flushed = medium.is_on(trial, leader)
    duration_s = jnp.where(flushed, planned_s, trial.stayed_s.sum(where=leads))
    timeline, spent = timeline.run_freely(tasks, duration_s)
    timeline = timeline._replace(present=timeline.present & (flushed | ~leads))
    spent_s = _Tasks(*spent)

    left = _Tasks(*(jnp.maximum(a - b, 0) for a, b in zip(work.seconds, spent_s, strict=True)))
    arrived, counted = will_arrive & (arrival_s <= duration_s), in_buffer & flushed
    left = _Tasks(*(jnp.where(arrived, 0, seconds) for seconds in left))
    untrained = work.can_download & (invitation.selected | (needed_s > work.seconds.upload))
    trained = untrained & (left.download + left.training == 0)
    training_s = jnp.where(work.can_download, left.training, pending.training_s)
    is_cut_off = busy & (~work.can_download | ~work.can_arrive & (training_s == 0))
    is_cut_off &= medium.is_on(timeline, leader)

    # The round's time is told as that of the update that filled the buffer.
    download_s, own_training_s, upload_s = (seconds[last] for seconds in spent_s)
    aggregating_s = jnp.maximum(duration_s - download_s - own_training_s - upload_s, 0)
    aggregated, bits = counted & accepted, pending.bits(busy)
    new_bits = spent_s.upload * work.up_bps
    staleness = jnp.where(invitation.selected, 0, buffer.staleness)
    delivery = Delivery(
        aggregated=aggregated,
        in_sync=leads | state.in_sync & ~aggregated.any(),
        receiver=jnp.full(len(busy), leader, int),
        uplink_bps=jnp.where((spent_s.upload > 0) | counted & ~leads, work.up_bps, jnp.nan),
        upload_s=jnp.where(counted & ~leads, bits / work.up_bps, 0),
        late=jnp.zeros_like(busy),
        sent_bits=jnp.where(arrived & ~leads, bits, jnp.minimum(work.sent_bits + new_bits, bits)),
        leader=jnp.where(leads.any(), leader, -1),
        upload=Phase(upload_s, spent_s.upload * power_w.upload, arrived),
        aggregation=Phase(aggregating_s, leads * power_w.training * aggregating_s, leads & flushed),
        broadcast=Phase(download_s, leads * leader_w * spent_s.download.sum(), leads),
        election_state=election_state,
        metrics={
            "upload_bits": new_bits.sum(),
            "outages": is_cut_off.sum(),
            "staleness": jnp.mean(staleness, where=aggregated),
            "update_staleness": jnp.where(aggregated, staleness, jnp.nan),
            "arrival_s": jnp.where(aggregated, arrival_s, jnp.nan),
        },
        notes=Arrivals(staleness, arrival_s),
    )
    training = Phase(own_training_s, spent_s.training * power_w.training, trained)
    buffer = Buffer(
        leader=jnp.where(flushed, leader, -1),
        download_bits=jnp.where(work.can_download, left.download * work.down_bps, download_bits),
        waited_s=jnp.where(arrived, duration_s - arrival_s, 0),
        staleness=staleness + aggregated.any(),
    )
    return Exchange(
        timeline,
        Computing(training, trained, jnp.zeros_like(busy), training_s),
        delivery,
        senders=counted | is_cut_off,
        unfinished=busy & ~counted & ~is_cut_off,
        selection_state=selection_state,
        buffer=buffer,
    )


class Arrivals(NamedTuple):
    """What learning needs to know of each client's update, `[K]`."""

    staleness: jax.Array
    arrival_s: jax.Array


def _work_left(
    medium: Medium,
    timeline: Timeline,
    leader: jax.Array,
    pending: PendingUpdates,
    download_bits: jax.Array,
) -> _Work:
    """Each client has one band for both directions, so no transfer waits for another."""
    nodes, links, limit_s = jnp.arange(len(pending.busy)), medium.swarm.links, medium.cutoff_s
    working = pending.busy & medium.is_on(timeline, leader)
    remote = working & (nodes != leader)
    band_hz = medium.radio.concurrent_hz(remote)
    down_bps = jnp.maximum(links.paths(leader, nodes).rates_bps(band_hz), 1e-9)
    up_bps = jnp.maximum(links.paths(nodes, leader).rates_bps(band_hz), 1e-9)

    bits, download_bits = pending.bits(remote), jnp.where(remote, download_bits, 0)
    sent_bits = jnp.where(remote & (pending.receiver == leader), pending.sent_bits, 0)
    can_download = working & ((download_bits == 0) | (down_bps * limit_s >= medium.broadcast_bits))
    can_arrive = can_download & ((sent_bits == bits) | (up_bps * limit_s >= bits))
    seconds = _Tasks(
        jnp.where(can_download, download_bits, 0) / down_bps,
        jnp.where(can_download, pending.training_s, 0),
        jnp.where(can_arrive, bits - sent_bits, 0) / up_bps,
    )
    return _Work(seconds, download_bits, sent_bits, down_bps, up_bps, can_download, can_arrive)


def _first_to_arrive(arrival_s: jax.Array, size: int) -> tuple[jax.Array, jax.Array]:
    """Who fills the buffer, `[K]`, and the last of them. In a tie, lower indices come first."""
    negated_s, first = jax.lax.top_k(-arrival_s, min(size, len(arrival_s)))
    arrives = jnp.isfinite(negated_s)
    return jnp.zeros(len(arrival_s), bool).at[first].set(arrives), first[arrives.sum() - 1]
