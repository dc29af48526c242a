"""Times gossip, relays, clusters and buffered rounds beside the star's, and gossip beside fluke.

    python -m benchmarks.protocols [--only=NAME] [--peer_python=PYTHON]

Each row runs in a process of its own, on the CPU's cores as `jswarm train` would, and is never
scored. Its speed is that of its quickest few rounds that train a swarm's worth of examples.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from absl import app, flags

from jswarm.runs import allocator

_ONLY = flags.DEFINE_multi_string("only", None, "Workloads to time.")
_PEER_PYTHON = flags.DEFINE_string("peer_python", None, "A Python that has fluke-fl.")
_ROW = flags.DEFINE_string("row", None, "Internal: the one row that this process times.")

_GOSSIP = {"topology.name": "gossip"}
_MLP = {
    "network.name": "mlp",
    "network.hidden": 32,
    "network.neuron.name": "relu",
    "network.steps": 1,
    "loss.name": "cross_entropy",
    "training.optimizer.name": "sgd",
    "training.batch_size": 10,
}
_GROUND = _MLP | {"ground.devices": 10_000}


def _buffered(size: int) -> dict:
    return {"timing.name": "buffered", "timing.size": size}


WORKLOADS = {
    "shang": ({}, [_GOSSIP, _buffered(4)]),
    "mlp": (_MLP, [_GOSSIP, {"topology.name": "relay"}, _buffered(4), _buffered(1)]),
    "mlp_1000": (
        _MLP | {"uavs": 1000},
        [_GOSSIP, {"topology.name": "relay"}, {"topology.name": "clusters"}, _buffered(100)],
    ),
    "ground": (
        _GROUND,
        [{"topology.name": "clusters", "topology.count": 20}, {"radio.name": "over_the_air"}],
    ),
}
"""Changes to `shang`, and those that are timed beside its star."""


def time_row(settings: dict, path: str) -> dict:
    """It leaves the workload, and any graph, at that path for the peer."""
    from benchmarks.contestant import Ours

    ours = Ours("shang", settings | {"evaluation.every": 10**6})
    size, speeds, began = np.asarray(ours.data.partition.size), [], time.perf_counter()
    while len(speeds) < 2 or time.perf_counter() - began < 10:
        examples, started = 0, time.perf_counter()
        while examples < size.sum():
            ours.state, record = ours.step(*ours.arguments, ours.state)
            examples += size[np.asarray(record.uavs.selected)].sum()
        speeds.append(examples / (time.perf_counter() - started))
    peak_bytes = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    if settings.get("topology.name") == "gossip":
        sender, receiver, _, arrived, _ = map(np.asarray, record.transfers)
        ours.save(path, edges=np.column_stack([sender, receiver])[arrived])
    # In the first, everyone is invited at once.
    return {"round_s": size.sum() / max(speeds[1:]), "peak_bytes": peak_bytes}


def in_a_process(*command: object) -> dict:
    environment = os.environ | allocator.tuning() | {"JAX_PLATFORMS": "cpu"}
    output = subprocess.check_output(list(map(str, command)), env=environment, text=True)
    return json.loads(output.splitlines()[-1])


def show(workload: str, label: str, result: dict, against_s: float) -> None:
    seconds, gigabytes = result["round_s"], result["peak_bytes"] / 1e9
    cells = (
        workload,
        label,
        f"{seconds:.3g} s",
        f"{seconds / against_s:.2f}x",
        f"{gigabytes:.2f} GB",
    )
    print("|", " | ".join(cells), "|", flush=True)


def main(argv: list[str]) -> None:
    if _ROW.value:
        return print(json.dumps(time_row(json.loads(_ROW.value), argv[1])))
    print("| Workload | Round | Time | Against the star; fluke against gossip | Memory |")
    print("|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "workload.npz"
        for name in _ONLY.value or WORKLOADS:
            base, rows = WORKLOADS[name]
            ours = [sys.executable, "-m", "benchmarks.protocols", path, "--row"]
            star = in_a_process(*ours, json.dumps(base))
            show(name, "star", star, star["round_s"])
            for changes in rows:
                result = in_a_process(*ours, json.dumps(base | changes))
                show("", " ".join(map(str, changes.values())), result, star["round_s"])
                for form in ("stock", "tuned") if changes is _GOSSIP and _PEER_PYTHON.value else ():
                    peer = [_PEER_PYTHON.value, "-m", "benchmarks.peers.fluke_gossip", path, name]
                    rounds = 4 if name != "shang" else 1 + (form == "tuned")
                    show("", f"fluke, {form}", in_a_process(*peer, form, rounds), result["round_s"])
    return None


if __name__ == "__main__":
    app.run(main)
