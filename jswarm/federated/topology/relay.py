"""One leader, which updates reach over several hops."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jswarm.core import trees
from jswarm.core.component import component
from jswarm.core.fields import field
from jswarm.federated.topology.base import Delivery, Topology, Traffic, Transfers
from jswarm.federated.topology.routing import Routes, quickest_routes
from jswarm.federated.topology.star import audience
from jswarm.swarm import Electorate, Medium, Phase, Timeline, Uploads


class _Uplink(NamedTuple):
    """Each node's one upload, to its parent. All but the phases are `[K]`."""

    bits: jax.Array
    passed: jax.Array
    uploads: Uploads
    upload: Phase
    aggregation: Phase


@component
class Relay(Topology):
    """A star in which UAVs pass updates on towards the leader, and the new model back.

    Routes have the least air time, and are found anew in each round. The farthest hops go first,
    and those equally far go together. Under FedAvg, a relay adds what it gets to its own update, so
    no link carries more than one model. Any other aggregation needs each update, and pays for them.
    """

    max_hops: int = field(6, "The most links on a route", low=1, high=64)

    def expected_receiver(
        self, state: None, electorate: Electorate, senders: jax.Array
    ) -> jax.Array:
        present = electorate.swarm.present
        leader, _ = electorate.elect(present, senders)
        return self._routes(electorate, leader, present, slowest_bps=0.0).parent

    def plan(
        self,
        state: None,
        medium: Medium,
        electorate: Electorate,
        traffic: Traffic,
        timeline: Timeline,
    ) -> tuple[Timeline, Delivery]:
        senders, nodes = traffic.senders, jnp.arange(len(traffic.senders))
        leader, election_state = electorate.elect(timeline.present, senders)
        leads, led = (nodes == leader) & timeline.present, medium.is_on(timeline, leader)
        slowest_bps = medium.broadcast_bits / medium.radio.time_limit_s
        routes = self._routes(electorate, leader, timeline.present & led, slowest_bps)

        timeline, uplink = _pass_up(medium, routes, traffic, timeline)
        arrived = senders & (routes.all_the_way(uplink.passed) | leads)
        arrived &= medium.is_on(timeline, leader)
        last_hop_bits = jnp.where(uplink.passed & (routes.hops == 1), uplink.bits, 0)
        own_bits = jnp.where(leads, traffic.bits, 0)
        timeline, aggregation = medium.aggregate(timeline, leader, last_hop_bits + own_bits)

        news = arrived.any() | traffic.always_new
        has_model, listeners = audience(medium, traffic, timeline, leader, news)
        timeline, broadcast, reached, delivered = _pass_down(
            medium, routes, leader, routes.with_relays(listeners), timeline
        )
        received = delivered & has_model & (reached & timeline.present | leads)

        sent, uploads = uplink.bits > 0, uplink.uploads
        cut_off = uplink.upload.finished & ~uploads.whole & ~uploads.outage
        outages = uploads.outage | senders & ~leads & led & (routes.hops == 0)
        return timeline, Delivery(
            aggregated=arrived & delivered,
            in_sync=received | traffic.in_sync & ~(delivered & news),
            new_model=delivered & news,
            receiver=routes.parent,
            uplink_bps=jnp.where(sent, uploads.rate_bps, jnp.nan),
            upload_s=uploads.seconds,
            late=senders & (routes.hops > 0) & ~routes.all_the_way(~cut_off),
            sent_bits=jnp.zeros_like(traffic.bits),
            leader=jnp.where(leads.any(), leader, -1),
            upload=uplink.upload,
            aggregation=uplink.aggregation.then(aggregation),
            broadcast=broadcast,
            election_state=election_state,
            metrics={
                "upload_bits": uplink.bits.sum(),
                "outages": outages.sum(),
                "hops": jnp.where(leads | (routes.hops > 0), routes.hops, jnp.nan),
            },
            transfers=Transfers(nodes, routes.parent, sent, uplink.passed, uploads.rate_bps),
        )

    def _routes(
        self, electorate: Electorate, leader: jax.Array, present: jax.Array, slowest_bps: float
    ) -> Routes:
        links, uavs = electorate.swarm.links, electorate.uavs
        return quickest_routes(links, leader, present, uavs, slowest_bps, self.max_hops)


def _pass_up(
    medium: Medium, routes: Routes, traffic: Traffic, timeline: Timeline
) -> tuple[Timeline, _Uplink]:
    count = len(traffic.bits)

    def hop(carry: tuple[Timeline, jax.Array], hops: jax.Array) -> tuple[tuple, _Uplink]:
        timeline, held_bits = carry
        sending = (routes.hops == hops) & (held_bits > 0) & timeline.present
        sending &= medium.is_on(timeline, routes.parent)
        bits = jnp.where(sending, held_bits, 0)
        timeline, upload, uploads = medium.upload(timeline, sending, routes.parent, bits)
        passed = upload.finished & uploads.whole & medium.is_on(timeline, routes.parent)

        to_relay = passed & (hops > 1)
        pieces = medium.sum_at(routes.parent, to_relay)[:count] + traffic.senders
        held_bits += medium.sum_at(routes.parent, jnp.where(to_relay, bits, 0))[:count]
        sums = (pieces > 1) & traffic.summable
        timeline, summing = medium.aggregate(timeline, jnp.arange(count), sums * held_bits)
        held_bits = jnp.where(sums, jnp.minimum(held_bits, medium.broadcast_bits), held_bits)
        return (timeline, held_bits), _Uplink(bits, passed, uploads, upload, summing)

    levels = jnp.arange(routes.max_hops, 0, -1)
    (timeline, _), by_level = lax.scan(hop, (timeline, traffic.bits), levels)
    own_turn = jnp.minimum(routes.max_hops - routes.hops, routes.max_hops - 1), jnp.arange(count)
    bits, passed, uploads = trees.index(by_level[:3], own_turn)
    upload, aggregation = by_level.upload.total(), by_level.aggregation.total()
    return timeline, _Uplink(bits, passed, uploads, upload, aggregation)


def _pass_down(
    medium: Medium, routes: Routes, leader: jax.Array, listeners: jax.Array, timeline: Timeline
) -> tuple[Timeline, Phase, jax.Array, jax.Array]:
    """Also returns who got the model, and whether the leader lasted through its own broadcast."""
    timeline, first, reached = medium.broadcast(timeline, leader, listeners & (routes.hops == 1))
    delivered = medium.is_on(timeline, leader)

    def hop(carry: tuple[Timeline, jax.Array], hops: jax.Array) -> tuple[tuple, Phase]:
        timeline, reached = carry
        next_up = listeners & (routes.hops == hops) & reached[routes.parent] & timeline.present
        timeline, phase, heard = medium.broadcast(timeline, routes.parent, next_up)
        return (timeline, reached | heard), phase

    levels = jnp.arange(2, routes.max_hops + 1)
    (timeline, reached), later = lax.scan(hop, (timeline, reached & delivered), levels)
    return timeline, first.then(later.total()), reached, delivered
