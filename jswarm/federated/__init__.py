"""Federated learning: local training, selection, aggregation and scoring."""

from jswarm.federated.aggregation import Aggregation, FedAvg, Updates
from jswarm.federated.evaluation import Evaluation, Scores, evaluate
from jswarm.federated.optimizers import Adam, Optimizer, Sgd
from jswarm.federated.selection import All, Cohort, Random, Roster, Selection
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
    "Cohort",
    "Evaluation",
    "FedAvg",
    "Optimizer",
    "Random",
    "Report",
    "Roster",
    "Scores",
    "Selection",
    "Sgd",
    "Training",
    "Updates",
    "batch_gradient",
    "draw_batch",
    "evaluate",
    "map_in_chunks",
    "train_client",
]
