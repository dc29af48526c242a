"""Clusters, each with a head and a model of its own, whose heads merge from time to time."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jswarm.core import trees
from jswarm.core.component import component
from jswarm.core.errors import InputError
from jswarm.core.fields import field
from jswarm.core.streams import stream
from jswarm.core.trees import PyTree
from jswarm.federated.aggregation import Updates
from jswarm.federated.topology.base import Delivery, LocalModels, Topology, Traffic, Transfers
from jswarm.federated.topology.grouping import k_means
from jswarm.federated.topology.merge import Merge, ServerState
from jswarm.federated.topology.star import audience, gather
from jswarm.snn import Variables
from jswarm.swarm import Electorate, Medium, Phase, Timeline


class ClusterState(NamedTuple):
    """For M clusters. The last three are None under `training.skip`.

    Attributes:
        cluster: `[K]`.
        is_head: `[K]` in the last round.
        united: `[]` all clusters hold the same model, and so may be formed anew.
        unmerged: `[M]` has learnt something since it last reported to the other heads.
        weight: `[M]` of what it has learnt since then, as in the aggregation's mean.
        models: With a row for each cluster.
        shared: The model that came of the last merge.
    """

    cluster: jax.Array
    is_head: jax.Array
    united: jax.Array
    unmerged: jax.Array
    weight: jax.Array | None
    models: PyTree
    shared: PyTree


class _Outcome(NamedTuple):
    """What `mix` needs to know of the plan. All are `[M]`."""

    keeps: jax.Array  # its head lasted, and so did what that had aggregated
    reported: jax.Array  # its model is in the merge
    adopts: jax.Array  # it takes the merged model
    examples: jax.Array


class _Summit(NamedTuple):
    """The heads' merge. All but `leader` and the phases are `[K]`, and are False for members."""

    leader: jax.Array
    reported: jax.Array
    received: jax.Array
    transfers: Transfers
    outage: jax.Array
    upload: Phase
    aggregation: Phase
    broadcast: Phase


@component
class Clusters(Topology):
    """Hierarchical federated learning, after HierFAVG (Liu et al. 2020, arXiv:1905.06641).

    The UAVs are grouped by k-means, and ground devices join the nearest group. In each round, each
    cluster elects a head, which aggregates for it. Every so many rounds the heads elect one of
    themselves, which averages their models by the examples that each has aggregated since, and runs
    the server's optimiser. The clusters are formed anew after a merge that reached every head.
    """

    count: int = field(4, "How many clusters", low=1, high=1000)
    every: int = field(1, "Rounds from one merge of the heads to the next", low=1, high=10**6)

    def validate_swarm(self, uavs: int) -> None:
        if self.count > uavs:
            raise InputError(f"count must be at most uavs, {uavs}; got {self.count}.")

    def init(self, model: Variables | None, uavs: int) -> ClusterState:
        return ClusterState(
            cluster=jnp.zeros(uavs, int),
            is_head=jnp.zeros(uavs, bool),
            united=jnp.bool_(True),
            unmerged=jnp.zeros(self.count, bool),
            weight=None if model is None else jnp.zeros(self.count),
            models=trees.repeat(model, self.count),
            shared=model,
        )

    def metrics(self, state: ClusterState) -> dict[str, jax.Array]:
        return {"cluster": state.cluster, "head": state.is_head}

    def local_models(self, state: ClusterState) -> LocalModels:
        return LocalModels(state.models, state.cluster)

    def expected_receiver(
        self, state: ClusterState, electorate: Electorate, senders: jax.Array
    ) -> jax.Array:
        cluster, heads, _ = self._elect(state, electorate, electorate.swarm.present, senders)
        return heads[cluster]

    def plan(
        self,
        state: ClusterState,
        medium: Medium,
        electorate: Electorate,
        traffic: Traffic,
        timeline: Timeline,
    ) -> tuple[Timeline, Delivery]:
        nodes = jnp.arange(len(traffic.senders))
        cluster, heads, election_state = self._elect(
            state, electorate, timeline.present, traffic.senders
        )
        head, is_head = heads[cluster], heads[cluster] == nodes
        timeline, gathered = gather(medium, traffic, timeline, head)
        news = jnp.zeros(self.count, bool).at[cluster].max(gathered.arrived)

        due = (medium.swarm.round + 1) % self.every == 0
        has_model = news[cluster] | traffic.in_sync
        has_report = is_head & has_model & (news | state.unmerged)[cluster]
        timeline, summit = _meet(medium, electorate, timeline, is_head & due, has_report & due)
        reported, received = (jnp.take(x, heads, fill_value=False) for x in summit[1:3])

        fresh = (news | received)[cluster]
        has_model, listeners = audience(medium, traffic, timeline, head, fresh)
        timeline, broadcast, reached = medium.broadcast(timeline, head, listeners)

        keeps = medium.is_on(timeline, heads)
        # A cluster that has lost its head is dissolved by a merge, and its members must catch up.
        adopts = jnp.where(keeps, received, reported.any())
        changed = adopts | keeps & news
        holds = keeps[cluster] & has_model & (reached & timeline.present | is_head)
        unmerged = (state.unmerged | keeps & news) & ~reported & ~adopts
        united = adopts.all() | state.united & ~changed.any()
        to_head = Transfers(
            nodes, head, gathered.uploaders, gathered.arrived, gathered.uploads.rate_bps
        )
        return timeline, gathered.delivery(
            keeps[cluster],
            aggregated=gathered.arrived & (keeps | reported)[cluster],
            in_sync=holds | traffic.in_sync & ~changed[cluster],
            leader=summit.leader,
            upload=gathered.upload.then(summit.upload),
            aggregation=gathered.aggregation.then(summit.aggregation),
            broadcast=summit.broadcast.then(broadcast),
            election_state=election_state,
            metrics={
                "upload_bits": gathered.bits.sum()
                + medium.broadcast_bits * summit.transfers.used.sum(),
                "outages": gathered.uploads.outage.sum() + summit.outage.sum(),
            },
            transfers=trees.select_rows(is_head, summit.transfers, to_head),
            topology_state=state._replace(
                cluster=cluster, is_head=is_head, united=united, unmerged=unmerged
            ),
            notes=_Outcome(
                keeps, reported, adopts, jnp.zeros(self.count).at[cluster].add(medium.swarm.size)
            ),
        )

    def mix(
        self,
        state: ClusterState,
        server: ServerState,
        updates: Updates,
        delivery: Delivery,
        merge: Merge,
    ) -> tuple[ClusterState, ServerState, dict[str, jax.Array]]:
        keeps, reported, adopts, examples = delivery.notes

        def at_head(row: tuple[jax.Array, Variables]) -> PyTree:
            index, model = row
            own = updates._replace(mask=updates.mask & (state.cluster[updates.client] == index))
            here = merge._replace(key=stream(merge.key, "cluster", index))
            merged = here.aggregate(server.aggregation, model, own)
            weight = jnp.where(own.mask, own.weights, 0).sum()
            return trees.select(own.mask.any(), merged.model, model), weight, merged.metrics or {}

        learnt, gained, columns = lax.map(at_head, (jnp.arange(self.count), state.models))
        weight = state.weight + gained
        before = server._replace(model=state.shared)
        target = trees.weighted_mean(learnt, jnp.where(reported, weight, 0))
        server = trees.select(reported.any(), merge.step(before, target), before)

        models = trees.select_rows(keeps, learnt, state.models)
        models = trees.select_rows(adopts, trees.repeat(server.model, self.count), models)
        state = state._replace(
            weight=jnp.where(state.unmerged, weight, 0), models=models, shared=server.model
        )
        mean = trees.select(state.united, server.model, trees.weighted_mean(models, examples))
        columns = {name: jnp.mean(values, where=gained > 0) for name, values in columns.items()}
        return state, server._replace(model=mean), columns

    def _elect(
        self, state: ClusterState, electorate: Electorate, present: jax.Array, senders: jax.Array
    ) -> tuple[jax.Array, jax.Array, PyTree]:
        """Each node's cluster; each cluster's head, or K for none; and the election's state."""
        anew = k_means(electorate.swarm.position_m, present[: electorate.uavs], self.count)
        cluster = jnp.where(state.united, anew, state.cluster)

        def elect(election_state: PyTree, index: jax.Array) -> tuple[PyTree, jax.Array]:
            members, key = present & (cluster == index), stream(electorate.key, "cluster", index)
            voters = electorate._replace(key=key, state=election_state)
            head, election_state = voters.elect(members, senders & members)
            stands = jnp.take(members[: electorate.uavs], head, fill_value=False) & (head >= 0)
            return election_state, jnp.where(stands, head, len(present))

        election_state, heads = lax.scan(elect, electorate.state, jnp.arange(self.count))
        return cluster, heads, election_state


def _meet(
    medium: Medium, electorate: Electorate, timeline: Timeline, heads: jax.Array, senders: jax.Array
) -> tuple[Timeline, _Summit]:
    """The `heads[K]` form a star of their own, to which the `senders[K]` report."""
    nodes = jnp.arange(len(heads))
    heads, senders = heads & timeline.present, senders & timeline.present
    leader, _ = electorate.elect(heads, senders)
    leads = heads & (nodes == leader)
    uploaders, bits = senders & ~leads & leads.any(), jnp.full(len(nodes), medium.broadcast_bits)
    timeline, upload, uploads = medium.upload(timeline, uploaders, leader, bits)
    arrived = (upload.finished & uploads.whole | senders & leads) & medium.is_on(timeline, leader)
    timeline, aggregation = medium.aggregate(timeline, leader, arrived * bits * (arrived.sum() > 1))
    listeners = heads & ~leads & timeline.present & arrived.any() & medium.is_on(timeline, leader)
    timeline, broadcast, reached = medium.broadcast(timeline, leader, listeners)
    merged = arrived.any() & medium.is_on(timeline, leader)
    return timeline, _Summit(
        leader=jnp.where(leads.any(), leader, -1),
        reported=arrived & merged,
        received=(reached | leads) & merged,
        transfers=Transfers(
            nodes, jnp.full_like(nodes, leader), uploaders, arrived, uploads.rate_bps
        ),
        outage=uploads.outage,
        upload=upload,
        aggregation=aggregation,
        broadcast=broadcast,
    )
