"""Flight in three dimensions, inside a box."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jswarm.core import trees
from jswarm.core.component import component
from jswarm.core.errors import InputError
from jswarm.core.fields import field
from jswarm.core.streams import stream
from jswarm.core.trees import PyTree
from jswarm.swarm.mobility.base import Flight, Mobility, OwnSpeeds, in_disc, reflect, root

# After this many legs in one round, where a UAV began no longer matters, and it stops.
_MAX_LEGS = 256


@component
class _InBox(Mobility):
    side_m: float = field(1000.0, "Side of the square", low=1, high=10**7)
    min_altitude_m: float = field(50.0, "The box's floor", low=0, high=10**5)
    max_altitude_m: float = field(150.0, "The box's ceiling", low=0, high=10**5)

    def validate(self) -> None:
        if self.min_altitude_m > self.max_altitude_m:
            raise InputError(
                f"min_altitude_m must be at most max_altitude_m, {self.max_altitude_m}."
            )

    def corner_and_size_m(self) -> tuple[jax.Array, jax.Array]:
        side, height = self.side_m, self.max_altitude_m - self.min_altitude_m
        corner = jnp.array([-side / 2, -side / 2, self.min_altitude_m])
        return corner, jnp.array([side, side, height])

    def anywhere_m(self, key: jax.Array, count: int) -> jax.Array:
        corner, size = self.corner_and_size_m()
        return corner + size * jax.random.uniform(key, (count, 3))

    def set_out(self, key: jax.Array, speed_mps: jax.Array) -> Flight:
        """Some who start anywhere, each bound for a waypoint, which is the carry."""
        start, goal = (self.anywhere_m(k, len(speed_mps)) for k in jax.random.split(key))
        return _bound_for(goal, start, speed_mps)

    def tour(self, key: jax.Array, flight: Flight, seconds: jax.Array) -> Flight:
        """Flies from one waypoint to the next until the time is up."""
        range_m = flight.speed_mps * seconds
        start = jnp.int32(0), flight.position_m, flight.carry, range_m
        _, position, goal, _ = _fly_legs(self, key, start)
        return _bound_for(goal, position, flight.speed_mps)


def _leg(box: _InBox, key: jax.Array, progress: PyTree) -> PyTree:
    number, position, goal, range_m = progress
    position, range_m = _approach(goal, position, range_m)
    new_goal = box.anywhere_m(jax.random.fold_in(key, number), len(goal))
    return number + 1, position, jnp.where(range_m[:, None] > 0, new_goal, goal), range_m


def _under_way(progress: PyTree) -> jax.Array:
    return (progress[0] < _MAX_LEGS) & (progress[3] > 0).any()


@jax.custom_jvp
def _fly_legs(box: _InBox, key: jax.Array, start: PyTree) -> PyTree:
    return jax.lax.while_loop(_under_way, functools.partial(_leg, box, key), start)


@_fly_legs.defjvp
def _fly_every_leg(primals: PyTree, tangents: PyTree) -> PyTree:
    """A loop of unknown length has no reverse derivative, so under `grad` it has a fixed one."""

    def fly(box: _InBox, key: jax.Array, start: PyTree) -> PyTree:
        def leg(_: int, progress: PyTree) -> PyTree:
            return trees.select(_under_way(progress), _leg(box, key, progress), progress)

        return jax.lax.fori_loop(0, _MAX_LEGS, jax.checkpoint(leg), start)

    return jax.jvp(fly, primals, tangents)


def _gap_m(goal_m: jax.Array, position_m: jax.Array) -> jax.Array:
    return jnp.maximum(root(jnp.square(goal_m - position_m).sum(-1)), 1e-6)


def _approach(
    goal_m: jax.Array, position_m: jax.Array, range_m: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Where a straight flight of at most `range_m` ends, and how much of that is left."""
    gap_m = _gap_m(goal_m, position_m)
    share = jnp.minimum(range_m / gap_m, 1)[:, None]
    return position_m + share * (goal_m - position_m), jnp.maximum(range_m - gap_m, 0)


def _bound_for(goal_m: jax.Array, position_m: jax.Array, speed_mps: jax.Array) -> Flight:
    climb_mps = speed_mps * (goal_m - position_m)[:, 2] / _gap_m(goal_m, position_m)
    return Flight(position_m, speed_mps, goal_m, climb_mps)


@component
class RandomWaypoint(_InBox, OwnSpeeds):
    """Each UAV keeps its own speed, and flies straight from one random point to the next.

    The points are uniform in a box, and there are no pauses (Camp, Boleng and Davies 2002,
    doi:10.1002/wcm.72).
    """

    def validate(self) -> None:
        _InBox.validate(self)
        OwnSpeeds.validate(self)

    def init(self, key: jax.Array, uavs: int) -> Flight:
        speed_mps = self.speed_mps(jax.random.uniform(stream(key, "speed"), (uavs,)))
        return self.set_out(stream(key, "route"), speed_mps)

    def fly(self, key: jax.Array, flight: Flight, seconds: jax.Array) -> Flight:
        return self.tour(key, flight, seconds)


class _Course(NamedTuple):
    """All are `[K, 3]`."""

    mean: jax.Array  # speed, heading and pitch
    deviations: jax.Array  # from those, in units of their spreads
    mirror: jax.Array  # -1 along an axis after an odd number of bounces, else 1


@component
class GaussMarkov(_InBox):
    """Speed, heading and pitch drift about their means. UAVs bounce off the box.

    Each follows x' = a x + (1 - a) mean + sqrt(1 - a^2) sigma N(0, 1), with a = exp(-seconds /
    memory_s) (Camp, Boleng and Davies 2002, doi:10.1002/wcm.72).
    """

    speed_mps: float = field(12.5, "Mean speed", low=0, high=340)
    speed_spread_mps: float = field(2.0, "Deviation of the speed", low=0, high=100)
    heading_spread_deg: float = field(45.0, "Deviation of the heading", low=0, high=3600)
    pitch_spread_deg: float = field(5.0, "Deviation of the pitch", low=0, high=90)
    memory_s: float = field(60.0, "Time in which a deviation fades by 1/e", low=0.001, high=10**9)

    def init(self, key: jax.Array, uavs: int) -> Flight:
        heading = jax.random.uniform(stream(key, "heading"), (uavs,), maxval=2 * jnp.pi)
        mean = jnp.zeros((uavs, 3)).at[:, 0].set(self.speed_mps).at[:, 1].set(heading)
        deviations = jax.random.normal(stream(key, "course"), (uavs, 3))
        position_m = self.anywhere_m(stream(key, "place"), uavs)
        return self._flight(position_m, _Course(mean, deviations, jnp.ones((uavs, 3))))

    def fly(self, key: jax.Array, flight: Flight, seconds: jax.Array) -> Flight:
        course, (corner, size), seconds = flight.carry, self.corner_and_size_m(), seconds[:, None]
        half = jnp.maximum(size, 1e-6) / 2
        unfolded = flight.position_m - corner + self._velocity_mps(course) * seconds
        position_m = corner + half + reflect(unfolded - half, half)
        bounced = (seconds > 0) & (unfolded // (2 * half) % 2 == 1)
        fresh = root(-jnp.expm1(-2 * seconds / self.memory_s))
        deviations = jnp.exp(-seconds / self.memory_s) * course.deviations
        deviations += fresh * jax.random.normal(key, deviations.shape)
        course = _Course(course.mean, deviations, jnp.where(bounced, -1, 1) * course.mirror)
        return self._flight(jnp.where(seconds > 0, position_m, flight.position_m), course)

    def _velocity_mps(self, course: _Course) -> jax.Array:
        level = self.min_altitude_m == self.max_altitude_m
        angles = jnp.array([self.heading_spread_deg, jnp.where(level, 0, self.pitch_spread_deg)])
        spreads = jnp.append(self.speed_spread_mps, jnp.radians(angles))
        speed, heading, pitch = (course.mean + spreads * course.deviations).T
        ahead = jnp.cos(pitch)
        direction = [ahead * jnp.cos(heading), ahead * jnp.sin(heading), jnp.sin(pitch)]
        return course.mirror * speed[:, None] * jnp.stack(direction, -1)

    def _flight(self, position_m: jax.Array, course: _Course) -> Flight:
        velocity = self._velocity_mps(course)
        speed_mps = root(jnp.square(velocity).sum(-1))
        return Flight(position_m, speed_mps, course, velocity[:, 2])


@component
class Group(_InBox):
    """Each UAV keeps near its own place, about a centre that flies between random waypoints.

    The box holds the centre. A UAV that falls behind, as after a trip to the dock, catches up.
    """

    centre_speed_mps: float = field(10.0, "Speed of the centre", low=0, high=340)
    speed_mps: float = field(15.0, "Speed of the UAVs, which circle if early", low=0, high=340)
    radius_m: float = field(100.0, "Places lie this far from the centre at most", low=0, high=10**7)
    depth_m: float = field(20.0, "... and this far above or below it", low=0, high=10**5)
    wander_m: float = field(10.0, "How far a UAV strays from its place", low=0, high=10**7)

    def validate(self) -> None:
        super().validate()
        if self.centre_speed_mps > self.speed_mps:
            raise InputError(f"centre_speed_mps must be at most speed_mps, {self.speed_mps}.")
        if self.depth_m > self.min_altitude_m:
            raise InputError(f"depth_m must be at most min_altitude_m, {self.min_altitude_m}.")

    def init(self, key: jax.Array, uavs: int) -> Flight:
        centre = self.set_out(stream(key, "centre"), jnp.full(1, self.centre_speed_mps, float))
        height = self.depth_m * jax.random.uniform(stream(key, "height"), (uavs,), minval=-1)
        places = jnp.column_stack([in_disc(stream(key, "places"), uavs, self.radius_m), height])
        return self._flight(centre.position_m + places, centre, places)

    def fly(self, key: jax.Array, flight: Flight, seconds: jax.Array) -> Flight:
        centre, places = flight.carry
        centre = self.tour(stream(key, "centre"), centre, seconds.max(keepdims=True))
        stray = in_disc(stream(key, "wander"), len(places), self.wander_m)
        goal_m = centre.position_m + places.at[:, :2].add(stray)
        position_m, _ = _approach(goal_m, flight.position_m, flight.speed_mps * seconds)
        return self._flight(position_m, centre, places)

    def _flight(self, position_m: jax.Array, centre: Flight, places: jax.Array) -> Flight:
        ones = jnp.ones(len(places))
        return Flight(position_m, self.speed_mps * ones, (centre, places), centre.climb_mps * ones)
