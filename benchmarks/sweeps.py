"""Times sweeps through the command line, from start to exit.

    python -m benchmarks.sweeps [--separate=64]

Each sweep starts with nothing compiled. The separate commands share a cache of compiled programs,
as they would for a user. If fewer than 64 are run, the rest count as the mean of all but the first.
"""

import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from absl import app, flags

_SEPARATE = flags.DEFINE_integer("separate", 64, "Separate commands to run.", 2, 64)

SMALL = ["--config.network.name=mlp", "--config.network.hidden=64", "--config.rounds=5"]
AXES = {
    "seed": [0, 1, 2, 3],
    "training.learning_rate": [0.001, 0.003, 0.01, 0.03],
    "network.neuron.threshold": [0.25, 0.5, 0.75, 1.0],
}


def timed(*arguments: object, cache: Path) -> tuple[float, int]:
    """The seconds that a Python command takes, and how often it compiles a round."""
    variables = {"JAX_COMPILATION_CACHE_DIR": str(cache), "JAX_LOG_COMPILES": "1"}
    variables["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.1"
    command, began = [sys.executable, *map(str, arguments)], time.perf_counter()
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, check=True)
    return time.perf_counter() - began, done.stderr.count(b"compilation of jit(step_points)")


def main(argv: list[str]) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def jswarm(command: str, workdir: str, *flags: str) -> tuple[float, int]:
            arguments = "-m", "jswarm", command, f"--workdir={folder / workdir}", *flags
            return timed(*arguments, cache=folder / f"cache-{workdir.split('/')[0]}")

        over = [f"--over={key}={','.join(map(str, values))}" for key, values in AXES.items()]
        sweep_s, compilations = jswarm("sweep", "small", *SMALL, *over)
        each_s = []
        for i, point in enumerate(list(itertools.product(*AXES.values()))[: _SEPARATE.value]):
            settings = [f"--config.{key}={x}" for key, x in zip(AXES, point, strict=True)]
            each_s.append(jswarm("train", f"separate/{i}", *SMALL, *settings)[0])
        separate_s = each_s[0] + 63 * statistics.mean(each_s[1:])
        skip = "--config=shang", "--config.training.skip", "--over=seed=0..999"
        seeds_s, _ = jswarm("sweep", "seeds", *skip)
        again_s, _ = jswarm("sweep", "seeds", *skip)
        script = f"import jswarm; jswarm.load({str(folder / 'seeds')!r})"
        rows = {
            f"64 points of a small spiking MLP, in {compilations} compilation": sweep_s,
            f"The same as 64 commands: {separate_s / sweep_s:.1f} times as long": separate_s,
            "1,000 seeds of `shang` under `training.skip`": seeds_s,
            "The same command again, with nothing to run": again_s,
            "`jswarm.load` of their 800,000 rows": timed("-c", script, cache=folder)[0],
            "`jswarm status`": jswarm("status", "seeds")[0],
            "`jswarm report`": jswarm("report", "seeds")[0],
        }
    print("| Command | Time |\n|---|---|")
    for label, seconds in rows.items():
        print(f"| {label} | {seconds:.1f} s |")


if __name__ == "__main__":
    app.run(main)
