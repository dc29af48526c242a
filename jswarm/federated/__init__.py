"""Federated learning: local training, selection, aggregation and scoring."""

from jswarm.federated.aggregation import (
    Aggregation,
    FedAvg,
    Merged,
    RateWeighted,
    Updates,
    rate_density,
)
from jswarm.federated.compression import Compressed, Compression, Uncompressed
from jswarm.federated.evaluation import Evaluation, Scores, evaluate
from jswarm.federated.gradients import Batch, Tally, batch_gradient, draw_batch, private_gradient
from jswarm.federated.optimizers import Adam, Optimizer, Sgd
from jswarm.federated.reports import Probe, Rates, Report, measure
from jswarm.federated.rules import Local, LocalRule, Plain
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
    RateChange,
    Roster,
    Selection,
    WorstCoverage,
    class_distance,
    describe_cohort,
)
from jswarm.federated.training import Training, map_in_chunks, train_client

__all__ = [
    "Adam",
    "Aggregation",
    "All",
    "Batch",
    "ClassCoverage",
    "Cohort",
    "Compressed",
    "Compression",
    "Evaluation",
    "FedAvg",
    "GreedyCoverage",
    "HostSelection",
    "LeastPower",
    "LeastPowerMatched",
    "Local",
    "LocalRule",
    "Merged",
    "Optimizer",
    "Plain",
    "Probe",
    "Random",
    "RandomCover",
    "RateChange",
    "RateWeighted",
    "Rates",
    "Report",
    "Roster",
    "Scores",
    "Selection",
    "Sgd",
    "Tally",
    "Training",
    "Uncompressed",
    "Updates",
    "WorstCoverage",
    "batch_gradient",
    "class_distance",
    "describe_cohort",
    "draw_batch",
    "evaluate",
    "map_in_chunks",
    "measure",
    "private_gradient",
    "rate_density",
    "train_client",
]
