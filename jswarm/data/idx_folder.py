"""A folder of IDX files with MNIST's names, or with a prefix before those, as EMNIST has."""

import re
from pathlib import Path

import numpy as np

from jswarm.core.component import component, replace
from jswarm.core.errors import InputError, suggest
from jswarm.core.fields import field
from jswarm.data import idx
from jswarm.data.dataset import Dataset, Normalize, Split
from jswarm.data.splitting import OwnData

FILES = {
    "train-images-idx3-ubyte": (60000, 28, 28),
    "train-labels-idx1-ubyte": (60000,),
    "t10k-images-idx3-ubyte": (10000, 28, 28),
    "t10k-labels-idx1-ubyte": (10000,),
}
"""Each file's name, and its shape in MNIST."""

_NAME = re.compile(r"(.*?)(train|t10k|test)(images|labels)(?:idx\d)?ubyte")


@component
class Idx(OwnData):
    """Any other set in MNIST's format, such as KMNIST or EMNIST.

    Labels are renumbered from 0, and pixels are normalised to [-1, 1].
    """

    path: str = field(".", "Folder with the four IDX files, packed or not")
    prefix: str | None = field(None, "What their names start with, if there are several sets")

    def load(self) -> Dataset:
        paths = find_files(Path(self.path).expanduser(), prefix=self.prefix)
        return self.assemble(paired(paths, [*map(idx.read, paths)]), Normalize(127.5, 127.5))

    def assemble(self, splits: tuple[Split, Split], pixels: Normalize) -> Dataset:
        """From the files' training and test splits."""
        inputs, labels = (np.concatenate(arrays) for arrays in zip(*splits, strict=True))
        names = np.repeat(["train", "test"], [len(split.labels) for split in splits])
        arrangement = self.arrange(labels, names, [str(i) for i in range(len(names))])
        dataset = arrangement.dataset(inputs[arrangement.order], pixels)
        # Labels stay bytes, by which stored runs know the data.
        narrow = {
            name: split._replace(labels=split.labels.astype(np.uint8))
            for name, split in vars(dataset).items()
            if isinstance(split, Split)
        }
        return replace(dataset, narrow)


def paired(paths: list[Path], arrays: list[np.ndarray]) -> tuple[Split, Split]:
    """The four files' arrays as the training and test splits."""
    for path, array, shape in zip(paths, arrays, FILES.values(), strict=True):
        if array.ndim != len(shape):
            raise InputError(f"{path} has {array.ndim} dimensions, not {len(shape)}.")
    for i in (0, 2):
        if len(arrays[i]) != len(arrays[i + 1]) or not len(arrays[i]):
            raise InputError(
                f"{paths[i]} holds {len(arrays[i]):,} images, and {paths[i + 1].name} "
                f"{len(arrays[i + 1]):,} labels."
            )
    if arrays[0].shape[1:] != arrays[2].shape[1:]:
        raise InputError(f"{paths[0]} and {paths[2].name} hold images of different sizes.")
    return Split(arrays[0][..., None], arrays[1]), Split(arrays[2][..., None], arrays[3])


def find_files(root: Path, title: str = "", prefix: str | None = "") -> list[Path]:
    """The four files, in `root` or where torchvision or an unpacked archive puts them below it.

    If `prefix` is None, they may have any, provided that it is the only one.
    """
    found: dict[str, dict[str, Path]] = {}

    def search(folder: Path, depth: int) -> None:
        # Files come last, so that they take the place of any further down.
        for entry in sorted(folder.iterdir(), key=lambda entry: (entry.is_file(), entry)):
            name = _NAME.fullmatch(letters := _letters(entry.name))
            if entry.is_dir() and depth and (name or letters in ("raw", "gzip", _letters(title))):
                search(entry, depth - 1)
            elif entry.is_file() and name and not entry.name.startswith("."):
                split = "train" if name[2] == "train" else "t10k"
                found.setdefault(name[1], {})[f"{split}-{name[3]}"] = entry

    try:
        search(root, depth=3)
    except OSError as error:
        raise InputError(f"Cannot read the data folder {root}: {error.strerror}.") from error
    if prefix is None:
        prefix = "" if "" in found or len(found) != 1 else min(found)
    files = found.get(_letters(prefix), {})
    if found and not files and not title:
        raise InputError(f"{root} needs a data.prefix of its own. {suggest(prefix, found)}")
    if missing := [name for name in FILES if name.partition("-idx")[0] not in files]:
        raise InputError(
            f"The data folder {root} lacks {', '.join(missing)} (with or without .gz)."
        )
    return [files[name.partition("-idx")[0]] for name in FILES]


def _letters(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower().removesuffix(".gz"))
