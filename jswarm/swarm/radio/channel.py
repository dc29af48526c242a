"""How much of a signal is lost between two points."""

import math
from typing import ClassVar, Protocol

import jax
import jax.numpy as jnp

from jswarm.core.component import component
from jswarm.core.fields import field
from jswarm.core.streams import stream
from jswarm.swarm.mobility.base import distance_m

LIGHT_MPS = 299_792_458.0

# Al-Hourani's a and b, and the excess losses in dB with a line of sight and without.
ENVIRONMENTS = {
    "suburban": (4.88, 0.43, 0.1, 21.0),
    "urban": (9.61, 0.16, 1.0, 20.0),
    "dense_urban": (12.08, 0.11, 1.6, 23.0),
    "high_rise": (27.23, 0.08, 2.3, 34.0),
}


class Channel(Protocol):
    """How much of a signal is lost between two points.

    Write `loss_db`, for one link whose ends are `[3]`, in metres. jswarm maps it over the links
    that a round needs.
    """

    needs_ground_end: ClassVar[bool] = False
    """True for a law that does not hold between two UAVs."""

    def loss_db(self, key: jax.Array, sender_m: jax.Array, receiver_m: jax.Array) -> jax.Array:
        """The loss of one link. A pair of nodes has one key a round, in both directions."""

    def in_the_air(self) -> Channel:
        """The law between two UAVs: this one, unless it `needs_ground_end`."""
        if not self.needs_ground_end:
            return self
        return FreeSpace(frequency_hz=getattr(self, "frequency_hz", FreeSpace.frequency_hz))


def path_loss_db(
    distance_m: jax.Array | float, loss_at_1km_db: float = 128.1, db_per_decade: float = 37.6
) -> jax.Array:
    """A log-distance law; by default the one of Shang et al. Distances count as at least 1 m.

    >>> round(float(path_loss_db(100.0)), 3)
    90.5
    """
    return loss_at_1km_db + db_per_decade * jnp.log10(jnp.maximum(distance_m, 1.0) / 1000)


def free_space_loss_db(distance_m: jax.Array | float, frequency_hz: float = 2e9) -> jax.Array:
    """20 log10(4 pi d f / c).

    >>> round(float(free_space_loss_db(1000.0)), 2)
    98.47
    """
    return 20 * jnp.log10(jnp.maximum(distance_m, 1.0) * frequency_hz * (4 * math.pi / LIGHT_MPS))


def line_of_sight(elevation_deg: jax.Array | float, environment: str = "urban") -> jax.Array:
    """The chance of one, from the ground: 1 / (1 + a exp(-b (elevation - a))).

    a and b are those of the `environment` (Al-Hourani, Kandeepan and Lardner 2014,
    doi:10.1109/LWC.2014.2342736).
    """
    a, b, _, _ = ENVIRONMENTS[environment]
    return 1 / (1 + a * jnp.exp(-b * (elevation_deg - a)))


@component
class _Shadowed(Channel):
    shadowing_db: float | None = field(
        None, "Deviation of a normal loss, drawn for each link and round", low=0, high=100
    )

    def shadow_db(self, key: jax.Array) -> jax.Array | float:
        if self.shadowing_db is None:
            return 0.0
        return self.shadowing_db * jax.random.normal(stream(key, "shadowing"))


@component
class LogDistance(_Shadowed):
    """A loss that grows with the logarithm of distance.

    It is loss_at_1km_db + db_per_decade log10(d / 1 km) dB. The defaults are 3GPP's for ground
    macro cells, which Shang et al. (2024) use.
    """

    loss_at_1km_db: float = field(128.1, "Loss at 1 km", low=0, high=500)
    db_per_decade: float = field(37.6, "Ten times the path-loss exponent", low=0, high=100)

    def loss_db(self, key: jax.Array, sender_m: jax.Array, receiver_m: jax.Array) -> jax.Array:
        distance = distance_m(sender_m, receiver_m)
        return path_loss_db(distance, self.loss_at_1km_db, self.db_per_decade) + self.shadow_db(key)


@component
class FreeSpace(_Shadowed):
    """Nothing in the way, as between UAVs.

    The loss is 20 log10(4 pi d f / c) dB (Friis 1946, doi:10.1109/JRPROC.1946.234568).
    """

    frequency_hz: float = field(2e9, "Carrier frequency", low=10**6, high=10**13)

    def loss_db(self, key: jax.Array, sender_m: jax.Array, receiver_m: jax.Array) -> jax.Array:
        distance = distance_m(sender_m, receiver_m)
        return free_space_loss_db(distance, self.frequency_hz) + self.shadow_db(key)


@component
class AirToGround(FreeSpace):
    """Al-Hourani's model, from the ground to a UAV: free space, and what buildings add to it.

    The loss is that of free space, plus P eta_LoS + (1 - P) eta_NLoS dB, where P is `line_of_sight`
    at the link's elevation (Al-Hourani, Kandeepan and Lardner 2014, doi:10.1109/LWC.2014.2342736).
    """

    environment: str = field("urban", "How built up the ground is", options=tuple(ENVIRONMENTS))
    sight: str = field(
        "mean",
        "The mean excess loss, or a line of sight drawn for each link and round",
        options=("mean", "drawn"),
    )

    needs_ground_end: ClassVar[bool] = True

    def loss_db(self, key: jax.Array, sender_m: jax.Array, receiver_m: jax.Array) -> jax.Array:
        ground_m = _ground_distance_m(sender_m, receiver_m)
        elevation_deg = jnp.degrees(jnp.arctan(jnp.abs(sender_m[2] - receiver_m[2]) / ground_m))
        clear = line_of_sight(elevation_deg, self.environment)
        clear = _draw_sight(key, clear) if self.sight == "drawn" else clear
        _, _, clear_db, blocked_db = ENVIRONMENTS[self.environment]
        excess_db = clear * clear_db + (1 - clear) * blocked_db
        return super().loss_db(key, sender_m, receiver_m) + excess_db


@component
class UrbanMacro(Channel):
    """The urban macro model of 3GPP TR 36.777, between the ground and a UAV at 22.5 to 300 m.

    For a distance d and a height h in metres, and f in GHz, the loss is 28 + 22 log d + 20 log f dB
    with a line of sight, and -17.5 + (46 - 7 log h) log d + 20 log(40 pi f / 3) dB without. Sight
    is certain above 100 m, or within d1 = max(460 log h - 700, 18) over the ground. At a ground
    distance r beyond, its chance is d1 / r + exp(-r / (4300 log h - 3800)) (1 - d1 / r). Shadowing
    has a deviation of 4.64 exp(-0.0066 h) dB with sight, and 6 dB without. A height outside the
    model's range counts as the nearest within it.
    """

    frequency_hz: float = field(2e9, "Carrier frequency", low=10**6, high=10**13)
    sight: str = field(
        "drawn",
        "Sight and shadowing drawn for each link and round, or the mean loss in dB",
        options=("mean", "drawn"),
    )

    needs_ground_end: ClassVar[bool] = True

    def loss_db(self, key: jax.Array, sender_m: jax.Array, receiver_m: jax.Array) -> jax.Array:
        height_m = jnp.clip(jnp.maximum(sender_m[2], receiver_m[2]), 22.5, 300)
        log_h, log_d = jnp.log10(height_m), jnp.log10(distance_m(sender_m, receiver_m))
        ground_m, ghz = _ground_distance_m(sender_m, receiver_m), self.frequency_hz / 1e9
        near = jnp.minimum(jnp.maximum(460 * log_h - 700, 18) / ground_m, 1)
        clear = near + jnp.exp(-ground_m / (4300 * log_h - 3800)) * (1 - near)
        clear = jnp.where(height_m > 100, 1, clear)
        clear_db = 28 + 22 * log_d + 20 * jnp.log10(ghz)
        blocked_db = -17.5 + (46 - 7 * log_h) * log_d + 20 * jnp.log10(40 * math.pi * ghz / 3)
        if self.sight == "drawn":
            clear, shadow = _draw_sight(key, clear), jax.random.normal(stream(key, "shadowing"))
            clear_db += 4.64 * jnp.exp(-0.0066 * height_m) * shadow
            blocked_db += 6 * shadow
        return clear * clear_db + (1 - clear) * blocked_db


def _ground_distance_m(a_m: jax.Array, b_m: jax.Array) -> jax.Array:
    return distance_m(a_m.at[2].set(0), b_m.at[2].set(0))


def _draw_sight(key: jax.Array, chance: jax.Array) -> jax.Array:
    return jax.random.bernoulli(stream(key, "sight"), chance).astype(chance.dtype)


CHANNELS = {
    "log_distance": LogDistance,
    "free_space": FreeSpace,
    "air_to_ground": AirToGround,
    "urban_macro": UrbanMacro,
}
