"""From a user's labelled examples to a data set: class names, and any splits that are missing."""

import logging
import zlib
from collections.abc import Sequence

import numpy as np

from jswarm.core.component import component
from jswarm.core.errors import InputError
from jswarm.core.fields import field
from jswarm.core.sheets import natural_order
from jswarm.data.dataset import Dataset, ShapedByContents, Split, Transform

MAX_BYTES = 2**33
"""Of a data set, as it is held in memory."""

MAX_CLASSES = 10_000
SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
SPLITS |= dict.fromkeys(["val", "valid", "validation", "dev"], "validation")

_log = logging.getLogger(__name__)


def check_size(origin: object, size_bytes: int, advice: str) -> None:
    if size_bytes > MAX_BYTES:
        sizes = f"{size_bytes / 2**30:,.1f} GiB, and the limit is {MAX_BYTES // 2**30}"
        raise InputError(f"{origin} would take {sizes}. {advice}")


def untested_class(origin: object, name: object) -> InputError:
    return InputError(
        f"{origin} has no test example of the class {name}. Under privacy each class needs one, or "
        "the model's shape would give its training examples away."
    )


@component
class OwnData(ShapedByContents):
    """The settings that all readers of a user's own data share."""

    path: str = ""
    test_share: float = field(
        0.2, "Of each class, held out if there is no test split", above=0, below=1
    )
    validation: int = field(
        0, "Training examples held out to tune on, if there is no such split", low=0
    )

    def validate(self) -> None:
        if not self.path:
            raise InputError("path must say where the data is.")

    def arrange(self, labels: np.ndarray, splits: np.ndarray, keys: Sequence[str]) -> Arrangement:
        """Numbers the classes, and fills in the splits.

        What is held out follows each example's key alone, and so is the same for every seed.
        """
        found, labels = np.unique(labels, return_inverse=True)
        if not 2 <= len(found) <= MAX_CLASSES:
            raise InputError(
                f"{self.path} has {len(found):,} classes; it needs from 2 to {MAX_CLASSES:,}."
            )
        if found.dtype.kind == "U":
            order = sorted(range(len(found)), key=lambda i: natural_order(found[i]))
            found, labels = found[order], np.argsort(order)[labels]
        splits = splits.astype("U10")
        if "train" not in splits:
            raise InputError(f"{self.path} has no training split.")
        if "test" not in splits and "validation" in splits:
            _log.info("There is no test split, so the validation split serves as one.")
            splits[splits == "validation"] = "test"
        # What is held out below depends on which training examples there are, and so is not public.
        telling = splits == "test" if self.private else np.ones(len(splits), bool)
        ranks = _ranks(labels, splits == "train", keys)
        if "test" not in splits:
            splits[ranks < self.test_share] = "test"
            _log.info(
                f"There is no test split, so {self.test_share:.0%} of each class is held out."
            )
        if self.validation and "validation" not in splits:
            (train,) = np.nonzero(splits == "train")
            splits[train[np.argsort(-ranks[train], kind="stable")[: self.validation]]] = (
                "validation"
            )
        if "train" not in splits or "test" not in splits:
            raise InputError(
                f"{self.path} has too few examples for data.test_share and data.validation."
            )
        if self.private and (untested := np.setdiff1d(labels, labels[splits == "test"])).size:
            raise untested_class(self.path, found[untested[0]])
        return Arrangement(tuple(map(str, found)), labels.astype(np.int32), splits, telling)


class Arrangement:
    """The order in which examples are stored, so that each split is a view of one array."""

    def __init__(
        self, names: tuple[str, ...], labels: np.ndarray, splits: np.ndarray, telling: np.ndarray
    ) -> None:
        self.telling = telling  # the examples, in their first order, that may set shapes and scales
        self.names, self.order = names, np.argsort(splits, kind="stable")
        self._labels, self._splits = labels[self.order], splits[self.order]

    def dataset(self, inputs: np.ndarray, transform: Transform) -> Dataset:
        """Given the inputs in that order."""

        def split(name: str) -> Split | None:
            rows = slice(*(np.searchsorted(self._splits, name, side) for side in ("left", "right")))  # type: ignore[call-overload]
            return Split(inputs[rows], self._labels[rows]) if rows.stop > rows.start else None

        train, test, validation = map(split, ("train", "test", "validation"))
        assert train and test
        shown = ", ".join(self.names[:12]) + ", ..." * (len(self.names) > 12)
        sizes = f"{len(train.labels):,} to train on and {len(test.labels):,} to test on"
        _log.info(f"{sizes}, of shape {inputs.shape[1:]}, in {len(self.names):,} classes: {shown}.")
        if unseen := sorted(set(range(len(self.names))) - set(np.unique(train.labels).tolist())):
            _log.warning(f"The class {self.names[unseen[0]]} has no training example.")
        return Dataset(train, test, len(self.names), transform, validation, self.names)


def _ranks(labels: np.ndarray, train: np.ndarray, keys: Sequence[str]) -> np.ndarray:
    """Each training example's place in a shuffle of its class, from 0 to 1; infinite for others."""
    (rows,) = np.nonzero(train)
    hashes = np.array([zlib.crc32(keys[i].encode(errors="replace")) for i in rows], np.uint64)
    rows = rows[np.lexsort((hashes * np.uint64(0x9E3779B97F4A7C15), labels[rows]))]
    counts = np.bincount(labels[rows])
    places = np.arange(len(rows)) - (counts.cumsum() - counts)[labels[rows]]
    ranks = np.full(len(labels), np.inf)
    ranks[rows] = (places + 0.5) / counts[labels[rows]]
    return ranks
