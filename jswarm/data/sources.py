"""The data sets that a config can name."""

from jswarm.data.mnist import FashionMnist, FashionMnistSample, Idx, Mnist
from jswarm.data.speech_commands import SpeechCommands

SOURCES = {
    "fashion_mnist_sample": FashionMnistSample,
    "fashion_mnist": FashionMnist,
    "mnist": Mnist,
    "idx": Idx,
    "speech_commands": SpeechCommands,
}
