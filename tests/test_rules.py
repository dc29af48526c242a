"""Oort, the best channel, FedVARP and Krum, by their papers' formulas."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from jswarm import federated, snn, swarm
from jswarm.federated.selection.oort import Explored
from tests import helpers

KEY = helpers.key()
KEYS = jax.random.split(KEY, 2000)


@pytest.mark.parametrize("election", [swarm.Station(), swarm.RandomLeader()])
def test_the_best_channels_are_those_nearest_to_the_rounds_leader(election):
    experiment = helpers.flight_only(selection=federated.BestChannel(2), election=election)
    records = helpers.simulate(experiment, helpers.dealt([9] * 5), 8)[1]
    for leader, position_m, selected in zip(
        records.leader, records.uavs.position_m, records.uavs.selected, strict=True
    ):
        there_m = position_m[leader] if leader >= 0 else [0, 0, 100]
        nearest = np.linalg.norm(position_m - there_m, axis=1).argsort()[:2]
        assert set(np.flatnonzero(selected)) == set(nearest)


def roster(size, seconds, rounds_done):
    """Half of each time is training, and half the upload."""
    size, seconds, unused = np.array(size), np.float32(seconds), swarm.SwarmView._fields
    view = swarm.SwarmView(**dict.fromkeys(unused))
    view = view._replace(round=jnp.int32(rounds_done), training_s=seconds / 2, model_bits=1.0)
    return federated.Roster(size > 0, None, None, None, size, None, view, 2 / seconds)


def test_oorts_utility():
    size, seconds = [10, 20, 30, 40, 50], np.array([1, 4, 2, 8, 1.0])
    rms_loss, last = np.float32([2, 1.5, 3, 0.1, 9]), np.array([1, 9, 4, 2, 0])
    worth = np.array([20, 30, 90, 4.0])
    worth = worth.clip(max=np.quantile(worth, 0.98))
    worth = (worth - 4) / np.ptp(worth) + np.sqrt(0.1 * np.log(10) / last[:4])
    expected = [*(worth * [1, (2 / 4) ** 2, 1, (2 / 8) ** 2]), 0]
    utility = jax.jit(federated.Oort.utility)
    state = Explored(rms_loss, last)
    assert_allclose(
        utility(federated.Oort(2, 2.0), state, roster(size, seconds, 9)), expected, 1e-5
    )


@jax.jit
def chances(rule, state, roster):
    def chosen(key):
        cohort = rule.invite(key, state, roster)[0]
        return cohort.spread(cohort.mask, len(roster.eligible), False)

    return jax.vmap(chosen)(KEYS).mean(0)


@pytest.mark.parametrize(("rounds_done", "explored"), [(0, 9), (10, 5), (99, 2)])
def test_oort_explores_a_falling_share_and_exploits_the_most_useful(rounds_done, explored):
    state = Explored(np.float32([*1.5 ** np.arange(12), *[0] * 12]), np.repeat([1, 0], 12))
    given = roster([5] * 24, [1] * 24, rounds_done)
    chance = chances(federated.Oort(10), state, given)
    assert_allclose([chance[:12].sum(), chance[12:].sum()], [10 - explored, explored], 1e-5)
    utility = federated.Oort(10).utility(state, given)[:12]
    assert_array_equal(chance[:12] > 0, utility >= 0.95 * np.sort(utility)[explored - 10])


def test_oort_tries_quick_uavs_first_and_fills_its_cohort():
    untried = Explored(np.zeros(3, "f"), np.zeros(3, int))
    chance = chances(federated.Oort(1), untried, roster([5] * 3, [1, 2, 4], 99))
    assert_allclose(chance, np.array([4, 2, 1]) / 7, atol=0.03)


@pytest.mark.heavy
def test_a_report_has_the_root_of_the_mean_squared_loss(data):
    training, network = federated.Training(0.0, 8), snn.Mlp((12,), neuron=snn.Relu())
    experiment = helpers.experiment(selection=federated.Oort(5), training=training, network=network)
    state, _ = helpers.simulate(experiment, data, 1)
    dataset, (indices, start, size, *_) = jax.device_get(data)
    outputs = experiment.classifier(data).apply(
        state.model, dataset.transform(dataset.train.inputs)
    )
    losses = np.asarray(experiment.loss(outputs, dataset.train.labels))[indices]
    expected = [
        np.sqrt(np.square(losses[i : i + n]).sum() / max(n, 1))
        for i, n in zip(start, size, strict=True)
    ]
    assert_allclose(state.selection.rms_loss, expected, 1e-4)


def updates(model, changes, mask, size, client=None):
    changes, zeros = np.where(mask[:, None], changes, np.nan).astype("f"), 0 * size
    models = {"params": model["params"] + changes}
    given = federated.Updates(models, None, size, mask, zeros, zeros)
    return given._replace(client=client, changes={"params": changes})


def test_krums_scores():
    model, points = {"params": np.zeros(1, "f")}, np.array([0, 1, 2, 4, 100, 3])[:, None]
    given = updates(model, points, np.arange(6) < 5, np.ones(6, int))
    scores = jax.jit(federated.Krum.scores)(federated.Krum(), model, given)
    assert_allclose(scores, [5, 2, 5, 13, 18_820, np.inf])


aggregate = jax.jit(lambda rule, *arguments: rule.aggregate(KEY, *arguments))


@given(st.integers(0, 2**31), st.sampled_from([np.nan, np.inf, 1e30, -50]))
def test_krum_takes_a_sound_model_whatever_the_faulty_ones_hold(seed, wild):
    rng = np.random.default_rng(seed)
    model, changes = {"params": np.full(4, 100, "f")}, rng.normal(size=(10, 4)) / 100
    sound = rng.permutation(10)[:6]
    changes[np.setdiff1d(range(9), sound)[:3]] = wild
    given = updates(model, changes, np.ones(10, bool), np.ones(10, int))
    taken = aggregate(federated.Krum(3), None, model, given).model["params"]
    assert abs(taken - 100).max() < 0.1 and (taken == given.models["params"]).all(1).any()


@given(st.integers(0, 2**31))
def test_fedvarp_steps_by_all_last_changes_and_the_cohorts_news(seed):
    rng, rule = np.random.default_rng(seed), federated.FedVarp()
    model, size = {"params": rng.normal(size=3).astype("f")}, rng.integers(1, 9, 6)
    state, last = rule.init_for_clients(model, size), np.zeros((6, 3))
    for _ in range(4):
        client, changes = rng.permutation(6)[:4], rng.normal(size=(4, 3))
        mask = rng.permutation(4) < rng.integers(1, 5)
        merged = aggregate(rule, state, model, updates(model, changes, mask, size[client], client))
        news = np.average((changes - last[client])[mask], 0, size[client][mask])
        expected = model["params"] + np.average(last, 0, size) + news
        assert_allclose(merged.model["params"], expected, atol=1e-5)
        model, state, last[client[mask]] = merged.model, merged.state, changes[mask]
