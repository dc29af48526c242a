"""Ways to deal the training examples out to the UAVs. They run once, on the host."""

from typing import Protocol

import jax
import numpy as np

from jswarm.core.component import component
from jswarm.core.fields import field
from jswarm.core.streams import host_stream
from jswarm.data.dataset import Data, Dataset, Partition


class Partitioner(Protocol):
    def assign(
        self, rng: np.random.Generator, labels: np.ndarray, classes: int, uavs: int
    ) -> np.ndarray:
        """The UAV that holds each example, or -1 for none."""


@component
class _Capped(Partitioner):
    examples_per_uav: int | None = field(
        None, "Use at most this many a UAV, on average; all the data unless set", low=1
    )

    def _draw(self, rng: np.random.Generator, examples: int, uavs: int) -> np.ndarray:
        """The examples to deal out, in random order."""
        limit = None if self.examples_per_uav is None else self.examples_per_uav * uavs
        return rng.permutation(examples)[:limit]


@component
class Iid(_Capped):
    """Equal shares of the shuffled data."""

    def assign(
        self, rng: np.random.Generator, labels: np.ndarray, classes: int, uavs: int
    ) -> np.ndarray:
        drawn = self._draw(rng, len(labels), uavs)
        owners = np.full(len(labels), -1)
        owners[drawn] = np.arange(len(drawn)) % uavs
        return owners


PARTITIONS = {"iid": Iid}


def distribute(dataset: Dataset, partitioner: Partitioner, uavs: int, seed: int = 0) -> Data:
    """Deals a data set out to `uavs`, and puts it on the device."""
    labels = np.asarray(dataset.train.labels)
    owners = partitioner.assign(host_stream(seed, "partition"), labels, dataset.classes, uavs)
    return jax.device_put(Data(dataset, Partition.from_owners(owners, dataset, uavs)))
