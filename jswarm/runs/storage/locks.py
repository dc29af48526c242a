"""Locks on folders, which die with their process."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import filelock

from jswarm.core.errors import InputError, WriteError


class BusyError(InputError):
    """Another process has the folder."""


@contextlib.contextmanager
def locked(folder: Path, wait_s: float = 0.1) -> Iterator[None]:
    """Makes a folder and holds it. The default wait only outlasts a glance by `is_locked`."""
    lock = filelock.FileLock(folder / ".lock", timeout=wait_s)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(poll_interval=0.02)
    except filelock.Timeout:
        raise BusyError(f"Another process is running in {folder}.") from None
    except OSError as error:
        raise WriteError(f"Cannot write to the folder {folder}: {error.strerror}.") from error
    try:
        yield
    finally:
        lock.release()


def is_locked(folder: Path) -> bool:
    try:
        with filelock.FileLock(folder / ".lock", blocking=False):
            return False
    except OSError as error:
        return isinstance(error, filelock.Timeout)
