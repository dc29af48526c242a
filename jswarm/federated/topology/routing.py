"""Routes to one leader over several hops."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jswarm.core.trees import PyTree
from jswarm.swarm import Links
from jswarm.swarm.radio.links import map_in_blocks


class Routes(NamedTuple):
    """A tree whose root is the leader.

    Attributes:
        parent: `[K]` the next node on the way. The leader, for one that has no route.
        hops: `[K]` to the leader; 0 for the leader itself, and for one that has no route.
        max_hops: Which none of those exceeds.
    """

    parent: jax.Array
    hops: jax.Array
    max_hops: int

    def all_the_way(self, passed: jax.Array) -> jax.Array:
        """Who has a route on which every hop `passed[K]`, given by the node that sends on it."""

        def extend(_: jax.Array, good: jax.Array) -> jax.Array:
            return passed & ((self.hops == 1) | (self.hops > 1) & good[self.parent])

        return lax.fori_loop(0, self.max_hops, extend, jnp.zeros_like(passed))

    def with_relays(self, mask: jax.Array) -> jax.Array:
        """Those of a mask, `[K]`, that have a route; and the relays on it."""

        def extend(_: jax.Array, kept: jax.Array) -> jax.Array:
            return kept.at[self.parent].max(kept & (self.hops > 1), mode="drop")

        return lax.fori_loop(1, self.max_hops, extend, mask & (self.hops > 0))


def quickest_routes(
    links: Links,
    leader: jax.Array,
    present: jax.Array,
    uavs: int,
    slowest_bps: jax.Array | float,
    max_hops: int,
) -> Routes:
    """The routes of least air time, up and down together, by Bellman and Ford's algorithm.

    Args:
        links: The round's.
        leader: Its node.
        present: `[K]` wants a route.
        uavs: Only the first so many may relay.
        slowest_bps: A link that is slower in either direction does not exist.
        max_hops: On a route.
    """
    count, nodes = len(present), jnp.arange(len(present))
    wants, ends = present & (nodes != leader), jnp.append(leader, nodes[:uavs])

    def relax(costs: jax.Array) -> tuple[jax.Array, jax.Array]:
        def best_parent(node: jax.Array) -> tuple[jax.Array, jax.Array]:
            up, down = links.rates(node, ends), links.rates(ends, node)
            exists = (jnp.minimum(up, down) >= slowest_bps) & (ends != node) & wants[node]
            totals = jnp.where(exists, 1 / up + 1 / down, jnp.inf) + jnp.append(0, costs[:uavs])
            return totals.min(), ends[totals.argmin()]

        return lax.stop_gradient(map_in_blocks(best_parent, count, 2 * len(ends)))

    def allow_a_hop(carry: PyTree, _: None) -> tuple[PyTree, jax.Array]:
        costs, parent, settled = carry
        better, parent = lax.cond(settled, lambda: (costs, parent), lambda: relax(costs))
        return (better, parent, (better == costs).all()), parent

    # Row h has each node's best parent among routes of at most h + 1 hops.
    start = jnp.full(count, jnp.inf), nodes, False
    (costs, *_), parents = lax.scan(allow_a_hop, start, length=max_hops)

    # A relay must leave room for the hops behind it, even if it knows a quicker, longer way.
    def make_room(allowed: jax.Array, row: jax.Array) -> tuple[jax.Array, None]:
        parent = jnp.where((allowed == row) & jnp.isfinite(costs), parents[row], count)
        return allowed.at[parent].min(row - 1, mode="drop"), None

    rows = jnp.arange(max_hops - 1, 0, -1)
    allowed, _ = lax.scan(make_room, jnp.full(count, max_hops - 1), rows)
    parent = parents[allowed, nodes]

    def count_hops(_: jax.Array, hops: jax.Array) -> jax.Array:
        return jnp.where(jnp.isfinite(costs), 1 + jnp.take(hops, parent, fill_value=0), 0)

    return Routes(parent, lax.fori_loop(0, max_hops, count_hops, jnp.zeros_like(nodes)), max_hops)
