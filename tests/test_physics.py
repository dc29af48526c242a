import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from jswarm import swarm
from jswarm.swarm.mobility.base import reflect
from tests import helpers

DISTANCES_M = jnp.array([100.0, 500.0, 1000.0])


def test_path_loss():
    assert_allclose(swarm.path_loss_db(DISTANCES_M), [90.5, 116.781, 128.1], 1e-5)


def test_shannon_rates():
    rates = swarm.shannon_rate_bps(swarm.path_loss_db(DISTANCES_M), 20.0, 1e6)
    assert_allclose(rates / 1e6, [14.45045, 5.747053, 2.289968], 1e-5)


@given(st.floats(0, 250), st.floats(-30, 60), st.floats(1e3, 1e10))
def test_rates_agree_with_the_formula_in_watts(loss_db, power_dbm, bandwidth_hz):
    snr = 10 ** ((power_dbm - loss_db) / 10) / (10**-17.4 * bandwidth_hz)
    expected = bandwidth_hz * np.log1p(snr) / np.log(2)
    assert_allclose(swarm.shannon_rate_bps(loss_db, power_dbm, bandwidth_hz), expected, 1e-4)


@pytest.mark.parametrize(
    ("bits", "seconds", "joules"),
    [(3000 * 785 * 8, 0.1884, 0.15072), (20 * 3.29 * 2**20 * 8, 5.51970, 4.41576)],
    ids=["training", "aggregation"],
)
def test_computing(bits, seconds, joules):
    costs = jax.jit(lambda cpu: (cpu.time_s(bits), cpu.energy_j(bits)))(swarm.Processor())
    assert_allclose(costs, [seconds, joules], 1e-5)


def test_flight_power():
    power_w = swarm.Airframe().power_w(jnp.array([0.0, 10, 15, 20, 30]))
    assert_allclose(power_w, [168.484, 126.029, 138.543, 178.296, 356.284], 1e-5)


def test_the_slope_of_a_rate_in_transmit_power():
    snr = 10 ** ((20 - 128.1 + 174 - 60) / 10)
    slope = jax.grad(swarm.shannon_rate_bps, 1)(128.1, 20.0, 1e6)
    assert_allclose(slope, 1e6 * snr / (1 + snr) * np.log2(10) / 10, 1e-5)


def test_gradients_are_finite_in_hover_and_at_zero_distance():
    def total_rate(position_m):
        links = swarm.Links.between(
            helpers.key(), swarm.LogDistance(), swarm.Dedicated(), position_m
        )
        return links.rates_to(0).sum()

    gradient = jax.grad(total_rate)(jnp.array([[0.0, 0, 0], [0, 0, 0], [300, 0, 0]]))
    assert jnp.isfinite(gradient).all()
    assert gradient[2, 0] < 0 < gradient[0, 0]
    assert jax.grad(swarm.Airframe().power_w)(0.0) == 0


def test_a_link_uses_its_senders_radio():
    radio = swarm.Dedicated(power_dbm=jnp.array([20.0, 0.0]), bandwidth_hz=jnp.array([1e6, 2e6]))
    position_m = jnp.array([[0.0, 0, 100], [0, 600, 900]])
    links = swarm.Links.between(helpers.key(), swarm.LogDistance(), radio, position_m)
    assert_allclose([links.rates_from(0)[1], links.rates_to(1)[0]], [2.289968e6] * 2, 1e-5)
    assert_allclose(links.rates_to(0)[1], swarm.shannon_rate_bps(128.1, 0.0, 2e6), 1e-5)


@given(st.floats(-1e4, 1e4))
def test_reflection_agrees_with_bouncing_edge_by_edge(x):
    bounced = x
    while abs(bounced) > 500:
        bounced = np.sign(bounced) * 1000 - bounced
    assert_allclose(reflect(jnp.float32(x), 500.0), bounced, atol=2e-3)


def test_a_uav_flies_its_speed_times_the_time_and_stays_inside():
    mobility = swarm.RandomHeading()
    start = mobility.init(helpers.key(), 500)
    assert 10 <= start.speed_mps.min() < 10.1 < 14.9 < start.speed_mps.max() <= 15
    moved = mobility.fly(helpers.key(1), start, jnp.full(500, 2.0)).position_m
    clear = jnp.abs(start.position_m[:, :2]).max(1) < 470
    assert_allclose(
        swarm.distance_m(moved, start.position_m)[clear], 2 * start.speed_mps[clear], 1e-4
    )
    far = mobility.fly(helpers.key(1), start, jnp.full(500, 3000.0)).position_m
    assert jnp.abs(far[:, :2]).max() <= 500


def test_adding_uavs_moves_none_of_the_others():
    few, many = (swarm.RandomHeading().init(helpers.key(), uavs) for uavs in (3, 8))
    assert_array_equal(few.position_m, many.position_m[:3])


def test_a_phase_lasts_until_its_slowest_worker_is_done_or_spent():
    everyone, workers = jnp.ones(4, bool), jnp.array([True, True, False, False])
    timeline = swarm.Timeline.start(everyone, jnp.array([jnp.inf, 60, 1e3, 20]), jnp.full(4, 10.0))
    timeline, phase = timeline.run(workers, jnp.array([1.0, 9, 99, 99]), 5.0)
    # UAV 1 draws 15 W, so its 60 J last 4 of its 9 s. UAV 3 can wait only 2 s.
    assert phase.duration_s == 4
    assert_allclose(phase.energy_j, [5, 20, 0, 0])
    assert_array_equal(phase.finished, [True, False, False, False])
    assert_array_equal(timeline.present, [True, False, True, False])
    assert_allclose(timeline.stayed_s, [4, 4, 4, 2])
    assert_allclose(timeline.spare_j, [np.inf, 0, 960, 0])
