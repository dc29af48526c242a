"""Whatever stops a run, the same command ends with the tables of an unbroken one."""

import errno
import gzip
import json
import os
import shutil
import signal
import time

import jax
import numpy as np
import pytest

import jswarm
from jswarm.cli.commands import execute
from jswarm.runs.execution import batch
from tests import helpers

# Small batteries, so that UAVs are away at the dock when the run is cut.
SETTINGS = helpers.QUICK | {
    "rounds": 60,
    "battery.name": "finite",
    "battery.capacity_wh": 0.5,
    "battery.charger_w": 1e4,
    "battery.dock_speed_mps": 20,
    "mobility.side_m": 10,
    "mobility.altitude_m": 5,
    "radio.bandwidth_hz": 5e4,
}


def train(folder, **changes):
    return jswarm.train("quickstart", SETTINGS | changes, folder)


def rounds_done(folder):
    path = folder / "rounds.csv"
    return path.read_text().count("\n") - 1 if path.exists() else 0


def start_and_wait(folder, rounds):
    process = helpers.start(
        "train", *helpers.flags(SETTINGS | {"rounds": 10**6}), "--workdir", folder
    )
    deadline = time.monotonic() + 120
    while rounds_done(folder) < rounds and process.poll() is None and time.monotonic() < deadline:
        time.sleep(0.002)
    return process


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder, summary = train(tmp_path_factory.mktemp("unbroken"))
    assert 0.2 < summary["availability"] < 0.95
    return folder


@pytest.fixture
def copy(unbroken, tmp_path):
    return shutil.copytree(unbroken, tmp_path / "copy")


def test_more_rounds_extend_a_run(unbroken, tmp_path):
    for rounds in (3, 17, 60, 60):
        train(tmp_path, rounds=rounds)
    assert helpers.tables(tmp_path) == helpers.tables(unbroken)
    assert json.loads((tmp_path / "config.json").read_text())["rounds"] == 60
    with np.load(tmp_path / "checkpoint.npz") as a, np.load(unbroken / "checkpoint.npz") as b:
        assert all(np.array_equal(a[name], b[name]) for name in b if name != "header")


@pytest.mark.slow
def test_ctrl_c_and_sigkill_lose_nothing_and_a_second_process_is_refused(tmp_path):
    folder = tmp_path / "broken"
    for number, code in ((signal.SIGINT, 130), (signal.SIGKILL, -9), (signal.SIGKILL, -9)):
        process = start_and_wait(folder, rounds_done(folder) + 2)
        try:
            with pytest.raises(jswarm.InputError, match="Another process is running"):
                train(folder)
        finally:
            process.send_signal(number)
            errors = process.communicate()[1]
        assert process.returncode == code
        assert "Traceback" not in errors
    rounds = rounds_done(folder) + 3
    train(folder, rounds=rounds)
    train(tmp_path / "whole", rounds=rounds)
    assert helpers.tables(folder) == helpers.tables(tmp_path / "whole")
    assert not list(folder.glob("*.partial"))


@pytest.mark.parametrize("failing_write", range(1, 9))
def test_a_disk_that_fills_at_any_write_loses_nothing(
    unbroken, tmp_path, monkeypatch, capsys, failing_write
):
    writes = iter(range(1, 10**6))

    def fsync(descriptor):
        if next(writes) >= failing_write:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        assert execute(["train", *helpers.flags(SETTINGS), f"--workdir={tmp_path}"]) == 2
    assert "No space left on device" in capsys.readouterr().err
    train(tmp_path)
    assert helpers.tables(tmp_path) == helpers.tables(unbroken)


def test_a_table_held_open_by_a_spreadsheet_delays_saving_and_nothing_else(
    unbroken, tmp_path, monkeypatch, caplog
):
    seen, replace = [], os.replace

    def replace_unless_open(source, target):
        if str(target).endswith("uavs.csv") and seen and "waits for the tables" not in caplog.text:
            raise PermissionError(errno.EACCES, "Access is denied")
        replace(source, target)

    monkeypatch.setattr(os, "replace", replace_unless_open)
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    monkeypatch.setattr(batch, "_RUNNING_PER_SAVING", 1)
    jswarm.train(
        "quickstart", SETTINGS, tmp_path, on_round=lambda _, row: seen.append(row["round"])
    )
    assert caplog.text.count("The run goes on") == 1 and seen == [*range(1, 61)]
    assert helpers.tables(tmp_path) == helpers.tables(unbroken)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"seed": 1}, "differs in seed"),
        ({"election.name": "minimax"}, "differs in election.name"),
        ({"data.validation": 5}, "the data's contents"),
        ({"rounds": 59}, "already holds 60"),
    ],
)
def test_another_run_is_refused_and_nothing_is_touched(copy, changes, message):
    before = {path.name: path.read_bytes() for path in copy.iterdir()}
    with pytest.raises(jswarm.InputError, match=message):
        train(copy, **changes)
    assert {path.name: path.read_bytes() for path in copy.iterdir()} == before


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("checkpoint.npz", lambda path: path.unlink(), "but no checkpoint"),
        ("checkpoint.npz", lambda path: path.write_bytes(path.read_bytes()[:999]), "damaged"),
        ("checkpoint.npz", lambda path: np.savez(path, format_version=2, header="{}"), "newer"),
        ("uavs.csv", lambda path: path.unlink(), "uavs.csv was changed or removed"),
        ("rounds.csv", lambda path: path.write_text(path.read_text().replace(",", ";")), "changed"),
    ],
)
def test_a_damaged_folder_is_explained(copy, name, damage, message):
    damage(copy / name)
    with pytest.raises(jswarm.InputError, match=message):
        train(copy, rounds=61)


def test_someone_elses_config_is_not_overwritten(tmp_path):
    (tmp_path / "config.json").write_text('{"mine": 1}')
    with pytest.raises(jswarm.InputError, match="Choose another --workdir"):
        train(tmp_path)
    assert (tmp_path / "config.json").read_text() == '{"mine": 1}'


def test_data_is_known_by_its_contents_and_not_its_place(tmp_path):
    for rounds, pack in ((1, bytes), (2, gzip.compress)):
        path = tmp_path / f"data{rounds}"
        helpers.write_idx_files(path, pack=pack)
        settings = {"data.name": "idx", "data.path": str(path), "training.skip": True}
        assert train(tmp_path / "run", rounds=rounds, **settings).summary["rounds"] == rounds


@pytest.mark.heavy
def test_a_users_component_is_known_by_its_source(tmp_path):
    source = """
import jswarm

@jswarm.component
class Last(jswarm.swarm.Election):
    back: int = 1

    def elect(self, key, state, ballot):
        return len(ballot.present) - self.back, state
"""
    command = ["train", "--config.election.name=mine:Last", "--config.election.back=2"]
    command += ["--config.training.skip", "--workdir=run"]
    for text, code in ((source, 0), (source.replace("- self", "- 1 * self"), 2)):
        (tmp_path / "mine.py").write_text(text)
        process = helpers.start(*command, cwd=tmp_path)
        errors = process.communicate()[1]
        assert process.returncode == code, errors
    assert "the code of election" in errors
    assert (tmp_path / "run" / "rounds.csv").read_text().splitlines()[1].split(",")[4] == "6"


@pytest.mark.heavy
def test_memory_does_not_grow_with_the_rounds(tmp_path, monkeypatch):
    monkeypatch.setattr(batch, "_RUNNING_PER_SAVING", 0)
    held = {}

    def note(progress):
        arrays = sum(array.nbytes for array in jax.live_arrays())
        held[progress.round] = arrays

    jswarm.train("quickstart", SETTINGS, tmp_path, note)
    assert held[50] <= held[5]
