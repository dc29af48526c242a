"""Checked downloads into a cache."""

import http.client
import logging
import os
import urllib.request
from collections.abc import Callable
from pathlib import Path

import platformdirs

from jswarm.core.errors import InputError
from jswarm.core.files import atomic_write

_TIMEOUT_S = 30


def cache_folder() -> Path:
    """`$JSWARM_CACHE`, or else the user's usual cache folder."""
    return Path(os.environ.get("JSWARM_CACHE") or platformdirs.user_cache_dir("jswarm"))


def download(url: str, target: Path, max_bytes: int, check: Callable[[Path], object]) -> None:
    """Fetches a file, which appears at `target` only if `check` on it raises nothing."""
    logging.getLogger(__name__).info("Downloading %s", url)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with urllib.request.urlopen(url, timeout=_TIMEOUT_S) as response:
            content = response.read(max_bytes)
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise InputError(
            f"Cannot download {url}: {getattr(error, 'reason', error)}. Set data.path to a folder "
            "that holds the files, or data.url to a mirror."
        ) from error
    with atomic_write(target) as file:
        file.write(content)
        file.flush()
        check(Path(file.name))
