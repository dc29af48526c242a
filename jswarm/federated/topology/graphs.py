"""Undirected graphs over a round's links, and averaging on them. No K x K matrix is stored."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jswarm.core import trees
from jswarm.swarm import Edges, Links
from jswarm.swarm.radio.links import map_in_blocks


class Graph(NamedTuple):
    """Node i is joined to each `neighbor[i]` that the mask keeps. An edge is listed only once.

    Attributes:
        neighbor: `[K, n]`.
        mask: `[K, n]`.
    """

    neighbor: jax.Array
    mask: jax.Array

    @classmethod
    def of_choices(cls, neighbor: jax.Array, mask: jax.Array) -> Graph:
        """Two nodes are joined if either has chosen the other."""
        chosen = cls(neighbor, mask)
        mutual = chosen.lists(neighbor, chosen.node)
        return cls(neighbor, mask & ~(mutual & (neighbor < chosen.node)))

    @property
    def node(self) -> jax.Array:
        """Each edge's first end, `[K, n]`."""
        return jnp.indices(self.neighbor.shape)[0]

    @property
    def degree(self) -> jax.Array:
        """`[K]`."""
        return self.mask.sum(1).at[self.neighbor].add(self.mask)

    def lists(self, a: jax.Array, b: jax.Array) -> jax.Array:
        """Whether each b is in the row of its a."""
        return ((self.neighbor[a] == b[..., None]) & self.mask[a]).any(-1)

    def without(self, other: Graph) -> Graph:
        """Its edges that another graph lacks."""
        shared = other.lists(self.node, self.neighbor) | other.lists(self.neighbor, self.node)
        return self._replace(mask=self.mask & ~shared)

    def among(self, kept: jax.Array) -> Graph:
        """Its edges between nodes that a mask, `[K]`, keeps."""
        return self._replace(mask=self.mask & kept[:, None] & kept[self.neighbor])

    def both_ways(self) -> Edges:
        """Each edge from its first end, and then each from its second."""
        ends = jnp.stack([self.node, self.neighbor])
        return Edges(ends.ravel(), ends[::-1].ravel(), jnp.tile(self.mask.ravel(), 2))

    def metropolis_weights(self) -> jax.Array:
        """1 / (1 + the larger degree of its ends) for each edge, `[K, n]`."""
        degree = self.degree
        return self.mask / (1 + jnp.maximum(degree[:, None], degree[self.neighbor]))


def choose_neighbors(
    key: jax.Array, links: Links, present: jax.Array, slowest_bps: jax.Array, count: int, rule: str
) -> Graph:
    """Each node that is `present[K]` chooses `count` others, by one of gossip's rules.

    A link exists only if it has `slowest_bps` in both directions.
    """
    nodes = jnp.arange(len(present))

    def choose(node: jax.Array) -> tuple[jax.Array, jax.Array]:
        others = nodes
        if rule == "ring":
            turn = jnp.arange(count)
            others = (node + (turn // 2 + 1) * (1 - 2 * (turn % 2))) % len(nodes)
        rate_bps = jnp.minimum(links.rates(node, others), links.rates(others, node))
        exists = present[node] & present[others] & (others != node) & (rate_bps >= slowest_bps)
        scores = lax.stop_gradient(rate_bps)
        if rule == "random":
            scores = jax.random.uniform(jax.random.fold_in(key, node), others.shape)
        _, best = lax.top_k(jnp.where(exists, scores, -1), count)
        return others[best], exists[best]

    return Graph.of_choices(*map_in_blocks(choose, len(nodes), 2 * len(nodes)))


def average[T](rows: T, heard: T, neighbor: jax.Array, weights: jax.Array) -> T:
    """rows_i + sum_j W_ij (heard_j - heard_i), for a symmetric W given by its edges, `[K, n]`.

    What one end of an edge gains the other loses, so the mean of the rows stays as it was.
    """

    def along(rows: T, column: tuple[jax.Array, jax.Array]) -> tuple[T, None]:
        other, weight = column
        flow = trees.scale_rows(jax.tree.map(lambda x: x[other] - x, heard), weight)
        return jax.tree.map(lambda x, d: (x + d).at[other].add(-d), rows, flow), None

    return lax.scan(along, rows, (neighbor.T, weights.T))[0]
