"""Keeps glibc's `malloc` from costing XLA time and memory on the CPU.

While every core is busy, XLA's freed scratch buffers are fenced in by small cached objects, and are
not used again. A round of `shang` would fault in 3 GB of new pages.
"""

import ctypes
import functools
import os
import platform
import time
from typing import Any

VARIABLE = "GLIBC_TUNABLES"
# No caches of small objects, no memory handed back, and huge pages.
_SETTINGS = {"tcache_count": 0, "mxfast": 0, "mmap_max": 0, "trim_threshold": 2**48, "hugetlb": 1}
TUNABLES = ":".join(f"glibc.malloc.{name}={value}" for name, value in _SETTINGS.items())
_SECONDS_BETWEEN_TRIMS = 2.0
_POLL_S = 0.01


@functools.cache
def _on_glibc() -> bool:
    return platform.libc_ver()[0] == "glibc"


def tuning() -> dict[str, str]:
    """What to add to a new process's environment, since glibc reads it only at the start.

    It is empty if the variable is set already, whether by the user or by jswarm.
    """
    return {VARIABLE: TUNABLES} if VARIABLE not in os.environ and _on_glibc() else {}


class Trimmer:
    """In a process that is not tuned, hands the heap's holes back to the system now and then."""

    def __init__(self) -> None:
        self._needed = os.environ.get(VARIABLE) != TUNABLES and _on_glibc()
        self._trimmed_at, self._rounds_are_long = time.monotonic(), True

    def wait_for(self, result: Any) -> None:
        """Waits for a round's array. A long round is watched, so that it is trimmed meanwhile."""
        began = time.monotonic()
        while self._needed and self._rounds_are_long and not result.is_ready():
            time.sleep(_POLL_S)
            self._trim_if_due()
        result.block_until_ready()
        self._rounds_are_long = time.monotonic() - began > _SECONDS_BETWEEN_TRIMS
        self._trim_if_due()

    def _trim_if_due(self) -> None:
        if self._needed and time.monotonic() - self._trimmed_at > _SECONDS_BETWEEN_TRIMS:
            ctypes.CDLL(None).malloc_trim(0)
            self._trimmed_at = time.monotonic()
