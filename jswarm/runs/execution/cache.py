"""Keeps compiled programs on disk for next time."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
from jax._src.compilation_cache import decompress_executable
from jax.experimental.compilation_cache import compilation_cache

from jswarm.data.download import cache_folder


@contextlib.contextmanager
def persistent_cache() -> Iterator[None]:
    """Keeps what is compiled meanwhile under jswarm's cache folder, unless JAX has its own.

    Several hosts keep nothing. Only the first would write, and with no shared disk it would then
    skip a compilation in which the others wait for its share of the autotuning.
    """
    folder = None
    unset = jax.config.jax_compilation_cache_dir is None  # type: ignore[attr-defined]
    if unset and not jax.distributed.is_initialized():
        folder = _usable_folder()
    if folder is None:
        yield
        return
    ours = {"jax_compilation_cache_dir": folder, "jax_persistent_cache_min_compile_time_secs": 0.1}
    theirs = {name: getattr(jax.config, name) for name in ours}
    try:
        _configure(ours)
        yield
    finally:
        _configure(theirs)


def _usable_folder() -> str | None:
    folder = cache_folder() / "compiled"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        _remove_damaged(folder)
    except OSError:
        return None
    return str(folder)


def _remove_damaged(folder: Path) -> None:
    """JAX leaves part of an entry if it is killed while writing, and never replaces one.

    Each entry is read once: when it is newer than the last look. One that another process is
    writing may be lost, which costs only a compilation.
    """
    stamp = folder / "checked"
    since = stamp.stat().st_mtime if stamp.exists() else 0.0
    stamp.touch()
    for entry in folder.glob("*-cache"):
        with contextlib.suppress(FileNotFoundError):
            if entry.stat().st_mtime >= since and not _is_whole(entry.read_bytes()):
                entry.unlink()


def _is_whole(entry: bytes) -> bool:
    try:
        return bool(decompress_executable(entry))
    except Exception:  # Its class depends on which codec JAX found.
        return False


def _configure(settings: dict[str, Any]) -> None:
    for name, value in settings.items():
        jax.config.update(name, value)
    compilation_cache.reset_cache()  # JAX reads them only once.
