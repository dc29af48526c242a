"""Events as frames of counts, which are worked out once and then mapped from a cache."""

import contextlib
import hashlib
import logging
import math
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from jswarm.core.errors import InputError
from jswarm.core.files import atomic_write, make_folder, stamp
from jswarm.data.download import cache_folder

MAX_BYTES = 2**37
"""Of a data set's frames, on disk."""

_VERSION = 1  # Part of each cache's name: raise it when a reader or `count_events` changes.
_log = logging.getLogger(__name__)


def count_events(
    share: np.ndarray, place: tuple[np.ndarray, ...], shape: tuple[int, ...]
) -> np.ndarray:
    """How many events fall in each step and place, up to 255, as bytes of `shape` `[T, ...]`.

    Args:
        share: Each event's time, as a share of the duration. Those from 1 on are left out.
        place: Its index along each further axis. A ValueError says that one is out of range.
        shape: Of the result.

    >>> count_events(np.array([0.1, 0.4, 0.5, 1.0]), (np.array([1, 1, 0, 0]),), (2, 2)).tolist()
    [[0, 2], [1, 0]]
    """
    if not (share >= 0).all():
        raise ValueError("an event has no valid time")
    kept = share < 1
    indices = [(share[kept] * shape[0]).astype(int), *(axis[kept].astype(int) for axis in place)]
    counts = np.bincount(np.ravel_multi_index(indices, shape), minlength=math.prod(shape))
    return np.minimum(counts, 255).astype(np.uint8).reshape(shape)


def cached_frames(
    settings: object, files: Iterable[Path], shape: tuple[int, ...], frames: Iterable[np.ndarray]
) -> np.ndarray:
    """An array `[N, T, ...]` that is mapped from disk, so that it may be larger than the memory.

    `frames` yields its rows, and is used only if the settings or the files have changed.
    """
    if math.prod(shape) > MAX_BYTES:
        raise InputError(
            f"The frames would take {math.prod(shape) / 2**30:,.0f} GiB, and the limit is "
            f"{MAX_BYTES // 2**30}. Set a smaller data.steps."
        )
    described = ascii([settings, shape, *((str(file), stamp(file)) for file in files)])
    name = f"events-{_VERSION}-{hashlib.sha256(described.encode()).hexdigest()[:24]}.npy"
    path = cache_folder() / name
    with contextlib.suppress(OSError, EOFError, ValueError):
        return np.asarray(np.load(path, mmap_mode="r"))
    _log.info(f"Binning {shape[0]:,} recordings into {path.parent}, once.")
    make_folder(path.parent)
    with atomic_write(path) as file:
        header = {"descr": "|u1", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        file.writelines(frame.tobytes() for frame in frames)
    return np.asarray(np.load(path, mmap_mode="r"))


@contextlib.contextmanager
def naming(path: Path) -> Iterator[None]:
    """Whatever goes wrong in reading a file, as an error that names it."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        reason = getattr(error, "strerror", None) or f"it is damaged or cut off ({error})"
        raise InputError(f"Cannot read {path}: {reason}.") from error
