"""The MNIST family, from a folder, a download or the package itself."""

import functools
import hashlib
import logging
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np

from jswarm.core.component import component
from jswarm.core.errors import InputError
from jswarm.core.fields import Names, field
from jswarm.data import idx
from jswarm.data.dataset import Dataset, Normalize, ShapedByContents, Split
from jswarm.data.download import cache_folder, download
from jswarm.data.idx_folder import FILES, Idx, find_files, paired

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
class Shuffled(ShapedByContents):
    """A base for published sets that are shuffled. By custom, their last examples are held out."""

    validation: int = field(0, "Training examples held out, from the end, to tune on", low=0)

    def as_published(
        self,
        train: Split,
        test: Split,
        pixels: Normalize,
        classes: int = 10,
        class_names: Names = (),
    ) -> Dataset:
        kept = len(train.labels) - self.validation
        if kept < 1:
            raise InputError(f"data.validation must be below the {len(train.labels):,} examples.")
        held_out = Split(train.inputs[kept:], train.labels[kept:]) if self.validation else None
        train = Split(train.inputs[:kept], train.labels[:kept])
        return Dataset(train, test, classes, pixels, held_out, class_names)


@component
class FashionMnistSample(Shuffled):
    """4,000 training and 1,000 test images of Fashion-MNIST, shipped in the package.

    They are the first 400 and 100 of each class, so nothing needs downloading. arXiv:1708.07747.
    """

    def load(self) -> Dataset:
        paths = find_files(SAMPLE_FOLDER)
        return self.as_published(*paired(paths, [*map(idx.read, paths)]), FASHION_MNIST.pixels)


@component
class _PublishedSource(Shuffled):
    path: str | None = field(None, "Folder with the four IDX files; they are downloaded unless set")
    url: str = ""

    published: ClassVar[Published]
    installed: ClassVar[Path | None] = None

    def load(self) -> Dataset:
        paths = find_files(self._folder(), self.published.title)
        arrays = [self._read(name, path) for name, path in zip(FILES, paths, strict=True)]
        splits, pixels = paired(paths, arrays), self.published.pixels
        if [array.shape for array in arrays] == list(FILES.values()):
            return self.as_published(*splits, pixels)
        own = Idx(path=str(paths[0].parent), validation=self.validation, private=self.private)
        return own.assemble(splits, pixels)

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
    """Handwritten digits (LeCun, Cortes and Burges).

    60,000 training and 10,000 test images of 28x28 pixels. doi:10.1109/5.726791.
    """

    url: str = field("https://ossci-datasets.s3.amazonaws.com/mnist/", "Where to download from")

    published: ClassVar[Published] = MNIST


@component
class FashionMnist(_PublishedSource):
    """Clothes (Xiao, Rasul and Vollgraf 2017). Debian's copy is used if it is installed.

    60,000 training and 10,000 test images of 28x28 pixels, in ten classes. arXiv:1708.07747.
    """

    url: str = field(
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/", "Where to download from"
    )

    published: ClassVar[Published] = FASHION_MNIST
    installed: ClassVar[Path | None] = DEBIAN_FOLDER
