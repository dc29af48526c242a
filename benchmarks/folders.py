"""Times the saving and opening of a run's checkpoint, and its report, from small runs to large.

python -m benchmarks.folders
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import jswarm
from jswarm.core import checkpoint
from jswarm.report.page import write_report

_SKIP = {"training.skip": True, "election.name": "random"}
_FEEDBACK = {"uavs": 200, "network.name": "mlp", "compression.name": "top_k", "rounds": 1}
RUNS = {
    "`quickstart`": {"rounds": 2},
    "200 UAVs that each keep a model": _FEEDBACK,
    "20 UAVs, 10,000 rounds": _SKIP | {"uavs": 20, "rounds": 10_000},
    "4,000 UAVs, 100 rounds": _SKIP | {"uavs": 4000, "rounds": 100},
}


def seconds(action: Callable[[], object]) -> str:
    began = time.perf_counter()
    action()
    return f"{time.perf_counter() - began:.2g} s"


def measure(settings: dict, folder: Path) -> list[str]:
    jswarm.train("quickstart", settings, folder)
    stored = checkpoint.load(folder / "checkpoint.npz")
    command = [sys.executable, "-m", "jswarm", "report", folder]
    return [
        f"{stored.path.stat().st_size / 1e6:.2g} MB",
        seconds(lambda: checkpoint.save(folder / "copy.npz", stored.arrays, stored.header)),
        seconds(lambda: checkpoint.load(stored.path)),
        seconds(lambda: write_report(folder)),
        seconds(lambda: subprocess.run(command, check=True, capture_output=True)),
    ]


if __name__ == "__main__":
    print("| Run | Checkpoint | Save | Open | Report | `jswarm report` |\n" + "|---" * 6 + "|")
    for name, settings in RUNS.items():
        with tempfile.TemporaryDirectory() as folder:
            print("|", " | ".join([name, *measure(settings, Path(folder))]), "|", flush=True)
