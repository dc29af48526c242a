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
    size = fft.next_fast_len(top - bottom + 1, real=True)

    def transform(losses: Losses) -> np.ndarray:
        # Losses wrap around. One below the window lands higher, which can only raise epsilon.
        return fft.rfft(np.bincount(losses.points % size, losses.mass, size))

    of_step = transform(step)
    spectrum, stride = transform(once) * of_step**counts.start, of_step**counts.step
    points = np.arange(bottom + size - 1, max(bottom, 0) - 1, -1)
    places, losses = points % size, grid * points
    discounts = np.exp(-np.minimum(losses, _MAX_EXPONENT))
    epsilons = []
    for count in counts:
        finite = math.log1p(-once.infinite_mass) + count * math.log1p(-step.infinite_mass)
        room = delta + math.expm1(finite) - _TAIL
        epsilons.append(_least_epsilon(losses, discounts, fft.irfft(spectrum, size)[places], room))
        spectrum *= stride
    return np.array(epsilons)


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


def _least_epsilon(
    losses: np.ndarray, discounts: np.ndarray, mass: np.ndarray, delta: float
) -> float:
    """Solves sum(mass (1 - exp(epsilon - loss))) = delta over losses above epsilon.

    The losses descend, and `discounts` is exp(-losses).
    """
    if delta <= 0:
        return math.inf
    above, discounted = mass.cumsum() - delta, (mass * discounts).cumsum()
    passed = above * discounts > np.where(losses < _MAX_EXPONENT, discounted, 0)
    last = passed.argmax() - 1 if passed.any() else -1
    if losses[last] >= _MAX_EXPONENT:
        return float(losses[last])
    return math.log(above[last] / discounted[last]) if above[last] > discounted[last] else 0.0
