"""The phases of which a topology makes its exchange: what each takes, and what gets through."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jswarm.core import trees
from jswarm.swarm.energy.processor import Processor
from jswarm.swarm.energy.timeline import Phase, Timeline
from jswarm.swarm.radio.bandwidth import Radio, watts
from jswarm.swarm.radio.links import Paths
from jswarm.swarm.view import SwarmView


class Uploads(NamedTuple):
    """How each UAV's upload went.

    Attributes:
        rate_bps: `[K]`.
        seconds: `[K]` on the air.
        sent_bits: `[K]`.
        whole: `[K]` was sent before the cutoff, or was empty.
        outage: `[K]` would not have been whole by the radio's time limit.
    """

    rate_bps: jax.Array
    seconds: jax.Array
    sent_bits: jax.Array
    whole: jax.Array
    outage: jax.Array


class Medium(NamedTuple):
    """A round's radios and processors. Each method runs one phase, and touches no weight.

    A node's index is one for all, `[]`, or one for each UAV, `[K]`. Stations are not on the
    timeline, since they never leave and draw no energy that counts; the swarm waits for them.

    Attributes:
        upload_cutoff_s: The timing's.
        broadcast_bits: The model, and whatever the local rule sends with it.
    """

    swarm: SwarmView
    radio: Radio
    processor: Processor
    upload_cutoff_s: jax.Array | float
    broadcast_bits: float

    def is_on(self, timeline: Timeline, node: jax.Array) -> jax.Array:
        """Whether a node is still there. An index past the last is nobody."""
        there = self.swarm.nodes.is_station.at[: len(timeline.present)].set(timeline.present)
        return jnp.take(there, node, fill_value=False) & (node >= 0)

    def upload(
        self, timeline: Timeline, senders: jax.Array, receiver: jax.Array, bits: jax.Array
    ) -> tuple[Timeline, Phase, Uploads]:
        """Each of `senders[K]` sends its `bits[K]`. One that is too slow goes on to the cutoff."""
        bits, limit_s = jnp.where(senders, bits, 0), self.radio.time_limit_s
        cutoff_s = jnp.minimum(limit_s, self.upload_cutoff_s)
        rates_bps = self._paths(receiver, outgoing=False).rates_bps
        rate_bps = rates_bps(self.radio.upload_hz(bits, rates_bps, cutoff_s))
        whole = rate_bps * cutoff_s >= bits
        uploads = Uploads(
            rate_bps,
            seconds=jnp.where(whole, bits / jnp.maximum(rate_bps, 1e-9), cutoff_s),
            sent_bits=jnp.where(whole, bits, rate_bps * cutoff_s),
            whole=whole,
            outage=rate_bps * limit_s < bits,
        )
        return *timeline.run(senders, uploads.seconds, watts(self.radio.power_dbm)), uploads

    def aggregate(
        self, timeline: Timeline, receiver: jax.Array, bits: jax.Array
    ) -> tuple[Timeline, Phase]:
        """Each receiver works through the `bits[K]` of the updates that it got."""
        nodes, uavs = self.swarm.nodes, len(bits)
        total_bits = self._by_node(receiver, bits, jnp.add)
        cycles = total_bits * jnp.mean(jnp.asarray(self.processor.cycles_per_bit))
        station_s = jnp.where(nodes.is_station, cycles / nodes.frequency_hz, 0).max()
        seconds = self.processor.time_s(total_bits[:uavs])
        return timeline.run(total_bits[:uavs] > 0, seconds, self.processor.power_w(), station_s)

    def broadcast(
        self, timeline: Timeline, sender: jax.Array, listeners: jax.Array
    ) -> tuple[Timeline, Phase, jax.Array]:
        """Each sender sends the model once, at the rate of its worst listener that is no outage.

        It also returns which of `listeners[K]` were within reach.
        """
        bits, uavs = self.broadcast_bits, len(listeners)
        band_hz = self.radio.broadcast_hz(self.swarm.links.bandwidth_hz[sender])
        rate_bps = self._paths(sender, outgoing=True).rates_bps(band_hz)
        slowest_bps = bits / self.radio.time_limit_s
        reached = listeners & (rate_bps >= slowest_bps)
        needed_s = jnp.where(reached, bits / jnp.maximum(rate_bps, slowest_bps), 0)
        seconds = self._by_node(sender, needed_s, jnp.maximum)
        station_s = jnp.where(self.swarm.nodes.is_station, seconds, 0).max()
        power_w = watts(self.radio.power_dbm)
        return *timeline.run(seconds[:uavs] > 0, seconds[:uavs], power_w, station_s), reached

    def _paths(self, node: jax.Array, outgoing: bool) -> Paths:
        """Between each UAV and its partner."""
        uavs, paths = len(self.swarm.present), self.swarm.links.paths(node, outgoing)
        loss_db, fades = trees.index((paths.loss_db, paths.fades), (..., slice(uavs)))
        power_dbm = paths.power_dbm[:uavs] if paths.power_dbm.ndim else paths.power_dbm
        return Paths(loss_db, fades, power_dbm, paths.noise_dbm_per_hz)

    def _by_node(self, node: jax.Array, values: jax.Array, combine: Any) -> jax.Array:
        """For each of the N nodes, the sum or the largest of its partners' `values[K]`."""
        nodes = len(self.swarm.nodes.role)
        if node.ndim:
            slots = jnp.zeros(nodes).at[node]
            return slots.add(values) if combine is jnp.add else slots.max(values)
        return jnp.where(jnp.arange(nodes) == node, combine.reduce(values), 0)
