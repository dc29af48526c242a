"""Solves the coverage problem on the host by listing sets, when the best one is small.

With uneven class counts, a MILP can take seconds to prove that no better three UAVs exist. Here
the UAVs are sorted cheapest first, and the sets of each size are listed by their last member, so
the search can stop as soon as that member alone rules out beating the best so far.
"""

import math
from typing import NamedTuple

import numpy as np

from jswarm.federated.selection.coverage.problem import STEPS, Problem

# Past this size, or these numbers of class counts, the MILP is the better bet.
_MAX_SIZE = 6
_MAX_STORED = 20_000_000
_MAX_CHECKED = 1_000_000_000


class _Sets(NamedTuple):
    """Sets of one size, one to a column. Those within the first j UAVs come first, for any j."""

    members: np.ndarray  # [size, N]
    counts: np.ndarray  # [classes, N]
    power: np.ndarray  # [N]
    floor: np.ndarray  # [N] the lowest battery
    battery: np.ndarray  # [N] their sum

    def take(self, columns: slice | np.ndarray) -> _Sets:
        return _Sets(*(array[..., columns] for array in self))

    def plus(self, single: _Sets) -> _Sets:
        return _Sets(
            np.vstack([self.members, np.broadcast_to(single.members, (1, len(self.power)))]),
            self.counts + single.counts,
            self.power + single.power,
            np.minimum(self.floor, single.floor),
            self.battery + single.battery,
        )


def search(problem: Problem) -> np.ndarray | None:
    """The indices of a best set; or None if no set satisfies the problem, or too many might."""
    counts, power, battery = map(np.asarray, (problem.counts, problem.power, problem.battery))
    order = np.array([k for k in np.lexsort((-battery, power)) if problem.eligible[k]], np.int32)
    power, battery = power[order].astype(np.int64), battery[order]
    uavs = _Sets(order[None], counts[order].T, power, battery, battery)
    singles = [uavs.take(slice(j, j + 1)) for j in range(len(order))]
    classes, most_classes = counts.shape[1], max(int((counts > 0).sum(1).max()), 1)
    min_size = max(int(problem.min_size), math.ceil(problem.reachable.sum() / most_classes))
    if min_size > _MAX_SIZE:
        return None

    zero = np.zeros(1, np.int32)
    rest = _Sets(np.zeros((0, 1), np.int32), np.tile(zero, (classes, 1)), zero, zero + STEPS, zero)
    best, best_rank, checked = None, (math.inf, 0, 0), 0
    for size in range(1, problem.max_size + 1):
        if power[:size].sum() > best_rank[0]:
            break
        if size > _MAX_SIZE:
            return None
        if size > 1:
            rest = _extend(rest, singles, size - 1, _MAX_STORED // classes)
        if size < min_size:
            continue
        for j in range(size - 1, len(order)):
            if (power[: size - 1].sum() + power[j], -battery[j]) > best_rank[:2]:
                break
            columns = math.comb(j, size - 1)
            if columns > len(rest.power) or checked > _MAX_CHECKED:
                return None
            sets = rest.take(slice(columns))
            if (affordable := sets.power + power[j] <= best_rank[0]).mean() < 0.5:
                sets = sets.take(np.flatnonzero(affordable))
            checked += sets.counts.size
            valid = problem.satisfied((sets.counts + singles[j].counts).T)
            if valid.any():
                sets = sets.take(np.flatnonzero(valid)).plus(singles[j])
                i = np.lexsort((-sets.battery, -sets.floor, sets.power))[0]
                if (rank := (sets.power[i], -sets.floor[i], -sets.battery[i])) < best_rank:
                    best, best_rank = sets.members[:, i], rank
    return best


def _extend(smaller: _Sets, singles: list[_Sets], size: int, max_sets: int) -> _Sets:
    """The sets of `size` among as many of the first UAVs as `max_sets` allows."""
    blocks: list[_Sets] = []
    for j in range(size - 1, len(singles)):
        columns = math.comb(j, size - 1)
        if blocks and (math.comb(j + 1, size) > max_sets or columns > len(smaller.power)):
            break
        blocks.append(smaller.take(slice(columns)).plus(singles[j]))
    return _Sets(*(np.concatenate(arrays, -1) for arrays in zip(*blocks, strict=True)))
