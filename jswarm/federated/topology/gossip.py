"""No leader: each UAV keeps a model, and averages it with those of its neighbours."""

from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import lax

from jswarm.core import trees
from jswarm.core.component import component
from jswarm.core.fields import field
from jswarm.core.streams import stream
from jswarm.core.trees import PyTree
from jswarm.federated.aggregation import Updates
from jswarm.federated.selection import Cohort
from jswarm.federated.topology.base import Delivery, LocalModels, Topology, Traffic, Transfers
from jswarm.federated.topology.graphs import Graph, average, choose_neighbors
from jswarm.federated.topology.merge import Merge, ServerState
from jswarm.snn import Variables
from jswarm.swarm import Electorate, Medium, Phase, Timeline


class GossipState(NamedTuple):
    """What the swarm carries from round to round.

    Attributes:
        models: With a row for each UAV; None under `training.skip`.
        estimates: Under compression, each UAV's parameters as its neighbours know them.
        informed: Under compression, the pairs that hold each other's estimates.
    """

    models: Variables | None
    estimates: PyTree = None
    informed: Graph | None = None


class _Step(NamedTuple):
    """One exchange between neighbours, as `mix` needs it."""

    weights: jax.Array  # [K, n] of the graph's edges, and zero for one that failed
    whole: jax.Array  # [K] sent its whole model


@component
class Gossip(Topology):
    """Decentralised training, as in D-PSGD (Lian et al. 2017, arXiv:1705.09056).

    After training, x_i <- x_i + step_size sum_j W_ij (x_j - x_i), with the Metropolis weights
    W_ij = 1 / (1 + max(degree_i, degree_j)). Each UAV chooses `neighbors` of the links that can
    carry a model both ways in time, and two are joined if either chose the other. It sends its
    model once, at the rate of its slowest neighbour. A link that fails one way is dropped both
    ways, which keeps the mean of the models.

    Under compression it is CHOCO-SGD (Koloskova et al. 2020, arXiv:1907.09356): a UAV sends the
    compressed difference from what its neighbours know of it. One that has a new neighbour must
    send its whole model.
    """

    neighbors: int = field(4, "How many each UAV chooses, if there are as many", low=1, high=256)
    steps: int = field(1, "Exchanges in a round", low=1, high=1000)
    graph: str = field(
        "best_links",
        "It chooses its fastest links, any at random, or the next UAVs by index on both sides",
        options=("best_links", "random", "ring"),
    )
    step_size: float | None = field(
        None,
        "Of the averaging; unless set, the share of a model's bits that compression leaves",
        low=0,
        high=1,
    )

    sends_models: ClassVar[bool] = True

    def init(self, model: Variables | None, uavs: int) -> GossipState:
        return GossipState(trees.repeat(model, uavs))

    def init_compressed(self, model: Variables | None, uavs: int) -> GossipState:
        models, shape = trees.repeat(model, uavs), (uavs, self._choices(uavs))
        nobody = Graph(jnp.zeros(shape, int), jnp.zeros(shape, bool))
        return GossipState(models, models and models["params"], nobody)

    def local_models(self, state: GossipState) -> LocalModels:
        return LocalModels(state.models, jnp.arange(len(jax.tree.leaves(state.models)[0])))

    def expected_receiver(
        self, state: GossipState, electorate: Electorate, senders: jax.Array
    ) -> jax.Array:
        links, present = electorate.swarm.links, electorate.swarm.present
        best = choose_neighbors(electorate.key, links, present, jnp.zeros(()), 1, "best_links")
        return best.neighbor[:, 0]

    def plan(
        self,
        state: GossipState,
        medium: Medium,
        electorate: Electorate,
        traffic: Traffic,
        timeline: Timeline,
    ) -> tuple[Timeline, Delivery]:
        senders, uavs, whole_bits = traffic.senders, len(traffic.senders), medium.broadcast_bits
        graph = choose_neighbors(
            stream(electorate.key, "neighbours"),
            medium.swarm.links,
            timeline.present & senders.any(),
            whole_bits / medium.cutoff_s,
            self._choices(uavs),
            self.graph,
        )
        compressed_bits, informed = traffic.bits.max(), state.informed
        if informed is not None:  # At first, all know the model that all began with.
            informed = trees.select(medium.swarm.round == 0, graph, informed)

        def exchange(carry: tuple[Timeline, Graph | None], _: None) -> PyTree:
            timeline, informed = carry
            tried, whole = graph.among(timeline.present), jnp.ones(uavs, bool)
            if informed is not None:
                whole = tried.without(informed).degree > 0
            bits = jnp.where(tried.degree > 0, jnp.where(whole, whole_bits, compressed_bits), 0)
            timeline, live, transfers, *phases = _exchange(medium, timeline, tried, bits)
            carry = timeline, None if informed is None else live
            return carry, (_Step(live.metropolis_weights(), whole), bits, transfers, phases)

        (timeline, informed), stacked = lax.scan(exchange, (timeline, informed), length=self.steps)
        steps, bits, transfers, (upload, aggregation) = stacked
        transfers, upload = trees.index(transfers, 0), upload.total()
        slowest_bps = (
            jnp.full(uavs, jnp.inf)
            .at[transfers.sender]
            .min(jnp.where(transfers.used, transfers.rate_bps, jnp.inf))
        )
        # Estimates lag, and at about twice this step, top-k's diverge.
        suited = jnp.minimum(compressed_bits / whole_bits, 1)
        step_size = suited if self.step_size is None else self.step_size
        return timeline, Delivery(
            aggregated=senders,
            in_sync=jnp.ones(uavs, bool),
            receiver=graph.neighbor[:, 0],
            uplink_bps=jnp.where(graph.degree > 0, slowest_bps, jnp.nan),
            upload_s=jnp.where(graph.degree > 0, bits.sum(0) / jnp.maximum(slowest_bps, 1e-9), 0),
            late=jnp.zeros(uavs, bool),
            sent_bits=jnp.zeros(uavs),
            leader=jnp.int32(-1),
            upload=upload,
            aggregation=aggregation.total(),
            broadcast=Phase.none(uavs),
            election_state=electorate.state,
            metrics={
                "upload_bits": bits.sum(),
                "outages": (senders & (graph.degree == 0)).sum(),
                "neighbors": graph._replace(mask=steps.weights[0] > 0).degree,
            },
            transfers=transfers,
            topology_state=state._replace(informed=informed),
            notes=(graph.neighbor, steps._replace(weights=step_size * steps.weights)),
        )

    def mix(
        self,
        state: GossipState,
        server: ServerState,
        updates: Updates,
        delivery: Delivery,
        merge: Merge,
    ) -> tuple[GossipState, ServerState, dict[str, jax.Array]]:
        neighbor, steps = delivery.notes
        models = Cohort(updates.client, updates.mask).put(updates.models, state.models)

        def exchange(carry: PyTree, row: tuple[jax.Array, _Step]) -> PyTree:
            (models, estimates), (key, step) = carry, row
            heard = models
            if estimates is not None:
                estimates = _refresh(merge._replace(key=key), estimates, models["params"], step)
                heard = models | {"params": estimates}
            return (average(models, heard, neighbor, step.weights), estimates), None

        keys = jax.random.split(merge.key, self.steps)
        (models, estimates), _ = lax.scan(exchange, (models, state.estimates), (keys, steps))
        mean = trees.weighted_mean(models, jnp.ones(len(neighbor)))
        return state._replace(models=models, estimates=estimates), server._replace(model=mean), {}

    def _choices(self, uavs: int) -> int:
        return max(min(self.neighbors, uavs - 1), 1)


def _exchange(
    medium: Medium, timeline: Timeline, graph: Graph, bits: jax.Array
) -> tuple[Timeline, Graph, Transfers, Phase, Phase]:
    """Everyone sends, and then averages. It returns the edges that worked both ways."""
    edges, uavs = graph.both_ways(), len(bits)
    timeline, upload, reached, rate_bps = medium.multicast(timeline, edges, bits, medium.cutoff_s)
    live = graph._replace(mask=reached.reshape(2, *graph.mask.shape).all(0)).among(timeline.present)
    heard_bits = medium.sum_at(edges.receiver, live.both_ways().mask * bits[edges.sender])[:uavs]
    own_bits = (live.degree > 0) * bits
    timeline, aggregation = medium.aggregate(timeline, jnp.arange(uavs), heard_bits + own_bits)
    live = live.among(timeline.present)
    transfers = Transfers(*edges, live.both_ways().mask, rate_bps)
    return timeline, live, transfers, upload, aggregation


def _refresh(merge: Merge, estimates: PyTree, params: PyTree, step: _Step) -> PyTree:
    """Each UAV's estimate after its message. What compression leaves out stays in the gap."""

    def decoded(key: jax.Array, gap: PyTree) -> PyTree:
        return merge.compression.compress(key, merge.compression.init(gap), gap).change

    keys, gaps = jax.random.split(merge.key, len(step.whole)), optax.tree.sub(params, estimates)
    sent = lax.map(lambda row: decoded(*row), (keys, gaps))
    return trees.select_rows(step.whole, params, optax.tree.add(estimates, sent))
