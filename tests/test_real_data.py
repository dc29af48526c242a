"""The presets on their full data sets."""

import pandas as pd
import pytest

import jswarm
from jswarm.data.sources import DEBIAN_FOLDER
from tests import helpers

pytestmark = pytest.mark.real_data


@pytest.mark.skipif(not DEBIAN_FOLDER.is_dir(), reason="needs Debian's dataset-fashion-mnist")
def test_shang_learns_as_the_paper_does(tmp_path):
    jswarm.train("shang", {"rounds": 5}, tmp_path)
    accuracy = pd.read_csv(tmp_path / "rounds.csv")["test_accuracy"]
    assert accuracy[0] > 0.72
    assert accuracy[4] > 0.82


@pytest.mark.skipif(not helpers.MNIST_FOLDER.is_dir(), reason="needs MNIST in ../shared/data/mnist")
def test_mrad_beats_its_weakest_baseline_on_a_fraction_of_the_power(tmp_path):
    def train(rule):
        settings = {"data.path": str(helpers.MNIST_FOLDER), "selection.name": rule}
        return pd.read_csv(jswarm.train("mrad", settings, tmp_path / rule).folder / "rounds.csv")

    ours, lone = train("class_coverage"), train("least_power")
    assert ours["test_accuracy"].iloc[-1] > max(0.75, lone["test_accuracy"].iloc[-1])
    assert ours["selected_power_w"].mean() < 0.6 * 10 * 578.831
