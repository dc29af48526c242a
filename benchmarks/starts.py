"""Times the command from its start to the end of its first round, with XLA's cache empty and full.

python -m benchmarks.starts
"""

import os
import subprocess
import sys
import tempfile
import time

CONFIGS = {"`quickstart`": [], "The same with `network.name=mlp`": ["--config.network.name=mlp"]}


def first_round_s(flags: list[str], cache: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "jswarm", "train", "--config.rounds=1", *flags]
        options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
        variables, began = os.environ | {"JSWARM_CACHE": cache}, time.perf_counter()
        with subprocess.Popen([*command, f"--workdir={folder}"], env=variables, **options) as run:
            (ended,) = [time.perf_counter() for line in run.stderr if line.startswith("round 1/")]
    return ended - began


def main() -> None:
    print("| Run | Empty cache | Full cache |\n|---|---|---|")
    for name, flags in CONFIGS.items():
        with tempfile.TemporaryDirectory() as cache:
            cold, warm = first_round_s(flags, cache), first_round_s(flags, cache)
        print(f"| {name} | {cold:.1f} s | {warm:.1f} s |", flush=True)


if __name__ == "__main__":
    main()
