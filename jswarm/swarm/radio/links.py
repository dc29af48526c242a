"""The rates of a round's links, from where the nodes are and what their radios do."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jswarm.core.fields import PerUav
from jswarm.core.streams import stream
from jswarm.swarm.radio.bandwidth import Radio, shannon_rate_bps
from jswarm.swarm.radio.channel import Channel
from jswarm.swarm.radio.fading import Fades, Fading, NoFading

# Links worked out at once when every pair is needed: enough to vectorise, and far below K x K.
_LINKS_AT_ONCE = 2**18


def map_in_blocks[T](function: Callable[[jax.Array], T], count: int, links_each: int) -> T:
    """`function(i)` for each i below `count`, for a function that looks at so many links."""
    block = min(count, max(1, _LINKS_AT_ONCE // links_each))
    return jax.lax.map(function, jnp.arange(count), batch_size=block)


class Paths(NamedTuple):
    """E links, each in one direction.

    Attributes:
        loss_db: `[E]`.
        fades: `[n, E]` each.
        power_dbm: `[E]`, or `[]` if one node sends on all.
        noise_dbm_per_hz: `[E]` or `[]` at the receiver, with any interference.
    """

    loss_db: jax.Array
    fades: Fades
    power_dbm: jax.Array
    noise_dbm_per_hz: PerUav

    def rates_bps(self, bandwidth_hz: jax.Array) -> jax.Array:
        """The rate of each, `[E]`, on those bandwidths."""
        loss_db, some_hz = self.loss_db - self.fades.gain_db, jnp.maximum(bandwidth_hz, 1e-9)
        rates = shannon_rate_bps(loss_db, self.power_dbm, some_hz, self.noise_dbm_per_hz)
        return jnp.where(bandwidth_hz > 0, (self.fades.share * rates).sum(0), 0)


class GroundLinks(NamedTuple):
    """The channels of links that have an end on the ground.

    Attributes:
        on_ground: `[N]`.
        to_air: For a link with one such end.
        terrestrial: For a link with two.
    """

    on_ground: jax.Array
    to_air: Channel
    terrestrial: Channel


class Links(NamedTuple):
    """A round's links between N nodes, worked out on demand so that no N x N matrix is stored.

    Attributes:
        channel: Of every link; or with `ground`, of those between two nodes in the air.
        position_m: `[N, 3]`.
        power_dbm: `[N]`.
        bandwidth_hz: `[N]` the usual ones, which a shared band splits anew for uploads.
        noise_dbm_per_hz: `[]`; or `[N]` at each receiver, with outside interference.
    """

    key: jax.Array
    channel: Channel
    fading: Fading
    position_m: jax.Array
    power_dbm: jax.Array
    bandwidth_hz: jax.Array
    noise_dbm_per_hz: PerUav
    ground: GroundLinks | None = None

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
        return self.rates(jnp.arange(len(self.position_m)), node)

    def rates_from(self, node: jax.Array | int) -> jax.Array:
        """The rate from this node to each one, in bit/s."""
        return self.rates(node, jnp.arange(len(self.position_m)))

    def rates(self, sender: jax.Array | int, receiver: jax.Array | int) -> jax.Array:
        """The rates of those `paths`, each on its sender's usual bandwidth, in bit/s."""
        return self.paths(sender, receiver).rates_bps(self.bandwidth_hz[sender])

    def among_first(self, count: int) -> Links:
        """The links between the first so many nodes."""
        names = "position_m", "power_dbm", "bandwidth_hz"
        return self._replace(**{name: getattr(self, name)[:count] for name in names})

    def paths(self, sender: jax.Array | int, receiver: jax.Array | int) -> Paths:
        """The links from `sender[E]` to `receiver[E]`. Either may be one node for all."""

        def draw(sender: jax.Array, receiver: jax.Array) -> tuple[jax.Array, Fades]:
            key = jax.random.fold_in(self.key, jnp.minimum(sender, receiver))
            key = jax.random.fold_in(key, jnp.maximum(sender, receiver))
            grounded = self.ground.on_ground[sender] if self.ground else False
            loss_db = self.loss_db(key, self.position_m[sender], grounded, receiver)
            return loss_db, self.fading.fades(stream(key, "fades"))

        ends = jnp.asarray(sender), jnp.asarray(receiver)
        loss_db, fades = jax.vmap(draw, [0 if end.ndim else None for end in ends], -1)(*ends)
        noise = jnp.asarray(self.noise_dbm_per_hz)
        return Paths(
            loss_db, fades, self.power_dbm[sender], noise[receiver] if noise.ndim else noise
        )

    def loss_db(
        self, key: jax.Array, source_m: jax.Array, on_ground: jax.Array | bool, receiver: jax.Array
    ) -> jax.Array:
        """The loss from a point `[3]` to one node, on the channel that suits those two ends."""
        ends = source_m, self.position_m[receiver]
        if self.ground is None:
            return self.channel.loss_db(key, *ends)
        channels = self.channel, self.ground.to_air, self.ground.terrestrial
        ground_ends = self.ground.on_ground[receiver].astype(int) + on_ground
        return jax.lax.select_n(ground_ends, *(each.loss_db(key, *ends) for each in channels))
