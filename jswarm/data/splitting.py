"""From a user's labelled examples to a data set: class names, and any splits that are missing."""

import logging
import re
from collections.abc import Sequence

import numpy as np

from jswarm.core.component import component
from jswarm.core.errors import InputError, suggest
from jswarm.core.fields import Widths, field
from jswarm.core.names import in_natural_order
from jswarm.data.dataset import Dataset, ShapedByContents, Split, Transform
from jswarm.data.holdout import class_ranks, whole_groups

MAX_BYTES = 2**33
"""Of a data set, as it is held in memory."""

MAX_CLASSES = 10_000
SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
SPLITS |= dict.fromkeys(["val", "valid", "validation", "dev"], "validation")
SPLITS |= dict.fromkeys(["eval", "evaluation", "holdout"], "test")

_log = logging.getLogger(__name__)


def check_size(origin: object, size_bytes: int, advice: str) -> None:
    if size_bytes > MAX_BYTES:
        sizes = f"{size_bytes / 2**30:,.1f} GiB, and the limit is {MAX_BYTES // 2**30}"
        raise InputError(f"{origin} would take {sizes}. {advice}")


def check_trained(
    origin: object, names: Sequence[str], labels: np.ndarray, train_labels: np.ndarray
) -> None:
    """Refuses classes that would be scored and never learnt."""
    if (unseen := np.setdiff1d(labels, train_labels)).size:
        shown = ", ".join(names[label] for label in unseen[:5])
        raise InputError(
            f"{origin} has no training example of {len(unseen):,} of its classes: {shown}. Check "
            "that all splits name their classes alike, and that not too much is held out."
        )


def number_groups(groups: np.ndarray) -> np.ndarray:
    """Each example's group, by the natural order of their names."""
    return in_natural_order(*np.unique(groups, return_inverse=True))[1].astype(np.int32)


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
    test_groups: str | None = field(
        None, "Speakers or scenes to test on, with commas between", by_name=True
    )
    validation_groups: str | None = field(None, "... and to tune on", by_name=True)

    def validate(self) -> None:
        if not self.path:
            raise InputError("path must say where the data is.")

    def arrange(
        self,
        labels: np.ndarray,
        splits: np.ndarray,
        keys: Sequence[str],
        groups: np.ndarray | None = None,
    ) -> Arrangement:
        """Numbers the classes, and fills in the splits. Each argument has a row for each example.

        Args:
            labels: Whole numbers or text.
            splits: `train`, `test` or `validation`, as the files have them.
            keys: Names, which alone decide what is held out.
            groups: Speakers or scenes, which are held out whole.
        """
        names, labels = self._numbered(labels)
        splits = splits.astype("U10")
        self._move_named_groups(splits, groups)
        if "train" not in splits:
            raise InputError(f"{self.path} has no training split.")
        if "test" not in splits and "validation" in splits:
            _log.info("There is no test split, so the validation split serves as one.")
            splits[splits == "validation"] = "test"
        if groups is not None and (
            parted := np.intersect1d(groups[splits == "train"], groups[splits == "test"]).size
        ):
            _log.warning(
                f"The splits of {self.path} share {parted:,} groups, and stay as they are."
            )
        # What is held out below depends on which training examples there are, and so is not public.
        telling = splits == "test" if self.private else np.ones(len(splits), bool)
        self._hold_out(labels, splits, keys, groups)

        check_trained(self.path, names, labels, labels[splits == "train"])
        if self.private and (untested := np.setdiff1d(labels, labels[splits == "test"])).size:
            raise untested_class(self.path, names[untested[0]])
        return Arrangement(names, labels.astype(np.int32), splits, telling, groups)

    def _move_named_groups(self, splits: np.ndarray, groups: np.ndarray | None) -> None:
        """Moves their training examples, in `splits`. Case and leading zeros do not matter."""
        for split in ("test", "validation"):
            if (text := getattr(self, f"{split}_groups")) is None:
                continue
            if groups is None:
                raise InputError(f"data.{split}_groups is set, but {self.path} has no groups.")
            known = np.strings.lstrip(np.strings.lower(groups.astype(str)), "0")
            for name in re.split(r"\s*[,;]\s*", text.strip(" []()")):
                if not (own := (known == name.lower().lstrip("0")) & (splits == "train")).any():
                    hint = suggest(name, np.unique(groups[splits == "train"]).astype(str).tolist())
                    raise InputError(
                        f"data.{split}_groups has {name!r}, which does not train. {hint}"
                    )
                splits[own] = split

    def _numbered(self, labels: np.ndarray) -> tuple[tuple[str, ...], np.ndarray]:
        """The classes' names in their natural order, and each example's place in that."""
        found, labels = np.unique(labels, return_inverse=True)
        if not 2 <= len(found) <= MAX_CLASSES:
            raise InputError(
                f"{self.path} has {len(found):,} classes; it needs from 2 to {MAX_CLASSES:,}."
            )
        if found.dtype.kind == "U":
            names, labels = in_natural_order(found, labels)
            return tuple(names), labels
        return tuple(map(str, found)), labels

    def _hold_out(
        self, labels: np.ndarray, splits: np.ndarray, keys: Sequence[str], groups: np.ndarray | None
    ) -> None:
        """Moves training examples, in `splits`, to those splits that are wanted and missing."""
        needs_test = "test" not in splits
        needs_validation = bool(self.validation) and "validation" not in splits
        if groups is not None:
            if needs_test:
                splits[whole_groups(labels, splits == "train", groups, self.test_share)] = "test"
            if needs_validation:
                share = self.validation / (splits == "train").sum()
                splits[whole_groups(labels, splits == "train", groups, share)] = "validation"
        elif needs_test or needs_validation:
            ranks = class_ranks(labels, splits == "train", keys)
            splits[(ranks < self.test_share) & needs_test] = "test"
            (train,) = np.nonzero(splits == "train")
            last = np.argsort(-ranks[train], kind="stable")[: self.validation * needs_validation]
            splits[train[last]] = "validation"
        if not {"train", "test", *["validation"] * needs_validation} <= {*np.unique(splits)}:
            what = "examples" if groups is None else "groups in each class"
            raise InputError(
                f"{self.path} has too few {what} for data.test_share and data.validation."
            )
        if needs_test:
            how = "evenly by class" if groups is None else "in whole groups"
            share = (splits == "test").mean()
            _log.info(f"There is no test split, so {share:.0%} is held out, {how}.")


class Arrangement:
    """The order in which examples are stored, so that each split is a view of one array."""

    def __init__(
        self,
        names: tuple[str, ...],
        labels: np.ndarray,
        splits: np.ndarray,
        telling: np.ndarray,
        groups: np.ndarray | None = None,
    ) -> None:
        self.telling = telling  # the examples, in their first order, that may set shapes and scales
        self.names, self.order = names, np.argsort(splits, kind="stable")
        self._labels, self._splits = labels[self.order], splits[self.order]
        self._groups = None if groups is None else number_groups(groups[splits == "train"])

    def dataset(
        self,
        inputs: np.ndarray,
        transform: Transform,
        saved_shape: Widths = (),
        spikes: bool | None = None,
    ) -> Dataset:
        """Given the inputs in that order."""

        def split(name: str) -> Split | None:
            rows = slice(*(np.searchsorted(self._splits, name, side) for side in ("left", "right")))  # type: ignore[call-overload]
            return Split(inputs[rows], self._labels[rows]) if rows.stop > rows.start else None

        train, test, validation = map(split, ("train", "test", "validation"))
        assert train and test
        shown = ", ".join(self.names[:12]) + ", ..." * (len(self.names) > 12)
        sizes = f"{len(train.labels):,} to train on and {len(test.labels):,} to test on"
        _log.info(f"{sizes}, of shape {inputs.shape[1:]}, in {len(self.names):,} classes: {shown}.")
        return Dataset(
            train,
            test,
            len(self.names),
            transform,
            validation,
            self.names,
            spikes,
            saved_shape,
            self._groups,
        )
