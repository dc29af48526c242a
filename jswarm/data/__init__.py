"""Data sets, and ways to deal them out to UAVs."""

from jswarm.data.dataset import Data, Dataset, Normalize, Partition, Source, Split, Transform
from jswarm.data.encoder import delta_modulate, encode_speech, log_mel
from jswarm.data.mnist import FashionMnist, FashionMnistSample, Idx, Mnist
from jswarm.data.partitions import ClassImbalance, Dirichlet, Iid, Partitioner, distribute
from jswarm.data.speech_commands import SpeechCommands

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
    "SpeechCommands",
    "Split",
    "Transform",
    "delta_modulate",
    "distribute",
    "encode_speech",
    "log_mel",
]
