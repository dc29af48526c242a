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
from jswarm.federated.selection.power_of_choice import PowerOfChoice, PowerOfChoiceStale
from jswarm.federated.selection.problem import class_distance, describe_cohort
from jswarm.federated.selection.rate_change import RateChange
from jswarm.federated.selection.turns import RoundRobin

SELECTIONS = {
    "all": All,
    "random": Random,
    "round_robin": RoundRobin,
    "power_of_choice": PowerOfChoice,
    "power_of_choice_stale": PowerOfChoiceStale,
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
    "PowerOfChoice",
    "PowerOfChoiceStale",
    "Random",
    "RandomCover",
    "RateChange",
    "Roster",
    "RoundRobin",
    "Selection",
    "WorstCoverage",
    "class_distance",
    "describe_cohort",
]
