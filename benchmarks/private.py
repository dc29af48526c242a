"""Times a private step on the network of Pereira et al., calibration, and the speech encoder.

    python -m benchmarks.private --data_path=DIR [--peer_python=PATH]

A step has Poisson sampling at an expected batch of 64, clipping, noise and Adam. The contestants
take turns three times, and each one's fastest mean over 20 steps counts.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np
from absl import app, flags

import jswarm
from jswarm.data import SpeechCommands
from jswarm.privacy import DpSgd
from jswarm.simulation import compile_step

_DATA_PATH = flags.DEFINE_string("data_path", None, "Speech Commands' folder.", required=True)
_PEER_PYTHON = flags.DEFINE_string("peer_python", sys.executable, "A Python with the peers.")

BATCH_SIZE, STEPS = 64, 20


def timed(function: Callable[[], object]) -> float:
    began = time.perf_counter()
    jax.block_until_ready(function())
    return time.perf_counter() - began


def ours(privacy: str) -> tuple[Callable[[], float], jswarm.data.Data]:
    """Times a whole round of one client, unscored, and shares it out over its steps."""
    settings = {"data.path": _DATA_PATH.value, "uavs": 1, "privacy.name": privacy}
    settings |= {
        "partition.examples_per_uav": BATCH_SIZE * STEPS,
        "training.batch_size": BATCH_SIZE,
    }
    settings |= {"aggregation.name": "fedavg", "rates.record": False, "evaluation.every": 2}
    experiment, data = jswarm.prepare(jswarm.configure("pereira", settings))
    state = jswarm.init(jax.random.key(0), experiment, data)
    step = compile_step(experiment, data, state)
    return lambda: timed(lambda: step(experiment, data, state)) / STEPS, data


def theirs(clips: Path) -> float:
    command = [_PEER_PYTHON.value, "-m", "benchmarks.peers.pereira", clips, BATCH_SIZE, STEPS]
    return float(subprocess.check_output(list(map(str, command)), cwd=Path(__file__).parents[1]))


def main(argv: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["JSWARM_CACHE"] = folder
        source = SpeechCommands(path=_DATA_PATH.value)
        encoding_s, dataset = timed(source.load), source.load()
        clips = sum(
            len(split.labels) for split in (dataset.train, dataset.validation, dataset.test)
        )

        (private, data), (plain, _) = ours("dp_sgd"), ours("none")
        rows = np.asarray(data.partition.indices[: BATCH_SIZE * STEPS])
        stored = Path(folder) / "clips.npz"
        np.savez(stored, inputs=dataset.train.inputs[rows], labels=dataset.train.labels[rows])
        turns = [[private(), plain(), theirs(stored)] for _ in range(3)]

    print("| Step | Time | Against jswarm's private step |\n|---|---|---|")
    names = "jswarm, private", "jswarm, not private", "snnTorch with Opacus, stock"
    seconds = np.min(turns, axis=0)
    for name, each in zip(names, seconds, strict=True):
        print(f"| {name} | {each * 1e3:.0f} ms | {each / seconds[0]:.2f}x |")

    sizes = np.unique(np.geomspace(40, 8000, 100).astype(int))
    print(f"\nReading and encoding: {clips / encoding_s:,.0f} clips a second.")
    for epsilon in (0.5, 5.0):
        calibration_s = timed(lambda e=epsilon: DpSgd(e).calibrate(sizes, BATCH_SIZE, 1, 10, False))
        print(f"Calibrating {len(sizes)} clients to epsilon {epsilon}: {calibration_s:.1f} s.")


if __name__ == "__main__":
    app.run(main)
