"""A folder of images, as people keep them."""

import collections
import concurrent.futures
import contextlib
import itertools
import logging
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from jswarm.core.component import component
from jswarm.core.errors import InputError
from jswarm.core.fields import Widths, field
from jswarm.data.dataset import Dataset, Normalize
from jswarm.data.folders import list_examples
from jswarm.data.splitting import OwnData, check_size

SUFFIXES = {".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm"}
SUFFIXES |= {".tif", ".tiff", ".webp"}
PIXELS = Normalize(127.5, 63.75)

_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP")
_MAX_SIDE = 64
_PRIVATE_HEADER = (32, 32), "RGB"
_FILES_A_TASK = 64
_log = logging.getLogger(__name__)


@component
class ImageFolder(OwnData):
    """Your own images, in a subfolder for each class."""

    path: str = field("", "The folder")
    size: Widths | None = field(
        None,
        f"A side, or height and width; the commonest size, within {_MAX_SIDE}, unless set",
        low=1,
        high=4096,
    )
    color: str = field("auto", "auto is grey if every image is", options=("auto", "grey", "rgb"))

    def validate(self) -> None:
        super().validate()
        if self.size is not None and len(self.size) not in (1, 2):
            raise InputError(f"size must be a side, or a height and a width; got {self.size}.")

    def load(self) -> Dataset:
        listing = list_examples(Path(self.path).expanduser(), SUFFIXES)
        arrangement, count = self.arrange(*listing[1:]), len(listing.paths)
        advice = "Set a smaller data.size."
        if self.size:  # Before any file is opened.
            check_size(self.path, count * self.size[0] * self.size[-1], advice)
        headers = list(map(_header, listing.paths))
        sizes, modes = map(collections.Counter, zip(*headers, strict=True))
        shape = self._shape(list(itertools.compress(headers, arrangement.telling)))
        height, width, _ = shape
        check_size(self.path, count * math.prod(shape), advice)

        if resized := count - sizes[height, width]:
            _log.info(f"Scaling {resized:,} images to {height}x{width}, cropped to their middles.")
        target = "L" if shape[2] == 1 else "RGB"
        if others := ", ".join(f"{n:,} {mode}" for mode, n in modes.items() if mode != target):
            _log.info(f"Converting to {target}, with white behind any transparency: {others}.")
        return arrangement.dataset(
            read_images([listing.paths[i] for i in arrangement.order], shape), PIXELS
        )

    def _shape(self, headers: list[tuple[tuple[int, int], str]]) -> tuple[int, int, int]:
        """From the settings, and otherwise from those images' sizes and modes."""
        if not headers and (self.size is None or self.color == "auto"):
            _log.warning(
                "Under privacy, and with no test folder to go by, images are 32x32 and RGB unless "
                "data.size and data.color say otherwise."
            )
        sizes, modes = zip(*headers or [_PRIVATE_HEADER], strict=True)
        size = self.size or _shrunk(*collections.Counter(sizes).most_common(1)[0][0])
        grey = all(Image.getmodebase(mode) == "L" and mode[0] != "P" for mode in set(modes))
        return (
            size[0],
            size[-1],
            1 if self.color == "grey" or (self.color == "auto" and grey) else 3,
        )


def read_images(paths: Sequence[str | Path], shape: tuple[int, ...]) -> np.ndarray:
    """Images as uint8 `[N, H, W, C]`: upright, scaled to cover the shape, and cropped to it."""
    images = np.empty((len(paths), *shape), np.uint8)

    def read_some(start: int) -> None:
        for i in range(start, min(start + _FILES_A_TASK, len(paths))):
            with _opened(paths[i]) as image:
                images[i] = _pixels(image, shape)

    with concurrent.futures.ThreadPoolExecutor() as pool:
        list(pool.map(read_some, range(0, len(paths), _FILES_A_TASK)))
    return images


@contextlib.contextmanager
def _opened(path: str | Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path, formats=_FORMATS) as image:
            yield image
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        reason = "it is not an image" if isinstance(error, Image.UnidentifiedImageError) else error
        raise InputError(
            f"Cannot read {path}: {getattr(error, 'strerror', None) or reason}."
        ) from error


def _header(path: str) -> tuple[tuple[int, int], str]:
    with _opened(path) as image:
        return (image.height, image.width), image.mode


def _shrunk(height: int, width: int) -> tuple[int, int]:
    scale = min(_MAX_SIDE / max(height, width), 1)
    return max(round(height * scale), 1), max(round(width * scale), 1)


def _pixels(image: Image.Image, shape: tuple[int, ...]) -> np.ndarray:
    height, width, channels = shape
    image.draft(None, (2 * max(height, width),) * 2)  # A large JPEG decodes faster at a fraction.
    image = ImageOps.exif_transpose(image)
    if image.mode == "F":
        raise ValueError("its pixels are floating point, with no known range: use data.name=npz")
    if image.mode.startswith("I"):  # Pillow would clip 16 bits to 8, and not scale them.
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert("L" if channels == 1 else "RGB")
    if image.size != (width, height):
        image = ImageOps.fit(image, (width, height), Image.Resampling.BILINEAR)
    return np.asarray(image).reshape(shape)
