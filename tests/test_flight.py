"""Flight in three dimensions, and processors."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import jswarm
from jswarm import snn, swarm
from jswarm.simulation import computing
from tests import helpers

MODELS = [swarm.RandomWaypoint(), swarm.GaussMarkov(), swarm.Group()]


@jax.jit
def fly(model, seconds, seed=0):
    """The flights at the start and after each of `seconds[rounds, K]`."""

    def advance(flight, inputs):
        return model.fly(inputs[0], flight, inputs[1]), flight

    keys = jax.random.split(jax.random.key(seed), len(seconds) + 2)
    seconds = jnp.concatenate([seconds, seconds[:1]])
    return jax.lax.scan(advance, model.init(keys[0], seconds.shape[1]), (keys[1:], seconds))[1]


def steps_m(flights):
    return np.linalg.norm(np.diff(flights.position_m, axis=0), axis=-1)


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
@given(seed=st.integers(0, 2**31 - 1))
def test_a_uav_stays_in_bounds_and_goes_no_farther_than_its_speed_allows(model, seed):
    rng = np.random.default_rng(seed)
    seconds = 10 ** rng.uniform(-1, 4, (9, 6)) * (rng.random((9, 6)) < 0.8)
    flights = jax.device_get(fly(model, seconds, seed))
    assert (steps_m(flights) <= flights.speed_mps[:-1] * seconds + 1e-3).all()
    assert_array_equal(steps_m(flights) > 0, seconds > 0)
    assert (np.abs(flights.climb_mps) <= flights.speed_mps + 1e-5).all()
    margin_m = np.array([110, 110, 20]) * isinstance(model, swarm.Group) + 1e-3
    assert (np.abs(flights.position_m - [0, 0, 100]) <= np.add(margin_m, [500, 500, 50])).all()


def test_waypoints_are_flown_to_straight_and_crowd_the_middle():
    model = swarm.RandomWaypoint(min_altitude_m=100, max_altitude_m=100)
    flights = jax.device_get(fly(swarm.RandomWaypoint(), jnp.full((1, 4000), 2.0)))
    start, goal, speed = flights.position_m[0], flights.carry[0], flights.speed_mps[0, :, None]
    gap_m = np.linalg.norm(goal - start, axis=1, keepdims=True)
    far, velocity = gap_m[:, 0] > 30, speed * (goal - start) / gap_m
    assert_allclose(flights.position_m[1, far], (start + 2 * velocity)[far], atol=1e-3)
    assert_allclose(flights.climb_mps[0], velocity[:, 2], atol=1e-4)

    # In the long run a UAV is uniform along a leg, and legs count by their length.
    a, b = np.random.default_rng(0).uniform(-500, 500, (2, 10**6, 2))
    squares = (a * a + a * b + b * b)[:, 0] / 3
    expected = np.average(squares, weights=np.linalg.norm(a - b, axis=1))
    end_m = fly(model, jnp.full((1, 4000), 2000.0)).position_m[1, :, :2]
    assert_allclose(np.square(end_m).mean(), expected, 0.04)


@pytest.mark.parametrize("rounds_s", [[30.0], [1.0, 4.0, 25.0]])
def test_gauss_markov_forgets_by_the_time_flown_however_it_is_cut(rounds_s):
    flights = jax.device_get(fly(swarm.GaussMarkov(), np.outer(rounds_s, np.ones(20_000))))
    first, last = flights.speed_mps[0], flights.speed_mps[-1]
    assert_allclose([last.mean(), last.std()], [12.5, 2], 0.02)
    assert_allclose(np.corrcoef(first, last)[0, 1], np.exp(-30 / 60), atol=0.02)
    assert_allclose(np.degrees(np.arcsin(flights.climb_mps[-1] / last)).std(), 5, 0.02)


def test_gauss_markov_bounces_like_a_ball():
    straight = swarm.GaussMarkov(heading_spread_deg=0, speed_spread_mps=0, memory_s=1e9)
    whole, parts = (fly(straight, jnp.full((n, 50), 300 / n)).position_m[-1] for n in (1, 30))
    assert_allclose(whole, parts, atol=3)


def test_a_group_keeps_its_places_and_a_straggler_catches_up():
    seconds = jnp.full((40, 6), 20.0).at[:5, 0].set(0)
    flights = jax.device_get(fly(swarm.Group(), seconds))
    centre, places = flights.carry
    astray_m = np.linalg.norm(flights.position_m - centre.position_m - places, axis=-1)
    assert astray_m[:, 1:].max() < 10.01 < astray_m[5, 0]
    assert astray_m[-1, 0] < 10.01
    assert_allclose(np.median(steps_m(centre)), 200, 1e-4)


def test_a_climb_costs_its_weight_and_a_descent_saves_nothing():
    flight = swarm.Flight(
        jnp.zeros((3, 3)), jnp.array([10, 101**0.5, 101**0.5]), None, jnp.array([0, 1, -1.0])
    )
    assert_allclose(swarm.Airframe().flying_w(flight), [126.029, 146.029, 126.029], 1e-5)


def test_processors_differ_by_uav_and_not_by_round(data):
    experiment = helpers.flight_only(processor=swarm.Processor(spread=0.5))
    records = helpers.simulate(experiment, data, 2)[1]
    hz, later_hz = np.float64(records.uavs.metrics["frequency_hz"])
    assert_array_equal(hz, later_hz)
    assert_allclose(
        records.ledger.training_j[1], 1e-28 * hz**2 * 20 * 568 * data.partition.size, 1e-5
    )
    drawn = experiment.processor.drawn(helpers.key(), 10_000).frequency_hz
    assert_allclose(np.quantile(drawn, [0, 0.5, 1]), [1e9, 2e9, 3e9], 0.02)


def test_a_cost_by_operations_tells_a_spiking_network_from_its_twin(data):
    processor = swarm.PerOperation(cycles_per_mac=2.0, cycles_per_ac=0.5, firing_rate=0.2)
    first, second, steps = 70 * 12, 12 * 10, 3
    cycles = {
        helpers.SMALL_MLP: 2 * (2 * first + steps * second) + 0.5 * (2 * steps * second * 0.2),
        snn.Mlp((12,), neuron=snn.Relu()): 2 * (2 * first + 3 * second),
    }
    for network, each in cycles.items():
        experiment = helpers.flight_only(processor=processor, network=network)
        seconds = jax.jit(functools.partial(computing.training_s, experiment))(data)
        assert_allclose(seconds, each * data.partition.size / 2e9, 1e-5)
    record = jswarm.step(experiment, data, jswarm.init(helpers.key(), experiment, data))[1]
    assert_allclose(record.ledger.training_j, 0.8 * seconds, 1e-5)
