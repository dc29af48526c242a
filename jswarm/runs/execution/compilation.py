"""Compiles the host loop's program once for each shape."""

import contextlib
import functools
import threading
import time
from collections.abc import Iterator
from typing import Any

import jax

from jswarm.core.compiler import known_options
from jswarm.data import Data
from jswarm.federated import Scores
from jswarm.simulation import Experiment, State, init, score
from jswarm.simulation.parallel import compiler_options, step_points
from jswarm.snn import Variables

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


def last_score(
    experiment: Experiment, data: Data, model: Variables
) -> tuple[Scores, Scores | None]:
    """`score`, compiled as a round would compile it."""
    return score.lower(experiment, data, model).compile(compiler_options())(experiment, data, model)


def compile_points(*arguments: Any) -> tuple[jax.stages.Compiled, float]:
    """`step_points` for these arguments, and the seconds that it took to get."""
    with _LOCK:
        began = time.monotonic()
        compiled = step_points.lower(*arguments).compile(compiler_options())
        return compiled, time.monotonic() - began
