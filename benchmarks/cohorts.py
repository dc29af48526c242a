"""Checks that a round costs what its cohort does, however large or uneven the swarm.

    python -m benchmarks.cohorts [--data_path=DIR]

Each row is the preset `mrad` with a few changes, and its fastest of 15 rounds. The two rows of a
pair take turns, so that both meet the same load on the machine.
"""

import time
from collections.abc import Callable

import jax
import numpy as np
from absl import app, flags

import jswarm
from jswarm.simulation import compile_step

_DATA_PATH = flags.DEFINE_string("data_path", None, "MNIST's folder.")

# 1,000 UAVs leave 60 examples for each. At 50 epochs, that makes the 300 steps of the preset.
_TEN = {"selection.name": "random", "selection.count": 10, "partition.name": "iid"}
_TEN |= {"partition.examples_per_uav": 60}
_ALL = {"selection.name": "all"}
PAIRS = [
    {
        f"10 of {uavs:,} UAVs, 60 examples each, {epochs} epochs": _TEN
        | {"uavs": uavs, "training.epochs": epochs}
        for uavs in (10, 1000)
    }
    for epochs in (5, 50)
]
PAIRS.append(
    {
        "All of 10 UAVs, IID": _ALL | {"partition.name": "iid"},
        "All of 10 UAVs, Dirichlet 0.1": _ALL
        | {"partition.name": "dirichlet", "partition.alpha": 0.1},
    }
)


def timer(overrides: dict) -> Callable[[], float]:
    config = jswarm.configure("mrad", overrides | {"data.path": _DATA_PATH.value})
    experiment, data = jswarm.prepare(config)
    state = jswarm.init(jax.random.key(0), experiment, data)
    step = compile_step(experiment, data, state)

    def round_s() -> float:
        began = time.perf_counter()
        jax.block_until_ready(step(experiment, data, state))
        return time.perf_counter() - began

    return round_s


def main(argv: list[str]) -> None:
    print("| Round | Time | Against the row above |\n|---|---|---|")
    for pair in PAIRS:
        (base, name), timers = pair, [timer(row) for row in pair.values()]
        base_s, seconds = np.min([[round_s() for round_s in timers] for _ in range(15)], axis=0)
        print(f"| {base} | {base_s * 1e3:.0f} ms | |")
        print(f"| {name} | {seconds * 1e3:.0f} ms | {seconds / base_s:.2f}x |", flush=True)


if __name__ == "__main__":
    app.run(main)
