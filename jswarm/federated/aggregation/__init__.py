"""How the updates that reach a leader become its next model."""

from jswarm.federated.aggregation.base import Aggregation, FedAvg, Merged, Updates, weighted_mean
from jswarm.federated.aggregation.fedvarp import FedVarp
from jswarm.federated.aggregation.krum import Krum
from jswarm.federated.aggregation.rate_weighted import RateWeighted, rate_density
from jswarm.federated.aggregation.robust import Median, TrimmedMean, trimmed_mean

AGGREGATIONS = {
    "fedavg": FedAvg,
    "rate_weighted": RateWeighted,
    "fedvarp": FedVarp,
    "median": Median,
    "trimmed_mean": TrimmedMean,
    "krum": Krum,
}

__all__ = [
    "AGGREGATIONS",
    "Aggregation",
    "FedAvg",
    "FedVarp",
    "Krum",
    "Median",
    "Merged",
    "RateWeighted",
    "TrimmedMean",
    "Updates",
    "rate_density",
    "trimmed_mean",
    "weighted_mean",
]
