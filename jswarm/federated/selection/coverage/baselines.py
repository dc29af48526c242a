"""The rules against which Mrad et al. compare theirs."""

import jax
import jax.numpy as jnp

from jswarm.core.component import component
from jswarm.core.fields import field
from jswarm.federated.selection.base import Cohort, Roster
from jswarm.federated.selection.coverage.problem import Problem
from jswarm.federated.selection.coverage.rules import (
    BatteryAware,
    ClassCoverage,
    check_exact_size,
    solve_exactly,
)

_ANY_DISTANCE = 2.0


def _first(order: jax.Array, count: jax.Array, capacity: int) -> Cohort:
    return Cohort(order[:capacity], jnp.arange(capacity) < count)


@component
class RandomCover(BatteryAware):
    """BL1: UAVs in random order, until every reachable class is covered.

    A baseline of Mrad et al. (2021, arXiv:2108.10748).
    """

    max_count: int = field(64, "Stop at this many in any case", low=1)

    def capacity(self, uavs: int) -> int:
        return min(self.max_count, uavs)

    def usual_count(self, uavs: int, classes: int) -> int:
        return min(classes, self.capacity(uavs))

    def invite(self, key: jax.Array, state: None, roster: Roster) -> tuple[Cohort, None]:
        uavs = len(roster.eligible)
        capacity = self.capacity(uavs)
        problem = Problem.pose(roster, self.min_battery, _ANY_DISTANCE, (1, capacity))
        order = Cohort.top(jax.random.uniform(key, (uavs,)), problem.eligible, capacity).uavs
        incomplete = ~problem.satisfied(problem.counts[order].cumsum(0))
        return _first(order, jnp.minimum(incomplete.sum() + 1, problem.max_size), capacity), None


@component
class LeastPowerMatched(ClassCoverage):
    """BL2: as many UAVs as `class_coverage` would take, by least power, whatever their classes.

    A baseline of Mrad et al. (2021, arXiv:2108.10748).
    """

    def invite(self, key: jax.Array, state: None, roster: Roster) -> tuple[Cohort, None]:
        problem = self.pose(roster)
        capacity = self.capacity(len(roster.eligible))
        return _first(problem.by_power(), self.solve(problem).sum(), capacity), None


@component
class _OfFixedSize(BatteryAware):
    count: int = field(1, "How many, if as many are eligible", low=1, up_to_uavs=True)

    def capacity(self, uavs: int) -> int:
        return min(self.count, uavs)

    def pose(self, roster: Roster) -> Problem:
        size = self.capacity(len(roster.eligible))
        return Problem.pose(roster, self.min_battery, _ANY_DISTANCE, (size, size))


@component
class LeastPower(_OfFixedSize):
    """BL3: the UAVs that draw the least power; in a tie, those with the fullest batteries.

    A baseline of Mrad et al. (2021, arXiv:2108.10748).
    """

    def invite(self, key: jax.Array, state: None, roster: Roster) -> tuple[Cohort, None]:
        problem = self.pose(roster)
        capacity = self.capacity(len(roster.eligible))
        return _first(problem.by_power(), problem.max_size, capacity), None


@component
class WorstCoverage(_OfFixedSize):
    """The worst case: the set of a given size that covers the fewest classes, found exactly.

    It is the lower bound in Fig. 3 of Mrad et al. (2021, arXiv:2108.10748).
    """

    def capacity(self, uavs: int) -> int:
        check_exact_size(uavs)
        return super().capacity(uavs)

    def invite(self, key: jax.Array, state: None, roster: Roster) -> tuple[Cohort, None]:
        chosen = solve_exactly(self.pose(roster), fewest_classes=True)
        return Cohort.of(chosen, self.capacity(len(chosen))), None
