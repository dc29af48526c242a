import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jswarm
from jswarm import federated, snn, swarm
from jswarm.core.streams import stream
from jswarm.data import FashionMnistSample, Iid, distribute
from jswarm.simulation import fit_to_device, sizing
from tests import helpers

SIZES = np.array([23, 1, 0, 50, 14])
MODEL_BITS = 32 * (70 * 12 + 12 + 12 * 10 + 10)


@pytest.mark.parametrize("chunk", [1, 2, 5])
@pytest.mark.heavy
def test_a_vmapped_round_agrees_with_a_plain_loop(data, chunk):
    # Adam's first steps would blow rounding in a gradient near zero up to a full step.
    training = federated.Training(1.0, 8, 2, federated.Sgd(0.5), clients_per_chunk=chunk)
    experiment = helpers.experiment(network=helpers.SMALL_CONV, training=training)
    state = jswarm.init(helpers.key(), experiment, data)
    classifier = experiment.classifier(data)
    gradient_of = jax.jit(
        lambda key, model, batch: federated.batch_gradient(
            key, classifier, experiment.loss, model, batch
        )
    )
    draw = jax.jit(federated.draw_batch, static_argnums=4)

    expected = jax.tree.map(np.zeros_like, state.model)
    for uav, size in enumerate(SIZES):
        key, model = stream(helpers.key(), "training", 0, uav), state.model
        velocity = jax.tree.map(np.zeros_like, model["params"])
        for step in range(2 * -(-size // 8)):
            batch = draw(key, data, uav, step, 8)
            gradient, statistics, _ = gradient_of(stream(key, "dropout", step), model, batch)
            velocity = jax.tree.map(lambda v, g: 0.5 * v + np.asarray(g), velocity, gradient)
            model = {"params": jax.tree.map(np.subtract, model["params"], velocity), **statistics}
        share = size / SIZES.sum()
        expected = jax.tree.map(lambda a, b, s=share: a + s * np.asarray(b), expected, model)

    actual = jswarm.step(experiment, data, state)[0].model
    moved = jax.tree.map(lambda a, b: np.abs(a - b).max(), actual, state.model)
    assert min(jax.tree.leaves(moved)) > 1e-4
    chex.assert_trees_all_close(actual, expected, atol=2e-6)


def test_the_ledger_is_what_the_equations_give(data):
    power_dbm, hz = np.array([20, 17, 23, 14, 20.0]), np.array([2e9, 1e9, 3e9, 5e8, 2e9])
    experiment = helpers.flight_only(
        radio=swarm.Dedicated(power_dbm=power_dbm),
        processor=swarm.Processor(frequency_hz=hz),
        election=swarm.RandomLeader(),
    )
    state, records = helpers.simulate(experiment, data, rounds=6)
    assert len(set(records.leader)) > 2
    power_w, flight_w = (
        10 ** (power_dbm / 10 - 3),
        experiment.airframe.power_w(state.flight.speed_mps),
    )
    for i, leader in enumerate(records.leader):
        record = jax.tree.map(lambda leaf, i=i: leaf[i], records)
        leads, position = np.arange(5) == leader, record.uavs.position_m.astype(float)
        km = np.maximum(np.linalg.norm(position - position[leader], axis=1), 1) / 1000
        gain = 10 ** -(12.81 + 3.76 * np.log10(km)) / (10**-20.4 * 1e6)
        upload_s = MODEL_BITS / (1e6 * np.log2(1 + power_w * gain)) * ((SIZES > 0) & ~leads)
        broadcast_s = MODEL_BITS / (1e6 * np.log2(1 + power_w[leader] * gain[~leads].min()))
        cycles, leader_cycles = SIZES * 71 * 8 * 20, 4 * MODEL_BITS * 20
        seconds = [(cycles / hz).max(), upload_s.max(), leader_cycles / hz[leader], broadcast_s, 0]
        assert_allclose(record.durations, seconds, 1e-5)
        joules = [
            1e-28 * hz**2 * cycles,
            upload_s * power_w,
            1e-28 * hz**2 * leader_cycles * leads,
            broadcast_s * power_w * leads,
            flight_w * sum(seconds),
            np.zeros(5),
        ]
        assert_allclose(record.ledger, joules, 1e-5)
        assert_allclose(record.ledger.total_j, np.sum(joules, 0), 1e-5)


def test_skipping_training_keeps_the_same_books(data):
    _, trained = helpers.simulate(helpers.experiment(), data, rounds=3)
    state, skipped = helpers.simulate(helpers.flight_only(), data, rounds=3)
    assert state.model is None
    for part in ("leader", "durations", "ledger"):
        chex.assert_trees_all_close(getattr(trained, part), getattr(skipped, part), rtol=1e-6)


@pytest.mark.heavy
def test_run_is_step_repeated_and_seeds_can_be_vmapped(data):
    experiment, seeds = helpers.experiment(), jnp.array([1, 2])

    def three_steps(seed):
        state = jswarm.init(jax.random.key(seed), experiment, data)
        return jax.lax.scan(lambda s, _: jswarm.step(experiment, data, s), state, length=3)

    states, records = jax.jit(jax.vmap(three_steps))(seeds)
    assert not np.allclose(*records.durations.total_s)
    for i, seed in enumerate(seeds):
        state, expected = helpers.simulate(experiment, data, 3, seed)
        assert_array_equal(records.leader[i], expected.leader)
        assert_allclose(records.ledger.total_j[i], expected.ledger.total_j, 1e-5)
        chex.assert_trees_all_close(
            jax.tree.map(lambda x, i=i: x[i], states.model), state.model, atol=1e-4
        )


@pytest.mark.parametrize("make", [helpers.flight_only, helpers.experiment])
def test_grad_goes_through_the_physics_of_a_round(data, make):
    experiment = make(election=swarm.FixedLeader(1))
    state = jswarm.init(helpers.key(), experiment, data)

    @jax.jit
    def energy_j(power_dbm):
        changed = jswarm.replace(experiment, {"radio.power_dbm": power_dbm})
        return jswarm.step(changed, data, state)[1].ledger.total_j.sum()

    power = jnp.full(5, 20.0)
    differences = [(energy_j(power + d) - energy_j(power - d)) / 0.1 for d in 0.05 * jnp.eye(5)]
    assert min(differences) < 0
    assert_allclose(jax.jit(jax.grad(energy_j))(power), differences, rtol=1e-2, atol=1e-4)


@pytest.mark.heavy
@pytest.mark.parametrize("mobility", [swarm.RandomWaypoint(), swarm.Group()])
def test_grad_goes_through_a_shared_band_and_flight_between_waypoints(data, mobility):
    parts = {"election": swarm.FixedLeader(0), "radio": swarm.SharedToFinish(total_hz=2e4)}
    experiment = helpers.flight_only(mobility=mobility, **parts)
    state = jswarm.init(helpers.key(), experiment, data)

    @jax.jit
    def upload_s(power_dbm):
        changed = jswarm.replace(experiment, {"radio.power_dbm": power_dbm})
        return jswarm.run(changed, data, state, 2)[1].durations.upload_s.sum()

    power = jnp.full(5, 20.0)
    differences = [(upload_s(power + d) - upload_s(power - d)) / 0.4 for d in 0.2 * jnp.eye(5)]
    assert np.count_nonzero(np.less(differences, -1e-3)) == 3
    assert_allclose(jax.jit(jax.grad(upload_s))(power), differences, rtol=2e-2, atol=1e-4)


def test_new_numbers_and_later_rounds_compile_nothing():
    @jax.jit
    @chex.assert_max_traces(1)
    def step(experiment, data, state):
        return jswarm.step(experiment, data, state)

    for seed, sizes in enumerate([[9, 9, 9, 9, 9], [1, 0, 30, 2, 7]]):
        data = helpers.dealt(sizes)
        changes = {"training.learning_rate": 0.01 * (seed + 1), "election.memory": seed}
        experiment = jswarm.replace(helpers.experiment(), changes)
        state = jswarm.init(helpers.key(seed), experiment, data)
        for _ in range(2):
            state, record = step(experiment, data, state)
        assert record.round == 2


def test_the_program_does_not_grow_with_the_data():
    def size(dataset):
        data, experiment = distribute(dataset, Iid(), 5), helpers.experiment()
        state = jswarm.init.eval_shape(helpers.key(), experiment, data)
        return len(jswarm.step.lower(experiment, data, state).as_text())

    assert size(FashionMnistSample().load()) < 1.1 * size(helpers.small_dataset())


def test_how_often_one_evaluates_never_changes_the_weights(data):
    always, scored = helpers.simulate(helpers.experiment(), data, 3)
    seldom, records = helpers.simulate(
        helpers.experiment(evaluation=federated.Evaluation(every=2)), data, 3
    )
    chex.assert_trees_all_equal(always.model, seldom.model)
    assert_array_equal(records.test.accuracy, [np.nan, scored.test.accuracy[1], np.nan])


def test_two_elections_on_one_seed_learn_the_same_model(data):
    bayes, _ = helpers.simulate(helpers.experiment(), data, 3)
    fixed, _ = helpers.simulate(helpers.experiment(election=swarm.FixedLeader(2)), data, 3)
    chex.assert_trees_all_equal(bayes.model, fixed.model)


def test_one_uav_alone_spends_no_radio_time():
    _, records = helpers.simulate(helpers.flight_only(uavs=1), helpers.dealt([20]), 2)
    assert records.uavs.aggregated.all()
    assert not np.any([records.durations.upload_s, records.durations.broadcast_s])


def test_a_weak_link_is_an_outage_and_its_uav_waits_for_the_model(data):
    experiment = helpers.flight_only(election=swarm.FixedLeader(0), mobility=swarm.Hover(100))
    state = jswarm.init(helpers.key(), experiment, data)
    near = state.flight
    state = state._replace(flight=near._replace(position_m=near.position_m.at[3, 0].set(1e5)))

    state, record = jswarm.step(experiment, data, state)
    assert_array_equal(record.uavs.aggregated, [1, 1, 0, 0, 1])
    assert_allclose([record.durations.upload_s, record.ledger.upload_j[3]], [300, 30], 1e-6)
    assert record.durations.broadcast_s < 1
    assert record.metrics["outages"] == 1

    # Back in range, it can't train from a model that it never got, but hears the next one.
    state, record = jswarm.step(experiment, data, state._replace(flight=near))
    assert_array_equal(record.uavs.trained, [1, 1, 0, 0, 1])
    assert_array_equal(jswarm.step(experiment, data, state)[1].uavs.aggregated, [1, 1, 0, 1, 1])


def test_with_nobody_to_train_time_passes_and_the_model_stays():
    experiment, data = helpers.experiment(), helpers.dealt([0] * 5)
    state, records = helpers.simulate(experiment, data, 3)
    chex.assert_trees_all_equal(state.model, jswarm.init(helpers.key(), experiment, data).model)
    assert records.skipped.all()
    assert_array_equal(records.durations.total_s, [300] * 3)


def test_a_station_leads_from_outside_the_swarm(data):
    station = swarm.Station(x_m=200, altitude_m=0, power_dbm=40, frequency_hz=8e9)
    _, records = helpers.simulate(helpers.flight_only(election=station), data, 1)
    loss_db = swarm.path_loss_db(np.linalg.norm(records.uavs.position_m[0] - [200, 0, 0], axis=1))
    up, down = (swarm.shannon_rate_bps(loss_db, power, 1e6) for power in (20.0, 40.0))
    expected = [
        MODEL_BITS / up[SIZES > 0].min(),
        4 * MODEL_BITS * 20 / 8e9,
        MODEL_BITS / down.min(),
    ]
    assert_allclose(np.ravel(records.durations[1:4]), expected, 1e-5)
    assert records.leader == -1
    assert not np.any([records.ledger.aggregation_j, records.ledger.broadcast_j])


def test_divergence_is_seen_in_the_weights(data):
    experiment = helpers.experiment()
    state = jswarm.init(helpers.key(), experiment, data)
    broken = state._replace(model=jax.tree.map(lambda x: x * jnp.nan, state.model))
    record = jswarm.step(experiment, data, broken)[1]
    assert np.isfinite(record.test.loss)
    assert not record.finite


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_the_round_lowers_for_accelerators(data, platform):
    experiment = helpers.experiment(network=helpers.SMALL_CONV)
    experiment = jswarm.replace(experiment, {"training.clients_per_chunk": 5})
    state = jswarm.init.eval_shape(helpers.key(), experiment, data)
    text = (
        jswarm.step.trace(experiment, data, state).lower(lowering_platforms=(platform,)).as_text()
    )
    assert "feature_group_count = 5" in text
    assert "HIGHEST" in text


def test_chunks_follow_an_accelerators_memory(monkeypatch):
    data = distribute(FashionMnistSample().load(), Iid(), 20)

    def chunk(gigabytes):
        monkeypatch.setattr(
            sizing.Device, "default", lambda: sizing.Device(False, gigabytes * 2**30)
        )
        return fit_to_device(jswarm.Experiment(), data).training.clients_per_chunk

    assert 1 <= chunk(1) < chunk(4) < chunk(80) == 20


def test_what_cannot_fit_is_refused_before_compiling(data):
    huge = helpers.experiment(network=snn.Mlp(hidden=(65536,) * 60))
    with pytest.raises(jswarm.InputError, match=r"needs about .* GB"):
        fit_to_device(huge, data)


@pytest.mark.parametrize(
    "settings",
    [
        {"battery.name": "finite", "selection.name": "greedy_coverage"},
        {"privacy.name": "dp_sgd", "network.norm": "group", "selection.name": "class_coverage"},
        {"network.name": "mlp", "network.steps": 20, "aggregation.name": "rate_weighted"}
        | {"aggregation.form": "sequential", "selection.name": "rate_change"},
    ],
)
def test_a_program_that_turns_on_float64_can_still_scan_the_round(settings):
    with jax.enable_x64(True):
        experiment, data = jswarm.prepare(jswarm.configure("quickstart", settings))
        state = jswarm.init.eval_shape(helpers.key(), experiment, data)
        assert jswarm.run.eval_shape(experiment, data, state, rounds=2)[0] == state


@pytest.mark.heavy
def test_rounds_that_are_not_due_are_not_scored_even_under_vmap(data):
    calls = []

    @jswarm.component
    class Counted(snn.RateMse):
        def __call__(self, outputs, labels):
            if len(labels) == 53:  # The test split.
                jax.debug.callback(lambda: calls.append(1))
            return super().__call__(outputs, labels)

    experiment = helpers.experiment(loss=Counted(), evaluation=federated.Evaluation(every=3))
    states = jax.vmap(jswarm.init, (0, None, None))(
        jax.random.split(helpers.key()), experiment, data
    )
    states = states._replace(round=np.int32([0, 1]))
    records = jax.vmap(lambda state: jswarm.run(experiment, data, state, 3)[1])(states)
    assert (~np.isnan(records.test.accuracy)).tolist() == [
        [False, False, True],
        [False, True, False],
    ]
    assert len(calls) == 2
