"""Checks jswarm on the default device, which is meant to be a GPU or a TPU.

    python -m benchmarks.accelerator [--preset=shang] [--set=KEY=VALUE ...]

It compares a round with the CPU's, times other chunk sizes beside the default, resumes a run,
runs a batched sweep, and times the whole preset. The exit code is 1 if a check fails.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jax
from absl import app, flags

import jswarm
from jswarm.simulation import compile_step

_PRESET = flags.DEFINE_string("preset", "shang", "The preset.")
_SET = flags.DEFINE_multi_string("set", [], "KEY=VALUE, to change it.")


def agree(label: str, a: Path, b: Path, round_: int) -> bool:
    """Rounding flips spikes, so scores agree only roughly; the books must agree closely."""
    ours, theirs = (jswarm.load(path).rounds.iloc[round_ - 1] for path in (a, b))
    books = max(abs(ours[name] / theirs[name] - 1) for name in ("time_s", "energy_j"))
    points = 100 * abs(ours.test_accuracy - theirs.test_accuracy)
    print(f"{label}: time and energy differ by {books:.0e}, and accuracy by {points:.2f} points.")
    return books < 1e-4 and points < 2


def time_chunks(settings: dict[str, str]) -> bool:
    """Whether the default chunk is within a fifth of the best."""
    experiment, data = jswarm.prepare(jswarm.configure(_PRESET.value, settings))
    default, uavs, seconds = experiment.training.clients_per_chunk, experiment.uavs, {}
    state = jswarm.init(jax.random.key(0), experiment, data)
    for chunk in sorted({default, *(-(-uavs // parts) for parts in (1, 2, 4, uavs))}):
        chunked = jswarm.replace(experiment, {"training.clients_per_chunk": chunk})
        try:
            step = compile_step(chunked, data, state)
            for _ in range(2):
                began = time.perf_counter()
                jax.block_until_ready(step(chunked, data, state))
        except jax.errors.JaxRuntimeError as error:
            print(f"A chunk of {chunk} fails: {str(error)[:80]}")
            continue
        seconds[chunk] = time.perf_counter() - began
        print(f"A chunk of {chunk}{' (the default)' * (chunk == default)}: {seconds[chunk]:.3g} s")
    return default in seconds and seconds[default] < 1.2 * min(seconds.values())


def main(argv: list[str]) -> int:
    preset, settings = _PRESET.value, dict(text.split("=", 1) for text in _SET.value)
    print(jax.devices())
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        whole, summary = jswarm.train(preset, settings, folder / "whole")
        print(f"{summary['rounds']} rounds reach {summary['test_accuracy']:.2%} in", end=" ")
        print(f"{summary['wall_s']:.1f} s, of which {summary['compile_s']:.1f} s is compiling.")

        settings["planned_rounds"] = summary["rounds"]
        first = settings | {"rounds": 1}
        command = [sys.executable, "-m", "jswarm", "train", f"--workdir={folder / 'cpu'}"]
        command += [f"--config={preset}", *(f"--config.{k}={v}" for k, v in first.items())]
        subprocess.run(command, env=os.environ | {"JAX_PLATFORMS": "cpu"}, check=True)
        for rounds in (1, 2):
            jswarm.train(preset, settings | {"rounds": rounds}, folder / "resumed")
        swept = jswarm.sweep(preset, {"seed": range(4)}, first, folder / "sweep")
        checks = [
            agree("Against the CPU", whole, folder / "cpu", 1),
            agree("Resumed", whole, folder / "resumed", 2),
            agree(f"In a batch of {swept.points.batch[0]}", whole, swept.folder, 1),
            time_chunks(settings),
        ]
    return 0 if all(checks) else 1


if __name__ == "__main__":
    app.run(main)
