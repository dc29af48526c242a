"""Files that appear whole or not at all."""

import contextlib
import os
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from jswarm.core.errors import InputError, InUseError, WriteError

PARTIAL = ".*.partial"
"""Matches the unfinished files that a killed process leaves behind."""


@contextlib.contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Opens a file that takes the place of `path` once the block ends without an error."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        _replace(partial, path)
    except OSError as error:
        raise WriteError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def _replace(partial: Path, path: Path) -> None:
    """Windows refuses while the file is open. A virus scanner or `status` lets go in a moment."""
    for pause_s in (0, 0.02, 0.1, 0.4):
        time.sleep(pause_s)
        with contextlib.suppress(PermissionError):
            partial.replace(path)
            return
    raise InUseError(f"Cannot replace {path}. Close it in any program that has it open.")


def write_text(path: Path, text: str) -> None:
    """Writes UTF-8 text atomically, unless the file holds it already."""
    with contextlib.suppress(OSError):
        if path.read_bytes() == text.encode():
            return
    with atomic_write(path) as file:
        file.write(text.encode())


def make_folder(path: Path) -> None:
    """Makes a folder and its parents, unless it is there."""
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise WriteError(f"Cannot write to the folder {path}: {error.strerror}.") from error


def stamp(path: Path) -> tuple[object, ...]:
    """Changes whenever the file does."""
    try:
        info = path.stat()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    return info.st_size, info.st_mtime_ns, info.st_ctime_ns
