"""Data sets, and ways to deal them out to UAVs."""

from jswarm.data.dataset import Data, Dataset, Normalize, Partition, Split, Transform
from jswarm.data.partitions import ClassImbalance, Dirichlet, Iid, Partitioner, distribute
from jswarm.data.sources import FashionMnist, FashionMnistSample, Idx, Mnist, Source

__all__ = [
    "ClassImbalance",
    "Data",
    "Dataset",
    "Dirichlet",
    "FashionMnist",
    "FashionMnistSample",
    "Idx",
    "Iid",
    "Mnist",
    "Normalize",
    "Partition",
    "Partitioner",
    "Source",
    "Split",
    "Transform",
    "distribute",
]
