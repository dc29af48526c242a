"""Who trains in a round, and whose update is then wanted."""

from jswarm.federated.selection.base import All, Cohort, Random, Roster, Selection
from jswarm.federated.selection.best_channel import BestChannel
from jswarm.federated.selection.coverage.baselines import (
    LeastPower,
    LeastPowerMatched,
    RandomCover,
    WorstCoverage,
)
from jswarm.federated.selection.coverage.problem import class_distance, describe_cohort
from jswarm.federated.selection.coverage.rules import ClassCoverage, GreedyCoverage
from jswarm.federated.selection.host import HostSelection
from jswarm.federated.selection.oort import Oort
from jswarm.federated.selection.power_of_choice import PowerOfChoice, PowerOfChoiceStale
from jswarm.federated.selection.rate_change import RateChange
from jswarm.federated.selection.round_robin import RoundRobin

SELECTIONS = {
    "all": All,
    "random": Random,
    "round_robin": RoundRobin,
    "power_of_choice": PowerOfChoice,
    "power_of_choice_stale": PowerOfChoiceStale,
    "oort": Oort,
    "best_channel": BestChannel,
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
    "BestChannel",
    "ClassCoverage",
    "Cohort",
    "GreedyCoverage",
    "HostSelection",
    "LeastPower",
    "LeastPowerMatched",
    "Oort",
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
