"""Channels, fading and shared bands, against their formulas."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats

import jswarm
from jswarm import swarm
from jswarm.data import Data, Dataset, Partition, Split
from tests import helpers

ORIGIN = jnp.zeros(3)
KEYS = jax.random.split(helpers.key(), 20_000)


def rate_bps(loss_db, hz):
    return hz * np.log2(1 + 10 ** ((20 - loss_db + 174) / 10) / hz)


def losses(channel, point_m):
    return np.asarray(jax.vmap(channel.loss_db, (0, None, None))(KEYS, jnp.array(point_m), ORIGIN))


def test_free_space_is_friis_and_far_kinder_than_the_papers_law():
    loss_db = swarm.FreeSpace(frequency_hz=5e9).loss_db(KEYS[0], jnp.array([3e2, 0, 4e2]), ORIGIN)
    assert_allclose(10 ** (-float(loss_db) / 10), (0.0599584916 / (4 * np.pi * 500)) ** 2, 1e-5)
    assert_allclose(swarm.path_loss_db(1e3) - swarm.free_space_loss_db(1e3), 29.6, atol=0.05)


def test_shadowing_is_normal_in_decibels_and_alike_in_both_directions():
    channel = swarm.LogDistance(shadowing_db=8.0)
    assert stats.kstest(losses(channel, [1e3, 0, 0]), stats.norm(128.1, 8).cdf).pvalue > 0.01
    position_m = jnp.array([[0, 0, 0.0], [500, 0, 0], [-500, 0, 0]])
    links = swarm.Links.between(KEYS[0], channel, swarm.Dedicated(), position_m)
    assert links.rates_to(0)[1] == links.rates_to(1)[0] != links.rates_to(2)[0]


def test_the_chance_of_a_line_of_sight():
    assert_allclose(swarm.line_of_sight(jnp.array([10, 20, 45])), [0.0997, 0.3543, 0.9677], 5e-4)


@pytest.mark.parametrize(
    ("environment", "a", "b", "clear_db", "blocked_db"),
    [
        ("suburban", 4.88, 0.43, 0.1, 21),
        ("urban", 9.61, 0.16, 1, 20),
        ("dense_urban", 12.08, 0.11, 1.6, 23),
        ("high_rise", 27.23, 0.08, 2.3, 34),
    ],
)
def test_air_to_ground_adds_its_excess_to_free_space(environment, a, b, clear_db, blocked_db):
    point_m, chance = [0, 100 * 3**0.5, 100], 1 / (1 + a * np.exp(-b * (30 - a)))
    mean, drawn = (
        losses(swarm.AirToGround(environment=environment, sight=sight), point_m)
        - 20 * np.log10(4 * np.pi * 200 * 2e9 / 299_792_458)
        for sight in ("mean", "drawn")
    )
    assert_allclose(mean, chance * clear_db + (1 - chance) * blocked_db, atol=1e-4)
    assert_allclose(drawn, np.where(drawn < 10, clear_db, blocked_db), atol=1e-4)
    assert_allclose((drawn < 10).mean(), chance, atol=0.01)


def test_air_to_ground_needs_a_station_on_the_ground(data):
    with pytest.raises(jswarm.InputError, match="ground_station"):
        helpers.flight_only(channel=swarm.AirToGround(), election=swarm.Station())
    experiment = helpers.flight_only(channel=swarm.AirToGround(), election=swarm.GroundStation())
    uavs = helpers.simulate(experiment, data, 1)[1].uavs
    loss_db = jax.vmap(experiment.channel.loss_db, (None, 0, None))(
        KEYS[0], *uavs.position_m, ORIGIN
    )
    assert_allclose(
        uavs.uplink_bps[0],
        np.where(uavs.selected[0], rate_bps(np.float64(loss_db), 1e6), np.nan),
        1e-5,
    )


def rician_power(k_db):
    k = 10 ** (k_db / 10)
    return stats.ncx2(2, 2 * k, scale=1 / (2 * (k + 1)))


@pytest.mark.parametrize("k_db", [-40, 0, 10, 30])
def test_rician_fades_and_their_ergodic_rate(k_db):
    fades = jax.vmap(swarm.Rician(k_db, "block").fades)(KEYS)
    assert stats.kstest(10 ** (fades.gain_db[:, 0] / 10), rician_power(k_db).cdf).pvalue > 0.01

    distance_m = np.array([0, 100, 1000, 5000])
    position_m = jnp.outer(distance_m, jnp.array([1.0, 0, 0]))
    radio, fading = swarm.Dedicated(), swarm.Rician(k_db)
    rates = swarm.Links.between(KEYS[0], swarm.LogDistance(), radio, position_m, fading).rates_to(0)
    for ours, loss_db in zip(rates[1:], 128.1 + 37.6 * np.log10(distance_m[1:] / 1e3), strict=True):
        power = rician_power(k_db)
        at_gain = lambda gain, db=loss_db: rate_bps(db - 10 * np.log10(gain), 1e6)  # noqa: E731
        assert_allclose(ours, power.expect(at_gain, lb=power.ppf(1e-12), ub=power.isf(1e-12)), 1e-4)
        if k_db == -40 and loss_db < 130:  # Rayleigh fading has a closed form.
            snr = 10 ** ((134 - loss_db) / 10)
            assert_allclose(ours, 1e6 * np.exp(1 / snr) * special.exp1(1 / snr) / np.log(2), 2e-4)


@jax.jit
def share(radio, loss_db, bits, cutoff_s):
    paths = swarm.Paths(loss_db, swarm.Fades(jnp.zeros((1, 1)), jnp.ones((1, 1))), 20.0, -174.0)
    return radio.upload_hz(bits, paths.rates_bps, cutoff_s)


def test_an_equal_share_goes_to_each_uploader():
    hz = share(swarm.SharedEqually(), jnp.full(5, 100.0), jnp.array([9.0, 0, 1, 5, 7]), 300.0)
    assert_allclose(hz, [5e6, 0, 5e6, 5e6, 5e6])


def needed_hz(loss_db, bits, seconds):
    def shortfall(hz):
        return bits - rate_bps(loss_db, hz) * seconds

    return optimize.brentq(shortfall, 1e-6, 1e9) if shortfall(1e9) < 0 else 1e9


@given(st.integers(0, 2**31))
def test_uploads_end_together_as_early_as_the_band_allows(seed):
    rng = np.random.default_rng(seed)
    loss_db, bits = rng.uniform(60, 140, 7), 10 ** rng.uniform(4, 7.5, 7) * (np.arange(7) != 2)
    hz = np.float64(share(swarm.SharedToFinish(), loss_db, bits, 1e4))
    assert hz[2] == 0
    assert hz.sum() <= 20e6 * (1 + 1e-6)
    loss_db, bits, hz = (np.delete(x, 2) for x in (loss_db, bits, hz))
    end_s = optimize.brentq(
        lambda s: sum(map(needed_hz, loss_db, bits, [s] * 6, strict=False)) - 20e6, 1e-4, 1e4
    )
    assert_allclose(bits / rate_bps(loss_db, hz), end_s, 1e-4)


def test_a_hopeless_link_does_not_make_the_others_late():
    loss_db, bits = np.array([100.0, 170, 120, 135, 135]), np.full(5, 2e7)
    assert 10e6 < needed_hz(135, 2e7, 18.05) < 19e6
    hz = np.float64(share(swarm.SharedToFinish(), loss_db, bits, 18.05))
    assert_array_equal(bits / rate_bps(loss_db, hz) <= 18.05, [True, False, True, True, False])
    assert_allclose(hz.sum(), 20e6, 1e-5)


def papers_swarms(count, **parts):
    """The records of 40 rounds of the paper's system, without its training."""
    split = Split(np.zeros((60_000, 28, 28, 1), np.uint8), np.zeros(60_000, np.int32))
    dataset = Dataset(split, split, 10)
    data = Data(dataset, Partition.from_owners(np.arange(60_000) % 20, dataset, 20))
    experiment = jswarm.replace(jswarm.Experiment(**parts), {"training.skip": True})

    def fly(key):
        return jswarm.run(experiment, data, jswarm.init(key, experiment, data), 40)[1]

    return jax.jit(jax.vmap(fly))(KEYS[:count])


def test_minimax_on_a_shared_band_takes_the_reference_time():
    records = papers_swarms(50, election=swarm.Minimax(), radio=swarm.SharedToFinish())
    assert_allclose(records.durations.total_s.sum(1).mean(), 449, 0.03)


@pytest.mark.parametrize("hz", [1e6, 3e6, 1e8])
def test_bayes_still_prefers_the_middle_when_every_link_is_fast(hz):
    position_m = jnp.outer(jnp.array([-400, 400, 0, -200, 200]), jnp.array([1.0, 0, 0]))
    radio, present = swarm.Dedicated(bandwidth_hz=hz), jnp.ones(5, bool)
    links = swarm.Links.between(KEYS[0], swarm.FreeSpace(), radio, position_m)
    ballot, bayes = swarm.Ballot(links, present, present, jnp.zeros(5)), swarm.Bayes()
    assert bayes.elect(KEYS[0], bayes.init(5), ballot)[0] == 2
