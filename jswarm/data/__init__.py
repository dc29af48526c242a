"""Data sets, and ways to deal them out to UAVs."""

from jswarm.data.audio_folder import AudioFolder
from jswarm.data.augmentation import Augmentation, Crop, FlipAndCrop, Unchanged
from jswarm.data.cifar import Cifar10, Cifar100
from jswarm.data.dataset import Data, Dataset, Normalize, Partition, Source, Split, Transform
from jswarm.data.encoder import delta_modulate, encode_speech, log_mel
from jswarm.data.events import DvsGesture, NMnist, Shd
from jswarm.data.idx_folder import Idx
from jswarm.data.images import ImageFolder
from jswarm.data.mnist import FashionMnist, FashionMnistSample, Mnist
from jswarm.data.npz import Npz
from jswarm.data.partitions import ByGroup, ClassImbalance, Dirichlet, Iid, Partitioner, distribute
from jswarm.data.speech_commands import SpeechCommands

__all__ = [
    "AudioFolder",
    "Augmentation",
    "ByGroup",
    "Cifar10",
    "Cifar100",
    "ClassImbalance",
    "Crop",
    "Data",
    "Dataset",
    "Dirichlet",
    "DvsGesture",
    "FashionMnist",
    "FashionMnistSample",
    "FlipAndCrop",
    "Idx",
    "Iid",
    "ImageFolder",
    "Mnist",
    "NMnist",
    "Normalize",
    "Npz",
    "Partition",
    "Partitioner",
    "Shd",
    "Source",
    "SpeechCommands",
    "Split",
    "Transform",
    "Unchanged",
    "delta_modulate",
    "distribute",
    "encode_speech",
    "log_mel",
]
