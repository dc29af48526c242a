"""Whole runs of the other protocols: resumed, batched, on several devices, and in the report."""

import pandas as pd
import pytest

import jswarm
from tests import helpers, test_devices

_BATTERY = {"battery.name": "finite", "battery.capacity_wh": 0.01, "battery.dock": False}
LEARNING = {
    "gossip": {"topology.name": "gossip", "topology.neighbors": 1, "compression.name": "top_k"},
    "buffered": {"timing.name": "buffered", "timing.size": 2, "privacy.name": "dp_sgd"},
}
FLYING = {
    "relay": {"topology.name": "relay", "mobility.side_m": 8000, "interference.name": "jammer"},
    "clusters": {"topology.name": "clusters", "topology.count": 2, "ground.devices": 9},
}


@pytest.mark.heavy
@pytest.mark.parametrize("name", LEARNING)
def test_a_resumed_run_on_one_device_agrees_with_an_unbroken_one_on_two(tmp_path, name):
    settings = helpers.QUICK | _BATTERY | LEARNING[name] | {"rounds": 4, "planned_rounds": 4}
    flags = *helpers.flags(settings), "--workdir", tmp_path / "two"
    process = test_devices.start("train", *flags, devices=2)
    for rounds in (2, 4):
        jswarm.train("quickstart", settings | {"rounds": rounds}, tmp_path / "one")
    helpers.finish(process)
    helpers.assert_close(tmp_path / "one", tmp_path / "two")


@pytest.mark.heavy
@pytest.mark.parametrize("name", FLYING)
def test_a_batch_agrees_with_a_resumed_run_whose_map_draws_the_links_used(tmp_path, name):
    settings = helpers.FLIGHT | FLYING[name]
    swept = jswarm.sweep("quickstart", {"seed": [0, 1]}, settings, tmp_path / "sweep")
    assert set(swept.points.batch) == {2}
    for rounds in (1, 3):
        folder, summary = jswarm.train(
            "quickstart", settings | {"rounds": rounds}, tmp_path / "run"
        )
    runs = jswarm.load(swept.folder).runs
    point = swept.folder / runs.run[runs.seed == 0].item()
    helpers.assert_close(folder, point)
    links = pd.read_csv(folder / "links.csv")
    pd.testing.assert_frame_equal(links, pd.read_csv(point / "links.csv"), rtol=1e-5)

    page = (folder / "report.html").read_text(encoding="utf-8")
    assert page.count('<path class="link"') == links.arrived.sum() > 0
    assert len(links) == summary["links"] and links.groupby("round").receiver.nunique().max() > 1
