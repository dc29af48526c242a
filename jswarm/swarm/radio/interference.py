"""Unwanted signals, which a receiver treats as further noise."""

import math
from typing import Protocol

import jax
import jax.numpy as jnp

from jswarm.core.component import component
from jswarm.core.fields import PerUav, field
from jswarm.core.streams import stream
from jswarm.swarm.radio.links import Links, Paths, map_in_blocks

_NEPERS_PER_DB = math.log(10) / 10
_HIGHEST_MAST_M = 50
_SILENCE_DBM = -1000.0  # Finite, so that gradients are too.


def add_db(a_db: PerUav, b_db: PerUav) -> jax.Array:
    """The sum of two powers, each in decibels.

    >>> round(float(add_db(-174.0, -174.0)), 2)
    -170.99
    """
    return jnp.logaddexp(a_db * _NEPERS_PER_DB, b_db * _NEPERS_PER_DB) / _NEPERS_PER_DB


class Interference(Protocol):
    """What the swarm's receivers hear from outside it.

    Write `noise_dbm_per_hz`. Every rate of the round then follows the SINR, also those that
    elections, selections and routes go by.
    """

    def noise_dbm_per_hz(self, clock_s: jax.Array, links: Links) -> PerUav:
        """The density at each of the N nodes, with the thermal `links.noise_dbm_per_hz`."""

    def metrics(self, clock_s: jax.Array) -> dict[str, jax.Array]:
        """Columns, for the round that begins at that time."""
        return {}


@component
class NoInterference(Interference):
    """Thermal noise alone.

    The swarm's own transmissions still interfere under the radio `co_channel`.
    """

    def noise_dbm_per_hz(self, clock_s: jax.Array, links: Links) -> PerUav:
        return links.noise_dbm_per_hz


@component
class Jammer(Interference):
    """A barrage jammer, which stands still or circles a point.

    It spreads its power evenly over `bandwidth_hz`, within which all the swarm's bands lie. So it
    adds P g / bandwidth_hz to the noise density at a receiver to which its gain is g. Up to a
    height of 50 m it counts as on the ground.
    """

    power_dbm: float = field(30.0, "Transmit power", low=-100, high=100)
    bandwidth_hz: float = field(20e6, "The band that it covers", low=1, high=10**12)
    x_m: float = field(0.0, "East of the area's centre", low=-(10**7), high=10**7)
    y_m: float = field(0.0, "North of the area's centre", low=-(10**7), high=10**7)
    altitude_m: float = field(0.0, "Height above the ground", low=0, high=10**7)
    speed_mps: float = field(0.0, "It circles anticlockwise from there, eastwards", low=0, high=340)
    radius_m: float = field(300.0, "Of that circle, whose centre is due north", low=1, high=10**7)

    def position_m(self, clock_s: jax.Array) -> jax.Array:
        """Where it is at that time, `[3]`. Subclass it for another path."""
        angle = self.speed_mps * clock_s / self.radius_m
        east_m, north_m = self.radius_m * jnp.sin(angle), self.radius_m * (1 - jnp.cos(angle))
        return jnp.array([self.x_m + east_m, self.y_m + north_m, self.altitude_m])

    def noise_dbm_per_hz(self, clock_s: jax.Array, links: Links) -> jax.Array:
        source_m = self.position_m(clock_s)

        def loss_db(node: jax.Array) -> jax.Array:
            key = stream(links.key, "jammer", node)
            return links.loss_db(key, source_m, source_m[2] <= _HIGHEST_MAST_M, node)

        heard_dbm = self.power_dbm - jax.vmap(loss_db)(jnp.arange(len(links.position_m)))
        return add_db(links.noise_dbm_per_hz, heard_dbm - 10 * jnp.log10(self.bandwidth_hz))

    def metrics(self, clock_s: jax.Array) -> dict[str, jax.Array]:
        x_m, y_m, _ = self.position_m(clock_s)
        return {"jammer_x_m": x_m, "jammer_y_m": y_m}


def interfered_paths(
    links: Links, sender: jax.Array, receiver: jax.Array, active: jax.Array, channels: int
) -> Paths:
    """The links from `sender[E]` to `receiver[E]`, while all `active[K]` nodes send.

    Those take the `channels` in turn. A receiver hears the others on its sender's channel at their
    mean gains, and cancels its own signal.
    """
    nodes, receiver = len(active), jnp.broadcast_to(receiver, sender.shape)
    channel = (active.cumsum() - 1) % channels
    turns = -(-nodes // channels)
    (in_turn,) = jnp.nonzero(active, size=turns * channels, fill_value=-1)
    users = in_turn.reshape(turns, channels).T

    def heard_dbm_per_hz(link: jax.Array) -> jax.Array:
        others = users[channel[sender[link]]]
        heard = (others >= 0) & (others != sender[link]) & (others != receiver[link])
        paths = links.paths(others, receiver[link])
        density = paths.power_dbm - paths.loss_db - 10 * jnp.log10(links.bandwidth_hz[others])
        density = jnp.where(heard, density, _SILENCE_DBM)
        return jax.nn.logsumexp(density * _NEPERS_PER_DB) / _NEPERS_PER_DB

    paths, heard = (
        links.paths(sender, receiver),
        map_in_blocks(heard_dbm_per_hz, len(sender), turns),
    )
    return paths._replace(noise_dbm_per_hz=add_db(paths.noise_dbm_per_hz, heard))


INTERFERENCES = {"none": NoInterference, "jammer": Jammer}
