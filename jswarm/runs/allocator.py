"""Two habits of glibc's `malloc` that cost XLA time and memory on the CPU."""

import contextlib
import ctypes
import platform
import threading
from collections.abc import Iterator

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
_SECONDS_BETWEEN_TRIMS = 2.0


def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def keep_freed_memory() -> None:
    """Reuses a round's buffers, where each round would fault in new pages.

    That holds for the whole process, so it is only for those that jswarm itself starts.
    """
    if libc := _glibc():
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, -1)


@contextlib.contextmanager
def trimming() -> Iterator[None]:
    """Hands the heap's holes back to the system now and then.

    While every core is busy, XLA's freed scratch buffers are fenced in by small objects and are not
    used again. A round of `shang` would leave 3 GB of them.
    """
    libc, done = _glibc(), threading.Event()

    def trim() -> None:
        while libc and not done.wait(_SECONDS_BETWEEN_TRIMS):
            libc.malloc_trim(0)

    threading.Thread(target=trim, daemon=True).start()
    try:
        yield
    finally:
        done.set()
