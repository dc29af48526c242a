"""Differential privacy: sampling, clipping, noise and accounting."""

from jswarm.privacy.accounting import calibrate_noise, epsilon
from jswarm.privacy.base import NoPrivacy, Objective, Privacy
from jswarm.privacy.clipping import Clipped, clipped_sum, noisy_counts, noisy_mean
from jswarm.privacy.mechanisms import DpSgd, Schedule
from jswarm.privacy.sampling import fold_poisson_batch

__all__ = [
    "Clipped",
    "DpSgd",
    "NoPrivacy",
    "Objective",
    "Privacy",
    "Schedule",
    "calibrate_noise",
    "clipped_sum",
    "epsilon",
    "fold_poisson_batch",
    "noisy_counts",
    "noisy_mean",
]
