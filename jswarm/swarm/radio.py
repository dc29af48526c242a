"""Transmitters, and the rates of the links between them."""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jswarm.core.component import component
from jswarm.core.fields import PerUav, field
from jswarm.swarm.channel import Channel

# Links worked out at once when every pair is needed: enough to vectorise, and far below K x K.
_LINKS_AT_ONCE = 2**18


def watts(power_dbm: PerUav) -> jax.Array:
    """A power in dBm, in watts."""
    return jnp.power(10.0, (power_dbm - 30) / 10)


def shannon_rate_bps(
    loss_db: PerUav, power_dbm: PerUav, bandwidth_hz: PerUav, noise_dbm_per_hz: float = -174.0
) -> jax.Array:
    """b log2(1 + P g / (noise b)): Eq. 5 of Shang et al.

    The budget stays in decibels, since its factors in watts underflow float32.

    >>> round(float(shannon_rate_bps(128.1, 20.0, 1e6)) / 1e6, 3)
    2.29
    """
    snr_db = power_dbm - loss_db - noise_dbm_per_hz - 10 * jnp.log10(bandwidth_hz)
    return bandwidth_hz * jax.nn.softplus(snr_db * (math.log(10) / 10)) / math.log(2)


@component
class Radio:
    """Each UAV sends on a band of its own. Receiving costs nothing."""

    power_dbm: PerUav = field(20.0, "Transmit power", low=-100, high=100)
    bandwidth_hz: PerUav = field(1e6, "Bandwidth of each UAV", low=1, high=10**12)
    noise_dbm_per_hz: float = field(-174.0, "Noise density", low=-300, high=0)
    time_limit_s: float = field(
        300.0, "A transfer that needs longer is an outage", low=0.001, high=10**7
    )


class Links(NamedTuple):
    """A round's links between N nodes, worked out on demand so that no N x N matrix is stored."""

    key: jax.Array
    channel: Channel
    position_m: jax.Array  # [N, 3]
    power_dbm: jax.Array  # [N]
    bandwidth_hz: jax.Array  # [N]
    noise_dbm_per_hz: float

    @classmethod
    def between(
        cls, key: jax.Array, channel: Channel, radio: Radio, position_m: jax.Array
    ) -> "Links":
        """The links of a swarm whose UAVs are at `position_m[K, 3]`."""
        power = jnp.broadcast_to(radio.power_dbm, len(position_m))
        bandwidth = jnp.broadcast_to(radio.bandwidth_hz, len(position_m))
        return cls(key, channel, position_m, power, bandwidth, radio.noise_dbm_per_hz)

    def rates_to(self, node: jax.Array | int) -> jax.Array:
        """The rate from each node to this one, in bit/s."""
        loss = self._losses(node, outgoing=False)
        return shannon_rate_bps(loss, self.power_dbm, self.bandwidth_hz, self.noise_dbm_per_hz)

    def rates_from(self, node: jax.Array | int) -> jax.Array:
        """The rate from this node to each one, in bit/s."""
        loss = self._losses(node, outgoing=True)
        power, bandwidth = self.power_dbm[node], self.bandwidth_hz[node]
        return shannon_rate_bps(loss, power, bandwidth, self.noise_dbm_per_hz)

    def for_each_node(self, score: Callable[[jax.Array], jax.Array]) -> jax.Array:
        """`score(node)` for every node, a block of nodes at a time."""
        nodes = len(self.position_m)
        block = min(nodes, max(1, _LINKS_AT_ONCE // nodes))
        return jax.lax.map(score, jnp.arange(nodes), batch_size=block)

    def _losses(self, node: jax.Array | int, outgoing: bool) -> jax.Array:
        here = self.position_m[node]

        def loss_db(other: jax.Array, there: jax.Array) -> jax.Array:
            key = jax.random.fold_in(self.key, jnp.minimum(node, other))
            key = jax.random.fold_in(key, jnp.maximum(node, other))
            return self.channel.loss_db(key, *((here, there) if outgoing else (there, here)))

        return jax.vmap(loss_db)(jnp.arange(len(self.position_m)), self.position_m)
