"""Keeps glibc's `malloc` from costing XLA time and memory on the CPU.

While every core is busy, XLA's freed scratch buffers are fenced in by small cached objects, and are
not used again. A round of `shang` would fault in 3 GB of new pages.
"""

import contextlib
import ctypes
import os
import platform
import threading
from collections.abc import Iterator

VARIABLE = "GLIBC_TUNABLES"
# No caches of small objects, no memory handed back, and huge pages.
_SETTINGS = {"tcache_count": 0, "mxfast": 0, "mmap_max": 0, "trim_threshold": 2**48, "hugetlb": 1}
TUNABLES = ":".join(f"glibc.malloc.{name}={value}" for name, value in _SETTINGS.items())
_SECONDS_BETWEEN_TRIMS = 2.0


def _on_glibc() -> bool:
    return platform.libc_ver()[0] == "glibc"


def tuning() -> dict[str, str]:
    """What to add to a new process's environment, since glibc reads it only at the start.

    It is empty if the variable is set already, whether by the user or by jswarm.
    """
    return {VARIABLE: TUNABLES} if VARIABLE not in os.environ and _on_glibc() else {}


@contextlib.contextmanager
def trimming() -> Iterator[None]:
    """In a process that is not tuned, hands the heap's holes back to the system now and then."""
    done = threading.Event()

    def trim() -> None:
        while not done.wait(_SECONDS_BETWEEN_TRIMS):
            ctypes.CDLL(None).malloc_trim(0)

    if os.environ.get(VARIABLE) != TUNABLES and _on_glibc():
        threading.Thread(target=trim, daemon=True).start()
    try:
        yield
    finally:
        done.set()
