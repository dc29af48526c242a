"""The nodes of a round: the UAVs, and then any stations."""

import enum
from typing import NamedTuple

import jax
import jax.numpy as jnp


class Role(enum.IntEnum):
    """What a node is, from which follows what it can do.

    A UAV holds data, flies, and draws on its battery. A station does none of those: it only
    receives, aggregates and sends, and its energy is not in the ledger.
    """

    UAV = 0
    STATION = 1


class Nodes(NamedTuple):
    """All N nodes. The K UAVs come first, so a UAV's index is also its node's.

    Attributes:
        role: `[N]` of `Role`.
        position_m: `[N, 3]` east, north and up, from the ground at the area's centre.
        frequency_hz: `[N]` the clock rate of its processor.
    """

    role: jax.Array
    position_m: jax.Array
    frequency_hz: jax.Array

    @classmethod
    def of_uavs(cls, position_m: jax.Array, frequency_hz: jax.Array | float) -> Nodes:
        """A swarm with no station."""
        uavs = len(position_m)
        return cls(jnp.full(uavs, Role.UAV.value), position_m, jnp.broadcast_to(frequency_hz, uavs))

    @property
    def is_station(self) -> jax.Array:
        """`[N]`."""
        return self.role == Role.STATION.value

    def with_station(self, position_m: jax.Array, frequency_hz: float) -> Nodes:
        """These nodes, and then a station at `position_m[3]`."""
        return Nodes(
            jnp.append(self.role, Role.STATION.value),
            jnp.vstack([self.position_m, position_m]),
            jnp.append(self.frequency_hz, frequency_hz),
        )
