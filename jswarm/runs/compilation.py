"""Compiles the host loop's program once for each shape, and keeps it on disk for next time."""

import contextlib
import threading
import time
from collections.abc import Iterator
from typing import Any

import jax

from jswarm.data.download import cache_folder
from jswarm.simulation import init
from jswarm.simulation.parallel import compiler_options, step_points

# Threads that need the same program wait for one of them to compile it.
_LOCK = threading.Lock()

quick_init = jax.jit(init, compiler_options={"xla_backend_optimization_level": 1})
"""`init` runs once, so optimising it would take longer than it saves."""


@contextlib.contextmanager
def in_32_bits() -> Iterator[None]:
    """Sets `jax_enable_x64` aside in this thread, since it would change a seed's random draws."""
    with jax.enable_x64(False):
        yield


def use_persistent_cache() -> None:
    """Turns on JAX's compilation cache under jswarm's cache folder, unless it has a folder."""
    if jax.config.jax_compilation_cache_dir is not None:  # type: ignore[attr-defined]
        return
    folder = cache_folder() / "compiled"
    with contextlib.suppress(OSError):  # With no place for it, programs are compiled each time.
        folder.mkdir(parents=True, exist_ok=True)
        # JAX never replaces an entry, and leaves an empty one if it is killed while writing.
        for entry in folder.iterdir():
            if not entry.stat().st_size:
                entry.unlink(missing_ok=True)
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)


def compile_points(*arguments: Any) -> tuple[jax.stages.Compiled, float]:
    """`step_points` for these arguments, and the seconds that it took to get."""
    with _LOCK:
        began = time.monotonic()
        compiled = step_points.lower(*arguments).compile(compiler_options())
        return compiled, time.monotonic() - began
