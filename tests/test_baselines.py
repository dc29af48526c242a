"""Local rules, the leader's optimisers, robust means, compression and the rest, by formula."""

import itertools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import jswarm
from jswarm import federated, snn, swarm
from jswarm.core import trees
from jswarm.core.streams import stream
from jswarm.core.top_k import kth_smallest
from jswarm.data import Crop, FlipAndCrop
from jswarm.privacy import DpSgd
from tests import helpers

KEY = helpers.key()
KEYS = jax.random.split(KEY, 4000)
PARAMETERS = 70 * 12 + 12 + 12 * 10 + 10
ANN = {"network": snn.Mlp((12,), neuron=snn.Relu()), "loss": snn.CrossEntropy()}


def sgd(rule=None, **settings):
    return federated.Training(
        0.05, batch_size=8, optimizer=federated.Sgd(), rule=rule or federated.Plain(), **settings
    )


def train_by_hand(experiment, data, rounds, correct):
    """Plain SGD with `correct(params, start, own, pooled)` added, and SCAFFOLD's option II."""
    state, sizes = jswarm.init(KEY, experiment, data), np.asarray(data.partition.size)
    model, unravel = jax.flatten_util.ravel_pytree(state.model)
    classifier, controls = experiment.classifier(data), np.zeros((5, PARAMETERS))

    @jax.jit
    def gradient(params, key, uav, step):
        batch = federated.draw_batch(key, data, uav, step, 8)
        tree = federated.batch_gradient(key, classifier, experiment.loss, unravel(params), batch)[0]
        return jax.flatten_util.ravel_pytree(tree)[0]

    for done in range(rounds):
        pooled, models = np.average(controls, 0, sizes), np.tile(model, (5, 1))
        for uav in np.flatnonzero(sizes):
            key, steps = stream(KEY, "training", done, uav), -(-sizes[uav] // 8)
            for step in range(steps):
                extra = correct(models[uav], model, controls[uav], pooled)
                models[uav] -= 0.05 * (gradient(models[uav], key, uav, step) + extra)
            controls[uav] += (model - models[uav]) / (steps * 0.05) - pooled
        model = np.average(models, 0, sizes).astype(np.float32)
    return unravel(model)


@pytest.mark.parametrize(
    ("rule", "correct", "models_sent"),
    [
        (federated.FedProx(3.0), lambda w, start, own, pooled: 3 * (w - start), 1),
        (federated.Scaffold(), lambda w, start, own, pooled: pooled - own, 2),
    ],
    ids=["fedprox", "scaffold"],
)
def test_a_local_rule_follows_its_paper_and_pays_for_what_it_sends(
    data, rule, correct, models_sent
):
    experiment = helpers.experiment(training=sgd(rule), election=swarm.Station(), **ANN)
    state, records = helpers.simulate(experiment, data, 3)
    chex.assert_trees_all_close(state.model, train_by_hand(experiment, data, 3, correct), atol=1e-5)
    assert_array_equal(records.metrics["upload_bits"], 4 * 32 * PARAMETERS * models_sent)
    assert experiment.broadcast_bits(data) == 32 * PARAMETERS * models_sent


def steps_of(server, changes):
    model = {"params": jnp.zeros(3), "batch_stats": jnp.ones(3)}
    state = server.init(model)
    for change in changes:
        merged = {"params": model["params"] + change, "batch_stats": model["batch_stats"] / 100}
        model, state = server.step(state, model, merged)
    assert_array_equal(model["batch_stats"], merged["batch_stats"])
    return model["params"]


def test_the_leaders_optimisers_take_the_update_as_a_gradient_and_leave_statistics_alone():
    a, b = np.array([[1.0, -2, 0.5], [3, 1, 0]])
    assert_allclose(steps_of(federated.FedAvgM(0.5), [a, b]), 0.5 * (1.9 * a + b), 1e-6)
    mean, square = (0.9 * a + b) / 1.9, (0.99 * a * a + b * b) / 1.99
    adam = 0.01 * (a / (abs(a) + 1e-3) + mean / (square**0.5 + 1e-3))
    assert_allclose(steps_of(federated.FedAdam(bias_correction=True), [a, b]), adam, 1e-4)
    adagrad = 0.01 * (a / np.sqrt(0.1 + a * a) + b / np.sqrt(0.1 + a * a + b * b))
    assert_allclose(steps_of(federated.Optax("adagrad"), [a, b]), adagrad, 1e-4)


def test_fedadam_is_algorithm_2_of_reddi_et_al():
    changes, m, v, x = 1e-3 * np.array([[1.0, -2, 0.5], [3, 1, 0]]), 0, 1e-3**2, 0
    for change in changes:
        m, v = 0.9 * m + 0.1 * change, 0.99 * v + 0.01 * change**2
        x += 0.01 * m / (np.sqrt(v) + 1e-3)
    assert_allclose(steps_of(federated.FedAdam(), changes), x, 1e-4)


@pytest.mark.parametrize("function", ["adamm", "lbfgs", "clip", "tree", "scale_by_adam"])
def test_what_is_no_plain_optimiser_of_optax_is_refused(function):
    with pytest.raises(jswarm.InputError, match="must name an optimiser"):
        federated.Optax(function)


@given(
    arrays(np.float32, (9, 4), elements=st.floats(width=32, allow_subnormal=False)),
    st.integers(0, 8),
)
def test_an_order_statistic_is_what_a_sort_gives(values, k):
    expected = np.sort(np.where(np.isnan(values), np.inf, values), 0)[k]
    assert_array_equal(jax.jit(kth_smallest)(values, k), expected)


@jax.jit
def merge(rule, values, mask):
    ones = jnp.ones(len(mask))
    updates = federated.Updates({"w": values}, None, ones, mask, 0 * ones, ones)
    return rule.aggregate(KEY, None, {"w": values[0]}, updates).model["w"]


@given(st.integers(0, 2**31), st.sampled_from([0, 0.1, 0.2, 0.3, 0.49]))
def test_median_and_trimmed_mean_agree_with_scipy(seed, share):
    rng = np.random.default_rng(seed)
    values, mask = rng.normal(size=(11, 5, 3)).round(1), rng.permutation(11) < rng.integers(1, 12)
    values[~mask] = np.nan
    assert_allclose(merge(federated.Median(), values, mask), np.median(values[mask], 0), atol=1e-6)
    expected = stats.trim_mean(values[mask], share)
    assert_allclose(merge(federated.TrimmedMean(share), values, mask), expected, atol=1e-6)


def test_the_median_of_an_array_wider_than_a_block():
    values = np.random.default_rng(0).normal(size=(1500, 150))
    assert_allclose(
        merge(federated.Median(), values, np.ones(1500, bool)), np.median(values, 0), atol=1e-6
    )


def test_a_minority_of_wild_values_is_cut():
    values = jnp.array([[1, 1.0], [jnp.nan, -jnp.inf], [2, 2], [4, 4], [-1e30, 1e30]])
    assert_allclose(merge(federated.TrimmedMean(), values, jnp.ones(5, bool)), [7 / 3, 7 / 3], 1e-6)


@pytest.mark.heavy
def test_robust_rules_learn_beside_a_third_that_flip_signs_and_the_mean_does_not():
    data, accuracy = helpers.dealt([66] * 9), []
    for aggregation in (federated.Median(), federated.Krum(), federated.FedAvg()):
        parts = {"aggregation": aggregation, "faults": federated.Reversed(1 / 3), **ANN}
        records = helpers.simulate(helpers.experiment(uavs=9, **parts), data, 6)[1]
        assert_array_equal(records.uavs.metrics["faulty"].sum(1), 3)
        assert_array_equal(records.uavs.metrics["faulty"].all(0).sum(), 3)
        accuracy.append(records.test.accuracy[-1])
    assert min(accuracy[:2]) > 0.45 > 0.2 > accuracy[2]


def test_what_a_faulty_uav_sends():
    change = {"a": jnp.ones(20_000), "b": jnp.ones(20_000)}
    assert_array_equal(federated.Reversed(scale=3).corrupt(KEY, change)["a"], -3)
    noisy = federated.Noisy(deviation=2).corrupt(KEY, change)
    assert stats.kstest(noisy["a"], stats.norm(1, 2).cdf).pvalue > 0.01
    assert abs(np.corrcoef(noisy["a"], noisy["b"])[0, 1]) < 0.03


CHANGE = {"a": jnp.array([[0.3, -1.4], [0.0, 0.75]]), "b": jnp.array([5.0, -0.75, 0.75])}


def test_quantised_values_and_their_bits():
    sent = federated.Quantized(bits=4).encode(KEY, CHANGE)
    assert_allclose(sent.change["a"][[0, 1, 1], [1, 0, 1]], [-1.4, 0, 0.8], 1e-6)
    assert sent.bits == 7 * 4 + 2 * 32
    assert_allclose(
        federated.Quantized(bits=1).encode(KEY, CHANGE).change["b"],
        np.array([1, -1, 1]) * 6.5 / 3,
        1e-6,
    )
    rough = federated.Quantized(False, 2)
    draws = jax.vmap(lambda key: rough.compress(key, None, CHANGE).change["a"])(KEYS)
    assert_allclose(np.unique(draws), [-1.4, 0, 1.4])
    assert_allclose(draws.mean(0), CHANGE["a"], atol=0.04)


def test_top_k_keeps_exactly_k_even_in_a_tie():
    sent = federated.TopK(share=4 / 7).encode(KEY, CHANGE)
    assert_allclose(sent.change["a"], [[0, -1.4], [0, 0.75]])
    assert_allclose(sent.change["b"], [5, -0.75, 0])
    assert sent.bits == 4 * 32 + 7
    assert federated.TopK(share=0.001).encode(KEY, CHANGE).bits == 32 + 3


@pytest.mark.parametrize(
    "rule", [federated.TopK(), federated.Quantized(bits=2), federated.Quantized(bits=1)]
)
def test_error_feedback_loses_nothing_and_stays_bounded(rule):
    def send(memory, change):
        sent = rule.compress(KEY, memory, change)
        return sent.memory, sent.change

    changes = 0.1 + jax.random.normal(KEY, (2000, 50))
    left, sent = jax.lax.scan(send, rule.init(changes[0]), changes)
    assert_allclose(sent.sum(0) + left, changes.sum(0), atol=2e-3)
    assert optax.tree.norm(left) < 0.05 * optax.tree.norm(changes.sum(0))


def test_a_network_too_large_to_make_is_sized_under_top_k(data):
    network, rule = snn.Mlp((50_000, 50_000)), federated.TopK(share=1e-6)
    records = helpers.simulate(helpers.flight_only(network=network, compression=rule), data, 1)[1]
    kept = round(1e-6 * (71 * 50_000 + 50_001 * 50_010))
    assert_allclose(records.metrics["upload_bits"] % (kept * (32 + 32)), 0)


def test_the_bits_sent_set_the_time_and_energy(data):
    whole, small = (
        helpers.simulate(helpers.flight_only(compression=rule, election=swarm.Station()), data, 1)[
            1
        ]
        for rule in (federated.Uncompressed(), federated.TopK(share=0.01))
    )
    share = 10 * (32 + 10) / (32 * PARAMETERS)
    assert_allclose(small.ledger.upload_j, share * whole.ledger.upload_j, 1e-5)
    assert_allclose(
        small.durations[:4], np.array([[1], [share], [share], [1]]) * whole.durations[:4], 1e-5
    )


def roster(eligible, size=None, loss=None):
    ones = jnp.ones(len(eligible))
    return federated.Roster(jnp.array(eligible, bool), None, ones, ones, size, loss)


def test_round_robin_takes_turns_and_passes_over_the_absent():
    rule, state, turns = federated.RoundRobin(2), 0, []
    for eligible in [[1, 1, 1, 1, 1]] * 4 + [[1, 1, 1, 0, 1], [0] * 5, [1] * 5]:
        cohort, state = rule.invite(KEY, state, roster(eligible))
        turns.append(cohort.uavs[cohort.mask].tolist())
    assert turns == [[0, 1], [2, 3], [4, 0], [1, 2], [4, 0], [], [1, 2]]


def test_power_of_choice_draws_by_size_and_keeps_the_highest_loss():
    size, loss = np.array([1, 2, 3, 4]), jnp.array([3.0, 1, 4, 2])
    rule, expected = federated.PowerOfChoice(1), np.zeros(4)
    for a, b in itertools.permutations(range(4), 2):
        expected[a if loss[a] > loss[b] else b] += size[a] / 10 * size[b] / (10 - size[a])
    chosen = jax.vmap(lambda key: rule.invite(key, None, roster([1] * 4, size, loss))[0].uavs)(KEYS)
    assert_allclose(np.bincount(chosen[:, 0], minlength=4) / len(KEYS), expected, atol=0.025)


@pytest.mark.heavy
def test_power_of_choice_polls_the_current_model_on_each_uavs_own_data(data):
    experiment = helpers.experiment(selection=federated.PowerOfChoice(2, 5), **ANN)
    state = jswarm.init(KEY, experiment, data)
    dataset, partition = jax.device_get(data)
    outputs = experiment.classifier(data).apply(
        state.model, dataset.transform(dataset.train.inputs)
    )
    each = np.asarray(experiment.loss(outputs, dataset.train.labels))[partition.indices]
    losses = [
        each[i : i + n].mean() if n else 0
        for i, n in zip(partition.start, partition.size, strict=True)
    ]
    after, record = jswarm.step(experiment, data, state)
    chosen = np.argsort(losses)[-2:]
    assert set(np.flatnonzero(record.uavs.selected)) == set(chosen)

    # Drawn by size, they are averaged equally.
    learner = experiment.classifier(data), experiment.loss, experiment.training, state.model, data
    train = jax.jit(
        lambda uav: federated.train_client(stream(KEY, "training", 0, uav), *learner, uav).model
    )
    mean = jax.tree.map(lambda a, b: (a + b) / 2, *map(train, chosen))
    chex.assert_trees_all_close(after.model, mean, atol=1e-5)

    # All are polled, at a third of training's cycles, and the choice waits for the slowest.
    epoch_s = partition.size * 71 * 8 * 20 / 2e9
    assert_allclose(record.durations.training_s, epoch_s.max() / 3 + epoch_s[chosen].max(), 1e-5)
    assert_allclose(record.ledger.training_j, 0.8 * epoch_s * (1 / 3 + record.uavs.selected), 1e-5)
    with pytest.raises(jswarm.InputError, match="power_of_choice_stale"):
        jswarm.step(jswarm.replace(experiment, {"privacy": DpSgd()}), data, state)


def test_stale_power_of_choice_tries_everyone_and_then_the_worst_served(data):
    experiment = helpers.experiment(selection=federated.PowerOfChoiceStale(2, 5), **ANN)
    uavs = helpers.simulate(experiment, data, 3)[1].uavs
    assert_array_equal(uavs.selected[:2].sum(0), data.partition.size > 0)
    losses = np.nansum(uavs.metrics["train_loss"][:2], 0)
    assert set(np.flatnonzero(uavs.selected[2])) == set(np.argsort(losses)[-2:])


def test_schedules_agree_with_optax_and_hold_past_the_horizon():
    done = np.arange(12)
    cosine = optax.warmup_cosine_decay_schedule(1 / 3, 1, 2, 10, 0.1)
    assert_allclose(federated.Cosine(2, 0.1).factor(done, 10), cosine(done.clip(max=9)), 1e-5)
    assert_allclose(federated.Exponential(0.5, 4).factor(done, None), np.repeat([1, 0.5, 0.25], 4))


def test_a_round_trains_at_its_scheduled_rate(data):
    experiment = helpers.experiment(training=sgd(schedule=federated.Exponential(0.5)), **ANN)
    first, _ = jswarm.step(experiment, data, jswarm.init(KEY, experiment, data))
    second, record = jswarm.step(experiment, data, first)
    assert record.metrics["learning_rate"] == np.float32(0.025)
    steady = {"training.learning_rate": 0.025, "training.schedule.decay": 1.0}
    expected = jswarm.step(jswarm.replace(experiment, steady), data, first)[0].model
    chex.assert_trees_all_equal(second.model, expected)


def test_crops_and_flips_are_all_the_windows_equally_often():
    image = np.arange(1, 41, dtype=np.uint8).reshape(4, 5, 2)
    padded = [np.pad(x, [(1, 1), (1, 1), (0, 0)]) for x in (image, image[:, ::-1])]
    windows = [x[i : i + 4, j : j + 5] for x in padded for i in range(3) for j in range(3)]
    seen, counts = np.unique(
        jax.vmap(FlipAndCrop(1), (0, None))(KEYS, image), axis=0, return_counts=True
    )
    assert_array_equal(seen, np.unique(windows, axis=0))
    assert stats.chisquare(counts).pvalue > 0.01
    shifted = jax.vmap(Crop(1), (0, None))(KEYS, jnp.array([[1, 2], [3, 4]]))
    assert np.unique(shifted, axis=0).reshape(3, 4).tolist() == [
        [0, 0, 1, 2],
        [1, 2, 3, 4],
        [3, 4, 0, 0],
    ]


def test_each_training_example_is_augmented_on_its_own(data):
    plain, varied = (
        federated.draw_batch(KEY, data, 3, jnp.int32(0), 50, x).inputs
        for x in (None, FlipAndCrop(0))
    )
    kept, flipped = ((varied == x).all((1, 2, 3)) for x in (plain, plain[:, :, ::-1]))
    assert (kept | flipped).all()
    assert 10 < flipped.sum() < 40


@pytest.mark.heavy
def test_plif_starts_as_lif_and_each_layer_learns_its_own_decay(data):
    network = jswarm.replace(helpers.SMALL_MLP, {"neuron": snn.Plif(0.25, 0.3)})
    experiment = helpers.experiment(network=network)
    state, batch = (
        jswarm.init(KEY, experiment, data),
        data.dataset.transform(data.dataset.test.inputs),
    )
    twin = snn.Classifier(jswarm.replace(network, {"neuron": snn.Lif(0.25, 0.3)}), 10)
    assert_array_equal(*(x.apply(state.model, batch) for x in (twin, experiment.classifier(data))))
    params = jswarm.step(experiment, data, state)[0].model["params"]
    learnt = trees.stack([params["layer1"], params["layer2"]])["w"]
    assert len({*learnt, state.model["params"]["layer1"]["w"].item()}) == 3
