"""Ways to deal the training examples out to the UAVs. They run once, on the host."""

import bisect
import heapq
import math
from typing import Protocol

import jax
import numpy as np

from jswarm.core.component import component
from jswarm.core.errors import InputError
from jswarm.core.fields import field
from jswarm.core.streams import host_stream
from jswarm.data.dataset import Data, Dataset, Partition


class Partitioner(Protocol):
    """Deals the training examples out to the UAVs.

    Write `assign`, in NumPy. It runs once, on the host, and must draw only from `rng`.
    """

    def assign(
        self, rng: np.random.Generator, labels: np.ndarray, classes: int, uavs: int
    ) -> np.ndarray:
        """The UAV that holds each example, or -1 for none."""

    def owners(self, rng: np.random.Generator, dataset: Dataset, uavs: int) -> np.ndarray:
        """In place of `assign`, for a rule that needs more of the data set than its labels."""
        return self.assign(rng, np.asarray(dataset.train.labels), dataset.classes, uavs)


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
    """Equal shares of the shuffled data.

    Each UAV's classes then follow the whole set's, up to chance.
    """

    def assign(
        self, rng: np.random.Generator, labels: np.ndarray, classes: int, uavs: int
    ) -> np.ndarray:
        drawn = self._draw(rng, len(labels), uavs)
        owners = np.full(len(labels), -1)
        owners[drawn] = np.arange(len(drawn)) % uavs
        return owners


@component
class Dirichlet(_Capped):
    """Each class is shared out in proportions drawn from a symmetric Dirichlet distribution.

    UAVs differ in size too, and at a small `alpha` many hold nothing.

    As in Hsu, Qi and Brown (2019, arXiv:1909.06335).
    """

    alpha: float = field(1.0, "Concentration: small is skewed, large is even", low=1e-6, high=10**9)

    def assign(
        self, rng: np.random.Generator, labels: np.ndarray, classes: int, uavs: int
    ) -> np.ndarray:
        drawn = self._draw(rng, len(labels), uavs)
        owners = np.full(len(labels), -1)
        for label in range(classes):
            members = drawn[labels[drawn] == label]
            edges = rng.dirichlet(np.full(uavs, self.alpha)).cumsum()
            # Evenly spaced points keep each count within one of its share. Their random offset
            # keeps rounding from favouring the same UAVs in every class.
            points = (np.arange(len(members)) + rng.random()) / max(len(members), 1)
            owners[members] = np.searchsorted(edges[:-1], points, side="right")
        return owners


@component
class ClassImbalance(_Capped):
    """Each UAV sees only round(L (1 - mu)) of the L classes, as in Mrad et al.

    All hold equally many examples: L single-class shards, dealt in turn over the UAV's classes.
    No example is used twice, so the most wanted class limits that size.
    """

    mu: float = field(0.7, "Share of the classes hidden from each UAV", low=0, high=1)
    classes: str = field(
        "independent",
        "Whether each UAV's classes are drawn at random, or are a window that moves round",
        options=("independent", "cyclic"),
    )

    def assign(
        self, rng: np.random.Generator, labels: np.ndarray, classes: int, uavs: int
    ) -> np.ndarray:
        supply = np.bincount(labels, minlength=classes)
        present = np.flatnonzero(supply)
        shards = present[self._shard_classes(rng, len(present), uavs)]

        def demand(size: int) -> np.ndarray:
            """The examples that each shard of each UAV takes, if a UAV holds `size`."""
            shard_sizes = (size + np.arange(len(present))[::-1]) // len(present)
            return np.broadcast_to(shard_sizes, shards.shape)

        def too_many(size: int) -> bool:
            return bool(np.any(np.bincount(shards.ravel(), demand(size).ravel(), classes) > supply))

        most = min(self.examples_per_uav or len(labels), len(labels) // uavs)
        size = bisect.bisect(range(1, most + 1), False, key=too_many)
        if size == 0:
            raise InputError(
                f"uavs is too large: {len(labels):,} examples can't give each of {uavs:,} UAVs "
                "one of its classes."
            )
        owners, counts = np.full(len(labels), -1), demand(size)
        for label in present:
            takers = np.repeat(np.nonzero(shards == label)[0], counts[shards == label])
            owners[rng.permutation(np.flatnonzero(labels == label))[: len(takers)]] = takers
        return owners

    def _shard_classes(self, rng: np.random.Generator, classes: int, uavs: int) -> np.ndarray:
        """The class of each UAV's shards, `[K, L]`."""
        seen = max(1, math.floor(classes * (1 - self.mu) + 0.5 + 1e-9))
        if self.classes == "cyclic":
            first = np.arange(uavs) * max(classes, uavs) // uavs
            order = (first[:, None] + np.arange(classes)) % classes
        else:
            order = rng.permuted(np.tile(np.arange(classes), (uavs, 1)), axis=1)
        return order[:, np.arange(classes) % seen]


@component
class ByGroup(Partitioner):
    """Each UAV gets whole speakers or scenes, which no other has.

    With as many UAVs as groups, UAV k gets the k-th in the order of their names. With fewer, the
    groups are shuffled, and each goes to the UAV that has the fewest examples so far.
    """

    def assign(
        self, rng: np.random.Generator, labels: np.ndarray, classes: int, uavs: int
    ) -> np.ndarray:
        """Given each example's group as its label."""
        sizes = np.bincount(labels, minlength=classes)
        (groups,) = np.nonzero(sizes)
        owner, loads = np.zeros(classes, int), [(0, uav) for uav in range(uavs)]
        for group in groups if len(groups) == uavs else rng.permutation(groups):
            load, uav = loads[0]
            owner[group] = uav
            heapq.heapreplace(loads, (load + int(sizes[group]), uav))
        return owner[labels]

    def owners(self, rng: np.random.Generator, dataset: Dataset, uavs: int) -> np.ndarray:
        if dataset.groups is None:
            raise InputError(
                "partition by_group needs data that knows its speakers or scenes: give a "
                "data.pattern with {group}, or an array `groups` in the .npz."
            )
        groups = np.asarray(dataset.groups)
        if (count := len(np.unique(groups))) < uavs:
            raise InputError(
                f"partition by_group has {count:,} groups to train on, for {uavs:,} UAVs."
            )
        return self.assign(rng, groups, int(groups.max()) + 1, uavs)


PARTITIONS = {
    "iid": Iid,
    "dirichlet": Dirichlet,
    "class_imbalance": ClassImbalance,
    "by_group": ByGroup,
}


def deal(
    dataset: Dataset,
    partitioner: Partitioner,
    uavs: int,
    seed: int = 0,
    ground_devices: int = 0,
    holdout: float = 0.0,
) -> Partition:
    """Who holds which training examples."""
    labels, clients = np.asarray(dataset.train.labels), ground_devices or uavs
    owners = partitioner.owners(host_stream(seed, "partition"), dataset, clients)
    owners = np.asarray(owners)
    if owners.shape != labels.shape or owners.dtype.kind not in "iu" or owners.max() >= clients:
        raise InputError(f"partition must give each example a UAV from 0 to {clients - 1}, or -1.")
    if ground_devices:
        owners = np.where(owners < 0, -1, owners.astype(np.int64) + uavs)
    partition = Partition.from_owners(owners, dataset, uavs + ground_devices)
    if not holdout:
        return partition
    return partition.holding_out(host_stream(seed, "holdout"), holdout, dataset)


def distribute(
    dataset: Dataset,
    partitioner: Partitioner,
    uavs: int,
    seed: int = 0,
    ground_devices: int = 0,
    holdout: float = 0.0,
) -> Data:
    """Deals a data set out to `uavs`, or to any `ground_devices`, and puts it on the device.

    The same seed gives the same shards as `jswarm train` does. It returns what `init`, `step` and
    `run` take as their data. `holdout` is that of a personalisation.
    """
    partition = deal(dataset, partitioner, uavs, seed, ground_devices, holdout)
    return jax.device_put(Data(dataset, partition))
