"""Times a contestant's rounds, in a process of its own."""

import json
import resource
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

_BEGAN = time.perf_counter()


class Contestant(NamedTuple):
    version: str
    run_round: Callable[[], float]  # returns the test accuracy
    # With jswarm's trained weights, on one batch: the loss, and the norm of the gradient if the
    # library defines it alike. Under privacy, that is the sum of clipped gradients.
    check: Callable[[], tuple[float, float | None]]


def race(contestant: Contestant, rounds: int) -> None:
    """Says that it is ready, waits for a line so that all start together, and prints its result."""
    result = {"version": contestant.version, "start_s": time.perf_counter() - _BEGAN, "round_s": []}
    print("ready", flush=True)
    sys.stdin.readline()
    for _ in range(rounds):
        began = time.perf_counter()
        result["accuracy"] = contestant.run_round()
        result["round_s"].append(time.perf_counter() - began)
    unit = 1 if sys.platform == "darwin" else 1024
    result["peak_bytes"] = unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(json.dumps(result | {"check": contestant.check()}), flush=True)
