"""`load`, and the report of a sweep, on runs whose numbers are made up."""

import json
import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jswarm
from jswarm.cli.commands import execute

CURVES = {
    ("=fast<b>", 0): [0.5, 0.8, 0.9],
    ("=fast<b>", 1): [0.8, 0.7, 0.8],
    ("=fast<b>", 2): [0.1, 0.2, 0.7],
    ("slow", 0): [0.1, 0.2, 0.85],
    ("slow", 1): [0.1, 0.2, 0.3],
    ("slow", 2): [0.9],  # and then it diverged
}


@pytest.fixture
def folder(tmp_path):
    for i, ((rule, seed), accuracies) in enumerate(reversed(CURVES.items())):
        path, rounds = tmp_path / "deep" / str(i), np.arange(len(accuracies)) + 1
        path.mkdir(parents=True)
        config = {"seed": seed, "uavs": 2, "selection": {"name": rule, "sizes": [1, len(rule)]}}
        last = {"test_accuracy": accuracies[-1], "time_s": 10 * (seed + 1) * 3, "energy_j": 21}
        status = "finished" if len(rounds) == 3 else "diverged"
        (path / "config.json").write_text(json.dumps(config))
        summary = {"status": status, "rounds": len(rounds)} | last
        (path / "summary.json").write_text(json.dumps(summary))
        rows = {"round": rounds, "test_accuracy": accuracies, "time_s": 10.5 * (seed + 1) * rounds}
        pd.DataFrame(rows | {"energy_j": 7 * rounds}).to_csv(path / "rounds.csv", index=False)
        uavs = pd.DataFrame({"round": rounds.repeat(2), "uav": [0, 1] * len(rounds), "x_m": seed})
        uavs.to_csv(path / "uavs.csv", index=False)
    return tmp_path


def test_tables_are_tidy_and_carry_the_settings_that_differ(folder):
    runs, rounds, uavs = jswarm.load(folder)
    assert list(zip(runs["selection.name"], runs.seed, strict=True)) == list(CURVES)
    by_run = rounds.groupby(["selection.name", "seed"], observed=True).test_accuracy
    assert by_run.apply(list).to_dict() == CURVES
    assert len(uavs) == 2 * len(rounds) and (uavs.x_m == uavs.seed).all()
    assert "uavs" in runs and "uavs" not in rounds
    assert jswarm.load(folder, uavs=False).uavs.empty


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace(",", ";").replace("\n", "\r\n"),
        lambda text: "\ufeffMy results\n\n" + text.upper().replace("\n", "\n,,,\n\n").rstrip(),
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: text.replace("\n", ",\n"),
        lambda text: text + "4,0.1,1,1\n",  # written after the summary
    ],
)
def test_a_table_saved_another_way_loads_the_same(folder, resave):
    before, path = jswarm.load(folder).rounds, folder / "deep" / "2" / "rounds.csv"
    path.write_bytes(resave(path.read_text()).encode())
    pd.testing.assert_frame_equal(jswarm.load(folder).rounds, before, check_dtype=False)


@pytest.mark.parametrize("text", ["", "round,test_accuracy,time_s,energy_j\n1,high,1,1\n"])
def test_a_broken_table_is_named(folder, text):
    (folder / "deep" / "2" / "rounds.csv").write_text(text)
    with pytest.raises(jswarm.InputError, match=r"2/rounds\.csv"):
        jswarm.load(folder)


@pytest.mark.renders
def test_methods_are_compared_over_seeds(folder):
    assert execute(["report", str(folder), "--target=0.8"]) == 0
    fast, slow = pd.read_csv(folder / "methods.csv").to_dict("records")
    low, high = stats.ttest_1samp([0.9, 0.8, 0.7], 0).confidence_interval(0.95)
    assert fast["test_accuracy"] == pytest.approx(0.8)
    assert fast["test_accuracy_ci95"] == pytest.approx((high - low) / 2)
    # Of 21 s, 21 s and never; and of 14 J, 7 J and never.
    assert (fast["reached"], fast["target_time_s"], fast["target_energy_j"]) == (2, 21, 14)
    assert (slow["seeds"], slow["diverged"], slow["reached"]) == (2, 1, 1)
    assert slow["target_time_s"] == math.inf

    page = (folder / "report.html").read_text()
    assert "not reached" in page and "Bands: 95% confidence interval of the mean" in page
    assert "<b>" not in page and fast["selection.name"] == "'=fast<b>"
    pdf = (folder / "figures" / "accuracy_by_energy.pdf").read_bytes()
    assert pdf.startswith(b"%PDF") and b"/Type3" not in pdf and b"/FontFile2" in pdf


def test_a_sweep_with_no_scores_or_no_ended_run_still_has_a_report(folder):
    for path in folder.glob("deep/*"):
        summary = json.loads((path / "summary.json").read_text())
        (path / "summary.json").write_text(json.dumps(summary | {"status": "running"}))
    assert execute(["report", str(folder)]) == 0
    assert "6 unfinished" in (folder / "report.html").read_text()
    assert execute(["report", str(folder), "--target=80"]) == 2
    assert execute(["report", str(folder / "absent")]) == 2
