"""Runs jswarm and each peer on the same workloads, checks that they agree, and prints the ratios.

    python -m benchmarks --mnist=DIR --speech=DIR [--peer_python=PATH] [--device=cuda] [--wide]

A round is every client's training, the average, and a score on the test split. Each contestant
has a process of its own and the same shards and first weights, and its fastest round counts.
jswarm's time follows its firing rates, so it is timed with fresh weights and with trained ones. The
exit code is 1 if a peer fails, or if its loss or gradient differs from jswarm's.
"""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from absl import app, flags

from benchmarks.workloads import HEADLINE, WIDE, Peer, Workload
from jswarm.runs import allocator

_ONLY = flags.DEFINE_multi_string("only", None, "Workloads to run, by name; `sweep` is one.")
_WIDE = flags.DEFINE_bool("wide", False, "Run the other sizes, and not the headline ones.")
_PEERS = flags.DEFINE_enum("peers", "all", ["all", "tuned", "none"], "Which peers run.")
_DEVICE = flags.DEFINE_enum("device", "cpu", ["cpu", "cuda"], "Where every contestant runs.")
_PEER_PYTHON = flags.DEFINE_string("peer_python", sys.executable, "A Python with the peers.")
_SET = flags.DEFINE_multi_string("set", [], "KEY=VALUE, to change every workload.")
_PATHS = {
    "mrad": flags.DEFINE_string("mnist", None, "MNIST's folder."),
    "small_vgg": flags.DEFINE_string("cifar10", None, "CIFAR-10's folder."),
    "pereira": flags.DEFINE_string("speech", None, "Speech Commands' folder."),
}

_ROOT = Path(__file__).parents[1]
# What the command gives itself. Without it, page faults double the time of a step in PyTorch.
_TUNED = allocator.tuning()
_SWEEP_ROUNDS = 10


def overrides(workload: Workload) -> dict:
    path = _PATHS[workload.preset].value if workload.preset in _PATHS else None
    changes = dict(text.split("=", 1) for text in _SET.value)
    return workload.overrides | ({"data.path": path} if path else {}) | changes


def run_together(commands: list[list], variables: dict[str, str]) -> dict:
    """Starts the rounds of some processes at one moment, and returns the slowest one's result."""
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": _ROOT}
    processes = [
        subprocess.Popen(list(map(str, command)), env=os.environ | variables, **options)
        for command in commands
    ]
    for process in processes:
        next((line for line in process.stdout if line == "ready\n"), None)
    for process in processes:
        process.stdin.close()
    lines = [line for process in processes for line in process.stdout if line.startswith('{"')]
    if any(process.wait() for process in processes):
        raise subprocess.CalledProcessError(1, commands[0])
    results = [json.loads(line) for line in lines]
    slowest = max(results, key=lambda result: min(result["round_s"]))
    return slowest | {"peak_bytes": sum(result["peak_bytes"] for result in results)}


def run_peer(peer: Peer, path: Path, rounds: int) -> dict:
    command = [_PEER_PYTHON.value, "-m", "benchmarks.peers", peer.builder, path, rounds]
    shares = len(os.sched_getaffinity(0)) if peer.per_core else 1
    commands = [[*command, _DEVICE.value, i, shares] for i in range(shares)]
    return run_together(commands, _TUNED if peer.tuned else {})


def row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def show(name: str, label: str, result: dict, leads: str, agreement: str) -> None:
    times = f"{min(result['round_s']):.3g} s", leads, f"{result['start_s']:.0f} s"
    memory = f"{result['peak_bytes'] / 1e9:.2f} GB"
    accuracy = f"{result['accuracy']:.1%}" if "accuracy" in result else ""
    row(name, f"{label} ({result['version']})", *times, memory, accuracy, agreement)


def compare(name: str, workload: Workload, path: Path, peers: list[Peer]) -> tuple[bool, dict]:
    """Whether every peer agrees with jswarm, and the last one's result."""
    command = [sys.executable, "-m", "benchmarks.contestant", workload.preset]
    command += [json.dumps(overrides(workload)), workload.rounds, workload.training_rounds, path]
    ours = result = run_together([command], _TUNED)
    fresh, trained = ours["round_s"][: workload.rounds], ours["round_s"][-workload.rounds :]
    untrained = {key: value for key, value in ours.items() if key != "accuracy"}
    show(name, "jswarm, fresh", untrained | {"round_s": fresh}, "", "")
    show("", "jswarm, trained", ours | {"round_s": trained}, "", "")
    row("", "The dense floor", f"{float(np.load(path)['floor_s']):.3g} s", *[""] * 5)
    agreed = True
    for peer in peers:
        try:
            result = run_peer(peer, path, peer.rounds or workload.rounds)
        except subprocess.CalledProcessError:
            row("", peer.label, "failed", *[""] * 5)
            agreed = False
            continue
        pairs = zip(result["check"], ours["check"], strict=True)
        error = max(abs(theirs / mine - 1) for theirs, mine in pairs if theirs is not None)
        agreed &= math.isfinite(error) and error < peer.tolerance
        leads = (f"{min(result['round_s']) / min(own):.2f}x" for own in (fresh, trained))
        show("", peer.label, result, ", ".join(leads), f"{error:.0e}")
    return agreed, result


def compare_sweep(folder: Path) -> None:
    """64 points through the command, from cold to exit, beside a loop that starts for free."""
    workload = HEADLINE["mrad"]._replace(rounds=2 * _SWEEP_ROUNDS, training_rounds=0)
    command = [
        sys.executable,
        "-m",
        "jswarm",
        "sweep",
        "--config=mrad",
        f"--workdir={folder / 's'}",
    ]
    command += [f"--config.{key}={value}" for key, value in overrides(workload).items()]
    command += [f"--config.rounds={_SWEEP_ROUNDS}", "--over=seed=0..15"]
    command += ["--over=training.learning_rate=0.003,0.01,0.02,0.03"]
    began, cold = time.perf_counter(), {"JAX_COMPILATION_CACHE_DIR": str(folder / "cache")}
    subprocess.run(command, check=True, capture_output=True, env=os.environ | cold)
    ours_s = time.perf_counter() - began
    row(
        f"64 points of {_SWEEP_ROUNDS} rounds",
        "jswarm sweep",
        f"{ours_s:.3g} s",
        "1.00x",
        *[""] * 4,
    )
    if _PEERS.value != "none":
        loop = [peer for peer in workload.peers if peer.builder == "mrad.stock"]
        round_s = compare("Two of those points", workload, folder / "w.npz", loop)[1]["round_s"]
        theirs_s = 32 * sum(round_s)
        row("", "That loop, 32 times", f"{theirs_s:.3g} s", f"{theirs_s / ours_s:.2f}x", *[""] * 4)


def vector_width() -> str:
    """The dense products' speed, and so every lead, depends on it."""
    widths = {"AVX512F": "AVX-512", "AVX2": "AVX2 (256 bits)", "ASIMD": "NEON (128 bits)"}
    features = np._core._multiarray_umath.__cpu_features__
    return next((width for flag, width in widths.items() if features.get(flag)), "narrow vectors")


def main(argv: list[str]) -> int:
    os.environ |= {"JAX_PLATFORMS": _DEVICE.value, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    print(f"{len(os.sched_getaffinity(0))} cores, with {vector_width()}.\n")
    row("Workload", "Contestant", "Round", "Lead", "Start", "Memory", "Accuracy", "Differs by")
    row(*["---"] * 8)
    agreed = True
    with tempfile.TemporaryDirectory() as folder:
        for name in _ONLY.value or (WIDE if _WIDE.value else [*HEADLINE, "sweep"]):
            if name == "sweep":
                compare_sweep(Path(folder))
                continue
            workload, wanted = (HEADLINE | WIDE)[name], _PEERS.value
            peers = [peer for peer in workload.peers if _DEVICE.value in peer.devices]
            peers = [
                peer for peer in peers if wanted == "all" or (wanted == "tuned" and peer.tuned)
            ]
            agreed &= compare(name, workload, Path(folder) / "w.npz", peers)[0]
    return 0 if agreed else 1


if __name__ == "__main__":
    app.run(main)
