"""Real data at other sizes, for timing."""

import dataclasses

import numpy as np

import jswarm
from jswarm.data import Cifar10, Dataset, FashionMnistSample, SpeechCommands, Split


def _repeated(dataset: Dataset, times: int, axes: tuple[int, ...]) -> Dataset:
    def repeat(split: Split, examples: int) -> Split:
        inputs = split.inputs[:examples]
        for axis in axes:
            inputs = np.repeat(inputs, times, axis)
        return Split(inputs, split.labels[:examples])

    train, test = repeat(dataset.train, 2000), repeat(dataset.test, 200)
    return dataclasses.replace(dataset, train=train, test=test, validation=None)


@jswarm.component
class Enlarged(FashionMnistSample):
    def load(self) -> Dataset:
        return _repeated(super().load(), 3, (1, 2))


@jswarm.component
class Slowed(SpeechCommands):
    def load(self) -> Dataset:
        return _repeated(super().load(), 5, (1,))


@jswarm.component
class FewCifar10(Cifar10):
    def load(self) -> Dataset:
        dataset = _repeated(super().load(), 1, ())
        return dataclasses.replace(dataset, test=Split(*(x[:128] for x in dataset.test)))
