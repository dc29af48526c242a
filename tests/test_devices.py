"""Several devices, several hosts and several workers give what one gives."""

import json
import os
import socket

import psutil
import pytest

import jswarm
from jswarm.sweeps import local
from tests import helpers

SETTINGS = helpers.QUICK | {"rounds": 2, "uavs": 11, "partition.name": "dirichlet"}
SETTINGS |= {"selection.name": "class_coverage", "selection.count": 9, "evaluation.batch_size": 90}
FLAGS = helpers.flags(SETTINGS)


def start(*arguments, devices=1, **variables):
    flag = f"--xla_force_host_platform_device_count={devices}"
    env = os.environ | {"XLA_FLAGS": flag, "PYTHONPATH": str(helpers.ROOT)}
    return helpers.start(*arguments, cwd=variables.pop("cwd", None), env=env | variables)


def on_two_hosts(folder, *arguments, code=0):
    """Each host has two devices, and a disk of its own."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
    hosts = []
    for i in range(2):
        (folder / str(i)).mkdir(exist_ok=True)
        flags = "--workdir=out", f"--distributed={address},2,{i}"
        own = [argument.replace("INDEX", str(i)) for argument in arguments]
        hosts.append(start(*own, *flags, devices=2, cwd=folder / str(i)))
    for host in hosts:
        helpers.finish(host, code)
    assert not list((folder / "1").iterdir())
    return folder / "0" / "out"


@pytest.mark.heavy
def test_a_run_on_eight_devices_agrees_with_one(tmp_path):
    process = start("train", *FLAGS, "--workdir", tmp_path / "eight", devices=8)
    jswarm.train("quickstart", SETTINGS, tmp_path / "one")
    helpers.finish(process)
    assert json.loads((tmp_path / "eight" / "summary.json").read_text())["devices"] == 8
    helpers.assert_close(tmp_path / "eight", tmp_path / "one")


@pytest.mark.slow
def test_each_device_trains_its_own_clients(tmp_path):
    settings = helpers.QUICK | {"uavs": 10, "rounds": 1}
    flags = helpers.flags(settings | {"loss.name": "tests.components:DeviceAsLoss"})
    helpers.finish(start("train", *flags, "--workdir", tmp_path, devices=8))
    assert list(jswarm.load(tmp_path).uavs.train_loss) == [0, 1, 2, 3, 4, 5, 6, 7, 7, 6]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seeds", "flag", "batch"),
    [(11, "--batch=16", 16), (3, "--batch=8", 4), (2, "--shard=clients", 1)],
)
def test_a_sweep_on_eight_devices_agrees_with_one(tmp_path, seeds, flag, batch):
    over = f"--over=seed=0..{seeds - 1}"
    process = start("sweep", *FLAGS, over, flag, "--workdir", tmp_path / "eight", devices=8)
    jswarm.sweep("quickstart", {"seed": range(seeds)}, SETTINGS, tmp_path / "one")
    helpers.finish(process)
    assert set(jswarm.load(tmp_path / "eight").runs.batch) == {batch}
    helpers.assert_close(tmp_path / "eight", tmp_path / "one")


@pytest.mark.slow
def test_two_hosts_run_resume_and_refuse_with_one_writer(tmp_path):
    for rounds in (1, 2):
        folder = on_two_hosts(tmp_path, "train", *FLAGS, f"--config.rounds={rounds}")
    assert json.loads((folder / "summary.json").read_text())["devices"] == 4
    helpers.assert_close(folder, jswarm.train("quickstart", SETTINGS, tmp_path / "one").folder)
    on_two_hosts(tmp_path, "train", *FLAGS, "--config.seed=5", code=2)
    on_two_hosts(tmp_path, "train", *FLAGS, "--config.seed=INDEX", code=2)


@pytest.mark.slow
def test_two_hosts_share_a_sweep(tmp_path):
    # Among this many, the exact choice is made on each host, outside the program.
    settings = SETTINGS | {"uavs": 20, "selection.count": 3}
    folder = on_two_hosts(tmp_path, "sweep", *helpers.flags(settings), "--over=seed=0..5")
    jswarm.sweep("quickstart", {"seed": range(6)}, settings, tmp_path / "one")
    helpers.assert_close(folder, tmp_path / "one")


def witnessed(folder, **settings):
    witness = {"selection.name": "tests.components:Witness", "selection.folder": str(folder)}
    return {"training.skip": True, "rounds": 3} | witness | settings


@pytest.mark.slow
def test_each_worker_has_one_gpu_and_the_launcher_starts_no_back_end(tmp_path):
    # The launcher would fail on this platform. Its workers get the environment's.
    script = f"""
import jax, jswarm
jax.config.update("jax_platforms", "none")
jswarm.sweep("quickstart", {{"seed": range(4)}}, {witnessed(tmp_path)}, "out", workers=2)
"""
    env = os.environ | {"CUDA_VISIBLE_DEVICES": "5,3,7", "PYTHONPATH": str(helpers.ROOT)}
    helpers.finish(helpers.python("-c", script, cwd=tmp_path, env=env | {"JAX_PLATFORMS": "cpu"}))
    assert sorted(path.name.split("-")[1] for path in tmp_path.glob("gpu-*")) == ["3", "5"]
    assert list(jswarm.status(tmp_path / "out").state) == ["done"] * 4


@pytest.mark.slow
def test_workers_end_with_their_launcher(tmp_path):
    flags = helpers.flags(witnessed(tmp_path, rounds=10**5))
    launcher = start("sweep", *flags, "--over=seed=0,1", "--workers=2", cwd=tmp_path)
    helpers.wait_until(lambda: len(list(tmp_path.glob("gpu-*"))) == 2)
    workers = psutil.Process(launcher.pid).children()
    launcher.kill()
    launcher.communicate(timeout=20)  # The workers hold its pipes for as long as they live.
    assert len(workers) == 2
    assert set(jswarm.status(tmp_path / "runs" / "quickstart-sweep").state) == {"pending"}


def test_what_workers_could_not_do_is_refused(tmp_path, monkeypatch):
    @jswarm.component
    class Mine(jswarm.swarm.Minimax):
        pass

    with pytest.raises(jswarm.InputError, match=r"Workers cannot import .*Mine"):
        jswarm.sweep("quickstart", {"seed": [0]}, {"election": Mine()}, tmp_path, workers=1)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    with pytest.raises(jswarm.InputError, match="at most the 2 GPUs"):
        local.worker_environments(3)


@pytest.mark.slow
@pytest.mark.parametrize("hosts", [1, 2])
def test_a_point_that_fails_on_one_device_stops_no_other(tmp_path, hosts):
    flags = helpers.flags(helpers.QUICK | {"selection.name": "tests.components:Fussy"})
    command = ["sweep", *flags, "--over=selection.level=0,2"]
    if hosts == 2:
        folder = on_two_hosts(tmp_path, *command, code=1)
    else:
        helpers.finish(start(*command, "--workdir", folder := tmp_path, devices=4), code=1)
    assert list(jswarm.status(folder).state) == ["done", "failed"]
    assert "too high" in jswarm.status(folder).error[1]
