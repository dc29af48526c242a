"""CIFAR-10 and CIFAR-100 (Krizhevsky 2009), from their binary files."""

import hashlib
import logging
import re
import tarfile
import zlib
from pathlib import Path
from typing import ClassVar

import numpy as np

from jswarm.core.component import component
from jswarm.core.errors import InputError
from jswarm.core.fields import Names, field
from jswarm.data.dataset import Dataset, Normalize, Split
from jswarm.data.download import cache_folder, download
from jswarm.data.mnist import Shuffled

_PIXELS = 3 * 32 * 32
_MAX_BYTES = 2**28
_SHA1 = {
    "data_batch_1.bin": "aadd24acce27caa71bf4b10992e9e7b2d74c2540",
    "data_batch_2.bin": "c0ba65cce70568cd57b4e03e9ac8d2a5367c1795",
    "data_batch_3.bin": "1dd00a74ab1d17a6e7d73e185b69dbf31242f295",
    "data_batch_4.bin": "aab85764eb3584312d3c7f65fd2fd016e36a258e",
    "data_batch_5.bin": "26e2849e66a845b7f1e4614ae70f4889ae604628",
    "test_batch.bin": "67eb016db431130d61cd03c7ad570b013799c88c",
}
_CIFAR10_CLASSES = "airplane automobile bird cat deer dog frog horse ship truck"
_log = logging.getLogger(__name__)


@component
class _Cifar(Shuffled):
    path: str | None = field(
        None, "The binary version's folder or .tar.gz; it is downloaded unless set"
    )
    url: str = ""

    title: ClassVar[str]
    files: ClassVar[tuple[str, str]]  # patterns for the training and the test files
    label_bytes: ClassVar[int]

    def read(self, label_byte: int, classes: int, pixels: Normalize, names: Names = ()) -> Dataset:
        origin = self._origin()
        train, test = (
            _joined([self._split(origin / n, x, label_byte, classes) for n, x in files.items()])
            for files in self._contents(origin)
        )
        if (sizes := (len(train.labels), len(test.labels))) != (50_000, 10_000):
            counts = "{:,} training and {:,} test images".format(*sizes)
            _log.warning(f"{origin} has {counts}; all of {self.title} is 50,000 and 10,000.")
        return self.as_published(train, test, pixels, classes, names)

    def _origin(self) -> Path:
        if self.path is not None:
            return Path(self.path).expanduser()
        archive = cache_folder() / f"{self.title.lower()}-binary.tar.gz"
        if not archive.exists():
            download(self.url, archive, _MAX_BYTES, lambda path: self._contents(path, self.url))
        return archive

    def _contents(self, origin: Path, name: object = None) -> list[dict[str, bytes]]:
        """The training files and the test files, each by name."""
        wanted = re.compile("|".join(self.files), re.IGNORECASE)
        try:
            found = (_in_folder if origin.is_dir() else _in_archive)(origin, wanted)
        except (EOFError, tarfile.TarError, zlib.error) as error:
            raise InputError(f"Cannot read {name or origin}: it is damaged or cut off.") from error
        except OSError as error:
            raise InputError(f"Cannot read {name or origin}: {error.strerror or error}.") from error
        splits = [
            {key: found[key] for key in sorted(found, key=str.lower) if re.fullmatch(x, key, re.I)}
            for x in self.files
        ]
        if not all(splits):
            raise InputError(
                f"{name or origin} lacks the training or the test files of {self.title}'s binary "
                "version, which end in .bin. The Python version is pickled, and is never read."
            )
        return splits

    def _split(self, path: Path, content: bytes, label_byte: int, classes: int) -> Split:
        width = self.label_bytes + _PIXELS
        if not content or len(content) % width:
            raise InputError(f"Cannot read {path}: it is cut off, or is not of {self.title}.")
        records = np.frombuffer(content, np.uint8).reshape(-1, width)
        published = _SHA1.get(path.name.lower()) if len(records) == 10_000 else None
        differs = published and hashlib.sha1(content).hexdigest() != published
        if differs or records[:, label_byte].max() >= classes:
            raise InputError(f"Cannot read {path}: it is damaged, or is not of {self.title}.")
        images = records[:, self.label_bytes :].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
        return Split(images, records[:, label_byte].astype(np.int32))


@component
class Cifar10(_Cifar):
    """50,000 training and 10,000 test photographs of 32x32 pixels, in ten classes.

    Krizhevsky (2009). Whichever of the five training batches are there are used.
    """

    url: str = field(
        "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz", "Where to download from"
    )

    title: ClassVar[str] = "CIFAR-10"
    files: ClassVar[tuple[str, str]] = r"data_batch_\d\.bin", r"test_batch\.bin"
    label_bytes: ClassVar[int] = 1

    def load(self) -> Dataset:
        pixels = Normalize(0.4734 * 255, 0.2516 * 255)
        return self.read(0, 10, pixels, tuple(_CIFAR10_CLASSES.split()))


@component
class Cifar100(_Cifar):
    """50,000 training and 10,000 test photographs of 32x32 pixels, in 100 classes.

    Krizhevsky (2009). The classes fall into 20 coarse ones.
    """

    url: str = field(
        "https://www.cs.toronto.edu/~kriz/cifar-100-binary.tar.gz", "Where to download from"
    )
    labels: str = field("fine", "The 100 classes, or the 20", options=("fine", "coarse"))

    title: ClassVar[str] = "CIFAR-100"
    files: ClassVar[tuple[str, str]] = r"train\.bin", r"test\.bin"
    label_bytes: ClassVar[int] = 2

    def load(self) -> Dataset:
        label_byte, classes = (1, 100) if self.labels == "fine" else (0, 20)
        return self.read(label_byte, classes, Normalize(0.478 * 255, 0.268 * 255))


def _in_folder(folder: Path, wanted: re.Pattern[str]) -> dict[str, bytes]:
    """The files there, or in the folder that unpacking made inside it."""
    paths = [
        path for path in (*folder.glob("*"), *folder.glob("*/*")) if wanted.fullmatch(path.name)
    ]
    if len({path.parent for path in paths}) > 1:
        raise InputError(f"{folder} holds several copies of the data: set data.path to one.")
    if large := [path for path in paths if path.stat().st_size > _MAX_BYTES]:
        raise InputError(f"{large[0]} is too large to be a file of CIFAR.")
    return {path.name: path.read_bytes() for path in paths}


def _in_archive(path: Path, wanted: re.Pattern[str]) -> dict[str, bytes]:
    found = {}
    with tarfile.open(path) as archive:
        for member in archive:
            name, fits = Path(member.name).name, member.isfile() and member.size <= _MAX_BYTES
            if wanted.fullmatch(name) and fits and (file := archive.extractfile(member)):
                found[name] = file.read()
        archive.fileobj.read(_MAX_BYTES)  # The checksum comes last.
    return found


def _joined(parts: list[Split]) -> Split:
    return Split(*(np.ascontiguousarray(np.concatenate(x)) for x in zip(*parts, strict=True)))
