"""Times each reader of a user's files, at a usual size and at ten times that.

    python -m benchmarks.readers

Python is the call that reads, in a new process, with the memory that it adds. The command is a
whole `jswarm train` of one round under `training.skip`, from start to report. Nothing is cached.
It needs Linux.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile
from absl import app
from PIL import Image

RNG = np.random.default_rng(0)
_MEASURE = """
import re, time, jswarm, jax
part = jswarm.{}
jax.devices()
peak = lambda: int(re.search("VmHWM:(.*)kB", open("/proc/self/status").read())[1]) / 1e3
began, before = time.perf_counter(), peak()
getattr(part({!r}), "load", int)()
print(time.perf_counter() - began, peak() - before)
"""


def _class_files(root: Path, count: int, suffix: str) -> list[Path]:
    for label in range(10):
        (root / str(label)).mkdir(parents=True)
    return [root / str(i % 10) / f"{i}{suffix}" for i in range(count)]


def images(path: Path, count: int) -> None:
    for file in _class_files(path, count, ".jpg"):
        Image.fromarray(RNG.integers(256, size=(64, 64, 3), dtype=np.uint8)).save(file)


def photographs(path: Path, count: int) -> None:
    first, *others = _class_files(path, count, ".jpg")
    Image.fromarray(RNG.integers(256, size=(96, 128, 3), dtype=np.uint8)).resize((2048, 1536)).save(
        first
    )
    for file in others:
        file.hardlink_to(first)


def clips(path: Path, count: int) -> None:
    first, *others = _class_files(path, count, ".wav")
    soundfile.write(first, RNG.uniform(-1, 1, (44100, 2)), 44100)
    for file in others:
        file.hardlink_to(first)


def arrays(path: Path, count: int) -> None:
    with path.open("wb") as file:
        np.savez(file, x=RNG.random((count, 100, 20), np.float32), y=np.arange(count) % 10)


def log(path: Path, count: int) -> None:
    time_s, uav = np.divmod(np.arange(count), 20)
    rows = np.column_stack([time_s, uav, RNG.normal(50, 5, (count, 3))])
    np.savetxt(path, rows, "%g", ",", header="time,uav,x,y,z", comments="")


def px4_log(path: Path, count: int) -> None:
    """As wide as `ulog2csv` writes it."""
    rows = np.column_stack(
        [np.arange(count) * 20_000, np.ones(count), RNG.normal(0, 0.1, (count, 48))]
    )
    header = ",".join(["timestamp,xy_valid,x,y,z", *(f"other_{i}" for i in range(45))])
    np.savetxt(path, rows, ["%d", "%d", *["%.6f"] * 48], ",", header=header, comments="")


READERS = [
    ("64x64 JPEG files", images, 2000, "data.ImageFolder", "data.name=image_folder"),
    ("photographs of 3 megapixels", photographs, 200, "data.ImageFolder", "data.name=image_folder"),
    ("stereo seconds at 44.1 kHz", clips, 1000, "data.AudioFolder", "data.name=audio_folder"),
    ("series of 100x20 in an npz", arrays, 5000, "data.Npz", "data.name=npz"),
    ("rows of a flight log", log, 50_000, "swarm.FlightLog", "mobility.name=flight_log"),
    ("rows of 50 columns from PX4", px4_log, 50_000, "swarm.FlightLog", "mobility.name=flight_log"),
]


def run(*arguments: object) -> tuple[float, str]:
    with tempfile.TemporaryDirectory() as folder:
        variables = {"JSWARM_CACHE": folder}
        command, began = [sys.executable, *map(str, arguments)], time.perf_counter()
        done = subprocess.run(
            command, cwd=folder, env=os.environ | variables, capture_output=True, check=True
        )
        return time.perf_counter() - began, done.stdout.decode()


def main(argv: list[str]) -> None:
    print("| Input | Python | Memory added | Command |\n|---|---|---|---|")
    for label, write, usual, cls, choice in READERS:
        for count in (usual, 10 * usual):
            with tempfile.TemporaryDirectory() as folder:
                write(path := Path(folder) / "input", count)
                seconds, megabytes = map(
                    float, run("-c", _MEASURE.format(cls, str(path)))[1].split()
                )
                settings = [choice, f"{choice.split('.')[0]}.path={path}", "network.name=mlp"]
                flags = [
                    f"--config.{setting}"
                    for setting in (*settings, "training.skip", "rounds=1", "uavs=1")
                ]
                command_s, _ = run("-m", "jswarm", "train", *flags)
            print(
                f"| {count:,} {label} | {seconds:.2f} s | {megabytes:.0f} MB | {command_s:.1f} s |",
                flush=True,
            )


if __name__ == "__main__":
    app.run(main)
