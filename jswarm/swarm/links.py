"""The rates of a round's links, from where the nodes are and what their radios do."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jswarm.core.streams import stream
from jswarm.swarm.channel import Channel
from jswarm.swarm.fading import Fades, Fading, NoFading
from jswarm.swarm.radio import Radio, shannon_rate_bps

# Links worked out at once when every pair is needed: enough to vectorise, and far below K x K.
_LINKS_AT_ONCE = 2**18


class Paths(NamedTuple):
    """The links between one node and each of N, in one direction."""

    loss_db: jax.Array  # [N]
    fades: Fades  # [n, N] each
    power_dbm: jax.Array  # [N], or [] if the one node sends
    noise_dbm_per_hz: float

    def rates_bps(self, bandwidth_hz: jax.Array) -> jax.Array:
        """The rate of each, `[N]`, on those bandwidths."""
        loss_db, some_hz = self.loss_db - self.fades.gain_db, jnp.maximum(bandwidth_hz, 1e-9)
        rates = shannon_rate_bps(loss_db, self.power_dbm, some_hz, self.noise_dbm_per_hz)
        return jnp.where(bandwidth_hz > 0, (self.fades.share * rates).sum(0), 0)


class Links(NamedTuple):
    """A round's links between N nodes, worked out on demand so that no N x N matrix is stored."""

    key: jax.Array
    channel: Channel
    fading: Fading
    position_m: jax.Array  # [N, 3]
    power_dbm: jax.Array  # [N]
    bandwidth_hz: jax.Array  # [N] the usual ones, which a shared band splits anew for uploads
    noise_dbm_per_hz: float

    @classmethod
    def between(
        cls,
        key: jax.Array,
        channel: Channel,
        radio: Radio,
        position_m: jax.Array,
        fading: Fading | None = None,
    ) -> Links:
        """The links of a swarm whose UAVs are at `position_m[K, 3]`."""
        uavs, fading = len(position_m), fading or NoFading()
        power, bandwidth = jnp.broadcast_to(radio.power_dbm, uavs), radio.usual_hz(uavs)
        return cls(key, channel, fading, position_m, power, bandwidth, radio.noise_dbm_per_hz)

    def rates_to(self, node: jax.Array | int) -> jax.Array:
        """The rate from each node to this one, in bit/s."""
        return self.paths(node, outgoing=False).rates_bps(self.bandwidth_hz)

    def rates_from(self, node: jax.Array | int) -> jax.Array:
        """The rate from this node to each one, in bit/s."""
        return self.paths(node, outgoing=True).rates_bps(self.bandwidth_hz[node])

    def for_each_node(self, score: Callable[[jax.Array], jax.Array]) -> jax.Array:
        """`score(node)` for every node, a block of nodes at a time."""
        nodes = len(self.position_m)
        block = min(nodes, max(1, _LINKS_AT_ONCE // nodes))
        return jax.lax.map(score, jnp.arange(nodes), batch_size=block)

    def paths(self, node: jax.Array | int, outgoing: bool) -> Paths:
        """The links from a node to all, or from all to it."""
        here = self.position_m[node]

        def draw(other: jax.Array, there: jax.Array) -> tuple[jax.Array, Fades]:
            key = jax.random.fold_in(self.key, jnp.minimum(node, other))
            key = jax.random.fold_in(key, jnp.maximum(node, other))
            ends = (here, there) if outgoing else (there, here)
            return self.channel.loss_db(key, *ends), self.fading.fades(stream(key, "fades"))

        others = jnp.arange(len(self.position_m))
        loss_db, fades = jax.vmap(draw, out_axes=-1)(others, self.position_m)
        power_dbm = self.power_dbm[node] if outgoing else self.power_dbm
        return Paths(loss_db, fades, power_dbm, self.noise_dbm_per_hz)
