"""Times a preset's round in jswarm and in its peers, one after the other, on the CPU.

    python -m benchmarks.rounds --preset=shang [--peer_python=PATH] [--rounds=2]

A round is every client's training, the average, and a score on the whole test set. All get the
same shards. Starting, which includes compiling and the peers' warm-up, is timed apart.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from absl import app, flags

import jswarm
from benchmarks.contestant import overrides

PEERS = {
    "shang": {"stock": "SpikingJelly, stock", "tuned": "SpikingJelly, compiled"},
    "mrad": {"stock": "PyTorch, a plain loop"},
}

# Otherwise glibc hands each large tensor back to the system, and page faults double a step's time.
_KEEP_MEMORY = dict.fromkeys(["MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"], str(2**32 - 1))

_PRESET = flags.DEFINE_enum("preset", "shang", list(PEERS), "The workload.")
_ROUNDS = flags.DEFINE_integer("rounds", 2, "Rounds for each; the fastest counts.", lower_bound=1)
_PEER_PYTHON = flags.DEFINE_string("peer_python", sys.executable, "A Python with the peers.")
_DATA_PATH = flags.DEFINE_string("data_path", None, "The data set's folder.")


def save_workload(path: Path) -> None:
    config = jswarm.configure(_PRESET.value, overrides(_PRESET.value, _DATA_PATH.value))
    _, (dataset, partition) = jswarm.prepare(config)
    arrays = vars(dataset.transform) | partition._asdict()
    for name in ("train", "test"):
        arrays |= {f"{name}_{key}": x for key, x in getattr(dataset, name)._asdict().items()}
    settings = {key: config.training[key] for key in ("batch_size", "epochs", "learning_rate")}
    np.savez(path, **arrays, **settings)


def measure(variant: str, workload: Path) -> dict:
    python = sys.executable if variant == "jswarm" else _PEER_PYTHON.value
    arguments = [_PRESET.value, variant, str(workload), str(_ROUNDS.value), _DATA_PATH.value]
    command = [python, "-m", "benchmarks.contestant", *filter(None, arguments)]
    environment = os.environ | (_KEEP_MEMORY if variant == "tuned" else {})
    output = subprocess.check_output(command, cwd=Path(__file__).parents[1], env=environment)
    return json.loads(output.splitlines()[-1])


def main(argv: list[str]) -> None:
    os.environ["JAX_PLATFORMS"] = "cpu"
    print("| Contestant | Round | jswarm's lead | Start | Peak memory | Accuracy |")
    print("|---|---|---|---|---|---|", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        workload = Path(folder) / "workload.npz"
        save_workload(workload)
        ours = None
        for variant, label in ({"jswarm": "jswarm"} | PEERS[_PRESET.value]).items():
            result = measure(variant, workload)
            seconds = min(result["round_s"])
            ours = ours or seconds
            cells = [
                f"{label} ({result['version']})",
                f"{seconds:.3g} s",
                f"{seconds / ours:.2f}x",
                f"{result['start_s']:.0f} s",
                f"{result['peak_bytes'] / 1e9:.2f} GB",
                f"{result['accuracy']:.1%}",
            ]
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    app.run(main)
