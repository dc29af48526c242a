"""A data set as a round sees it: compact arrays, and who holds which examples."""

import dataclasses
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from jswarm.core import trees
from jswarm.core.compiler import tuning_for_cpu
from jswarm.core.component import component
from jswarm.core.errors import InputError
from jswarm.core.fields import Names, Widths, field
from jswarm.data.host import HostArray

AnyArray = jax.Array | np.ndarray


class Split(NamedTuple):
    """Some examples and their labels: the training, validation or test part of a data set.

    Attributes:
        inputs: `[N, H, W, C]`, `[N, F]`, `[N, T, F]` or `[N, T, H, W, C]`, in its compact dtype.
        labels: `[N]`, from 0.
    """

    inputs: AnyArray
    labels: AnyArray

    def take(self, rows: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The inputs and the labels of those rows, wherever they are kept."""
        return _take(self.inputs, rows), _take(self.labels, rows)


def _take(array: AnyArray | HostArray, rows: jax.Array) -> jax.Array:
    if isinstance(array, HostArray):
        return array.take(rows)
    # On a CPU, XLA would copy an image of one channel a byte at a time, and a reshape is free.
    source = array.reshape(len(array), -1) if tuning_for_cpu() else array
    return jnp.asarray(source)[rows].reshape(len(rows), *array.shape[1:])


class Transform(Protocol):
    """Turns stored examples into a network's input, a batch at a time, on the device.

    Write `__call__`. It lets a data set stay in bytes.
    """

    def __call__(self, inputs: jax.Array, key: jax.Array | None = None) -> jax.Array:
        """Turns a stored batch into the network's input. Only training batches get a key."""


@component
class Normalize(Transform):
    """(x - mean) / std, by constants that do not depend on the data at hand.

    Constants taken from the training examples would escape a privacy guarantee.
    """

    mean: float = 0.0
    std: float = 1.0

    def __call__(self, inputs: jax.Array, key: jax.Array | None = None) -> jax.Array:
        return (inputs.astype(jnp.float32) - self.mean) / self.std


@component
class Window(Transform):
    """Maps `low` to -2 and `high` to 2, and cuts off the rest, as thermal cameras do."""

    low: float = 0.0
    high: float = 65535.0

    def __call__(self, inputs: jax.Array, key: jax.Array | None = None) -> jax.Array:
        share = (inputs.astype(jnp.float32) - self.low) / (self.high - self.low)
        return 4 * jnp.clip(share, 0, 1) - 2


@component
class Dataset:
    """Labelled examples, before they are dealt out.

    Inputs stay in their compact type, and `transform` turns each batch into floats. They are images
    `[N, H, W, C]`, vectors `[N, F]`, time series `[N, T, F]` or frames `[N, T, H, W, C]`.
    """

    train: Split
    test: Split
    classes: int
    transform: Transform = Normalize()
    validation: Split | None = None
    class_names: Names = ()  # if they are more than their numbers
    spikes: bool | None = None  # whether inputs are; read from the test split unless given
    saved_shape: Widths = ()  # of an example in the user's file, if the reader changed it
    groups: AnyArray | None = None  # each training example's speaker or scene, from 0

    def derive(self) -> dict[str, Any]:
        return {"spikes": self._holds_spikes() if self.spikes is None else self.spikes}

    def _holds_spikes(self) -> bool | None:
        """None if that is open: for other whole numbers, which may count spikes or anything else.

        Only the test split is read, which privacy does not protect.
        """
        if not isinstance(self.transform, Normalize):
            return None
        mean, std, signs_only = float(self.transform.mean), float(self.transform.std), True
        inputs = np.asarray(self.test.inputs)
        for block in np.array_split(inputs, inputs.size // 2**18 + 1):
            values = (block.astype(np.float32) - mean) / std
            if (values != values.round()).any():
                return False
            signs_only &= bool((abs(values) <= 1).all())
        return signs_only or None

    def validate(self) -> None:
        for name in ("train", "test", "validation"):
            if (split := getattr(self, name)) is None:
                continue
            inputs, labels = split.inputs, np.asarray(split.labels)
            if labels.shape != inputs.shape[:1] or not len(labels):
                raise InputError(f"{name} has {len(inputs):,} inputs and {labels.size:,} labels.")
            if inputs.shape[1:] != self.train.inputs.shape[1:]:
                shape = self.train.inputs.shape[1:]
                raise InputError(f"{name} has inputs of shape {inputs.shape[1:]}, not {shape}.")
            if labels.dtype.kind not in "iu" or labels.min() < 0 or labels.max() >= self.classes:
                raise InputError(f"{name} needs whole labels from 0 to {self.classes - 1}.")

    @property
    def example_bits(self) -> int:
        """The stored size of one example, with a byte for its label."""
        inputs = self.train.inputs
        return 8 * (inputs.size // len(inputs) * inputs.dtype.itemsize + 1)

    def blank_batch(self, size: int = 1) -> jax.Array:
        """A batch of the right shape and type, for initialising and sizing a network."""
        inputs = self.train.inputs
        return self.transform(jnp.zeros((size, *inputs.shape[1:]), inputs.dtype))

    def fingerprint(self) -> str:
        """A hash of the contents, wherever and however they were stored."""
        splits = filter(None, (self.train, self.validation, self.test))
        return trees.digest([np.asarray(array) for split in splits for array in split])

    def on_host(self, over_bytes: int = 0) -> Dataset:
        """The same, with the inputs of each split that is larger than that kept off the device.

        A round then fetches each step's batches from the host. The results are the same.
        """
        splits = {name: getattr(self, name) for name in ("train", "test", "validation")}
        large = {
            name: Split(HostArray(split.inputs), split.labels)  # type: ignore[arg-type]
            for name, split in splits.items()
            if split and isinstance(split.inputs, np.ndarray) and split.inputs.nbytes > over_bytes
        }
        return dataclasses.replace(self, **large) if large else self  # type: ignore[arg-type]


class Source(Protocol):
    """Where a data set comes from.

    Write `load`. A run is known by the contents of what it returns.
    """

    def load(self) -> Dataset:
        """Reads the data set into host memory."""


@component
class ShapedByContents(Source):
    """A base for readers that find shapes, scales or classes in the files."""

    private: bool = field(
        False, "No shape or scale follows the training examples; set under privacy", by_name=True
    )


class Partition(NamedTuple):
    """UAV k holds the training examples `indices[start[k] : start[k] + size[k]]`.

    No example belongs to two UAVs, and a UAV may have none.

    Attributes:
        indices: `[N]`.
        start: `[K]`.
        size: `[K]`.
        class_counts: `[K, classes]`.
        held_out: `[K]` further examples, right after those, on which a UAV's own model is scored.
    """

    indices: AnyArray
    start: AnyArray
    size: AnyArray
    class_counts: AnyArray
    held_out: AnyArray | None = None

    @classmethod
    def from_owners(cls, owners: np.ndarray, dataset: Dataset, uavs: int) -> Partition:
        """From each training example's UAV, `owners[N]`, which is -1 if nobody holds it."""
        owners = np.where(owners < 0, uavs, owners).astype(np.int64)
        cells = owners * dataset.classes + np.asarray(dataset.train.labels, np.int64)
        tally = np.bincount(cells, minlength=(uavs + 1) * dataset.classes)
        counts = tally.reshape(uavs + 1, dataset.classes)[:uavs]
        size = counts.sum(1)
        # NumPy sorts narrow integers by radix, several times faster.
        order = np.argsort(owners.astype(np.min_scalar_type(uavs)), kind="stable")
        arrays = order, size.cumsum() - size, size, counts
        return cls(*(np.asarray(array, np.int32) for array in arrays))

    def holding_out(self, rng: np.random.Generator, share: float, dataset: Dataset) -> Partition:
        """With a random share of each UAV's examples, rounded down, kept back from training."""
        owners = np.repeat(np.arange(len(self.size)), self.size)
        indices = np.array(self.indices)
        indices[: len(owners)] = indices[np.lexsort((rng.random(len(owners)), owners))]
        held_out = (share * np.asarray(self.size) + 1e-9).astype(np.int32)
        size = np.asarray(self.size) - held_out
        back = np.arange(len(owners)) >= (self.start + size)[owners]
        counts, labels = np.array(self.class_counts), np.asarray(dataset.train.labels)
        np.subtract.at(counts, (owners[back], labels[indices[: len(owners)][back]]), 1)
        return Partition(indices, self.start, size, counts, held_out)


class Data(NamedTuple):
    """The second argument of `init`, `step` and `run`.

    Make one with `distribute`, or take it from `prepare`.
    """

    dataset: Dataset
    partition: Partition
