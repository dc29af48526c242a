"""Who trains in a round, and whose update is then wanted."""

from jswarm.federated.selection.base import All, Cohort, Random, Roster, Selection
from jswarm.federated.selection.baselines import (
    LeastPower,
    LeastPowerMatched,
    RandomCover,
    WorstCoverage,
)
from jswarm.federated.selection.coverage import ClassCoverage, GreedyCoverage
from jswarm.federated.selection.host import HostSelection
from jswarm.federated.selection.problem import class_distance, describe_cohort
from jswarm.federated.selection.rate_change import RateChange

SELECTIONS = {
    "all": All,
    "random": Random,
    "class_coverage": ClassCoverage,
    "greedy_coverage": GreedyCoverage,
    "random_cover": RandomCover,
    "least_power_matched": LeastPowerMatched,
    "least_power": LeastPower,
    "worst_coverage": WorstCoverage,
    "rate_change": RateChange,
}

__all__ = [
    "SELECTIONS",
    "All",
    "ClassCoverage",
    "Cohort",
    "GreedyCoverage",
    "HostSelection",
    "LeastPower",
    "LeastPowerMatched",
    "Random",
    "RandomCover",
    "RateChange",
    "Roster",
    "Selection",
    "WorstCoverage",
    "class_distance",
    "describe_cohort",
]
