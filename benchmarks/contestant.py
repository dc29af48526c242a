"""Times one contestant's rounds in a process of its own, and prints the result as JSON.

python -m benchmarks.contestant PRESET VARIANT WORKLOAD.npz ROUNDS [DATA_PATH]
"""

import importlib
import json
import resource
import sys
import time
from collections.abc import Callable

Round = Callable[[], float]
"""Runs a round, and returns the test accuracy."""


def overrides(preset: str, data_path: str | None) -> dict[str, str]:
    """Every UAV trains, as in the peers."""
    settings = {"selection.name": "all", "battery.name": "unlimited"}
    return settings | ({"data.path": data_path} if data_path else {})


def _jswarm(preset: str, data_path: str | None = None) -> tuple[Round, str]:
    import jax

    import jswarm

    experiment, data = jswarm.prepare(jswarm.configure(preset, overrides(preset, data_path)))
    state = jswarm.init(jax.random.key(0), experiment, data)
    step = jswarm.simulation.compile_step(experiment, data, state)

    def run_round() -> float:
        nonlocal state
        state, record = step(experiment, data, state)
        return float(record.test.accuracy)

    return run_round, f"jax {jax.__version__}"


def _peer(preset: str, variant: str, path: str) -> tuple[Round, str]:
    import torch

    from benchmarks.peers.fedavg import Workload

    torch.manual_seed(0)
    work = Workload.load(path)
    run_round = getattr(importlib.import_module(f"benchmarks.peers.{preset}"), variant)(work)
    run_round(work.shortened())
    return lambda: run_round(work), f"torch {torch.__version__}"


def main(preset: str, variant: str, path: str, rounds: str, *data_path: str) -> None:
    began = time.perf_counter()
    if variant == "jswarm":
        run_round, version = _jswarm(preset, *data_path)
    else:
        run_round, version = _peer(preset, variant, path)
    result = {"version": version, "start_s": time.perf_counter() - began, "round_s": []}
    for _ in range(int(rounds)):
        began = time.perf_counter()
        result["accuracy"] = run_round()
        result["round_s"].append(time.perf_counter() - began)
    unit = 1 if sys.platform == "darwin" else 1024
    result["peak_bytes"] = unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(json.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
