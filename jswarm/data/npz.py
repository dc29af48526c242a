"""Arrays in an `.npz` file: images, vectors, time series or spike trains, and their labels."""

import logging
import re
import zipfile
import zlib
from pathlib import Path

import numpy as np

from jswarm.core.component import component
from jswarm.core.errors import InputError
from jswarm.core.fields import field
from jswarm.data.dataset import Dataset, Normalize
from jswarm.data.images import PIXELS
from jswarm.data.splitting import SPLITS, OwnData, check_size

_ROLES = {
    "inputs": "x|inputs?|images?|data|features|spikes|samples|arr0",
    "labels": "y|labels?|targets?|arr1",
    "groups": "(?:group|speaker|scene|subject)(?:s|ids?)?",
}
_UNREADABLE = OSError, EOFError, ValueError, MemoryError, zipfile.BadZipFile, zlib.error
_log = logging.getLogger(__name__)

type _Splits = dict[str, dict[str, np.ndarray]]  # by split, and then by role


@component
class Npz(OwnData):
    """Your own arrays: `x` and `y`, or `x_train`, `y_train`, `x_test` and `y_test`.

    Labels may be text, whole numbers or one-hot. An array `groups` keeps each speaker or scene
    within one split.
    """

    path: str = field("", "The .npz file")
    kind: str = field(
        "auto",
        "What an example is; a time series, or frames, have their steps first",
        options=("auto", "images", "series", "vectors", "frames"),
    )
    mean: float | None = field(
        None, "Taken from each input; 127.5 for 8-bit images, else 0, unless set"
    )
    std: float | None = field(None, "Then divides it; 63.75 for those, else 1, unless set", above=0)

    def load(self) -> Dataset:
        splits = _read(Path(self.path).expanduser())
        parts = [arrays["inputs"] for arrays in splits.values()]
        labels, groups = (self._joined(splits, role) for role in ("labels", "groups"))
        assert labels is not None
        if len({x.shape[1:] for x in parts}) > 1:
            raise InputError(
                f"{self.path} has inputs of shapes {[x.shape for x in parts]}, which differ."
            )
        names = np.repeat(list(splits), [len(x) for x in parts])
        arrangement = self.arrange(labels, names, [str(i) for i in range(len(names))], groups)

        low, high = self._range(parts)
        if self.private:
            dtype, pixels = self._public_form(splits)
        else:
            dtype = _compact(parts, low, high)
            pixels = dtype == np.uint8 and high > 1
        kind = self._kind(parts[0], pixels and parts[0].dtype == np.uint8)
        saved_shape, parts = parts[0].shape[1:], [shaped(x, kind, self.path) for x in parts]
        # Straight into place, so that the examples are held twice at most.
        inputs = np.empty((len(names), *parts[0].shape[1:]), dtype)
        places = np.argsort(arrangement.order)
        for name, part in zip(splits, parts, strict=True):
            inputs[places[names == name]] = part

        usual = PIXELS if kind == "images" and pixels else Normalize()
        transform = Normalize(usual.mean if self.mean is None else self.mean, self.std or usual.std)
        _log.info(f"Reading {self.path} as {kind}, with values from {low:g} to {high:g}.")
        if max(high - transform.mean, transform.mean - low) > 100 * transform.std:
            _log.warning("Inputs this large train badly: set data.mean and data.std.")
        if high - low < transform.std / 20:
            _log.warning("Inputs this small train badly: set data.mean and data.std.")
        return arrangement.dataset(inputs, transform, saved_shape)

    def _joined(self, splits: _Splits, role: str) -> np.ndarray | None:
        """The labels or groups of all splits, if each has them."""
        if not all(role in arrays for arrays in splits.values()):
            return None
        each = [_labels(self.path, role, own[role], len(own["inputs"])) for own in splits.values()]
        return np.concatenate(each)

    def _public_form(self, splits: _Splits) -> tuple[np.dtype, bool]:
        """The type to store, by those saved; and whether they are pixels, by any test split."""
        saved = np.result_type(*(arrays["inputs"] for arrays in splits.values()))
        dtype = np.dtype({"bool": "u1", "uint8": "u1", "int8": "i1"}.get(saved.name, "f4"))
        if (given := splits.get("test") or splits.get("validation")) is None:
            return dtype, saved == np.uint8
        low, high = self._range([given["inputs"]])
        return dtype, _compact([given["inputs"]], low, high) == np.uint8 and high > 1

    def _range(self, parts: list[np.ndarray]) -> tuple[float, float]:
        if any(x.dtype.kind not in "biuf" or not x.size for x in parts):
            raise InputError(f"{self.path} needs inputs that are real numbers, and no empty array.")
        low, high = float(np.min([x.min() for x in parts])), float(np.max([x.max() for x in parts]))
        if not max(abs(low), abs(high)) <= np.finfo(np.float32).max:
            raise InputError(
                f"{self.path} has inputs that are NaN, infinite, or too large for float32."
            )
        return low, high

    def _kind(self, x: np.ndarray, pixels: bool) -> str:
        if self.kind != "auto":
            return self.kind
        if x.ndim != 3 and (x.ndim != 4 or {x.shape[1], x.shape[3]} & {1, 2, 3, 4}):
            return "vectors" if x.ndim < 3 else {4: "images", 5: "frames"}.get(x.ndim, "series")
        if x.ndim == 3 and (x.shape[1] == x.shape[2]) == pixels:
            return "images" if pixels else "series"
        raise InputError(
            f"{self.path} has examples of shape {x.shape[1:]}, which may be images or time series. "
            "Set data.kind to images, series or frames."
        )


def read_inputs(path: Path) -> np.ndarray:
    """The examples to predict from: a file's test inputs, or else its only ones."""
    try:
        with path.open("rb") as file:
            loaded = np.load(file, allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return loaded
            found = _by_role(list(loaded))
            names = found.get(("test", "inputs")) or found.get(("train", "inputs")) or list(loaded)
            if len(names) == 1:
                return loaded[names[0]]
    except _UNREADABLE as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', error)}.") from error
    raise InputError(f"{path} needs one array of inputs, named x or x_test.")


def _read(path: Path) -> _Splits:
    try:
        with zipfile.ZipFile(path) as archive:
            sizes = {
                item.filename.removesuffix(".npy"): item.file_size for item in archive.infolist()
            }
        names = _recognise(path, list(sizes))
        check_size(
            path,
            sum(sizes[name] for roles in names.values() for name in roles.values()),
            "Save fewer examples, or a narrower type.",
        )
        with np.load(path, allow_pickle=False) as arrays:
            return {split: {k: arrays[x] for k, x in own.items()} for split, own in names.items()}
    except InputError:
        raise
    except _UNREADABLE as error:
        reason = (
            getattr(error, "strerror", None)
            or f"it is damaged, or is not from numpy.savez ({error})"
        )
        if "allow_pickle" in str(error):
            reason = "it holds Python objects. Give examples one shape, and labels .astype(str)"
        raise InputError(f"Cannot read {path}: {reason}.") from error


def _by_role(names: list[str]) -> dict[tuple[str, str], list[str]]:
    """The names that could be each split's inputs, labels or groups."""
    found: dict[tuple[str, str], list[str]] = {}
    split = "|".join(sorted(SPLITS, key=len, reverse=True))
    for name in names:
        for role, words in _ROLES.items():
            if match := re.fullmatch(
                f"({split})?(?:{words})({split})?", re.sub(r"[\W_]", "", name.lower())
            ):
                found.setdefault((SPLITS[match[1] or match[2] or "train"], role), []).append(name)
    return found


def _recognise(path: Path, names: list[str]) -> dict[str, dict[str, str]]:
    found = _by_role(names)
    splits = sorted({split for split, role in found if role != "groups"})
    complete = all((split, role) in found for split in splits for role in ("inputs", "labels"))
    if not splits or not complete or any(len(candidates) > 1 for candidates in found.values()):
        raise InputError(
            f"{path} holds {', '.join(names[:12]) or 'nothing'}. It needs one array of "
            "inputs and one of labels for each split: x and y, or x_train, y_train, x_test, ..."
        )
    if unused := [name for name in names if [name] not in found.values()]:
        _log.info(f"Skipped the arrays {', '.join(unused[:12])} of {path}.")
    return {x: {role: found[x, role][0] for role in _ROLES if (x, role) in found} for x in splits}


def _labels(path: str, role: str, labels: np.ndarray, count: int) -> np.ndarray:
    """Whole numbers or text, `[N]`, also from a column or from one-hot rows."""
    if labels.ndim == 2 and 1 in labels.shape:
        labels = labels.ravel()
    elif labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(1) == 1).all():
        labels = labels.argmax(1)
    if labels.shape != (count,):
        raise InputError(
            f"{path} has {count:,} inputs, and {role} of shape {labels.shape}. Each needs one."
        )
    if labels.dtype.kind in "SU":
        return np.strings.strip(
            np.strings.decode(labels, errors="replace") if labels.dtype.kind == "S" else labels
        )
    if labels.dtype.kind not in "biuf" or not (np.isfinite(labels) & (labels % 1 == 0)).all():
        raise InputError(f"{path} has {role} that are neither whole numbers nor text.")
    return labels.astype(np.int64)


def _compact(parts: list[np.ndarray], low: float, high: float) -> np.dtype:
    """A byte for pixels and spikes, however they were saved; else float32."""
    for dtype in (np.uint8, np.int8):
        limits = np.iinfo(dtype)
        if limits.min <= low and high <= limits.max:
            blocks = (block for x in parts for block in np.array_split(x, -(-x.size // 2**20)))
            whole = all(x.dtype.kind != "f" for x in parts) or all(
                (b == b.round()).all() for b in blocks
            )
            return np.dtype(dtype if whole else np.float32)
    return np.dtype(np.float32)


def shaped(x: np.ndarray, kind: str, path: str) -> np.ndarray:
    """Examples as a network takes that kind: `[N, F]`, `[N, T, F]`, `[N, H, W, C]`, or
    frames `[N, T, H, W, C]`."""
    if kind == "frames" and x.ndim in (4, 5):
        images = shaped(x.reshape(-1, *x.shape[2:]), "images", path)
        return images.reshape(*x.shape[:2], *images.shape[1:])
    if kind == "vectors":
        return x.reshape(len(x), -1)
    if kind == "series" and x.ndim > 1:
        return x.reshape(*x.shape[:2], -1)
    if kind != "images" or x.ndim not in (3, 4):
        raise InputError(f"data.kind is {kind}, but {path} has examples of shape {x.shape[1:]}.")
    if x.ndim == 4 and x.shape[1] <= 4 < x.shape[3]:  # Channels first, as PyTorch keeps them.
        return np.moveaxis(x, 1, 3)
    return x.reshape(*x.shape[:3], -1)
