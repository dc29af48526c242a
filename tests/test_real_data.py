"""The presets on their full data sets."""

import pandas as pd
import pytest

import jswarm
from jswarm.data.sources import DEBIAN_FOLDER

pytestmark = pytest.mark.real_data


@pytest.mark.skipif(not DEBIAN_FOLDER.is_dir(), reason="needs Debian's dataset-fashion-mnist")
def test_shang_learns_as_the_paper_does(tmp_path):
    jswarm.train("shang", {"rounds": 5}, tmp_path)
    accuracy = pd.read_csv(tmp_path / "rounds.csv")["test_accuracy"]
    assert accuracy[0] > 0.72
    assert accuracy[4] > 0.82
