"""The phases of which a topology makes its exchange: what each takes, and what gets through."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jswarm.swarm.energy.processor import Processor
from jswarm.swarm.energy.timeline import Phase, Timeline
from jswarm.swarm.radio.bandwidth import Radio, watts
from jswarm.swarm.radio.interference import interfered_paths
from jswarm.swarm.radio.links import Paths
from jswarm.swarm.radio.over_the_air import OverTheAir
from jswarm.swarm.view import SwarmView


class Uploads(NamedTuple):
    """How each UAV's upload went.

    Attributes:
        rate_bps: `[K]`.
        seconds: `[K]` on the air.
        sent_bits: `[K]`.
        whole: `[K]` was sent before the cutoff, or was empty.
        outage: `[K]` would not have been whole by the radio's time limit.
        snr: `[K]` of the sum in which it arrived over the air; infinite if it sent nothing.
    """

    rate_bps: jax.Array
    seconds: jax.Array
    sent_bits: jax.Array
    whole: jax.Array
    outage: jax.Array
    snr: jax.Array | None = None


class Edges(NamedTuple):
    """E directed links, each from a UAV to a node.

    Attributes:
        sender: `[E]`.
        receiver: `[E]`.
        mask: `[E]` False for one that is not used.
    """

    sender: jax.Array
    receiver: jax.Array
    mask: jax.Array


class Medium(NamedTuple):
    """A round's radios and processors. Each method runs one phase, and touches no weight.

    A node's index is one for all, `[]`, or one for each UAV, `[K]`. Stations are not on the
    timeline, since they never leave and draw no energy that counts; the swarm waits for them.

    Attributes:
        upload_cutoff_s: The timing's.
        broadcast_bits: The model, and whatever the local rule sends with it.
        parameters: How many of the model's values are learnt.
    """

    swarm: SwarmView
    radio: Radio
    processor: Processor
    upload_cutoff_s: jax.Array | float
    broadcast_bits: float
    parameters: float

    @property
    def cutoff_s(self) -> jax.Array:
        """The longest that an upload lasts."""
        return jnp.minimum(self.radio.time_limit_s, self.upload_cutoff_s)

    def is_on(self, timeline: Timeline, node: jax.Array) -> jax.Array:
        """Whether a node is still there. An index past the last is nobody."""
        return self.swarm.nodes.is_on(timeline.present, node)

    def upload(
        self, timeline: Timeline, senders: jax.Array, receiver: jax.Array, bits: jax.Array
    ) -> tuple[Timeline, Phase, Uploads]:
        """Each of `senders[K]` sends its `bits[K]`. One that is too slow goes on to the cutoff."""
        bits, cutoff_s = jnp.where(senders, bits, 0), self.cutoff_s
        rates_bps = self._paths(jnp.arange(len(bits)), receiver, senders).rates_bps
        rate_bps = rates_bps(self.radio.upload_hz(bits, rates_bps, cutoff_s))
        whole = rate_bps * cutoff_s >= bits
        uploads = Uploads(
            rate_bps,
            seconds=jnp.where(whole, bits / jnp.maximum(rate_bps, 1e-9), cutoff_s),
            sent_bits=jnp.where(whole, bits, rate_bps * cutoff_s),
            whole=whole,
            outage=rate_bps * self.radio.time_limit_s < bits,
        )
        return *timeline.run(senders, uploads.seconds, watts(self.radio.power_dbm)), uploads

    def superpose(
        self, timeline: Timeline, radio: OverTheAir, senders: jax.Array, receiver: jax.Array
    ) -> tuple[Timeline, Phase, Uploads]:
        """All `senders[K]` send their parameters at once. Several receivers split the band.

        Running statistics follow in bits, since noise could make a variance negative.
        """
        band_hz = radio.total_hz / jnp.maximum((self.sum_at(receiver, senders) > 0).sum(), 1)
        snr_db = radio.snr_db(self.swarm.links.paths(jnp.arange(len(senders)), receiver), band_hz)
        needed_s = self.parameters / band_hz
        heard = senders & (snr_db >= radio.min_snr_db)
        margin_db = jnp.where(heard, snr_db.max() - snr_db, 0)
        weakest_db = snr_db.max() - self.max_at(receiver, margin_db)[receiver]
        # Each turns its power down, so as to arrive no stronger than the weakest.
        power_w = watts(radio.power_dbm - jnp.where(heard, snr_db - weakest_db, 0))
        seconds = jnp.where(heard, jnp.minimum(needed_s, self.cutoff_s), 0)
        timeline, phase = timeline.run(heard, seconds, power_w)
        uploads = Uploads(
            rate_bps=jnp.where(heard, 32 * band_hz, 0),
            seconds=seconds,
            sent_bits=jnp.zeros_like(seconds),
            whole=~senders | heard & (needed_s <= self.cutoff_s),
            outage=senders & (~heard | (needed_s > radio.time_limit_s)),
            snr=jnp.where(heard, 10 ** (weakest_db / 10), jnp.inf),
        )
        if not (other_bits := self.broadcast_bits - 32 * self.parameters):
            return timeline, phase, uploads
        bits = jnp.full_like(seconds, other_bits)
        timeline, rest, others = self.upload(
            timeline, phase.finished & uploads.whole, receiver, bits
        )
        uploads = uploads._replace(
            seconds=seconds + others.seconds,
            whole=uploads.whole & others.whole,
            outage=uploads.outage | others.outage,
        )
        finished = jnp.where(uploads.whole, rest.finished, phase.finished)
        return timeline, phase.then(rest)._replace(finished=finished), uploads

    def aggregate(
        self, timeline: Timeline, receiver: jax.Array, bits: jax.Array
    ) -> tuple[Timeline, Phase]:
        """Each receiver works through the `bits[K]` of the updates that it got."""
        seconds, uavs = self.aggregation_s(receiver, bits), len(bits)
        station_s = jnp.where(self.swarm.nodes.is_station, seconds, 0).max()
        return timeline.run(seconds[:uavs] > 0, seconds[:uavs], self.processor.power_w(), station_s)

    def aggregation_s(self, receiver: jax.Array, bits: jax.Array) -> jax.Array:
        """How long each of the N nodes takes over that."""
        total_bits, uavs = self.sum_at(receiver, bits), len(bits)
        cycles = total_bits * jnp.mean(jnp.asarray(self.processor.cycles_per_bit))
        seconds = cycles / self.swarm.nodes.frequency_hz
        return seconds.at[:uavs].set(self.processor.time_s(total_bits[:uavs]))

    def broadcast(
        self, timeline: Timeline, sender: jax.Array, listeners: jax.Array
    ) -> tuple[Timeline, Phase, jax.Array]:
        """Each sender sends the model once, at the rate of its worst listener that is no outage.

        It also returns which of `listeners[K]` were within reach. Several senders must be UAVs.
        """
        bits, limit_s, uavs = self.broadcast_bits, self.radio.time_limit_s, len(listeners)
        if sender.ndim:
            edges = Edges(sender, jnp.arange(uavs), listeners)
            return self.multicast(timeline, edges, jnp.full(uavs, bits), limit_s)[:3]
        band_hz = self.radio.broadcast_hz(self.swarm.links.bandwidth_hz[sender])
        rate_bps = self.swarm.links.paths(sender, jnp.arange(uavs)).rates_bps(band_hz)
        reached, needed_s = _within_reach(listeners, bits, rate_bps, limit_s)
        seconds = self.max_at(sender, needed_s)
        station_s = jnp.where(self.swarm.nodes.is_station, seconds, 0).max()
        power_w = watts(self.radio.power_dbm)
        return *timeline.run(seconds[:uavs] > 0, seconds[:uavs], power_w, station_s), reached

    def multicast(
        self, timeline: Timeline, edges: Edges, bits: jax.Array, limit_s: jax.Array | float
    ) -> tuple[Timeline, Phase, jax.Array, jax.Array]:
        """Each UAV sends its `bits[K]` once, for all its edges that can carry them in `limit_s`.

        It also returns which edges did carry them, and the rate that each allows, both `[E]`.
        """
        sender, uavs = edges.sender, len(bits)
        mask = edges.mask & self.is_on(timeline, sender)
        active = self.sum_at(sender, mask)[:uavs] > 0
        band_hz = self.radio.concurrent_hz(active)[sender]
        rate_bps = self._paths(sender, edges.receiver, active).rates_bps(band_hz)
        reached, needed_s = _within_reach(mask, bits[sender], rate_bps, limit_s)
        seconds = self.max_at(sender, needed_s)[:uavs]
        timeline, phase = timeline.run(seconds > 0, seconds, watts(self.radio.power_dbm))
        return timeline, phase, reached & phase.finished[sender], rate_bps

    def sum_at(self, node: jax.Array, values: jax.Array) -> jax.Array:
        """For each of the N nodes, the sum of the `values[E]` whose `node` it is."""
        return self._zeros().at[node].add(values if node.ndim else values.sum())

    def max_at(self, node: jax.Array, values: jax.Array) -> jax.Array:
        """The same with the largest value, and at least 0."""
        return self._zeros().at[node].max(values if node.ndim else values.max())

    def _zeros(self) -> jax.Array:
        return jnp.zeros(len(self.swarm.nodes.role))

    def _paths(self, sender: jax.Array, receiver: jax.Array, active: jax.Array) -> Paths:
        if channels := self.radio.reused_channels():
            return interfered_paths(self.swarm.links, sender, receiver, active, channels)
        return self.swarm.links.paths(sender, receiver)


def _within_reach(
    mask: jax.Array, bits: jax.Array | float, rate_bps: jax.Array, limit_s: jax.Array | float
) -> tuple[jax.Array, jax.Array]:
    """Which links can carry the bits in time, and how long those take."""
    slowest_bps = bits / limit_s
    reached = mask & (rate_bps >= slowest_bps)
    return reached, jnp.where(reached, bits / jnp.maximum(rate_bps, slowest_bps), 0)
