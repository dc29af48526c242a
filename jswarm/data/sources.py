"""The data sets that a config can name."""

from jswarm.data.audio_folder import AudioFolder
from jswarm.data.idx_folder import Idx
from jswarm.data.images import ImageFolder
from jswarm.data.mnist import FashionMnist, FashionMnistSample, Mnist
from jswarm.data.npz import Npz
from jswarm.data.speech_commands import SpeechCommands

SOURCES = {
    "fashion_mnist_sample": FashionMnistSample,
    "fashion_mnist": FashionMnist,
    "mnist": Mnist,
    "idx": Idx,
    "speech_commands": SpeechCommands,
    "image_folder": ImageFolder,
    "audio_folder": AudioFolder,
    "npz": Npz,
}
