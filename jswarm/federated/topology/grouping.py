"""Groups of nodes that are near one another."""

import jax
import jax.numpy as jnp
from jax import lax

_LLOYD_STEPS = 8


def k_means(position_m: jax.Array, anchors: jax.Array, count: int) -> jax.Array:
    """Each node's group, `[K]`, from 0 to `count` - 1.

    The centres are fitted to the `anchors[U]` among the first U nodes, by Lloyd's algorithm from a
    farthest-first start. Every node then joins the nearest centre that has an anchor.
    """
    position_m = lax.stop_gradient(position_m)
    anchors_m, groups = position_m[: len(anchors)], jnp.arange(count)

    def squared_m2(points_m: jax.Array, centres_m: jax.Array) -> jax.Array:
        return jnp.square(points_m[:, None] - centres_m).sum(-1)

    def add_farthest(gap_m2: jax.Array, _: None) -> tuple[jax.Array, jax.Array]:
        centre_m = anchors_m[jnp.where(anchors, gap_m2, -1).argmax()]
        return jnp.minimum(gap_m2, squared_m2(anchors_m, centre_m)[:, 0]), centre_m

    def members(centres_m: jax.Array) -> jax.Array:
        return anchors[:, None] & (squared_m2(anchors_m, centres_m).argmin(1)[:, None] == groups)

    def recentre(_: jax.Array, centres_m: jax.Array) -> jax.Array:
        own = members(centres_m)[..., None]
        mean_m = jnp.where(own, anchors_m[:, None], 0).sum(0) / jnp.maximum(own.sum(0), 1)
        return jnp.where(own.any(0), mean_m, centres_m)

    _, centres_m = lax.scan(add_farthest, jnp.full(len(anchors), jnp.inf), length=count)
    centres_m = lax.fori_loop(0, _LLOYD_STEPS, recentre, centres_m)
    used = members(centres_m).any(0)
    return jnp.where(used, squared_m2(position_m, centres_m), jnp.inf).argmin(1)
