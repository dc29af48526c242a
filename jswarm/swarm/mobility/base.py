"""Where the UAVs are, and how they move."""

from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp

from jswarm.core.component import component
from jswarm.core.errors import InputError
from jswarm.core.fields import PerUav, field
from jswarm.core.metrics import Stateful
from jswarm.core.trees import PyTree


class Flight(NamedTuple):
    """Where the UAVs are, and how they are moving.

    Attributes:
        position_m: `[K, 3]`, from the ground at the centre of the area.
        speed_mps: `[K]`, held through the coming round.
        carry: Whatever else a mobility model remembers.
        climb_mps: `[K]`, the upward part of the speed, if it can have one.
    """

    position_m: jax.Array
    speed_mps: jax.Array
    carry: PyTree = None
    climb_mps: Any = None


class Mobility(Stateful, Protocol):
    """How the UAVs move.

    Write `init` and `fly`. Anything that it must remember goes in `Flight.carry`. A UAV that is
    perched or away flies for zero seconds.
    """

    def init(self, key: jax.Array, uavs: int) -> Flight:
        """Places the swarm."""

    def fly(self, key: jax.Array, flight: Flight, seconds: jax.Array) -> Flight:
        """Moves each UAV for its own time, `seconds[K]`, no farther than its speed allows."""


def distance_m(a: jax.Array, b: jax.Array) -> jax.Array:
    """The distance between points `[..., 3]`, floored at 1 m to keep losses and slopes finite.

    The arguments broadcast against each other, and the result drops their last axis.
    """
    return jnp.sqrt(jnp.maximum(sum(jnp.square(a[..., i] - b[..., i]) for i in range(3)), 1.0))


def root(x: jax.Array) -> jax.Array:
    """The square root; but 0 at and below 0, with a slope of 0 there in place of infinity."""
    return jnp.where(x <= 0, 0, jnp.sqrt(jnp.where(x <= 0, 1, x)))


def reflect(x: jax.Array, half_width: jax.Array | float) -> jax.Array:
    """Folds a coordinate into +-`half_width`, as any number of bounces off the edges would."""
    return half_width - jnp.abs((x + half_width) % (4 * half_width) - 2 * half_width)


def _direction(key: jax.Array, uavs: int) -> jax.Array:
    angle = jax.random.uniform(key, (uavs,), maxval=2 * jnp.pi)
    return jnp.stack([jnp.cos(angle), jnp.sin(angle)], -1)


def in_disc(key: jax.Array, count: int, radius_m: float) -> jax.Array:
    """Points `[count, 2]`, drawn uniformly from a disc about the origin."""
    bearing_key, range_key = jax.random.split(key)
    radius = radius_m * jnp.sqrt(jax.random.uniform(range_key, (count, 1)))
    return radius * _direction(bearing_key, count)


def _at_altitude(ground_m: jax.Array, altitude_m: PerUav) -> jax.Array:
    return jnp.column_stack([ground_m, jnp.broadcast_to(altitude_m, len(ground_m))])


@component
class OwnSpeeds(Mobility):
    """A base for models in which each UAV keeps one speed."""

    min_speed_mps: float = field(10.0, "Speeds are drawn uniformly from here", low=0, high=340)
    max_speed_mps: float = field(15.0, "... to here", low=0, high=340)

    def validate(self) -> None:
        if self.min_speed_mps > self.max_speed_mps:
            raise InputError(f"min_speed_mps must be at most max_speed_mps, {self.max_speed_mps}.")

    def speed_mps(self, draws: jax.Array) -> jax.Array:
        return self.min_speed_mps + draws * (self.max_speed_mps - self.min_speed_mps)


@component
class RandomHeading(OwnSpeeds):
    """Each UAV keeps its own speed, turns at random each round and bounces off a square's edges.

    This is how jswarm reads the random flight of Shang et al. (2024).
    """

    side_m: float = field(1000.0, "Side of the square", low=1, high=10**7)
    altitude_m: PerUav = field(100.0, "Height above the ground", low=0, high=10**5)

    def init(self, key: jax.Array, uavs: int) -> Flight:
        draws = jax.random.uniform(key, (uavs, 3))
        speed = self.speed_mps(draws[:, 2])
        return Flight(_at_altitude((draws[:, :2] - 0.5) * self.side_m, self.altitude_m), speed)

    def fly(self, key: jax.Array, flight: Flight, seconds: jax.Array) -> Flight:
        start = flight.position_m[:, :2]
        step = _direction(key, len(start)) * (flight.speed_mps * seconds)[:, None]
        end = jnp.where(seconds[:, None] > 0, reflect(start + step, self.side_m / 2), start)
        return flight._replace(position_m=_at_altitude(end, self.altitude_m))


@component
class Hover(Mobility):
    """The UAVs hover at points drawn uniformly from a disc.

    They never move, and draw the power of hovering, as in Mrad et al. (2021, arXiv:2108.10748).
    """

    radius_m: float = field(1000.0, "Radius of the disc", low=0, high=10**7)
    altitude_m: PerUav = field(100.0, "Height above the ground", low=0, high=10**5)

    def init(self, key: jax.Array, uavs: int) -> Flight:
        ground = in_disc(key, uavs, self.radius_m)
        return Flight(_at_altitude(ground, self.altitude_m), jnp.zeros(uavs))

    def fly(self, key: jax.Array, flight: Flight, seconds: jax.Array) -> Flight:
        return flight
