"""Sweeps that are edited, extended and run again, and the methods that their reports compare."""

import importlib
import json
import logging
import shutil
import sys

import numpy as np
import pandas as pd
import pytest

import jswarm
from jswarm.cli.commands import execute
from tests import helpers

RULE = """
import jswarm

@jswarm.component
class Last(jswarm.swarm.Election):
    def elect(self, key, state, ballot):
        return len(ballot.present) - 1, state
"""
SEEDS = {"seed": [0, 1, 2]}


def sweep(config, over, *arguments, **options):
    """One point at a time, so that sweeps of any size share a program."""
    return jswarm.sweep(config, over, *arguments, batch=1, **options)


def methods(folder, *flags):
    assert execute(["report", str(folder), *flags]) == 0
    return pd.read_csv(folder / "methods.csv")


def test_an_edited_rule_is_another_version_but_a_comment_is_not(tmp_path, monkeypatch, caplog):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    folder = tmp_path / "sweep"

    def run(source):
        (tmp_path / "rule.py").write_text(source)
        importlib.invalidate_caches()
        sweep(helpers.FLIGHT, SEEDS, {"election.name": "rule:Last"}, folder)
        del sys.modules["rule"]

    run(RULE)
    run(RULE + "# A comment.\n")
    assert list(methods(folder).seeds) == [3]
    with caplog.at_level(logging.INFO, "jswarm"):
        run(RULE.replace("- 1", "- 2"))
    assert "have changed: the code of election" in caplog.text
    table = methods(folder)
    assert list(table.seeds) == [3, 3] and list(table["election.code_version"]) == [1, 2]
    leaders = jswarm.load(folder).rounds.groupby("election.code_version").leader
    assert leaders.apply(set).to_dict() == {1: {7}, 2: {6}}
    versions = [values["election.code_version"] for values in jswarm.status(folder)["values"]]
    assert sorted(versions) == [1, 1, 1, 2, 2, 2]


def write_log(path, far_m):
    rows = [f"{t},{uav},{uav * far_m},{t},50" for uav in range(8) for t in (0, 100)]
    path.write_text("\n".join(["time_s,uav,x_m,y_m,z_m", *rows]))
    return {"mobility.name": "flight_log", "mobility.path": str(path)}


def write_arrays(path, seed):
    x = np.random.default_rng(seed).normal(size=(40, 5))
    np.savez(path.with_suffix(".npz"), x=x, y=np.arange(40) % 2)
    return {"data.name": "npz", "data.path": str(path.with_suffix(".npz"))}


@pytest.mark.parametrize(("key", "write"), [("mobility", write_log), ("data", write_arrays)])
def test_a_file_edited_in_place_is_another_version(tmp_path, key, write):
    for edit in (10, 200):
        sweep(helpers.FLIGHT, SEEDS, write(tmp_path / "own.csv", edit), tmp_path / "sweep")
    table = methods(tmp_path / "sweep")
    assert list(table.seeds) == [3, 3] and list(table[f"{key}.contents_version"]) == [1, 2]


@pytest.mark.heavy
def test_every_chosen_difference_is_shown(tmp_path):
    sweep(helpers.FLIGHT, SEEDS, workdir=tmp_path)
    other = {"rounds": 2, "uavs": 5, "election.name": "minimax", "mobility.name": "hover"}
    sweep(helpers.FLIGHT, SEEDS, other, tmp_path)
    table = methods(tmp_path)
    assert set(table.columns[: table.columns.get_loc("seeds")]) == set(other)


def test_a_sweep_that_grows_or_gets_a_config_back_stays_one_method(tmp_path):
    sweep(helpers.FLIGHT, SEEDS, workdir=tmp_path)
    first = sweep(helpers.FLIGHT, {"seed": range(5)}, {"rounds": 6}, tmp_path).points.run[0]
    config = tmp_path / first / "config.json"
    for given in (json.loads(config.read_text()), config):
        assert sweep(given, {"seed": [0]}, workdir=tmp_path).points.run[0] == first
    assert list(methods(tmp_path).seeds) == [5]

    shutil.copytree(tmp_path / first, tmp_path / "a copy")
    assert list(methods(tmp_path).seeds) == [5]


@pytest.mark.heavy
def test_the_final_score_counts_even_if_no_score_was_due(tmp_path):
    settings = {"rounds": 7, "evaluation.every": 4, "data.validation": 200}
    swept = sweep("quickstart", {"seed": [0]}, helpers.QUICK | settings, tmp_path)
    run = tmp_path / swept.points.run[0]
    final = json.loads((run / "summary.json").read_text())["test_accuracy"]
    assert final > pd.read_csv(run / "rounds.csv").test_accuracy.max()
    table = methods(tmp_path, f"--target={final}")
    assert (table.reached[0], table.target_round[0]) == (1, 7)

    validation = jswarm.data.FashionMnistSample(200).load().validation
    right = jswarm.load_model(run).predict(validation.inputs) == validation.labels
    assert table.validation_accuracy[0] == pytest.approx(right.mean())


@pytest.mark.heavy
def test_a_reference_must_be_the_twin_in_all_that_has_an_effect(tmp_path, capsys):
    def train(name, far_m, **settings):
        settings |= write_log(tmp_path / "log.csv", far_m)
        return str(jswarm.train(helpers.FLIGHT, settings, tmp_path / name).folder)

    private = train("private", 10, privacy="dp_sgd")
    twin = train("twin", 10, **{"rates.examples": 7})
    assert execute(["report", private, f"--reference={twin}"]) == 0
    assert execute(["report", private, f"--reference={train('elsewhere', 200)}"]) == 2
    assert "differ in the contents of mobility.tracks" in capsys.readouterr().err
