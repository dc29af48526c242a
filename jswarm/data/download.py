"""Checked downloads into a cache."""

import http.client
import logging
import os
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path

import platformdirs

from jswarm.core.errors import InputError
from jswarm.core.files import atomic_write

_TIMEOUT_S = 30
_BLOCK_BYTES = 2**20


def cache_folder() -> Path:
    """`$JSWARM_CACHE`, or else the user's usual cache folder."""
    return Path(os.environ.get("JSWARM_CACHE") or platformdirs.user_cache_dir("jswarm"))


def download(url: str, target: Path, max_bytes: int, check: Callable[[Path], object]) -> None:
    """Fetches a file, which appears at `target` only if `check` on it raises nothing."""
    logging.getLogger(__name__).info("Downloading %s", url)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot write to {target.parent}; set JSWARM_CACHE to another."
        ) from error
    with atomic_write(target) as file:
        file.writelines(_fetch(url, max_bytes))
        file.flush()
        check(Path(file.name))


def _fetch(url: str, max_bytes: int) -> Iterator[bytes]:
    try:
        with urllib.request.urlopen(url, timeout=_TIMEOUT_S) as response:
            while block := response.read(min(max_bytes, _BLOCK_BYTES)):
                max_bytes -= len(block)
                yield block
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise InputError(
            f"Cannot download {url}: {getattr(error, 'reason', error)}. Set data.path to a folder "
            "that holds the files, or data.url to a mirror."
        ) from error
