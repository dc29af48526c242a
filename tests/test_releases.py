"""Folders that earlier releases wrote must load, report, predict and resume."""

import json
import shutil
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

import jswarm
from jswarm.cli.commands import execute
from jswarm.data import FashionMnistSample
from tests.releases.make import LONGER, RUNS, SMALL, SWEEPS

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("releases/*/predictions.json"))
CORRECTED = {("0.1.0", "fedadam"): "fedadam's step", ("0.1.0", "polled"): "the cost of polls"}


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def release(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / request.param.name)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {path: path.read_bytes() for path in files}


def test_runs_load_whole_and_predict_what_they_did(release):
    images = FashionMnistSample().load().test.inputs[:32]
    predictions = json.loads((release / "predictions.json").read_text())
    for name in RUNS:
        results = jswarm.load(release / name)
        for table, file in ((results.rounds, "rounds.csv"), (results.uavs, "uavs.csv")):
            stored = pd.read_csv(release / name / file)
            loaded = table.loc[table.run == ".", stored.columns].reset_index(drop=True)
            pd.testing.assert_frame_equal(loaded.where(stored.notna()), stored, check_dtype=False)
        assert jswarm.load_model(release / name).predict(images).tolist() == predictions[name]


def test_the_command_predicts_from_a_file_of_arrays(release, capsys):
    images = FashionMnistSample().load().test.inputs[:32, ..., 0]
    np.savez(release / "a.npz", x_train=images[:1], x_test=images, y_test=np.zeros(32))
    assert execute(["predict", str(release / "finished"), str(release / "a.npz")]) == 0
    labels = [int(line.split("\t")[1]) for line in capsys.readouterr().out.splitlines()]
    assert labels == json.loads((release / "predictions.json").read_text())["finished"]


@pytest.mark.parametrize("name", [*RUNS, *SWEEPS, pytest.param(".", marks=pytest.mark.renders)])
def test_a_folder_has_a_report(release, name):
    assert execute(["report", str(release / name)]) == 0
    assert "<svg" in (release / name / "report.html").read_text()


@pytest.mark.parametrize(
    "name",
    [name if name == "backlog" else pytest.param(name, marks=pytest.mark.heavy) for name in RUNS],
)
def test_a_run_goes_on_as_its_release_would_have_unless_its_maths_was_corrected(release, name):
    folder, settings = release / name, RUNS[name] | {"rounds": LONGER}
    before = contents(folder)
    if correction := CORRECTED.get((release.name, name)):
        with pytest.raises(jswarm.InputError, match=f"before jswarm corrected.*{correction}"):
            jswarm.train(SMALL, settings, folder)
        assert contents(folder) == before
        return
    jswarm.train(SMALL, settings, folder)
    assert (folder / "rounds.csv").read_bytes().startswith(before[folder / "rounds.csv"])
    ours, theirs = map(pd.read_csv, (folder / "rounds.csv", release / f"{name}_extended.csv"))
    # Another CPU rounds differently, which may flip a spike or two.
    learnt = theirs.filter(regex="test_|loss|rate|acs|inference").columns
    pd.testing.assert_frame_equal(*(x.drop(columns=learnt) for x in (ours, theirs)), rtol=1e-4)
    pd.testing.assert_frame_equal(ours[learnt], theirs[learnt], rtol=0.02, atol=5e-3)


@pytest.mark.heavy
def test_a_backlog_goes_on_under_an_aggregation_that_could_read_changes(release, monkeypatch):
    monkeypatch.setattr(jswarm.federated.FedAvg, "reads_changes", True)  # As a user's own does.
    jax.clear_caches()
    folder = jswarm.train(SMALL, RUNS["backlog"] | {"rounds": LONGER}, release / "backlog").folder
    jax.clear_caches()
    ours, theirs = map(pd.read_csv, (folder / "rounds.csv", release / "backlog_extended.csv"))
    assert list(ours.aggregated) == list(theirs.aggregated)
    with np.load(folder / "checkpoint.npz") as stored:
        assert any(name.startswith("backlog/work/changes") for name in stored)
        assert stored["history/clock_s"] == pytest.approx(ours.time_s.iloc[-1], 1e-5)


@pytest.mark.parametrize("name", [pytest.param("sweep", marks=pytest.mark.heavy), "own_sweep"])
def test_a_sweep_is_extended_and_widened_in_place(release, name):
    folder = release / name
    points = set(folder.glob("points/*"))
    assert set(jswarm.status(folder).state) == {"done"}
    jswarm.sweep(SMALL, SWEEPS[name] | {"seed": [0, 1, 2]}, {"rounds": 3}, folder)
    runs = jswarm.load(folder).runs
    assert points < {folder / run for run in runs.run} and set(runs.rounds_done) == {3}
    assert runs.groupby("method").seed.apply(list).tolist() == [[0, 1, 2]] * (len(points) // 2)
