"""The rates of a round's links, from where the nodes are and what their radios do."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jswarm.core.streams import stream
from jswarm.swarm.radio.bandwidth import Radio, shannon_rate_bps
from jswarm.swarm.radio.channel import Channel
from jswarm.swarm.radio.fading import Fades, Fading, NoFading

# Links worked out at once when every pair is needed: enough to vectorise, and far below K x K.
_LINKS_AT_ONCE = 2**18


class Paths(NamedTuple):
    """The links between one node and each of N, in one direction.

    Attributes:
        loss_db: `[N]`.
        fades: `[n, N]` each.
        power_dbm: `[N]`, or [] if the one node sends.
    """

    loss_db: jax.Array
    fades: Fades
    power_dbm: jax.Array
    noise_dbm_per_hz: float

    def rates_bps(self, bandwidth_hz: jax.Array) -> jax.Array:
        """The rate of each, `[N]`, on those bandwidths."""
        loss_db, some_hz = self.loss_db - self.fades.gain_db, jnp.maximum(bandwidth_hz, 1e-9)
        rates = shannon_rate_bps(loss_db, self.power_dbm, some_hz, self.noise_dbm_per_hz)
        return jnp.where(bandwidth_hz > 0, (self.fades.share * rates).sum(0), 0)


class Links(NamedTuple):
    """A round's links between N nodes, worked out on demand so that no N x N matrix is stored.

    Attributes:
        position_m: `[N, 3]`.
        power_dbm: `[N]`.
        bandwidth_hz: `[N]` the usual ones, which a shared band splits anew for uploads.
    """

    key: jax.Array
    channel: Channel
    fading: Fading
    position_m: jax.Array
    power_dbm: jax.Array
    bandwidth_hz: jax.Array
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

    def among_first(self, count: int) -> Links:
        """The links between the first so many nodes."""
        names = "position_m", "power_dbm", "bandwidth_hz"
        return self._replace(**{name: getattr(self, name)[:count] for name in names})

    def paths(self, node: jax.Array | int, outgoing: bool) -> Paths:
        """The links from a node to all, or from all to it. `node[K]` gives each UAV a partner."""

        def draw(node: jax.Array, other: jax.Array, there: jax.Array) -> tuple[jax.Array, Fades]:
            key = jax.random.fold_in(self.key, jnp.minimum(node, other))
            key = jax.random.fold_in(key, jnp.maximum(node, other))
            here = self.position_m[node]
            ends = (here, there) if outgoing else (there, here)
            return self.channel.loss_db(key, *ends), self.fading.fades(stream(key, "fades"))

        others, node = jnp.arange(len(self.position_m)), jnp.asarray(node)
        if node.ndim:  # Stations are given no partner, and are paired with themselves.
            node = others.at[: len(node)].set(node)
        axes = 0 if node.ndim else None, 0, 0
        loss_db, fades = jax.vmap(draw, axes, -1)(node, others, self.position_m)
        power_dbm = self.power_dbm[node] if outgoing else self.power_dbm
        return Paths(loss_db, fades, power_dbm, self.noise_dbm_per_hz)
