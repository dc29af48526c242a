"""Which training examples to hold out. That follows their names, and so is alike for all seeds."""

import zlib
from collections.abc import Sequence

import numpy as np


def class_ranks(labels: np.ndarray, train: np.ndarray, keys: Sequence[str]) -> np.ndarray:
    """Each training example's place in a shuffle of its class, from 0 to 1; infinite for others."""
    (rows,) = np.nonzero(train)
    rows = rows[np.lexsort((_hashes([keys[i] for i in rows]), labels[rows]))]
    counts = np.bincount(labels[rows])
    places = np.arange(len(rows)) - (counts.cumsum() - counts)[labels[rows]]
    ranks = np.full(len(labels), np.inf)
    ranks[rows] = (places + 0.5) / counts[labels[rows]]
    return ranks


def whole_groups(
    labels: np.ndarray, train: np.ndarray, groups: np.ndarray, share: float
) -> np.ndarray:
    """A mask of whole groups that hold about that share of each class's training examples.

    In a shuffled order, a group is taken if that brings the counts nearer, or adds a class that
    has none yet; but never if it would leave a class nothing to train on.
    """
    names, group_of = np.unique(groups, return_inverse=True)
    rows = np.flatnonzero(train)[np.argsort(group_of[train], kind="stable")]
    members = np.split(rows, np.bincount(group_of[rows], minlength=len(names)).cumsum()[:-1])
    totals = np.bincount(labels[rows])
    held, mask = np.zeros_like(totals), np.zeros_like(train)
    for group in np.argsort(_hashes(names.astype(str).tolist())):
        classes, counts = np.unique(labels[members[group]], return_counts=True)
        before, total = held[classes], totals[classes]
        nearer = (counts * (2 * (before - share * total) + counts)).sum() < 0
        if (nearer or not before.all()) and (before + counts < total).all():
            held[classes] += counts
            mask[members[group]] = True
    return mask


def _hashes(keys: Sequence[str]) -> np.ndarray:
    checksums = np.array([zlib.crc32(key.encode(errors="replace")) for key in keys], np.uint64)
    return checksums * np.uint64(0x9E3779B97F4A7C15)
