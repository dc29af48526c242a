"""`reproduce`: every study is a valid sweep, and its page says what its runs did."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jswarm
from jswarm.cli.commands import execute
from jswarm.papers.reproduce import PAPERS, reproduce
from jswarm.papers.study import MethodTables, against, over_seeds, spread
from jswarm.runs.config.plan import Plan
from tests import helpers

SMALL = {"data.name": "fashion_mnist_sample", "partition.examples_per_uav": 20, "rounds": 2}


@pytest.mark.parametrize("paper", PAPERS)
def test_every_method_is_a_valid_config_of_its_own(paper):
    for study in PAPERS[paper].values():
        for changes in ({}, study.quick):
            plans = [Plan.resolve(x.preset, x.settings | changes) for x in study.methods.values()]
            assert len({str(plan.settings()) for plan in plans}) == len(plans)


def test_a_line_is_the_mean_over_seeds_with_students_interval():
    line = against({2: pd.Series([0.1, 0.2, 0.6]), 4: pd.Series([0.5])})
    assert_allclose(
        over_seeds(line), [[0.3, 4.302653 * (0.07 / 3) ** 0.5, 3], [0.5, np.nan, 1]], 1e-6
    )
    assert (spread(line[2]), spread(line[4])) == ("30.0% ± 26.5%", "50.0%")


def test_fast_swarm_keeps_shangs_swarm_data_spectrum_and_model_size():
    (setup, fast), (shangs_setup, shang) = (Plan.resolve(x).parts for x in ("fast_swarm", "shang"))
    assert setup == shangs_setup
    for name in ("uavs", "processor", "airframe", "mobility", "channel", "fading", "battery"):
        assert getattr(fast, name) == getattr(shang, name)
    assert fast.radio.power_dbm == shang.radio.power_dbm
    assert fast.radio.total_hz == shang.uavs * shang.radio.bandwidth_hz == 20e6
    _, data = jswarm.prepare("quickstart")
    assert fast.model_bits(data) == shang.model_bits(data)
    assert fast.network.neuron.spiking


def test_a_cost_is_that_of_the_first_round_at_the_accuracy():
    rounds = {"seed": [0, 0, 0, 0, 1, 1], "time_s": [1.0, 2, 3, 4, 1, 2]}
    rounds["test_accuracy"] = [np.nan, 0.9, 0.5, 0.95, 0.5, 0.89]
    costs = MethodTables(pd.DataFrame(rounds), pd.DataFrame()).on_reaching(0.9, "time_s")
    assert_allclose(costs, [2, np.nan])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "Give a paper"),
        (["shan"], "shang"),
        (["mrad", "--only=size"], "sizes"),
        (["mrad", "--config.seed=3"], "seed is swept"),
        (["mrad", "--mnist=nowhere"], "nowhere"),
    ],
)
def test_bad_input_is_named_before_anything_is_written(tmp_path, capsys, words, message):
    assert execute(["reproduce", *words, f"--workdir={tmp_path / 'w'}"]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "w").exists()


@pytest.mark.slow
def test_a_page_holds_what_a_plain_run_gives_and_is_written_again_without_running(tmp_path):
    command = ["reproduce", "beyond", "--only=lasting_swarm", "--quick", *helpers.flags(SMALL)]
    output = helpers.finish(helpers.start(*command, cwd=tmp_path))
    folder = tmp_path / "runs" / "papers" / "beyond-quick"
    page = (folder / "lasting_swarm.md").read_text()
    runs = [jswarm.train("mrad", SMALL | {"seed": i}, tmp_path / str(i)) for i in (0, 1)]
    accuracy = np.mean([run.summary["test_accuracy"] for run in runs])
    table = pd.read_csv(folder / "lasting_swarm.csv").set_index(["method", "round"])
    assert_allclose(table.loc[("mrad", 2), "test_accuracy"], accuracy, atol=0.002)
    assert output.split("\n\n")[1] in page
    assert "do not compare" in page
    assert (folder / "lasting_swarm.png").read_bytes().startswith(b"\x89PNG")

    written = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("checkpoint.npz")}
    assert helpers.finish(helpers.start(*command, cwd=tmp_path)) == output
    assert written == {path: path.stat().st_mtime_ns for path in tmp_path.rglob("checkpoint.npz")}


@pytest.mark.long
@pytest.mark.renders
@pytest.mark.parametrize(
    ("paper", "study"),
    [
        ("shang", "elections"),
        ("shang", "mnist"),
        ("mrad", "baselines"),
        ("mrad", "sizes"),
        ("pereira", "weight_noise"),
        ("pereira", "fashion_mnist"),
        ("pereira", "selection"),
        ("beyond", "fast_swarm"),
        ("protocols", "reach"),
        ("protocols", "asynchrony"),
        ("protocols", "personalization"),
    ],
)
def test_a_study_writes_a_number_for_each_claim_and_each_picture_that_it_shows(
    tmp_path, paper, study
):
    tiny = SMALL | {"network.name": "mlp", "network.hidden": 8, "network.gain": 4.0}
    (page,) = reproduce(paper, tiny, tmp_path, only=[study], quick=True)
    assert not [claim for claim in page.claims if "nan" in claim.ours]
    pictures = {path.name for path in page.path.parent.glob("*.png")}
    assert pictures == set(re.findall(r"\((\S+\.png)\)", page.path.read_text())) != set()
