"""Epsilon from noise, and noise from epsilon, by dp-accounting's privacy loss distributions.

Neighbouring data sets differ by adding or removing one example. Each distribution is rounded
pessimistically onto a grid, so epsilon is an upper bound whatever the grid. This runs on the host.
"""

import functools
import math

import numpy as np

from jswarm.privacy.composition import NO_LOSS, Losses, composed_epsilons

# Less noise than this is never worth having, and its distributions grow without bound.
MIN_NOISE = 0.1
_NOISE_PRECISION = 1.002
_ROUNDS_AT_ONCE = 128


@functools.lru_cache(maxsize=1024)
def _gaussian(noise_multiplier: float, sampling_rate: float, grid: float) -> tuple[Losses, Losses]:
    """The losses of one step, for removing an example and for adding one."""
    # It takes a second to import, which a run without privacy should not pay.
    from dp_accounting.pld import privacy_loss_distribution

    both = privacy_loss_distribution.from_gaussian_mechanism(
        noise_multiplier, sampling_prob=sampling_rate, value_discretization_interval=grid
    )
    # The library has no public view of the masses. A test holds the result to its own epsilon.
    remove, add = (
        Losses(pmf._lower_loss + np.arange(pmf.size), pmf._probs, pmf._infinity_mass)
        for pmf in (both._pmf_remove.to_dense_pmf(), both._pmf_add.to_dense_pmf())
    )
    return remove, remove if sampling_rate == 1 else add


@functools.lru_cache(maxsize=2**17)
def _epsilons(
    noise_multiplier: float,
    sampling_rate: float,
    steps: range,
    delta: float,
    count_noise: float | None,
    grid: float,
) -> np.ndarray:
    once = _gaussian(count_noise, 1.0, grid)[0] if count_noise else NO_LOSS
    remove, add = _gaussian(noise_multiplier, sampling_rate, grid)
    directions = [remove] if add is remove else [remove, add]
    return np.max([composed_epsilons(step, steps, once, grid, delta) for step in directions], 0)


def epsilon(
    noise_multiplier: float,
    sampling_rate: float,
    steps: int,
    delta: float,
    count_noise: float | None = None,
    grid: float = 1e-4,
) -> float:
    """The epsilon of DP-SGD's steps, and if `count_noise` is given, of one histogram with it.

    Each step samples with `sampling_rate`, and adds noise of `noise_multiplier` times the clip
    norm. The result is an upper bound, by privacy loss distributions on that `grid` (Doroshenko et
    al. 2022, arXiv:2207.04380).
    """
    just = range(steps, steps + 1)
    return float(_epsilons(noise_multiplier, sampling_rate, just, delta, count_noise, grid)[0])


def epsilons_by_round(
    noise_multiplier: float,
    sampling_rate: float,
    steps_per_round: int,
    rounds: np.ndarray,
    planned_rounds: int,
    delta: float,
    count_noise: float | None,
    grid: float,
) -> np.ndarray:
    """`epsilon` after each of those numbers of rounds.

    They are worked out in fixed blocks, so that none depends on what else was asked for.
    """
    # Blocks of one width, which end soon after the last round planned.
    width = -(-(planned_rounds + 1) // (planned_rounds // _ROUNDS_AT_ONCE + 1))
    blocks, places = np.divmod(rounds, width)
    spent = np.empty(np.shape(rounds))
    for block in np.unique(blocks).tolist():
        first, end = (edge * width * steps_per_round for edge in (block, block + 1))
        steps = range(first, end, steps_per_round)
        values = _epsilons(noise_multiplier, sampling_rate, steps, delta, count_noise, grid)
        spent[blocks == block] = values[places[blocks == block]]
    if (last := rounds == planned_rounds).any():  # Exactly as calibration checked it.
        total = steps_per_round * planned_rounds
        spent[last] = epsilon(noise_multiplier, sampling_rate, total, delta, count_noise, grid)
    return spent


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
