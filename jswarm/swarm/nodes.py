"""The nodes of a round: the UAVs, then any ground devices, and then any stations."""

import enum
from typing import NamedTuple

import jax
import jax.numpy as jnp


class Role(enum.IntEnum):
    """What a node is, from which follows what it can do.

    A UAV flies, draws on its battery, and may lead or relay. It holds data unless there are ground
    devices, which do nothing else. A station only receives, aggregates and sends, and its energy
    is not in the ledger.
    """

    UAV = 0
    STATION = 1
    DEVICE = 2


class Nodes(NamedTuple):
    """All N nodes. The K that are no stations come first, and the UAVs first among those.

    Attributes:
        role: `[N]` of `Role`.
        position_m: `[N, 3]` east, north and up, from the ground at the area's centre.
        frequency_hz: `[N]` the clock rate of its processor.
    """

    role: jax.Array
    position_m: jax.Array
    frequency_hz: jax.Array

    @classmethod
    def of_swarm(
        cls, position_m: jax.Array, frequency_hz: jax.Array | float, devices: int = 0
    ) -> Nodes:
        """Nodes at `position_m[K, 3]`, of which the last so many are ground devices."""
        count = len(position_m)
        role = jnp.where(jnp.arange(count) < count - devices, Role.UAV.value, Role.DEVICE.value)
        return cls(role, position_m, jnp.broadcast_to(frequency_hz, count))

    @property
    def is_station(self) -> jax.Array:
        """`[N]`."""
        return self.role == Role.STATION.value

    @property
    def is_device(self) -> jax.Array:
        """`[N]`."""
        return self.role == Role.DEVICE.value

    def is_on(self, present: jax.Array, node: jax.Array) -> jax.Array:
        """Whether a node is a station or among those `present[K]`. Any other index is nobody."""
        there = self.is_station.at[: len(present)].set(present)
        return jnp.take(there, node, fill_value=False) & (node >= 0)

    def with_station(self, position_m: jax.Array, frequency_hz: float) -> Nodes:
        """These nodes, and then a station at `position_m[3]`."""
        return Nodes(
            jnp.append(self.role, Role.STATION.value),
            jnp.vstack([self.position_m, position_m]),
            jnp.append(self.frequency_hz, frequency_hz),
        )
