"""Compiles the host loop's program once for each shape, and keeps it on disk for next time."""

import contextlib
import functools
import threading
import time
from collections.abc import Iterator
from typing import Any

import jax
from jax.experimental.compilation_cache import compilation_cache

from jswarm.core.compiler import known_options
from jswarm.data import Data
from jswarm.data.download import cache_folder
from jswarm.simulation import Experiment, State, init
from jswarm.simulation.parallel import compiler_options, step_points

# Threads that need the same program wait for one of them to compile it.
_LOCK = threading.Lock()


def quick_init(key: jax.Array, experiment: Experiment, data: Data) -> State:
    """`init` runs once, so optimising it would take longer than it saves."""
    return _lightly_optimised_init()(key, experiment, data)


@functools.cache
def _lightly_optimised_init() -> Any:
    return jax.jit(init, compiler_options=known_options(xla_backend_optimization_level=1))


@contextlib.contextmanager
def in_32_bits() -> Iterator[None]:
    """Sets `jax_enable_x64` aside in this thread, since it would change a seed's random draws."""
    with jax.enable_x64(False):
        yield


@contextlib.contextmanager
def persistent_cache() -> Iterator[None]:
    """Keeps what is compiled meanwhile under jswarm's cache folder, unless JAX has its own."""
    folder = None
    if jax.config.jax_compilation_cache_dir is None:  # type: ignore[attr-defined]
        folder = _usable_cache_folder()
    if folder is None:
        yield
        return
    ours = {"jax_compilation_cache_dir": folder, "jax_persistent_cache_min_compile_time_secs": 0.1}
    theirs = {name: getattr(jax.config, name) for name in ours}
    try:
        _configure_cache(ours)
        yield
    finally:
        _configure_cache(theirs)


def _usable_cache_folder() -> str | None:
    folder = cache_folder() / "compiled"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # JAX never replaces an entry, and leaves an empty one if it is killed while writing.
        for entry in folder.iterdir():
            if not entry.stat().st_size:
                entry.unlink(missing_ok=True)
    except OSError:
        return None
    return str(folder)


def _configure_cache(settings: dict[str, Any]) -> None:
    for name, value in settings.items():
        jax.config.update(name, value)
    compilation_cache.reset_cache()  # JAX reads them only once.


def compile_points(*arguments: Any) -> tuple[jax.stages.Compiled, float]:
    """`step_points` for these arguments, and the seconds that it took to get."""
    with _LOCK:
        began = time.monotonic()
        compiled = step_points.lower(*arguments).compile(compiler_options())
        return compiled, time.monotonic() - began
