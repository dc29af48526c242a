"""What an inference is said to cost, for a spiking network and for its ANN twin."""

import jax
import numpy as np
import pytest

import jswarm
from jswarm import snn
from jswarm.data import Dataset, Iid, Split, distribute
from jswarm.runs.config.plan import Plan
from tests import helpers

MAC_J = 3.2e-12


def scores(network, inputs):
    split = Split(inputs, np.arange(len(inputs)) % 2)
    data = distribute(Dataset(split, split, 2), Iid(), uavs=1, seed=0)
    experiment = helpers.experiment(uavs=1, network=network)
    model = jax.jit(jswarm.Experiment.init_model)(experiment, helpers.key(), data)
    return jswarm.simulation.score(experiment, data, model)[0].activity


@pytest.mark.parametrize(("frames_per_step", "steps"), [(1, 12), (3, 4)])
def test_on_a_time_series_the_twin_is_charged_what_it_costs_when_run(frames_per_step, steps):
    series = np.random.default_rng(0).normal(size=(4, 12, 5)).astype(np.float32)
    network = snn.Mlp((7,), frames_per_step=frames_per_step)
    twin = scores(jswarm.replace(network, {"neuron": snn.Relu()}), series)
    assert twin["inference_j"] == pytest.approx(steps * (5 * 7 + 7 * 2) * MAC_J, 1e-5, 0)
    assert scores(network, series)["ann_inference_j"] == twin["inference_j"]


def test_the_data_says_whether_the_first_layer_multiplies():
    network = Plan.resolve("pereira", {"network.hidden": 7}).experiment.network
    values = np.random.default_rng(0).uniform(size=(4, 12, 5)).astype(np.float32)
    told = jswarm.replace(network, {"takes_spikes": True})
    assert scores(told, values)["macs"] == 12 * 5 * 7
    assert scores(network, values.round())["macs"] == 0
