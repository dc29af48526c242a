"""The IDX format, in which MNIST and its relatives are published."""

import gzip
import math
import struct
import zlib
from pathlib import Path
from typing import IO

import numpy as np

from jswarm.core.errors import InputError

MAX_BYTES = 2**32

_UNSIGNED_BYTES = b"\0\0\x08"
_GZIP = b"\x1f\x8b"


def header(array: np.ndarray) -> bytes:
    """What stands before an array of bytes in its IDX file."""
    return _UNSIGNED_BYTES + struct.pack(f">B{array.ndim}I", array.ndim, *array.shape)


def read(path: Path, name: object = None) -> np.ndarray:
    """The array of bytes in an IDX file, packed or not. Errors call the file `name`, if given."""
    try:
        with path.open("rb") as file:
            # Browsers unpack a download and keep its ".gz", so the suffix can't be trusted.
            packed = file.peek(2)[:2] == _GZIP
            return _parse(gzip.GzipFile(fileobj=file) if packed else file)
    except EOFError, struct.error:
        problem = "it is cut off"
    except gzip.BadGzipFile, zlib.error:
        problem = "it is damaged"
    except OSError as error:
        problem = str(error.strerror)
    except ValueError as error:
        problem = str(error)
    raise InputError(f"Cannot read {name or path}: {problem}.")


def _parse(file: IO[bytes] | gzip.GzipFile) -> np.ndarray:
    magic, rank = struct.unpack(">3sB", file.read(4))
    if magic != _UNSIGNED_BYTES:
        raise ValueError("it is not an IDX file of unsigned bytes")
    shape = struct.unpack(f">{rank}I", file.read(4 * rank))
    size = math.prod(shape)
    if size > MAX_BYTES:
        raise ValueError(f"its header gives {size:,} bytes, and the limit is {MAX_BYTES:,}")
    body = file.read(size)
    if len(body) < size:
        raise EOFError
    if file.read(1):
        raise ValueError("it is longer than its header says")
    return np.frombuffer(body, np.uint8).reshape(shape)
