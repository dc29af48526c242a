"""Epsilon from noise, and noise from epsilon, by dp-accounting's privacy loss distributions.

Neighbouring data sets differ by adding or removing one example. Each distribution is rounded
pessimistically onto a grid, so epsilon is an upper bound whatever the grid. This runs on the host.
"""

import functools
import math
from typing import Any

import numpy as np

# Less noise than this is never worth having, and its distributions grow without bound.
MIN_NOISE = 0.1
_NOISE_PRECISION = 1.002


@functools.lru_cache(maxsize=256)
def _gaussian(noise_multiplier: float, sampling_rate: float, grid: float) -> Any:
    # It takes a second to import, which a run without privacy should not pay.
    from dp_accounting.pld import privacy_loss_distribution

    return privacy_loss_distribution.from_gaussian_mechanism(
        noise_multiplier, sampling_prob=sampling_rate, value_discretization_interval=grid
    )


@functools.lru_cache(maxsize=2**16)
def epsilon(
    noise_multiplier: float,
    sampling_rate: float,
    steps: int,
    delta: float,
    count_noise: float | None = None,
    grid: float = 1e-4,
) -> float:
    """The epsilon of DP-SGD's steps, and if `count_noise` is given, of one histogram with it."""
    parts = [_gaussian(count_noise, 1.0, grid)] if count_noise else []
    if steps:
        parts.append(_gaussian(noise_multiplier, sampling_rate, grid).self_compose(steps))
    if not parts:
        return 0.0
    return float(functools.reduce(lambda a, b: a.compose(b), parts).get_epsilon_for_delta(delta))


def grid_for(target_epsilon: float, steps: int) -> float:
    """A grid that is fine beside one step's loss, so that epsilon is under 1% too high."""
    return target_epsilon / (40 * math.sqrt(max(steps, 16)))


def calibrate_noise(
    target_epsilon: float,
    sampling_rate: float,
    steps: int,
    delta: float,
    count_noise: float | None = None,
    guess: float | None = None,
) -> float:
    """Nearly the least noise multiplier whose `epsilon`, on `grid_for`, is at most the target.

    The result is a float32, and is exactly the value whose epsilon was checked.
    """
    from scipy import optimize

    grid = grid_for(target_epsilon, steps)

    def excess(noise: float) -> float:
        noise = float(np.float32(noise))
        return epsilon(noise, sampling_rate, steps, delta, count_noise, grid) - target_epsilon

    # Approach from the side of more noise, where distributions are small.
    high = guess or max(1.0, 4 * sampling_rate * math.sqrt(steps) / target_epsilon)
    stride = 1.1 if guess else 1.4
    while excess(high) > 0:
        high *= stride
        if high > 1e9:
            raise ValueError(f"No noise reaches an epsilon of {target_epsilon}.")
    while (low := max(high / stride, MIN_NOISE)) < high and excess(low) <= 0:
        high = low
    if low < high:
        high = optimize.brentq(excess, low, high, rtol=_NOISE_PRECISION - 1)
    while excess(high) > 0:
        high *= _NOISE_PRECISION
    return float(np.float32(high))
