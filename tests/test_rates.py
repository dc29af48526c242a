"""Firing rates, the rules that go by them, and the statistics of their distortion."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import jswarm
from jswarm import federated, snn
from jswarm.federated import Cohort, FiringRates, Report
from jswarm.report import statistics
from tests import helpers

RATES = np.array([0.02, 0.03, 0.04, 0.05, 0.08])
ZETA = np.array([9.82279, 15.3762, 19.0122, 18.5691, 4.20237])
SIZE, AGE = np.array([10, 40, 20, 5, 25]), np.array([0, 3, 0, 1, 0])
MODELS, ARRIVAL_S = np.array([1.0, -2, 4, 8, 3]), np.array([4.0, 0, 3, 1, 2])


def test_zeta_ignores_masked_clients():
    zeta = federated.rate_density(jnp.append(jnp.nan, RATES), jnp.arange(6) > 0)
    assert_allclose(zeta[1:], ZETA, 1e-5)


def merge(rule, rates=RATES, mask=(True,) * 5):
    measured = FiringRates(jnp.array(rates), {}, None)
    arrays = map(jnp.array, (SIZE, mask, AGE, ARRIVAL_S))
    updates = federated.Updates({"w": jnp.array(MODELS)}, Report(None, measured, measured), *arrays)
    return rule.aggregate(helpers.key(), None, {"w": jnp.float32(100)}, updates)


def test_the_normalized_rule():
    expected = np.average(MODELS, weights=SIZE * ZETA / np.sqrt(1 + AGE))
    assert_allclose(merge(federated.RateWeighted()).model["w"], expected, 1e-5)


@pytest.mark.parametrize(("kappa", "clips"), [(0.025, 0), (0.3, 1)])
def test_the_rule_as_printed(kappa, clips):
    expected = 100
    for k in np.argsort(ARRIVAL_S):
        mixing = min(kappa * (1 + AGE[k]) ** -0.5 * SIZE[k] / SIZE.sum() * ZETA[k], 1)
        expected = (1 - mixing) * expected + mixing * MODELS[k]
    merged = merge(federated.RateWeighted("sequential", kappa))
    assert_allclose(merged.model["w"], expected, 1e-5)
    assert merged.metrics["mixing_clips"] == clips


@given(st.floats(0, 1, width=32))
def test_with_no_spread_only_size_and_age_count(rate):
    expected = np.average(MODELS, weights=SIZE / np.sqrt(1 + AGE))
    assert_allclose(merge(federated.RateWeighted(), np.full(5, rate)).model["w"], expected, 1e-5)


@pytest.mark.parametrize("form", ["normalized", "sequential"])
def test_one_update_or_none(form):
    rule = federated.RateWeighted(form)
    assert merge(rule, mask=np.zeros(5, bool)).model["w"] == 100
    assert_allclose(merge(rule, mask=np.arange(5) == 2).model["w"], 4, atol=0.3)


@pytest.mark.parametrize(
    ("over", "expected"), [("classes", [1, 0, 1, 0]), ("layers", [0, 1, 1, 0])]
)
def test_the_largest_changes_upload(over, expected):
    classes = jnp.array([[0.3, 0.0], [0.2, 0.2], [0.0, -0.4], [0.9, 0.9]])
    rates = FiringRates(None, {"a": jnp.array([0.0, 0.3, 0.1, 0.9]), "b": jnp.zeros(4)}, classes)
    reports = Report(None, rates, jax.tree.map(jnp.zeros_like, rates))
    cohort = Cohort(jnp.array([7, 2, 5, 1]), jnp.arange(4) < 3)
    accepted, _ = federated.RateChange(2, over=over).accept(helpers.key(), None, cohort, reports)
    assert_array_equal(accepted, expected)


def test_rates_by_neuron_layer_class_and_network_agree(data):
    classifier, dataset = snn.Classifier(helpers.SMALL_CONV, 10), data.dataset
    variables = jax.jit(classifier.init)(helpers.key(), dataset.blank_batch())
    rows = jnp.arange(50)[::-1]
    inputs, labels = (array[rows[:21]] for array in dataset.test)
    _, activity = classifier.observe(variables, dataset.transform(inputs))
    assert activity.firing["layer1"].neuron_rates.shape == (7, 10, 21, 4)
    dense = activity.firing["layer2"]
    assert_allclose(dense.neuron_rates.mean(-1), dense.rate, 1e-5)

    learner = classifier, snn.RateMse(), variables
    _, rates = federated.measure(*learner, dataset.test, dataset.transform, rows, 21, batch_size=8)
    each = np.asarray(activity.network_rate())
    assert each.min() > 0
    assert_allclose(rates.network, each.mean(), 1e-5)
    assert_allclose(rates.layers["layer2"], dense.rate.mean(), 1e-5)
    by_class = [
        each[labels == label].sum() / max((labels == label).sum(), 1) for label in range(10)
    ]
    assert_allclose(rates.classes, by_class, 1e-5)


def test_statistics_of_a_small_case():
    assert_allclose(statistics.rate_rmse([0.1, 0.5, np.nan], [0.4, 0.1, 0.2]), 0.5 / np.sqrt(2))
    # Of six pairs, one is in the other order.
    assert_allclose(statistics.kendall_tau([1, 2, 3, 4], [1, 3, 2, 4]), (5 - 1) / 6)
    assert statistics.rank_displacement(range(10), range(10)[::-1]).tolist() == [
        9,
        7,
        5,
        3,
        1,
        1,
        3,
        5,
        7,
        9,
    ]


def test_runs_are_compared_where_both_trained():
    def table(rates, changes):
        columns = {"firing_rate": rates, "firing_rate_a": rates, "rate_change_classes": changes}
        return pd.DataFrame({"round": 1, "uav": range(4), "clipped_share": 0.5} | columns)

    ours = table([0.1, 0.2, 0.3, np.nan], [1, 2, 3, np.nan])
    (row,) = statistics.compare(ours, table([0.2, 0.3, 0.4, 0.9], [3, 2, 1, 0])).to_dict("records")
    expected = {"rmse": 0.1, "rmse_a": 0.1, "kendall_tau": -1, "max_displacement": 2}
    assert row == pytest.approx(expected | {"clipped_share": 0.5})


@pytest.mark.parametrize("weight", [1.05, 2.0, 50.0])
def test_a_refractory_neuron_fires_at_its_closed_form_rate(weight):
    expected = 1 / (0.002 + 0.01 * np.log(weight / (weight - 1)))
    assert_allclose(snn.lif_rate_hz(weight), expected, 1e-5)
    trace = snn.weight_noise_trace(helpers.key(), weight, deviation=0, step_s=1e-5)
    assert_allclose(1 / np.diff(trace.time_s[trace.spikes > 0]).mean(), expected, 5e-3)


def test_weight_noise_makes_a_silent_neuron_fire():
    assert snn.lif_rate_hz(0.9) == 0
    counts = [snn.weight_noise_trace(helpers.key(), 0.9, d, 1.0).spikes.sum() for d in (0, 0.5, 2)]
    assert 0 == counts[0] < counts[1] < counts[2]


@jswarm.component
class BeforeAndAfter(federated.RateWeighted):
    reads_start_rates = True


@pytest.mark.parametrize(
    ("parts", "passes"),
    [
        ({"aggregation": federated.RateWeighted()}, 1),
        pytest.param({"aggregation": BeforeAndAfter()}, 2, marks=pytest.mark.heavy),
        ({"rates": federated.Probe(examples=16, record=True)}, 0),
    ],
)
def test_rates_that_a_rule_reads_cost_a_forward_pass_each(data, parts, passes):
    parts = {"rates": federated.Probe(examples=16)} | parts
    record = helpers.simulate(helpers.flight_only(**parts), data, 1)[1]
    size = np.asarray(data.partition.size)
    # A forward pass is a third of the 20 cycles that training takes for each bit.
    cycles = (size + passes * size.clip(max=16) / 3) * 71 * 8 * 20
    assert_allclose(record.ledger.training_j[0], 1e-28 * 2e9**2 * cycles, 1e-5)
