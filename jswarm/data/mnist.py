"""The MNIST family, from a folder, a download or the package itself."""

import functools
import hashlib
import logging
import re
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np

from jswarm.core.component import component
from jswarm.core.errors import InputError
from jswarm.core.fields import field
from jswarm.data import idx
from jswarm.data.dataset import Dataset, Normalize, ShapedByContents, Split
from jswarm.data.download import cache_folder, download
from jswarm.data.splitting import untested_class

FILES = {
    "train-images-idx3-ubyte": (60000, 28, 28),
    "train-labels-idx1-ubyte": (60000,),
    "t10k-images-idx3-ubyte": (10000, 28, 28),
    "t10k-labels-idx1-ubyte": (10000,),
}
"""Each file's name, and its shape as published."""

SAMPLE_FOLDER = Path(__file__).parent / "fashion_mnist_sample"
DEBIAN_FOLDER = Path("/usr/share/datasets/fashion-mnist")

_MAX_DOWNLOAD_BYTES = 2**26


class Published(NamedTuple):
    title: str
    pixels: Normalize
    sha256: tuple[str, ...]  # of each of `FILES`, unpacked, since mirrors pack them differently


MNIST = Published(
    "MNIST",
    Normalize(0.1307 * 255, 0.3081 * 255),
    (
        "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
        "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
        "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
        "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
    ),
)
FASHION_MNIST = Published(
    "Fashion-MNIST",
    Normalize(0.2860 * 255, 0.3530 * 255),
    (
        "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
        "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
        "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
        "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34",
    ),
)


@component
class _IdxSource(ShapedByContents):
    validation: int = field(0, "Training examples held out, from the end, to tune on", low=0)

    def _assemble(self, paths: list[Path], arrays: list[np.ndarray], pixels: Normalize) -> Dataset:
        for path, array, shape in zip(paths, arrays, FILES.values(), strict=True):
            if array.ndim != len(shape):
                raise InputError(f"{path} has {array.ndim} dimensions, not {len(shape)}.")
        for i in (0, 2):
            if len(arrays[i]) != len(arrays[i + 1]) or not len(arrays[i]):
                raise InputError(
                    f"{paths[i]} holds {len(arrays[i]):,} images, and {paths[i + 1].name} "
                    f"{len(arrays[i + 1]):,} labels."
                )
        train, test = (Split(arrays[i][..., None], arrays[i + 1]) for i in (0, 2))
        kept = len(train.labels) - self.validation
        if kept < 1:
            raise InputError(f"data.validation must be below the {len(train.labels):,} examples.")
        held_out = Split(train.inputs[kept:], train.labels[kept:]) if self.validation else None
        classes = int(max(train.labels.max(), test.labels.max())) + 1
        if self.private and classes > test.labels.max() + 1:
            raise untested_class(paths[3], classes - 1)
        train = Split(train.inputs[:kept], train.labels[:kept])
        return Dataset(train, test, classes, pixels, held_out)


@component
class FashionMnistSample(_IdxSource):
    """4,000 training and 1,000 test images of Fashion-MNIST, shipped in the package."""

    def load(self) -> Dataset:
        paths = _find_files(SAMPLE_FOLDER)
        return self._assemble(paths, [idx.read(path) for path in paths], FASHION_MNIST.pixels)


@component
class Idx(_IdxSource):
    """Any other set in MNIST's format and with its file names, such as KMNIST."""

    path: str = field(".", "Folder with the four IDX files, packed or not")

    def load(self) -> Dataset:
        paths = _find_files(Path(self.path).expanduser())
        return self._assemble(paths, [idx.read(path) for path in paths], Normalize(127.5, 127.5))


@component
class _PublishedSource(_IdxSource):
    path: str | None = field(None, "Folder with the four IDX files; they are downloaded unless set")
    url: str = ""

    published: ClassVar[Published]
    installed: ClassVar[Path | None] = None

    def load(self) -> Dataset:
        paths = _find_files(self._folder(), self.published.title)
        arrays = [self._read(name, path) for name, path in zip(FILES, paths, strict=True)]
        return self._assemble(paths, arrays, self.published.pixels)

    def _folder(self) -> Path:
        if self.path is not None:
            return Path(self.path).expanduser()
        if self.installed and self.installed.is_dir():
            return self.installed
        folder = cache_folder() / self.published.title
        for name in FILES:
            url, target = f"{self.url.rstrip('/')}/{name}.gz", folder / f"{name}.gz"
            if not target.exists():
                check = functools.partial(self._read, name, url=url)
                download(url, target, _MAX_DOWNLOAD_BYTES, check)
        return folder

    def _read(self, name: str, path: Path, url: str | None = None) -> np.ndarray:
        """Reads a file, and holds it to the published one unless it is plainly the user's own."""
        array = idx.read(path, url)
        digest = hashlib.sha256(idx.header(array) + array.tobytes()).hexdigest()
        title = self.published.title
        if digest == self.published.sha256[list(FILES).index(name)]:
            return array
        for other in (MNIST, FASHION_MNIST):
            if other is not self.published and digest in other.sha256:
                raise InputError(f"{url or path} belongs to {other.title}, not to {title}.")
        if url or array.shape == FILES[name]:
            raise InputError(
                f"{url or path} differs from {title} as published: it is damaged, or of another "
                "set, for which data.name=idx is meant."
            )
        logging.getLogger(__name__).warning("%s is not the size that %s publishes.", path, title)
        return array


@component
class Mnist(_PublishedSource):
    """Handwritten digits (LeCun, Cortes and Burges)."""

    url: str = field("https://ossci-datasets.s3.amazonaws.com/mnist/", "Where to download from")

    published: ClassVar[Published] = MNIST


@component
class FashionMnist(_PublishedSource):
    """Clothes (Xiao, Rasul and Vollgraf 2017). Debian's copy is used if it is installed."""

    url: str = field(
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/", "Where to download from"
    )

    published: ClassVar[Published] = FASHION_MNIST
    installed: ClassVar[Path | None] = DEBIAN_FOLDER


def _letters(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower()).removesuffix("gz")


def _find_files(root: Path, title: str = "") -> list[Path]:
    """The four files, in `root` or where torchvision or an unpacked archive puts them below it."""
    wanted = [_letters(name) for name in FILES]
    passable = {"raw", _letters(title), *wanted}

    def search(folder: Path, depth: int) -> dict[str, Path]:
        entries = sorted(folder.iterdir())
        found: dict[str, Path] = {}
        for entry in entries:
            if depth and entry.is_dir() and _letters(entry.name) in passable:
                found |= search(entry, depth - 1)
        files = [entry for entry in entries if not entry.name.startswith(".") and entry.is_file()]
        return found | {_letters(entry.name): entry for entry in files}

    try:
        found = search(root, depth=3)
    except OSError as error:
        raise InputError(f"Cannot read the data folder {root}: {error.strerror}.") from error
    if missing := [name for name in FILES if _letters(name) not in found]:
        raise InputError(
            f"The data folder {root} lacks {', '.join(missing)} (with or without .gz)."
        )
    return [found[name] for name in wanted]
