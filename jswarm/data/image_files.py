"""Decodes image files into arrays of one shape."""

import concurrent.futures
import contextlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from PIL import ExifTags, Image, ImageOps

from jswarm.core.errors import InputError

_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP")
_FILES_A_TASK = 64
_ON_ITS_SIDE = (5, 6, 7, 8)  # of EXIF's orientations
# Fewer 16-bit levels than this are under 16 in 8 bits.
_FEW_LEVELS = 4096
_OTHER_BYTE_ORDER = {"B": "L", "L": "B", "N": "B" if np.little_endian else "L"}


class Header(NamedTuple):
    size: tuple[int, int]  # height and width, once it is upright
    mode: str  # Pillow's
    dtype: str  # that holds its values


def read_header(path: str | Path) -> Header:
    with _opened(path) as image:
        # Pillow gives a TIFF's size upright, and would decode a PNG to look for its EXIF.
        turned = "exif" in image.info and image.format != "TIFF"
        turned = turned and image.getexif().get(ExifTags.Base.Orientation) in _ON_ITS_SIDE
        size = image.size if turned else (image.height, image.width)
        return Header(size, image.mode, _dtype(image))


def read_images(
    paths: Sequence[str | Path], shape: tuple[int, ...], dtype: DTypeLike = np.uint8
) -> np.ndarray:
    """Images as `[N, H, W, C]`: upright, scaled to cover the shape, and cropped to it.

    In any other type than uint8 they keep the values that their files hold, as thermal ones must.
    """
    images = np.empty((len(paths), *shape), dtype)

    def read_some(start: int) -> None:
        for i in range(start, min(start + _FILES_A_TASK, len(paths))):
            with _opened(paths[i]) as image:
                if images.dtype == np.uint8:
                    images[i] = _in_8_bits(image, shape)
                else:
                    values = _in_full_depth(image, shape)
                    images[i] = (
                        values if images.dtype.kind == "f" else values.clip(0, 65535).round()
                    )

    with concurrent.futures.ThreadPoolExecutor() as pool:
        list(pool.map(read_some, range(0, len(paths), _FILES_A_TASK)))
    return images


@contextlib.contextmanager
def _opened(path: str | Path) -> Iterator[Any]:
    try:
        with Image.open(path, formats=_FORMATS) as image:
            yield image
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        reason = "it is not an image" if isinstance(error, Image.UnidentifiedImageError) else error
        raise InputError(
            f"Cannot read {path}: {getattr(error, 'strerror', None) or reason}."
        ) from error


def _dtype(image: Any) -> str:
    if image.mode.startswith("I;16") or _has_16_bit_colour(image):
        return "uint16"
    return "float32" if image.mode in ("I", "F") else "uint8"


def _has_16_bit_colour(image: Any) -> bool:
    return image.format in ("PNG", "TIFF") and any(
        re.search("RGB[AX]?;16", str(tile.args)) for tile in image.tile
    )


def _in_8_bits(image: Any, shape: tuple[int, ...]) -> np.ndarray:
    image.draft(None, (2 * max(shape[:2]),) * 2)  # A large JPEG decodes faster at a fraction.
    if _dtype(image) != "uint8":
        values = _values(image)
        if image.mode == "F" or 0 < (np.ptp(values) or values.max()) < _FEW_LEVELS:
            raise ValueError("in 8 bits, as the other images have, it would lose its contrast")
        image = Image.fromarray((values.clip(0, 65535) // 256).astype(np.uint8))
    image = ImageOps.exif_transpose(image)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return _fitted(image.convert("L" if shape[2] == 1 else "RGB"), shape).reshape(shape)


def _in_full_depth(image: Any, shape: tuple[int, ...]) -> np.ndarray:
    if _dtype(image) == "uint8":
        raise ValueError("it has 8 bits, and so is on another scale than the other images")
    values = np.atleast_3d(_values(image)).astype(np.float32)
    if not np.isfinite(values).all():
        raise ValueError("it has pixels that are NaN or infinite")
    if values.shape[2] > shape[2]:
        values = values.mean(2, keepdims=True)
    bands = np.ascontiguousarray(np.moveaxis(values, 2, 0))
    return np.stack([_fitted(Image.fromarray(band), shape) for band in bands], 2)


def _values(image: Any) -> np.ndarray:
    """All the bits of an image that has more than 8, upright."""
    if not _has_16_bit_colour(image):
        return np.asarray(ImageOps.exif_transpose(image))
    # Pillow keeps each sample's high byte. Told the other byte order, it keeps the low one.
    with Image.open(image.filename) as again:
        again.tile = [tile._replace(args=_swapped(tile.args)) for tile in again.tile]
        high, low = (np.asarray(ImageOps.exif_transpose(x))[..., :3] for x in (image, again))
    return high.astype(np.uint16) << 8 | low


def _swapped(arguments: Any) -> Any:
    if isinstance(arguments, str):
        return arguments[:-1] + _OTHER_BYTE_ORDER[arguments[-1]]
    return _swapped(arguments[0]), *arguments[1:]


def _fitted(image: Image.Image, shape: tuple[int, ...]) -> np.ndarray:
    size = shape[1], shape[0]
    return np.asarray(
        image if image.size == size else ImageOps.fit(image, size, Image.Resampling.BILINEAR)
    )
