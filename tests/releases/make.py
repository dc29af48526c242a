"""Stores small runs and a sweep, which every later version must open.

At each release, with that version installed:  python -m tests.releases.make VERSION
"""

import contextlib
import json
import shutil
import sys
import tempfile
from pathlib import Path

import jswarm
from jswarm.data import FashionMnistSample
from jswarm.runs.execution import batch

SMALL = {
    "rounds": 3,
    "uavs": 4,
    "partition.examples_per_uav": 40,
    "network": {"name": "mlp", "hidden": 4, "steps": 3, "neuron.threshold": 0.3},
}
RUNS = {
    "finished": {"evaluation.every": 2},
    "cut_short": {"rounds": 5, "battery.name": "finite", "server.name": "fedavgm"},
    "private": {"planned_rounds": 5, "privacy.name": "dp_sgd", "paired": True},
    "backlog": {"deadline.upload_s": 0.02, "deadline.max_age": 2},
    "fedadam": {"server.name": "fedadam"},
    "polled": {"selection.name": "power_of_choice", "selection.count": 2},
}
SWEEPS = {
    "sweep": {"training.learning_rate": [0.01, 0.03]},
    "own_sweep": {"selection.name": ["tests.releases.own_rule:FirstTwo"], "training.skip": [True]},
}
LONGER = 5


class CutShortError(Exception):
    pass


def stop(folder, row):
    if row["round"] == 2:
        raise CutShortError


def main(target):
    batch._RUNNING_PER_SAVING = 0  # Saves each round, so that a run can stop partway.
    images, expected = FashionMnistSample().load().test.inputs[:32], {}
    for name, settings in RUNS.items():
        with contextlib.suppress(CutShortError):
            cut = stop if name == "cut_short" else None
            jswarm.train(SMALL, settings, target / name, on_round=cut, devices=1)
        with tempfile.TemporaryDirectory() as scratch:
            copy = shutil.copytree(target / name, Path(scratch) / name)
            jswarm.train(SMALL, settings | {"rounds": LONGER}, copy, devices=1)
            shutil.copy(copy / "rounds.csv", target / f"{name}_extended.csv")
        expected[name] = jswarm.load_model(target / name).predict(images).tolist()
    (target / "predictions.json").write_text(json.dumps(expected) + "\n")
    for name, axes in SWEEPS.items():
        jswarm.sweep(SMALL, axes | {"seed": [0, 1]}, {"rounds": 2}, target / name)
    for path in [*target.rglob("report.html"), *target.rglob(".lock")]:
        path.unlink()


if __name__ == "__main__":
    main(Path(__file__).parent / sys.argv[1])
