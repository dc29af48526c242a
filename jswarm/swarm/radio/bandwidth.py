"""Transmitters, and how they divide the spectrum."""

import abc
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp

from jswarm.core.component import component
from jswarm.core.fields import PerUav, field

UplinkRates = Callable[[jax.Array], jax.Array]
"""From each UAV's bandwidth to the rate of its upload, both `[K]`."""

# A search covers twelve decades below its limit, and ends within 4e-6 of the answer.
_SPAN, _HALVINGS = 1e-12, 23


def watts(power_dbm: PerUav) -> jax.Array:
    """A power in dBm, in watts.

    10^((dBm - 30) / 10), so 20 dBm is 0.1 W.
    """
    return jnp.power(10.0, (power_dbm - 30) / 10)


def shannon_rate_bps(
    loss_db: PerUav, power_dbm: PerUav, bandwidth_hz: PerUav, noise_dbm_per_hz: PerUav = -174.0
) -> jax.Array:
    """b log2(1 + P g / (noise b)): Eq. 5 of Shang et al.

    The budget stays in decibels, since its factors in watts underflow float32.

    >>> round(float(shannon_rate_bps(128.1, 20.0, 1e6)) / 1e6, 3)
    2.29
    """
    snr_db = power_dbm - loss_db - noise_dbm_per_hz - 10 * jnp.log10(bandwidth_hz)
    return bandwidth_hz * jax.nn.softplus(snr_db * (math.log(10) / 10)) / math.log(2)


@component
class Radio(abc.ABC):
    """What all radios have. Receiving costs nothing.

    Write `usual_hz`; and `upload_hz`, to share a band anew in each round. On a bandwidth b, a
    link's rate is b log2(1 + P g / (noise b)).
    """

    power_dbm: PerUav = field(20.0, "Transmit power", low=-100, high=100)
    noise_dbm_per_hz: float = field(-174.0, "Noise density", low=-300, high=0)
    time_limit_s: float = field(
        300.0, "A transfer that needs longer is an outage", low=0.001, high=10**7
    )

    @abc.abstractmethod
    def usual_hz(self, uavs: int) -> jax.Array:
        """Each UAV's bandwidth as an election reckons it, `[K]`."""

    def upload_hz(self, bits: jax.Array, rates_bps: UplinkRates, cutoff_s: jax.Array) -> jax.Array:
        """Each UAV's bandwidth, given the `bits[K]` to be sent before the cutoff."""
        return self.usual_hz(len(bits))

    def broadcast_hz(self, own_hz: jax.Array) -> jax.Array:
        """The bandwidth of a broadcast, from a leader whose usual one is given."""
        return own_hz

    def concurrent_hz(self, active: jax.Array) -> jax.Array:
        """Each UAV's bandwidth, while the `active[K]` all multicast, or keep links open."""
        return self.usual_hz(len(active))

    def reused_channels(self) -> int:
        """If transmissions may share a channel and interfere, how many channels there are."""
        return 0


@component
class Dedicated(Radio):
    """Each UAV sends on a band of its own, so the spectrum grows with the swarm.

    This is FDMA with fixed channels, as in Shang et al. (2024).
    """

    bandwidth_hz: PerUav = field(1e6, "Bandwidth of each UAV", low=1, high=10**12)

    def usual_hz(self, uavs: int) -> jax.Array:
        return jnp.broadcast_to(self.bandwidth_hz, uavs)


@component
class SharedEqually(Radio):
    """One band, split equally among those who upload. The broadcast has all of it.

    This is FDMA, with total_hz / n for each of n uploads.
    """

    total_hz: float = field(20e6, "Bandwidth of the whole swarm", low=1, high=10**12)

    def usual_hz(self, uavs: int) -> jax.Array:
        return jnp.full(uavs, self.total_hz / uavs)

    def upload_hz(self, bits: jax.Array, rates_bps: UplinkRates, cutoff_s: jax.Array) -> jax.Array:
        return self.concurrent_hz(bits > 0)

    def concurrent_hz(self, active: jax.Array) -> jax.Array:
        return _split(self.total_hz, active)

    def broadcast_hz(self, own_hz: jax.Array) -> jax.Array:
        return jnp.asarray(self.total_hz)


@component
class SharedToFinish(SharedEqually):
    """One band, split so that all uploads end together. The broadcast has all of it.

    If they can't all end by the cutoff, as many as possible do, and the others split the rest.
    """

    def upload_hz(self, bits: jax.Array, rates_bps: UplinkRates, cutoff_s: jax.Array) -> jax.Array:
        def needed_hz(seconds: jax.Array) -> jax.Array:
            too_much = jnp.full(bits.shape, 2.0 * self.total_hz)
            return jnp.where(
                bits > 0, _least(lambda hz: rates_bps(hz) * seconds - bits, too_much), 0
            )

        # Just before the cutoff, so that rounding makes nobody late.
        end_s = _least(lambda s: self.total_hz - needed_hz(s).sum(), cutoff_s * (1 - 1e-4))
        wanted_hz = needed_hz(end_s)
        order = jnp.argsort(wanted_hz)
        fits = jnp.zeros(bits.shape, bool).at[order].set(wanted_hz[order].cumsum() <= self.total_hz)
        granted_hz = jnp.where(fits, wanted_hz, 0)
        return granted_hz + _split(jnp.maximum(self.total_hz - granted_hz.sum(), 0), ~fits)


@component
class CoChannel(Radio):
    """A few channels, which those who send at once take in turn, and so may have to share.

    A receiver treats the others on a channel as noise: the rate is b log2(1 + P g / (noise b + I)),
    where b is total_hz / channels, and I is the sum of their powers times their mean gains to it.
    Rates hold for a whole phase, as if all sent until its end.
    """

    total_hz: float = field(20e6, "Bandwidth of the whole swarm", low=1, high=10**12)
    channels: int = field(4, "Equal parts of it", low=1, high=100_000)

    def usual_hz(self, uavs: int) -> jax.Array:
        return jnp.full(uavs, self.total_hz / self.channels)

    def reused_channels(self) -> int:
        return self.channels


def _split(total: jax.Array | float, among: jax.Array) -> jax.Array:
    return jnp.where(among, total / jnp.maximum(among.sum(), 1), 0)


def _least(surplus: Callable[[jax.Array], jax.Array], limit: jax.Array) -> jax.Array:
    """The least values at which a rising, elementwise function reaches zero; or else the limit.

    A bisection has no slope, so derivatives come from the implicit function theorem.
    """

    def bisect(surplus: Callable[[jax.Array], jax.Array], limit: jax.Array) -> jax.Array:
        def narrow(i: jax.Array, high: jax.Array) -> jax.Array:
            middle = high * _SPAN ** (0.5 ** (i + 1))
            return jnp.where(surplus(middle) >= 0, middle, high)

        return jax.lax.fori_loop(0, _HALVINGS, narrow, limit)

    def divide(linear: Callable[[jax.Array], jax.Array], change: jax.Array) -> jax.Array:
        slope = linear(jnp.ones_like(change))
        return change / jnp.where(slope > 0, slope, jnp.inf)

    root = jax.lax.custom_root(surplus, limit, bisect, divide)
    return jnp.where(root < limit, root, limit)
