"""Topologies, a timing and a privacy mechanism, as a user would write them."""

import jax
import jax.numpy as jnp
import numpy as np
import optax

import jswarm
from jswarm import federated, privacy, swarm
from jswarm.core import trees


@jswarm.component
class Ring(federated.Topology):
    """Each UAV keeps its own model, and averages it with that of the UAV before it."""

    def init(self, model, uavs):
        return trees.repeat(model, uavs)

    def local_models(self, state):
        return federated.LocalModels(state, jnp.arange(len(jax.tree.leaves(state)[0])))

    def expected_receiver(self, state, electorate, senders):
        return jnp.roll(jnp.arange(len(senders)), -1)

    def plan(self, state, medium, electorate, traffic, timeline):
        senders, bits = traffic.senders, traffic.bits
        following = self.expected_receiver(state, electorate, senders)
        timeline, upload, uploads = medium.upload(timeline, senders, following, bits)
        arrived = upload.finished & uploads.whole & medium.is_on(timeline, following)
        timeline, aggregation = medium.aggregate(timeline, following, bits * arrived)
        nobody = jnp.zeros_like(senders)
        timeline, broadcast, _ = medium.broadcast(timeline, following, nobody)
        return timeline, federated.Delivery(
            aggregated=arrived,
            in_sync=~nobody,
            receiver=following,
            uplink_bps=jnp.where(senders, uploads.rate_bps, jnp.nan),
            upload_s=uploads.seconds,
            late=nobody,
            sent_bits=0 * bits,
            leader=jnp.int32(-1),
            upload=upload,
            aggregation=aggregation,
            broadcast=broadcast,
            election_state=electorate.state,
            metrics={},
        )

    def mix(self, state, server, updates, delivery, merge):
        own = federated.Cohort(updates.client, updates.mask).put(updates.models, state)
        share = jnp.roll(delivery.aggregated, 1) / 2
        mixed = jax.tree.map(lambda x: x + (share * (jnp.roll(x, 1, 0) - x).T).T, own)
        return mixed, server._replace(model=jax.tree.map(lambda x: x.mean(0), mixed)), {}


@jswarm.component
class FirstFew(swarm.Timing):
    """Training closes when that many are done, and the others carry on."""

    count: int = 2

    def training_cutoff_s(self, deadline, needed_s, working):
        return jnp.sort(jnp.where(working, needed_s, jnp.inf))[self.count - 1]

    def max_age(self, deadline):
        return 100


@jswarm.component
class ClippedUpdates(privacy.Privacy):
    """Clips each update and noises their mean, with a made-up price for each round."""

    norm: float = 0.01
    deviation: float = 0.0
    delta: float = 1e-3

    def spent(self, rounds_trained):
        return 0.5 * np.asarray(rounds_trained)

    def protect_update(self, key, change):
        return optax.tree.scale(jnp.minimum(self.norm / optax.tree.norm(change), 1), change)

    def protect_aggregate(self, key, change, count):
        noise = optax.tree.random_like(key, change)
        return optax.tree.add_scale(change, self.deviation / count, noise)
