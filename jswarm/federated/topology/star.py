"""One leader, to which everyone sends."""

import jax
import jax.numpy as jnp

from jswarm.core.component import component
from jswarm.federated.topology.base import Delivery, Topology, Traffic
from jswarm.swarm import Electorate, Medium, Timeline


@component
class Star(Topology):
    """The election's leader gathers the updates, aggregates them, and broadcasts one model.

    The phases are those of Eq. 7 of Shang et al. (2024). The leader sends nothing to itself. If it
    has to leave before its broadcast ends, the round's updates are lost with it.
    """

    def expected_receiver(
        self, state: None, electorate: Electorate, senders: jax.Array
    ) -> jax.Array:
        return electorate.elect(electorate.swarm.present, senders)[0]

    def plan(
        self,
        state: None,
        medium: Medium,
        electorate: Electorate,
        traffic: Traffic,
        timeline: Timeline,
    ) -> tuple[Timeline, Delivery]:
        senders, uavs = traffic.senders, len(traffic.senders)
        leader, election_state = electorate.elect(timeline.present, senders)
        leads = (jnp.arange(uavs) == leader) & timeline.present

        # Bits that an earlier leader got must be sent again.
        uploaders = senders & ~leads & medium.is_on(timeline, leader)
        earlier_bits = jnp.where(traffic.receiver == leader, traffic.sent_bits, 0)
        upload_bits = jnp.where(uploaders, traffic.bits - earlier_bits, 0)
        timeline, upload, uploads = medium.upload(timeline, uploaders, leader, upload_bits)
        arrived = upload.finished & uploads.whole | senders & leads
        arrived &= medium.is_on(timeline, leader)

        arrived_bits = jnp.where(arrived, traffic.bits, 0)
        timeline, aggregation = medium.aggregate(timeline, leader, arrived_bits)

        # With no new model, the leader still serves those who lack the old one, if it has that.
        has_model = arrived.any() | ~(leads & ~traffic.in_sync).any()
        listeners = timeline.present & ~leads & (arrived.any() | ~traffic.in_sync)
        listeners &= has_model & medium.is_on(timeline, leader)
        timeline, broadcast, reached = medium.broadcast(timeline, leader, listeners)

        delivered = medium.is_on(timeline, leader)
        changed = delivered & arrived.any()
        received = delivered & has_model & (reached & timeline.present | leads)
        return timeline, Delivery(
            aggregated=arrived & changed,
            in_sync=received | traffic.in_sync & ~changed,
            receiver=jnp.full(uavs, leader, int),
            uplink_bps=jnp.where(uploaders, uploads.rate_bps, jnp.nan),
            upload_s=uploads.seconds,
            late=upload.finished & ~uploads.whole & ~uploads.outage,
            sent_bits=jnp.where(delivered & ~uploads.whole, earlier_bits + uploads.sent_bits, 0),
            leader=jnp.where(leads.any(), leader, -1),
            upload=upload,
            aggregation=aggregation,
            broadcast=broadcast,
            election_state=election_state,
            metrics={"upload_bits": upload_bits.sum(), "outages": uploads.outage.sum()},
        )
