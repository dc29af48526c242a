"""Federated learning: local training, selection, aggregation and scoring."""

from jswarm.federated.aggregation import Aggregation, FedAvg, Updates
from jswarm.federated.evaluation import Evaluation, Scores, evaluate
from jswarm.federated.optimizers import Adam, Optimizer, Sgd
from jswarm.federated.selection import (
    All,
    ClassCoverage,
    Cohort,
    GreedyCoverage,
    HostSelection,
    LeastPower,
    LeastPowerMatched,
    Random,
    RandomCover,
    Roster,
    Selection,
    WorstCoverage,
    class_distance,
    describe_cohort,
)
from jswarm.federated.training import (
    Batch,
    Report,
    Training,
    batch_gradient,
    draw_batch,
    map_in_chunks,
    train_client,
)

__all__ = [
    "Adam",
    "Aggregation",
    "All",
    "Batch",
    "ClassCoverage",
    "Cohort",
    "Evaluation",
    "FedAvg",
    "GreedyCoverage",
    "HostSelection",
    "LeastPower",
    "LeastPowerMatched",
    "Optimizer",
    "Random",
    "RandomCover",
    "Report",
    "Roster",
    "Scores",
    "Selection",
    "Sgd",
    "Training",
    "Updates",
    "WorstCoverage",
    "batch_gradient",
    "class_distance",
    "describe_cohort",
    "draw_batch",
    "evaluate",
    "map_in_chunks",
    "train_client",
]
