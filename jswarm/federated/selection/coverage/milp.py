"""Solves the coverage problem on the host, as one integer program for each criterion.

The variables are x[K], whether each UAV is chosen; y[L], whether each reachable class is covered;
and d[L], at least each class's deviation |L n_l - n|. So D <= t is linear: sum(d) <= t L n.
"""

import time
from fractions import Fraction

import numpy as np
from scipy import optimize

from jswarm.core.errors import InputError
from jswarm.federated.selection.coverage.problem import STEPS, Problem, distance_fraction

TIME_LIMIT_S = 120.0

_OPTIMAL, _INFEASIBLE = 0, 2


def solve(problem: Problem, fewest_classes: bool = False) -> np.ndarray:
    """The indices of a best set. With `fewest_classes`, the first criterion is turned round."""
    (uavs,) = np.nonzero(problem.eligible)
    if len(uavs) <= problem.min_size:
        return uavs
    program = _Program(problem, uavs)
    # Usually a set covers every class within the tolerance, which settles the first two criteria.
    chosen = None if fewest_classes else program.minimise(1)
    if chosen is None:
        program.relax(fewest_classes)
        chosen = program.must(1)
    # Knowing the fewest UAVs that can do it tightens every later bound.
    program.sizes = int(chosen.sum()), program.sizes[1]
    if np.ptp(program.power):
        chosen = program.must(program.power)
    program.max_power = program.power @ chosen
    return uavs[program.with_best_batteries(chosen)]


class _Program:
    """The constraints so far. Each criterion, once solved, becomes one for those after it."""

    def __init__(self, problem: Problem, uavs: np.ndarray) -> None:
        counts, power, self.battery = (
            np.asarray(x, np.int64)[uavs] for x in (problem.counts, problem.power, problem.battery)
        )
        counts = counts[:, counts.any(0)]
        # Smaller coefficients keep the solver's tolerances far below one unit.
        self.counts, self.power = (
            counts // np.gcd.reduce(counts, None),
            power // np.gcd.reduce(power),
        )
        self.uavs, self.classes = counts.shape
        self.sizes = int(problem.min_size), int(problem.max_size)
        self.covered = self.classes, self.classes
        self.max_distance = Fraction(int(problem.tolerance), STEPS)
        self.max_power = np.inf
        self.deadline = time.monotonic() + TIME_LIMIT_S

    def distance(self, chosen: np.ndarray) -> Fraction:
        deviation, scale = distance_fraction(chosen @ self.counts, np.ones(self.classes, bool))  # type: ignore[arg-type]
        return Fraction(int(deviation), int(scale))

    def relax(self, fewest_classes: bool) -> None:
        """Settles the classes covered, and then the distance, at the best that any set reaches."""
        tolerance, self.max_distance = self.max_distance, Fraction(2)
        self.covered = 0, self.classes
        chosen = self.must(0, per_class=1 if fewest_classes else -1)
        self.covered = (np.count_nonzero(chosen @ self.counts),) * 2
        best = self.distance(chosen)
        # Dinkelbach's method: a set beats the ratio t if and only if sum(d) - t L n is negative.
        while best > tolerance:
            scale = best.denominator
            chosen = self.must(-best.numerator * self.classes * self.counts.sum(1), per_unit=scale)
            if self.distance(chosen) >= best:
                break
            best = self.distance(chosen)
        self.max_distance = max(best, tolerance)

    def with_best_batteries(self, chosen: np.ndarray) -> np.ndarray:
        """Bisects on the lowest battery allowed, and then maximises the sum."""
        # A UAV that costs too much beside the cheapest others can't be in the set.
        affordable = self.power + np.sort(self.power)[: self.sizes[0] - 1].sum() <= self.max_power
        levels = np.unique(self.battery[affordable])
        low, high = np.searchsorted(levels, self.battery[chosen].min()), len(levels) - 1
        while low < high:
            middle = (low + high + 1) // 2
            found = self.minimise(0, allowed=affordable & (self.battery >= levels[middle]))
            if found is None:
                high = middle - 1
            else:
                low = np.searchsorted(levels, self.battery[found].min())
        return self.must(-self.battery, allowed=affordable & (self.battery >= levels[low]))

    def must(self, per_uav: np.ndarray | int, **options: object) -> np.ndarray:
        """`minimise`, where a set is known to exist."""
        chosen = self.minimise(per_uav, **options)  # type: ignore[arg-type]
        if chosen is None:
            raise _gave_up("lost a feasible set to rounding")
        return chosen

    def minimise(
        self,
        per_uav: np.ndarray | int,
        per_class: int = 0,
        per_unit: int = 0,
        allowed: np.ndarray | bool = True,
    ) -> np.ndarray | None:
        """The set with the lowest cost of x, y and d, as a mask; or None if there is none."""
        constraints = self._constraints()
        while True:
            result = optimize.milp(
                self._row(per_uav, per_class, per_unit),
                integrality=self._row(1, 1, 0),
                bounds=optimize.Bounds(0, self._row(allowed, 1, np.inf)),
                constraints=constraints,
                options={"mip_rel_gap": 0, "time_limit": max(self.deadline - time.monotonic(), 0)},
            )
            if result.status == _INFEASIBLE:
                return None
            if result.status != _OPTIMAL:
                raise _gave_up(f"could not prove a set best within {TIME_LIMIT_S:.0f} s")
            chosen = result.x[: self.uavs] > 0.5
            if self.distance(chosen) <= self.max_distance and self.power @ chosen <= self.max_power:
                return chosen
            # It passed only by the solver's tolerance: rule out this one set, and go again.
            constraints.append((self._row(2 * chosen - 1), -np.inf, chosen.sum() - 1))

    def _row(self, x: object = 0, y: object = 0, d: object = 0) -> np.ndarray:
        parts = (x, self.uavs), (y, self.classes), (d, self.classes)
        return np.concatenate([np.broadcast_to(np.asarray(v, float), n) for v, n in parts])

    def _constraints(self) -> list[tuple]:
        size, holds = self.counts.sum(1), (self.counts > 0).T.astype(float)
        deviation = self.classes * self.counts.T - size
        eye, zero = np.eye(self.classes), np.zeros((self.classes, self.classes))
        return [
            (self._row(1), *self.sizes),
            (self._row(self.power), 0, self.max_power),
            (self._row(y=1), *self.covered),
            (np.hstack([holds, -eye, zero]), 0, np.inf),
            (np.hstack([holds, -self.sizes[1] * eye, zero]), -np.inf, 0),
            (np.hstack([deviation, zero, -eye]), -np.inf, 0),
            (np.hstack([-deviation, zero, -eye]), -np.inf, 0),
            (self._row(-float(self.max_distance) * self.classes * size, d=1), -np.inf, 0),
        ]


def _gave_up(reason: str) -> InputError:
    return InputError(
        f"The exact selection {reason}. Raise selection.tolerance, or use "
        "selection.name=greedy_coverage."
    )
