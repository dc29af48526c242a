"""Composes privacy loss distributions for many numbers of steps at once.

The distribution of n steps is the n-fold convolution of one step's, and so the n-th power of its
Fourier transform (Koskela, Jälkö and Honkela 2020, arXiv:1906.03049). dp-accounting does the same
for one n at a time, which is too slow for every client in every round.
"""

import math
from typing import NamedTuple

import numpy as np

# The mass that may lie above the losses kept. It counts as an infinite loss.
_TAIL = 1e-15
# Past this, exp underflows, and epsilon is rounded up to a point of the grid.
_MAX_EXPONENT = 600
# Enough for the Fourier transform to vectorise, and few enough to stay in the cache.
_COUNTS_AT_ONCE = 16
_GROUP = 64
_CHERNOFF_ORDERS = np.geomspace(0.01, 1000, 16)


class Losses(NamedTuple):
    """The privacy loss of one mechanism, for adding an example or for removing one."""

    points: np.ndarray  # [n] each loss, in steps of the grid
    mass: np.ndarray  # [n]
    infinite_mass: float


NO_LOSS = Losses(np.zeros(1, int), np.ones(1), 0.0)


def composed_epsilons(
    step: Losses, counts: range, once: Losses, grid: float, delta: float
) -> np.ndarray:
    """For each count, the least epsilon of that many runs of `step` and one run of `once`."""
    from scipy import fft

    bottom, top = _window(step, counts, once, grid)
    size = _GROUP * fft.next_fast_len((top - min(bottom, 0)) // _GROUP + 2, real=True)

    def transform(losses: Losses) -> np.ndarray:
        # Losses wrap around. One below the window lands higher, which can only raise epsilon.
        return fft.rfft(np.bincount(losses.points % size, losses.mass, size))

    of_step = transform(step)
    spectrum, stride = transform(once) * of_step**counts.start, of_step**counts.step
    points = np.arange(_GROUP * (top // _GROUP + 1))[::-1].reshape(-1, _GROUP)
    log_finite = math.log1p(-once.infinite_mass) + np.array(counts) * math.log1p(
        -step.infinite_mass
    )
    deltas, epsilons = delta + np.expm1(log_finite) - _TAIL, []
    for first in range(0, len(counts), _COUNTS_AT_ONCE):
        own = deltas[first : first + _COUNTS_AT_ONCE]
        spectra = np.empty((len(own), len(spectrum)), complex)
        for row in spectra:
            row[:], spectrum = spectrum, spectrum * stride
        mass = fft.irfft(spectra, size)[:, points.size - 1 :: -1].copy().reshape(-1, *points.shape)
        epsilons.append(_least_epsilons(grid * points, mass, own))
    return np.concatenate(epsilons)


def _window(step: Losses, counts: range, once: Losses, grid: float) -> tuple[int, int]:
    """The grid points between which all but a tail of each composed loss lies, by Chernoff."""

    def log_moments(losses: Losses, sign: int) -> np.ndarray:
        held = losses.mass > 0
        exponents = np.outer(_CHERNOFF_ORDERS, sign * grid * losses.points[held])
        peak = exponents.max(1)
        return peak + np.log(np.exp(exponents - peak[:, None]) @ losses.mass[held])

    def reach(sign: int) -> int:
        moments = np.outer([counts[0], counts[-1]], log_moments(step, sign))
        bounds = (moments + log_moments(once, sign) - math.log(_TAIL)) / _CHERNOFF_ORDERS
        return math.ceil(bounds.min(1).max() / grid)

    return -reach(-1), reach(1)


def _least_epsilons(losses: np.ndarray, mass: np.ndarray, deltas: np.ndarray) -> np.ndarray:
    """For each row, solves sum(mass (1 - exp(epsilon - loss))) = delta over losses above epsilon.

    The losses descend, `[groups, n]`, and `mass` is `[rows, groups, n]`. The group that holds
    epsilon is found first, since a running sum over all losses would take most of the time.
    """
    rows, groups = np.arange(len(mass)), len(losses)
    # The sums are of the mass, and of the mass times exp(-loss).
    weights = np.stack([np.ones_like(losses), np.exp(-losses) * (losses < _MAX_EXPONENT)], -1)

    def first_too_low(sums: np.ndarray, epsilons: np.ndarray) -> np.ndarray:
        """Given the sums down to each epsilon. One past the end if none is."""
        discounts = np.exp(-np.minimum(epsilons, _MAX_EXPONENT))
        too_low = (sums[..., 0] - deltas[:, None]) * discounts > sums[..., 1]
        return np.where(too_low.any(1), too_low.argmax(1), too_low.shape[1])

    by_group = (mass.swapaxes(0, 1) @ weights).swapaxes(0, 1).cumsum(1)
    group = np.minimum(first_too_low(by_group, losses[:, -1]), groups - 1)
    before = np.where(group[:, None] > 0, by_group[rows, group - 1], 0)[:, None]
    within = before + (mass[rows, group, :, None] * weights[group]).cumsum(1)
    kept = first_too_low(within, losses[group])
    above, discounted = np.concatenate([before, within], 1)[rows, kept].T
    with np.errstate(divide="ignore", invalid="ignore"):
        solved = np.log(np.maximum((above - deltas) / discounted, 1))
    lowest_kept = losses.ravel()[group * losses.shape[1] + kept - 1]
    return np.where(deltas > 0, np.where(lowest_kept < _MAX_EXPONENT, solved, lowest_kept), np.inf)
