"""The data sets that a config can name."""

from jswarm.data.audio_folder import AudioFolder
from jswarm.data.cifar import Cifar10, Cifar100
from jswarm.data.events import DvsGesture, NMnist, Shd
from jswarm.data.idx_folder import Idx
from jswarm.data.images import ImageFolder
from jswarm.data.mnist import FashionMnist, FashionMnistSample, Mnist
from jswarm.data.npz import Npz
from jswarm.data.speech_commands import SpeechCommands

SOURCES = {
    "fashion_mnist_sample": FashionMnistSample,
    "fashion_mnist": FashionMnist,
    "mnist": Mnist,
    "cifar10": Cifar10,
    "cifar100": Cifar100,
    "idx": Idx,
    "speech_commands": SpeechCommands,
    "nmnist": NMnist,
    "shd": Shd,
    "dvs_gesture": DvsGesture,
    "image_folder": ImageFolder,
    "audio_folder": AudioFolder,
    "npz": Npz,
}
