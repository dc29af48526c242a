"""One neuron whose weight is noisy, as after private training: Fig. 1 of Pereira et al."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jswarm.snn.dynamics import simulate
from jswarm.snn.neurons import Refractory

WEIGHT, DEVIATIONS = 1.05, (0.0, 0.3, 1.0)
"""Those that jswarm's figures show: a weight just past the threshold, under more and more noise."""


class Trace(NamedTuple):
    """All are `[T]`."""

    time_s: jax.Array
    weight: jax.Array
    voltage: jax.Array
    spikes: jax.Array


def lif_rate_hz(
    current: jax.Array | float, tau_s: float = 0.01, refractory_s: float = 0.002
) -> jax.Array:
    """1 / (refractory + tau ln(I / (I - 1))), for a constant current in units of the threshold.

    It is the rate of a LIF neuron in continuous time, and zero unless I is above 1.
    """
    above = jnp.asarray(current) > 1
    period_s = refractory_s - tau_s * jnp.log1p(-1 / jnp.where(above, current, 2))
    return jnp.where(above, 1 / period_s, 0)


def weight_noise_trace(
    key: jax.Array,
    weight: float,
    deviation: float,
    duration_s: float = 0.2,
    tau_s: float = 0.01,
    refractory_s: float = 0.002,
    step_s: float = 1e-4,
    hold_s: float = 1e-3,
) -> Trace:
    """A neuron of threshold 1 with an input of 1, whose weight is redrawn every `hold_s`.

    It gives the voltage, the spikes and the weight at each step, as in Fig. 1 of Pereira et al.
    (2026).
    """
    steps, held = round(duration_s / step_s), max(round(hold_s / step_s), 1)
    noise = jax.random.normal(key, (-(-steps // held),)).repeat(held)[:steps]
    neuron = Refractory(math.exp(-step_s / tau_s), refractory_steps=round(refractory_s / step_s))
    weights = weight + deviation * noise
    spikes, (voltage, _) = simulate(neuron, weights)
    return Trace(step_s * jnp.arange(1, steps + 1), weights, voltage, spikes)
