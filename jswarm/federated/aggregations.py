"""The aggregations that a config can name."""

from jswarm.federated.aggregation import FedAvg, RateWeighted
from jswarm.federated.robust import Median, TrimmedMean

AGGREGATIONS = {
    "fedavg": FedAvg,
    "rate_weighted": RateWeighted,
    "median": Median,
    "trimmed_mean": TrimmedMean,
}
