"""Sweeps in one process, on one device."""

import errno
import json
import logging
import os
import shutil
from types import SimpleNamespace

import jax
import pytest

import jswarm
from jswarm.cli.commands import execute
from jswarm.runs.config.plan import Plan
from jswarm.runs.execution import batch
from jswarm.runs.storage.locks import locked
from jswarm.simulation.sizing import Device, Fit
from jswarm.sweeps import worker
from jswarm.sweeps.points import Point
from jswarm.sweeps.sizing import batch_width
from tests import helpers

SKIP = {"rounds": 6, "training.skip": True, "uavs": 5}
GRID = {"seed": [0, 1], "training.learning_rate": [0.01, 1e38]}


def sweep(folder, over, settings=helpers.QUICK, **options):
    return jswarm.sweep("quickstart", over, settings, folder, **options).points


def values(points, key):
    return [point.get(key) for point in points["values"]]


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("points/*/[!.]*")}


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("swept")
    assert list(sweep(folder, GRID).state) == ["done", "diverged"] * 2
    return folder


@pytest.fixture
def copy(swept, tmp_path):
    return shutil.copytree(swept, tmp_path / "copy")


def test_a_point_is_what_train_gives(swept, tmp_path):
    alone = jswarm.train("quickstart", helpers.QUICK | {"seed": 1}, tmp_path).folder
    point = swept / jswarm.status(swept).run[2]
    assert helpers.tables(point) == helpers.tables(alone)
    assert (point / "config.json").read_text() == (alone / "config.json").read_text()
    assert not (point / "report.html").exists()


def test_the_time_left_is_that_of_the_points_that_train(monkeypatch, caplog):
    plans = [Plan.resolve("quickstart", {"training.skip": skip}) for skip in (False, True)]
    points = [Point(str(i), {}, plans[i >= 3], 0, 1, None, None) for i in range(100)]
    monkeypatch.setattr(worker, "time", SimpleNamespace(monotonic=iter([0, 60]).__next__))
    monkeypatch.setattr(worker, "_log", logging.getLogger("progress"))
    with caplog.at_level(logging.INFO):
        worker._Progress(points).add(ended=points[:1], rounds=6)
    assert caplog.messages == ["1/100 points, 6 rounds, about 0:02:00 left"]


@pytest.mark.heavy
def test_vmapped_points_compile_once_and_agree_with_points_run_alone(tmp_path):
    settings = helpers.QUICK | {"rounds": 2, "partition.name": "dirichlet", "evaluation.every": 2}
    settings |= {"privacy.name": "dp_sgd", "training.optimizer.name": "sgd"}
    del settings["network.neuron.threshold"]
    numbers = {
        "seed": [0, 1, 2, 3],
        "training.learning_rate": [0.1, 0.2, 1e38, 0.05],
        "privacy.epsilon": [5, 8, 5, 8],
        "privacy.clip_norm": [1, 0.5, 1e9, 2],
        "network.neuron.decay": [0.5, 0.6, 0.5, 0.4],
        "network.neuron.threshold": [0.3, 0.2, 0.3, 0.25],
        "network.neuron.surrogate.slope": [3, 2, 3, 4],
        "radio.power_dbm": [20, 10, 15, 23],
        "partition.alpha": [1, 10, 100, 1000],
    }
    compiled = []

    def note(event, seconds, fun_name="", **details):
        compiled.extend([fun_name] if event.endswith("backend_compile_duration") else [])

    jax.monitoring.register_event_duration_secs_listener(note)
    points = sweep(tmp_path / "vmap", jswarm.zipped(numbers), settings, batch=3)
    jax.monitoring.unregister_event_duration_listener(note)
    assert list(points.state) == ["done", "done", "diverged", "done"]
    assert compiled.count("jit(step_points)") == 1
    sweep(tmp_path / "alone", jswarm.zipped(numbers), settings, batch=1)
    helpers.assert_close(tmp_path / "vmap", tmp_path / "alone")
    assert set(jswarm.load(tmp_path / "vmap").runs.batch) == {3}


def test_a_wider_grid_runs_only_what_is_new(copy):
    before = stamps(copy)
    points = sweep(copy, {"training.learning_rate": ["1e-2", 1e38], "seed": ["1", 2, 0, 2]})
    assert len(points) == len(list(copy.glob("points/*"))) == 6
    assert before.items() < stamps(copy).items()


@pytest.mark.heavy
def test_points_at_different_rounds_share_a_batch_and_end_as_if_unbroken(tmp_path):
    settings = SKIP | {"battery.name": "finite", "battery.capacity_wh": 0.2}
    over = {"seed": range(7)}
    sweep(tmp_path / "whole", over, settings, batch=3)
    for seeds, rounds in (([5, 1, 3], 2), ([6, 2, 1], 4), (range(7), 6)):
        sweep(tmp_path / "parts", {"seed": seeds}, settings | {"rounds": rounds}, batch=3)
    assert helpers.sweep_tables(tmp_path / "parts") == helpers.sweep_tables(tmp_path / "whole")


@pytest.mark.heavy
def test_a_failing_point_is_recorded_harms_no_other_and_is_tried_again(tmp_path, monkeypatch):
    settings = SKIP | {"selection.name": "tests.components:Fussy"}
    command = ["sweep", *helpers.flags(settings), "--over=selection.level=0,2,1"]
    assert execute([*command, f"--workdir={tmp_path}"]) == 1
    points = jswarm.status(tmp_path)
    assert list(points.state) == ["done", "failed", "done"]
    assert "too high" in points.error[1]
    runs = jswarm.load(tmp_path).runs
    assert list(runs.status) == ["finished", "finished", "failed"]
    monkeypatch.setenv("MENDED", "1")
    assert execute([*command, f"--workdir={tmp_path}"]) == 0
    assert not list(tmp_path.glob("points/*/error.txt"))


def test_a_damaged_point_fails_alone_and_keeps_its_files(copy):
    path = copy / jswarm.status(copy).run[0]
    (path / "checkpoint.npz").write_text("?")
    before = helpers.tables(path)
    points = sweep(copy, GRID, helpers.QUICK | {"rounds": 4})
    assert list(points.state) == ["failed", "diverged", "done", "diverged"]
    assert "damaged" in points.error[0]
    assert helpers.tables(path) == before


def test_a_point_that_another_process_has_is_left_to_it(copy, capsys):
    with locked(copy / jswarm.status(copy).run[0]):
        sweep(copy, GRID, helpers.QUICK | {"rounds": 4})
        assert execute(["status", str(copy)]) == 0
    assert "4 points: 1 done, 2 diverged, 1 running, 0 failed, 0 pending" in capsys.readouterr().out
    assert jswarm.status(copy).state[0] == "pending"


def test_a_full_disk_ends_the_sweep_and_blames_no_point(tmp_path, monkeypatch):
    writes = iter(range(10**6))

    def fsync(descriptor):
        if next(writes) > 14:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        with pytest.raises(jswarm.InputError, match="No space left"):
            sweep(tmp_path, {"seed": range(3)}, SKIP)
    assert set(jswarm.status(tmp_path).state) == {"pending"}
    assert set(sweep(tmp_path, {"seed": range(3)}, SKIP).state) == {"done"}


def test_a_sweep_can_be_loaded_at_any_write(tmp_path, monkeypatch):
    seen, fsync = [], os.fsync

    def look(descriptor):
        fsync(descriptor)
        if list(tmp_path.glob("points/*/partition.csv")):
            runs, rounds, uavs = jswarm.load(tmp_path)
            seen.append((runs.rounds_done.sum(), len(rounds), len(uavs) / SKIP["uavs"]))

    monkeypatch.setattr(batch, "_RUNNING_PER_SAVING", 0)
    monkeypatch.setattr(os, "fsync", look)
    sweep(tmp_path, {"seed": range(3)}, SKIP | {"rounds": 2})
    assert {len(set(counts)) for counts in seen} == {1}
    assert {counts[0] for counts in seen} == set(range(6))


@pytest.mark.parametrize(
    ("over", "options", "message"),
    [
        (
            {"training.learning_rate": [0.1, -1]},
            {},
            "point training.learning_rate=-1: .*at least 0",
        ),
        ({"sead": [1, 2]}, {}, "Did you mean seed"),
        ({"election.name": ["minimax"], "election.memory": [0]}, {}, "election.memory is not a"),
        ({"uavs": [2, 3]}, {}, "uavs is both set and swept"),
        ({"data.name": ["fashion_mnist_sample", "idx"]}, {}, "point data.name=idx: .* lacks"),
        ({"privacy.name": ["none", "dp_sgd"]}, {}, "BatchNorm"),
        (None, {}, "Nothing is swept"),
        ({"seed": [1]}, {"batch": 0}, "batch must be"),
        ({"seed": [1]}, {"devices": 2}, "the 1 that JAX sees"),
        ({"seed": [1]}, {"jobs": 2}, "needs --slurm"),
    ],
)
def test_every_point_is_checked_before_anything_is_written(tmp_path, over, options, message):
    with pytest.raises(jswarm.InputError, match=message):
        sweep(tmp_path / "new", over, SKIP, **options)
    assert not (tmp_path / "new").exists()


def test_folders_that_cannot_take_the_points_are_refused_untouched(copy):
    before = stamps(copy)
    with pytest.raises(jswarm.InputError, match="already holds 3"):
        sweep(copy, {"seed": [5, 0]}, helpers.QUICK | {"rounds": 2})
    with pytest.raises(jswarm.InputError, match="holds one run"):
        sweep(copy / jswarm.status(copy).run[0], GRID)
    (copy / "sweep.json").write_text(json.dumps({"format": 2, "points": {}}))
    with pytest.raises(jswarm.InputError, match="newer jswarm"):
        sweep(copy, GRID)
    assert stamps(copy) == before


def test_a_key_applies_only_where_it_exists_and_twins_are_shared(tmp_path):
    over = {"election.name": ["bayes", "minimax"], "election.memory": [0, 1]}
    assert values(sweep(tmp_path, over, SKIP, dry_run=True), "election.memory") == [0, 1, None]
    private = helpers.QUICK | {"privacy.name": "dp_sgd", "paired": True}
    points = sweep(tmp_path, {"privacy.epsilon": [1, 5]}, private, dry_run=True)
    assert values(points, "privacy.epsilon") == [1, None, 5]
    assert len(sweep(tmp_path, {"rounds": [2, 3]}, {}, dry_run=True)) == 2


def test_a_dry_run_shows_a_config_files_points_and_writes_nothing(tmp_path, capsys):
    (tmp_path / "mine.py").write_text(
        "import jswarm\n"
        "def get_config(): return {'training': {'skip': True}}\n"
        "def get_sweep(): yield from jswarm.zipped({'uavs': [4, 6], 'seed': [7, 8]})\n"
    )
    command = ["sweep", f"--config={tmp_path / 'mine.py'}", "--over=radio.power_dbm=10,20,30"]
    assert execute([*command, "--dry-run", f"--workdir={tmp_path / 'new'}"]) == 0
    output = capsys.readouterr().out
    assert "uavs=6 seed=8 radio.power_dbm=30" in output
    assert "6 pending" in output and "Compilations: 2" in output and "B of memory" in output
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    ("count", "rows", "width"), [(100, 1, 34), (39, 1, 39), (3, 1, 3), (100, 8, 104), (1, 1, 1)]
)
def test_an_accelerator_takes_even_batches_that_fill_half_its_memory(count, rows, width):
    point = Point("", {}, None, 0, 100, Fit({}, 2 * 10**9, 10**9), None)
    assert batch_width(point, count, Device(False, 80 * 10**9), rows, None) == width
