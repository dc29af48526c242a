"""Runs on a cluster: other devices, srun's GPUs, sbatch's options and a cut-off cache."""

import os
import signal
import socket

import jax
import numpy as np
import pytest

import jswarm
from jswarm import federated
from jswarm.cli.sweeping import _sbatch_options
from jswarm.data import FashionMnistSample, distribute
from jswarm.data.partitions import Dirichlet, Iid
from jswarm.runs.execution import cache, run
from jswarm.runs.srun import own_gpus
from jswarm.simulation import sizing
from jswarm.sweeps import slurm
from tests import helpers

H100 = sizing.Device(False, 60 * 2**30)
CHUNK = "training.clients_per_chunk"


def test_a_chunk_follows_the_usual_cohort_and_not_the_largest():
    data = distribute(FashionMnistSample().load(), Iid(), 100)
    experiment = helpers.experiment(uavs=100, selection=federated.ClassCoverage())
    fitted = sizing.fit(experiment, data, H100)
    assert (fitted.clients, fitted.widths[CHUNK]) == (64, data.dataset.classes)


def test_few_lanes_wait_for_a_long_client_if_their_steps_are_costly():
    steps = np.array([100] + [1] * 19)
    # In launches' worth of bytes, a chunk of c costs about (100 + 19 / c) (1 + c), least at 1.
    assert sizing._accelerator_chunk(steps, 20, sizing._LAUNCH_BYTES) == 1
    assert sizing._accelerator_chunk(steps, 20, 0) == 20
    even, uneven = (
        sizing.fit(jswarm.Experiment(), distribute(FashionMnistSample().load(), deal, 20), H100)
        for deal in (Iid(), Dirichlet(alpha=0.1))
    )
    assert uneven.widths[CHUNK] < even.widths[CHUNK] == 20


def test_only_many_short_clients_share_a_chunk_on_the_cpu():
    def chunk(uavs, epochs):
        experiment = helpers.experiment(uavs=uavs, training=federated.Training(epochs=epochs))
        data = distribute(FashionMnistSample().load(), Iid(), uavs)
        return sizing.fit(experiment, data, sizing.Device(True, 2**34)).widths[CHUNK]

    assert chunk(100, 1) == chunk(400, 50) == 1 < chunk(400, 1)


@pytest.mark.heavy
def test_a_run_keeps_its_widths_until_it_moves_or_is_told(tmp_path, monkeypatch):
    def resume(rounds, **changes):
        summary = jswarm.train(
            "quickstart", helpers.QUICK | {"rounds": rounds} | changes, tmp_path
        )[1]
        assert summary["rounds"] == rounds
        return summary["widths"][CHUNK]

    assert resume(1) == 1
    monkeypatch.setattr(sizing.Device, "default", lambda: H100)
    assert resume(2) == 1
    monkeypatch.setattr(run, "device_kind", lambda: "NVIDIA H100 80GB HBM3")
    assert resume(3) == helpers.QUICK["uavs"]
    assert resume(4, **{CHUNK: 1}) == resume(5) == 1


@pytest.mark.parametrize(
    ("layout", "node", "rank", "visible", "more", "expected"),
    [
        ("1(x2)", 1, 0, "0,1,2,3", {}, [0, 1, 2, 3]),
        ("4(x2)", 1, 3, "0,1,2,3", {}, [3]),
        ("4(x2),2", 2, 1, "4,5,6,7", {}, [2, 3]),
        ("4", 0, 3, "3", {}, [0]),
        ("2", 0, 1, "2,3", {"SLURM_GPUS_PER_TASK": "2"}, [0, 1]),
        ("2", 0, 1, "2,3", {"SLURM_TRES_PER_TASK": "cpu=4,gres/gpu=2"}, [0, 1]),
        ("2", 0, 1, "2,3", {"SLURM_GPUS_PER_TASK": "1", "SLURM_GPU_BIND": "none"}, [1]),
        ("2", 0, 1, "0,1", {"JAX_LOCAL_DEVICE_IDS": "0"}, None),
        ("2", 0, 1, "", {}, None),
        ("", 0, 0, "0,1", {}, None),
    ],
)
def test_a_nodes_gpus_are_shared_among_its_tasks(layout, node, rank, visible, more, expected):
    step = {
        "SLURM_STEP_TASKS_PER_NODE": layout,
        "SLURM_NODEID": str(node),
        "SLURM_LOCALID": str(rank),
    }
    assert own_gpus(step | {"CUDA_VISIBLE_DEVICES": visible} | more) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("mem=32G,exclusive", {"mem": "32G", "exclusive": True}),
        ("exclusive,hold,time=5", {"exclusive": True, "hold": True, "time": "5"}),
        ("partition=a,holding,no-kill", {"partition": "a,holding", "no-kill": True}),
        ("mail_type=END,FAIL,exclusive=user", {"mail_type": "END,FAIL", "exclusive": "user"}),
    ],
)
def test_a_switch_of_sbatch_is_told_from_the_rest_of_a_list(text, expected):
    assert _sbatch_options([text]) == expected


def test_a_job_is_one_task_and_inherits_nothing_of_the_launchers_own(monkeypatch):
    monkeypatch.setattr(slurm.shutil, "which", str)
    options = slurm.sbatch_options({"gpus-per-task": 1, "partition": "gpu", "nodes": "1"})
    assert options["ntasks"] == 1
    hidden = "SLURM_MEM_PER_CPU", "SBATCH_PARTITION", "CUDA_VISIBLE_DEVICES", "JAX_PLATFORMS"
    kept = "SLURM_CONF", "SBATCH_ACCOUNT"
    for name in hidden + kept:
        monkeypatch.setenv(name, "cpu")
    before = dict(os.environ)
    with slurm._clean_environment(options):
        assert tuple(name for name in hidden + kept if name in os.environ) == kept
    assert os.environ == before


@pytest.mark.parametrize("kept", [0, 0.5, 1])
def test_a_cut_off_entry_of_the_compile_cache_is_written_again(tmp_path, monkeypatch, kept):
    monkeypatch.setenv("JSWARM_CACHE", str(tmp_path))
    shared = {"jax_compilation_cache_dir": jax.config.jax_compilation_cache_dir}

    def compile_():
        with cache.persistent_cache():
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
            jax.jit(lambda x: x + 1).lower(0.0).compile()

    try:
        cache._configure({"jax_compilation_cache_dir": None})
        compile_()
        (entry,) = tmp_path.glob("compiled/*-cache")
        whole = entry.read_bytes()
        entry.write_bytes(whole[: int(kept * len(whole))])
        written = entry.stat().st_mtime_ns
        compile_()
    finally:
        cache._configure(shared)
    assert len(entry.read_bytes()) > 0.9 * len(whole)
    assert (entry.stat().st_mtime_ns == written) == (kept == 1)


@pytest.mark.slow
def test_a_distributed_run_keeps_no_cache_and_ends_at_sigterm(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
    flags = helpers.flags({"training.skip": True, "rounds": 10**6})
    variables = {k: x for k, x in os.environ.items() if k != "JAX_COMPILATION_CACHE_DIR"}
    variables |= {"JSWARM_CACHE": str(tmp_path), "JAX_COORDINATOR_BIND_ADDRESS": address}
    folder = tmp_path / "run"
    process = helpers.start(
        "train", *flags, f"--distributed={address},1,0", f"--workdir={folder}", env=variables
    )
    try:
        helpers.wait_until((folder / "rounds.csv").exists)
        process.terminate()
        assert process.wait(20) == -signal.SIGTERM
    finally:
        process.kill()
        process.communicate()
    assert not (tmp_path / "compiled").exists()
