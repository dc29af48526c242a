"""The selection of Mrad et al.: cover the classes evenly, on the least power, sparing batteries."""

import functools
from typing import ClassVar

import jax
import numpy as np

from jswarm.core.component import component
from jswarm.core.errors import InputError
from jswarm.core.fields import field
from jswarm.federated.selection.base import Cohort, Roster, Selection
from jswarm.federated.selection.coverage import exhaustive, greedy, small_sets
from jswarm.federated.selection.coverage.problem import Problem
from jswarm.federated.selection.host import choose_on_host

MAX_EXACT_UAVS = 2000


def solve_exactly(problem: Problem, fewest_classes: bool = False) -> jax.Array:
    """The best set, as a mask: under jit for a small swarm, and on the host for a large one."""
    uavs = len(problem.eligible)
    if uavs <= exhaustive.MAX_UAVS:
        return exhaustive.solve(problem, fewest_classes)
    return choose_on_host(functools.partial(solve_on_host, fewest_classes), uavs, problem)


def solve_on_host(fewest_classes: bool, problem: Problem) -> np.ndarray:
    """The indices of a best set, for a problem in NumPy arrays."""
    if not fewest_classes and (found := small_sets.search(problem)) is not None:
        return found
    from jswarm.federated.selection.coverage import milp  # SciPy's optimisers are slow to import.

    return milp.solve(problem, fewest_classes)


def check_exact_size(uavs: int) -> None:
    if uavs > MAX_EXACT_UAVS:
        raise InputError(
            f"uavs must be at most {MAX_EXACT_UAVS:,} for an exact selection; got {uavs:,}. "
            "selection.name=greedy_coverage takes any number."
        )


@component
class BatteryAware(Selection):
    """A rule that passes over UAVs whose batteries are low: Eq. 9b."""

    min_battery: float = field(0.2, "Lowest battery level that may be chosen", low=0, high=1)

    reads: ClassVar[frozenset[str]] = frozenset({"class_counts"})

    def lowest_battery(self) -> float:
        return self.min_battery


@component
class ClassCoverage(BatteryAware):
    """The least-power set that covers the classes evenly, found exactly.

    The criteria are those of `problem`. If no set covers every reachable class within the
    tolerance, the nearest is taken, and the round's `coverage_fallback` is 1.

    arXiv:2108.10748.
    """

    tolerance: float = field(0.5, "Greatest L1 distance of class shares from even", low=0, high=2)
    count: int | None = field(None, "Fixes the size of the set", low=1, up_to_uavs=True)
    max_count: int = field(64, "Otherwise, the largest set considered", low=1)

    def capacity(self, uavs: int) -> int:
        check_exact_size(uavs)
        return min(self.count or self.max_count, uavs)

    def usual_count(self, uavs: int, classes: int) -> int:
        return min(self.count or classes, self.capacity(uavs))

    def invite(self, key: jax.Array, state: None, roster: Roster) -> tuple[Cohort, None]:
        problem = self.pose(roster)
        chosen = self.solve(problem)
        metrics = {"coverage_fallback": ~problem.satisfied(problem.pool(chosen))}
        return Cohort.of(chosen, self.capacity(len(chosen)))._replace(metrics=metrics), None

    def pose(self, roster: Roster) -> Problem:
        capacity = self.capacity(len(roster.eligible))
        sizes = capacity if self.count else 1, capacity
        return Problem.pose(roster, self.min_battery, self.tolerance, sizes)

    def solve(self, problem: Problem) -> jax.Array:
        return solve_exactly(problem)


@component
class GreedyCoverage(ClassCoverage):
    """A greedy, inexact `class_coverage`, for thousands of UAVs.

    It grows sets one UAV at a time by the same criteria, under `jit`, and so never calls the host.
    """

    starts: int = field(32, "Sets grown, each from another UAV", low=1, high=256)

    def capacity(self, uavs: int) -> int:
        return min(self.count or self.max_count, uavs)

    def solve(self, problem: Problem) -> jax.Array:
        return greedy.solve(problem, self.starts)
