"""Small experiments on real images. K, B and T all differ, so that a swapped axis fails."""

import contextlib
import functools
import gzip
import http.server
import subprocess
import sys
import threading
import time
from pathlib import Path

import jax
import numpy as np
import pandas as pd

import jswarm
from jswarm import federated, snn
from jswarm.core import trees
from jswarm.data import Data, Dataset, FashionMnistSample, Partition, Split, idx
from jswarm.data.idx_folder import FILES

ROOT = Path(__file__).parents[1]
SHARED_DATA = ROOT.parent / "shared" / "data"
MNIST_FOLDER = SHARED_DATA / "mnist"
SPEECH_FOLDER = SHARED_DATA / "speech_commands_mini"
KEY_SEED = 7

SMALL_CONV = snn.ConvNet((4,), (12,), votes=2, dropout=0.25, steps=3, neuron=snn.Lif(threshold=0.1))
SMALL_MLP = snn.Mlp(hidden=(12,), steps=3, neuron=snn.Lif(threshold=0.3))

QUICK = {
    "rounds": 3,
    "uavs": 4,
    "partition.examples_per_uav": 40,
    "network.name": "mlp",
    "network.hidden": 16,
    "network.steps": 3,
    "network.neuron.threshold": 0.3,
}
"""Overrides that make the default preset take a few seconds."""

FLIGHT = {"rounds": 3, "uavs": 8, "training.skip": True, "network.name": "mlp"}
"""A config that only flies. Tests that use it share one compiled program."""


def key(seed=KEY_SEED):
    return jax.random.key(seed)


@functools.cache
def small_dataset():
    """The embedded sample, thinned to 7x10 pixels."""
    full = FashionMnistSample().load()
    train, test = (
        Split(split.inputs[:size, ::4, ::3], split.labels[:size])
        for split, size in ((full.train, 600), (full.test, 53))
    )
    return Dataset(train, test, full.classes, full.transform)


def dealt(sizes):
    dataset = small_dataset()
    owners = np.full(len(dataset.train.labels), -1)
    owners[: sum(sizes)] = np.random.default_rng(0).permutation(np.repeat(range(len(sizes)), sizes))
    return jax.device_put(Data(dataset, Partition.from_owners(owners, dataset, len(sizes))))


def experiment(**parts):
    defaults = {"uavs": 5, "network": SMALL_MLP, "training": federated.Training(batch_size=8)}
    return jswarm.Experiment(**defaults | parts)


def flight_only(**parts):
    return experiment(training=federated.Training(skip=True), **parts)


def simulate(experiment, data, rounds, seed=KEY_SEED):
    """As `jswarm.run`, but any number of rounds shares the program of `jswarm.step`."""
    state, records = jswarm.init(key(seed), experiment, data), []
    for _ in range(rounds):
        state, record = jswarm.step(experiment, data, state)
        records.append(record)
    return state, trees.stack(records)


def flags(settings):
    return [f"--config.{name}={value}" for name, value in settings.items()]


def start(*arguments, **options):
    return python("-m", "jswarm", *arguments, **options)


def python(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True, **options)


def finish(process, code=0):
    """A process's output, once it has ended with that code."""
    output, errors = process.communicate(timeout=400)
    assert process.returncode == code, errors
    return output


def wait_until(condition, seconds=200):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def sweep_tables(folder):
    return {path.name: tables(path) for path in (folder / "points").iterdir()}


def assert_close(folder, other):
    """Two runs, or two sweeps, agree within rounding, which may flip a spike or two."""
    ours, theirs = jswarm.load(folder), jswarm.load(other)
    assert len(ours.rounds)
    for a, b in ((ours.rounds, theirs.rounds), (ours.uavs, theirs.uavs)):
        learnt = a.filter(regex="test_|loss|rate|acs|inference|accuracy|consensus").columns
        pd.testing.assert_frame_equal(a.drop(columns=learnt), b.drop(columns=learnt), rtol=1e-5)
        pd.testing.assert_frame_equal(a[learnt], b[learnt], rtol=0.01, atol=1e-3)


def tables(folder):
    return {name: (folder / name).read_bytes() for name in ("rounds.csv", "uavs.csv")}


def write_idx_files(folder, rename=lambda name: name + ".gz", pack=gzip.compress):
    """Writes `small_dataset` as the four files."""
    dataset = small_dataset()
    splits = dataset.train, dataset.test
    arrays = [array for split in splits for array in (split.inputs[..., 0], split.labels)]
    paths = [folder / rename(name) for name in FILES]
    for path, array in zip(paths, arrays, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pack(idx.header(array) + array.tobytes()))
    return paths


@functools.partial(jax.jit, static_argnums=0)
def with_gradients(function, *arguments):
    """A function's output, and its gradients along one random direction."""
    output, pull = jax.vjp(function, *arguments)
    return output, pull(jax.random.normal(key(1), output.shape))


class _QuietHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def serve(folder):
    """Serves a folder on loopback, and gives its address."""
    handler = functools.partial(_QuietHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


MODEL_BITS = 32 * (70 * 12 + 12 + 12 * 10 + 10)
"""Of `SMALL_MLP`, on `small_dataset`."""

EXAMPLE_S = 71 * 8 * 20 / 2e9
"""What the default processor takes over one of its examples."""


def rate_bps(a_m, b_m, hz=1e6, interference_w=0.0):
    """On the default channel, at 20 dBm."""
    return hz * np.log2(1 + 0.1 * gain(a_m, b_m) / (10**-20.4 * hz + interference_w))


def gain(a_m, b_m):
    km = np.maximum(np.linalg.norm(np.float64(a_m) - b_m, axis=-1), 1) / 1000
    return 10 ** -(12.81 + 3.76 * np.log10(km))


def on_a_line(*x_m):
    return np.array([[x, 0, 100] for x in x_m], float)


def placed(experiment, data, position_m):
    """The first state, with the UAVs there."""
    state = jswarm.init(key(), experiment, data)
    return state._replace(flight=state.flight._replace(position_m=jax.numpy.float32(position_m)))


INPUT_SHAPES = {"speech_commands": (200, 20), "audio_folder": (200, 20), "cifar10": (32, 32, 3)}
"""Of the presets' data that is not like MNIST."""
