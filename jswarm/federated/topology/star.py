"""One leader, to which everyone sends."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jswarm.core.component import component
from jswarm.federated.topology.base import Delivery, Topology, Traffic
from jswarm.swarm import Electorate, Medium, OverTheAir, Phase, Timeline, Uploads


class Gathered(NamedTuple):
    """What came of sending updates straight to their aggregators. All but the phases are `[K]`."""

    receiver: jax.Array
    uploaders: jax.Array  # went on the air
    bits: jax.Array  # that each had to send in this round
    earlier_bits: jax.Array  # that its aggregator already had
    arrived: jax.Array
    uploads: Uploads
    upload: Phase
    aggregation: Phase

    def delivery(self, still_on: jax.Array, **outcome: Any) -> Delivery:
        """With the rest of its fields, and given whose aggregator is `still_on` at the end."""
        uploads = self.uploads
        fields: dict[str, Any] = {
            "receiver": self.receiver,
            "uplink_bps": jnp.where(self.uploaders, uploads.rate_bps, jnp.nan),
            "upload_s": uploads.seconds,
            "late": self.upload.finished & ~uploads.whole & ~uploads.outage,
            "sent_bits": jnp.where(
                still_on & ~uploads.whole, self.earlier_bits + uploads.sent_bits, 0
            ),
            "upload": self.upload,
            "aggregation": self.aggregation,
            "metrics": {"upload_bits": self.bits.sum(), "outages": uploads.outage.sum()},
            "snr": uploads.snr,
        }
        return Delivery(**fields | outcome)


def gather(
    medium: Medium, traffic: Traffic, timeline: Timeline, receiver: jax.Array
) -> tuple[Timeline, Gathered]:
    """Runs the upload to one aggregator, or to `receiver[K]`, and then the aggregation."""
    senders, uavs = traffic.senders, len(traffic.senders)
    leads = (jnp.arange(uavs) == receiver) & timeline.present
    uploaders = senders & ~leads & medium.is_on(timeline, receiver)

    # Bits that an earlier leader got must be sent again.
    earlier_bits = jnp.where(traffic.receiver == receiver, traffic.sent_bits, 0)
    if isinstance(medium.radio, OverTheAir):
        bits = jnp.where(uploaders, medium.broadcast_bits, 0)
        timeline, upload, uploads = medium.superpose(timeline, medium.radio, uploaders, receiver)
    else:
        bits = jnp.where(uploaders, traffic.bits - earlier_bits, 0)
        timeline, upload, uploads = medium.upload(timeline, uploaders, receiver, bits)
    arrived = (upload.finished & uploads.whole | senders & leads) & medium.is_on(timeline, receiver)

    received_bits = traffic.bits
    if uploads.snr is not None:  # The receiver gets one sum, however many sent.
        count = medium.sum_at(receiver, arrived & uploaders)[receiver]
        received_bits = jnp.where(uploaders, bits / jnp.maximum(count, 1), traffic.bits)
    timeline, summing = medium.aggregate(timeline, receiver, jnp.where(arrived, received_bits, 0))
    receiver = jnp.broadcast_to(receiver, uavs).astype(int)
    return timeline, Gathered(
        receiver, uploaders, bits, earlier_bits, arrived, uploads, upload, summing
    )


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
        leader, election_state = electorate.elect(timeline.present, traffic.senders)
        leads = (jnp.arange(len(traffic.senders)) == leader) & timeline.present
        timeline, gathered = gather(medium, traffic, timeline, leader)

        news = gathered.arrived.any() | traffic.always_new
        has_model, listeners = audience(medium, traffic, timeline, leader, news)
        timeline, broadcast, reached = medium.broadcast(timeline, leader, listeners)

        delivered = medium.is_on(timeline, leader)
        received = delivered & has_model & (reached & timeline.present | leads)
        return timeline, gathered.delivery(
            delivered,
            aggregated=gathered.arrived & delivered,
            in_sync=received | traffic.in_sync & ~(delivered & news),
            leader=jnp.where(leads.any(), leader, -1),
            new_model=delivered & news,
            broadcast=broadcast,
            election_state=election_state,
        )


def audience(
    medium: Medium, traffic: Traffic, timeline: Timeline, leader: jax.Array, news: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Whether a leader has the current model, and who is to hear it, `[K]`.

    With no `news`, it still serves those who lack the old model, if it has that.
    """
    has_model = news | jnp.take(traffic.in_sync, leader, fill_value=True)
    others = timeline.present & (jnp.arange(len(traffic.senders)) != leader)
    return has_model, others & (news | ~traffic.in_sync) & has_model & medium.is_on(
        timeline, leader
    )
