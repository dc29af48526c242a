"""A folder of images, as people keep them."""

import collections
import itertools
import logging
import math

import numpy as np
from PIL import Image

from jswarm.core.component import component
from jswarm.core.errors import InputError
from jswarm.core.fields import Widths, field
from jswarm.data.dataset import Dataset, Normalize, Window
from jswarm.data.folders import Folder
from jswarm.data.image_files import Header, read_header, read_images
from jswarm.data.splitting import check_size

SUFFIXES = {".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm"}
SUFFIXES |= {".tif", ".tiff", ".webp"}
PIXELS = Normalize(127.5, 63.75)

_MAX_SIDE = 64
_PRIVATE_SIZE = 32, 32
# Of all pixels, cut off at each end of a window, so that a few dead or hot ones don't set it.
_OUTLIERS = 0.001
_SAMPLED_PIXELS = 2**22
_log = logging.getLogger(__name__)


@component
class ImageFolder(Folder):
    """Your own images, in a subfolder for each class.

    Each is turned upright, scaled to cover `size`, and cropped to its middle. Pixels are normalised
    to [-2, 2]. Images of over 8 bits, such as thermal ones, keep their levels.
    """

    size: Widths | None = field(
        None,
        f"A side, or height and width; the commonest size, within {_MAX_SIDE}, unless set",
        low=1,
        high=4096,
    )
    color: str = field("auto", "auto is grey if every image is", options=("auto", "grey", "rgb"))
    black: float | None = field(None, "The lowest value in images of over 8 bits; found unless set")
    white: float | None = field(None, "... and the highest")

    def validate(self) -> None:
        super().validate()
        if self.size is not None and len(self.size) not in (1, 2):
            raise InputError(f"size must be a side, or a height and a width; got {self.size}.")

    def load(self) -> Dataset:
        paths, arrangement = self.list_examples(SUFFIXES)
        advice = "Set a smaller data.size."
        if self.size:  # Before any file is opened.
            check_size(self.path, len(paths) * self.size[0] * self.size[-1], advice)
        headers = list(map(read_header, paths))
        shape, dtype = self._form(list(itertools.compress(headers, arrangement.telling)))
        check_size(self.path, len(paths) * math.prod(shape) * dtype.itemsize, advice)
        if self.private and dtype == np.uint8 and all(x.dtype != "uint8" for x in headers):
            raise InputError(
                f"{self.path} has images of over 8 bits. Under privacy, their range must come from "
                "a test folder, or from data.black and data.white."
            )

        if resized := sum(header.size != shape[:2] for header in headers):
            _log.info(
                f"Scaling {resized:,} images to {shape[0]}x{shape[1]}, cropped to their middles."
            )
        images = read_images([paths[i] for i in arrangement.order], shape, dtype)
        if dtype != np.uint8:
            window = self._window(images, arrangement.telling[arrangement.order])
            return arrangement.dataset(images, window)
        target = "L" if shape[2] == 1 else "RGB"
        modes = collections.Counter(header.mode for header in headers if header.mode != target)
        if others := ", ".join(f"{count:,} {mode}" for mode, count in modes.items()):
            _log.info(f"Converting to {target}, with white behind any transparency: {others}.")
        return arrangement.dataset(images, PIXELS)

    def _form(self, headers: list[Header]) -> tuple[tuple[int, int, int], np.dtype]:
        """The shape and type to store: from the settings, and otherwise from those headers."""
        if not headers and (self.size is None or self.color == "auto"):
            _log.warning(
                "Under privacy, and with no test folder to go by, images are 32x32 and RGB unless "
                "data.size and data.color say otherwise."
            )
        has_window = None not in (self.black, self.white)
        assumed = Header(_PRIVATE_SIZE, "RGB", "float32" if has_window else "uint8")
        sizes, modes, dtypes = zip(*headers or [assumed], strict=True)
        size = self.size or _shrunk(*collections.Counter(sizes).most_common(1)[0][0])
        grey = all(Image.getmodebase(mode) == "L" and mode[0] != "P" for mode in set(modes))
        channels = 1 if self.color == "grey" or (self.color == "auto" and grey) else 3
        dtype = np.dtype("uint8") if "uint8" in dtypes else np.result_type(*set(dtypes))
        if dtype == np.uint8 and (self.black, self.white) != (None, None):
            raise InputError("data.black and data.white are for images that all have over 8 bits.")
        return (size[0], size[-1], channels), dtype

    def _window(self, images: np.ndarray, telling: np.ndarray) -> Window:
        """One for all images, so that a warm scene stays brighter than a cold one."""
        black, white = self.black, self.white
        if black is None or white is None:
            (rows,) = np.nonzero(telling)
            sample = images[rows[:: len(rows) * images[0].size // _SAMPLED_PIXELS + 1]]
            found = np.quantile(sample, [_OUTLIERS, 1 - _OUTLIERS])
            low, high = found if found[0] < found[1] else (sample.min(), sample.max())
            black, white = low if black is None else black, high if white is None else white
        if not black < white:
            raise InputError(f"data.black, {black:g}, must be below data.white, {white:g}.")
        _log.info(f"Keeping all the images' bits, with {black:g} as black and {white:g} as white.")
        return Window(black, white)


def _shrunk(height: int, width: int) -> tuple[int, int]:
    scale = min(_MAX_SIDE / max(height, width), 1)
    return max(round(height * scale), 1), max(round(width * scale), 1)
