"""The presets on their full data sets."""

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jswarm
from jswarm import snn
from jswarm.data.mnist import DEBIAN_FOLDER
from tests import helpers

pytestmark = pytest.mark.real_data


@pytest.mark.skipif(not DEBIAN_FOLDER.is_dir(), reason="needs Debian's dataset-fashion-mnist")
@pytest.mark.long
def test_shang_learns_as_the_paper_does(tmp_path):
    # The command has every core and a tuned allocator, which this process has not.
    process = helpers.start("train", "--config=shang", "--config.rounds=5", f"--workdir={tmp_path}")
    errors = process.communicate()[1]
    assert process.returncode == 0, errors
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


needs_speech = pytest.mark.skipif(
    not helpers.SPEECH_FOLDER.is_dir(), reason="needs ../shared/data/speech_commands_mini"
)
SPEECH = {"data.path": str(helpers.SPEECH_FOLDER)}


@needs_speech
def test_neurobenchs_own_weights_give_its_accuracy_and_rates():
    experiment, data = jswarm.prepare(jswarm.configure("pereira", SPEECH))
    dataset, stored = data.dataset, np.load(helpers.SHARED_DATA / "neurobench_gsc_weights.npz")
    sizes = [len(split.labels) for split in (dataset.train, dataset.validation, dataset.test)]
    assert sizes == [6289, 863, 845]
    params = {
        f"dense{i + 1}": {"kernel": stored[f"kernel_{i}"], "bias": stored[f"bias_{i}"]}
        for i in range(4)
    }
    observe = jax.jit(snn.Classifier(experiment.network, 35).observe)
    outputs, activity = observe({"params": params}, dataset.transform(dataset.test.inputs))
    words = np.sort([path.name for path in helpers.SPEECH_FOLDER.iterdir() if path.is_dir()])
    right = (
        stored["words"][np.asarray(snn.predict(outputs))] == words[np.asarray(dataset.test.labels)]
    )
    assert_allclose(right.mean(), 0.869, atol=5e-4)
    rates = [layer.rate.mean() for layer in activity.firing.values()]
    assert_allclose(rates, [0.1031, 0.1214, 0.0562, 0.0297], atol=6e-5)


@needs_speech
@pytest.mark.long
def test_pereira_runs_under_both_rate_rules_with_and_without_privacy(tmp_path):
    settings = SPEECH | {"rounds": 1, "selection.name": "rate_change", "paired": True}
    assert jswarm.train("pereira", settings, tmp_path).summary["epsilon"] <= 5
    for folder in (tmp_path, tmp_path / "non_private"):
        assert pd.read_csv(folder / "rounds.csv")[["trained", "aggregated"]].values.tolist() == [
            [10, 5]
        ]


@needs_speech
def test_private_speech_learns(tmp_path):
    summary = jswarm.train("private_speech", SPEECH, tmp_path).summary
    assert summary["test_accuracy"] >= 0.5
    assert summary["epsilon"] <= 5


def test_quickstart_learns_eurosat_from_a_folder(tmp_path):
    folder = helpers.SHARED_DATA / "eurosat_sample"
    if not folder.is_dir():
        pytest.skip("needs a sample of EuroSAT")
    settings = {"data.name": "image_folder", "data.path": str(folder)}
    assert jswarm.train("quickstart", settings, tmp_path).summary["test_accuracy"] > 0.3
