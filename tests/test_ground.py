"""Ground devices, channels by role, interference, and sums formed over the air."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import exp1

import jswarm
from jswarm import federated, swarm
from jswarm.swarm.radio.over_the_air import exponential_integral
from tests import helpers
from tests.helpers import MODEL_BITS, gain, on_a_line, rate_bps

STILL = {"mobility": swarm.Hover(), "election": swarm.FixedLeader(0)}
KEYS = jax.random.split(helpers.key(), 20_000)
NOISE_W_PER_HZ = 10**-20.4
DEVICES_M = np.array([[100, 0, 1.5], [-300, 0, 1.5], [900, 0, 1.5]])
GROUND = swarm.Ground(
    3, 0.0, DEVICES_M[:, 0], power_dbm=10.0, channel=swarm.FreeSpace(frequency_hz=6e10)
)


@pytest.fixture(scope="module")
def served():
    return helpers.dealt([0, 0, 10, 20, 30])


def free_space_bps(a_m, b_m, power_w):
    loss = (4 * np.pi * np.linalg.norm(a_m - b_m, axis=-1) * 6e10 / 299_792_458) ** 2
    return 1e6 * np.log2(1 + power_w / loss / (NOISE_W_PER_HZ * 1e6))


def test_the_ledger_of_a_uav_that_serves_devices_and_keeps_another_in_step(served):
    uavs_m, experiment = on_a_line(0, 2500), helpers.flight_only(uavs=2, ground=GROUND, **STILL)
    _, record = jswarm.step(experiment, served, helpers.placed(experiment, served, uavs_m))
    training_s = np.array([10, 20, 30]) * 2 * helpers.EXAMPLE_S
    upload_s = MODEL_BITS / free_space_bps(DEVICES_M, uavs_m[0], 0.01)
    # The other UAV is the worst listener, since its link follows the other law.
    sum_s, broadcast_s = 3 * MODEL_BITS * 20 / 2e9, MODEL_BITS / rate_bps(*uavs_m)
    durations_s = [training_s[2], upload_s[2], sum_s, broadcast_s]
    assert_allclose(record.durations[:4], durations_s, 1e-4)
    hover_j = swarm.Airframe().power_w(0.0) * sum(durations_s)
    expected_j = [
        [0, 0, *0.1 * training_s],
        [0, 0, *0.01 * upload_s],
        [0.8 * sum_s, 0, 0, 0, 0],
        [0.1 * broadcast_s, 0, 0, 0, 0],
        [hover_j, hover_j, 0, 0, 0],
    ]
    assert_allclose(record.ledger[:5], expected_j, 1e-4)


@pytest.mark.parametrize("timing", [swarm.Synchronous(), swarm.Buffered(2)])
@pytest.mark.heavy
def test_devices_wait_while_their_only_uav_recharges_and_never_lead(timing):
    data, battery = helpers.dealt([0, 10, 20, 30]), swarm.Finite(10.0, 0.6, 0.6)
    processor = swarm.Processor(cycles_per_bit=5e5)
    experiment = helpers.flight_only(
        uavs=1, ground=GROUND, battery=battery, processor=processor, timing=timing
    )
    _, records = helpers.simulate(experiment, data, 12)
    away = ~records.uavs.available[:, 0]
    assert 0 < away.sum() < 12 and {*records.leader} == {0, -1}
    assert not records.uavs.selected[away].any() and records.durations.waiting_s[away].all()
    assert records.uavs.aggregated[away.argmax() :, 1:].any() and not records.spent.any()


@pytest.mark.parametrize("election", [swarm.Bayes(), swarm.Minimax()])
def test_an_election_goes_by_the_links_to_the_devices(election):
    position_m = jnp.float32([*on_a_line(-2000, -1900, 300), *DEVICES_M])
    links = swarm.Links.between(KEYS[0], swarm.LogDistance(), swarm.Dedicated(), position_m)
    flies = jnp.arange(6) < 3
    ballot = swarm.Ballot(links, flies, ~flies, jnp.zeros(6), devices=jnp.ones(3, bool))
    assert election.elect(KEYS[0], election.init(6), ballot)[0] == 2


def test_urban_macro_has_the_losses_the_sight_and_the_shadowing_of_its_formulas():
    def losses_db(height_m, ground_m, sight="drawn"):
        ends = jnp.array([0.0, 0, height_m]), jnp.array([ground_m, 0.0, 0])
        return jax.vmap(swarm.UrbanMacro(sight=sight).loss_db, (0, None, None))(KEYS, *ends)

    high = losses_db(300, 400)
    assert_allclose([high.mean(), high.std()], [93.40, 4.64 * np.exp(-1.98)], atol=0.02)

    log_h, log_d = np.log10(30), np.log10(np.hypot(30, 2000))
    clear = 18 / 2000 + np.exp(-2000 / (4300 * log_h - 3800)) * (1 - 18 / 2000)
    clear_db = 28 + 22 * log_d + 20 * np.log10(2)
    blocked_db = -17.5 + (46 - 7 * log_h) * log_d + 20 * np.log10(80 * np.pi / 3)
    mean_db = clear * clear_db + (1 - clear) * blocked_db
    assert_allclose(losses_db(30, 2000, "mean"), mean_db, 1e-5)
    low = losses_db(30, 2000)
    variance = clear * (1 - clear) * (blocked_db - clear_db) ** 2
    variance += clear * (4.64 * np.exp(-0.198)) ** 2 + (1 - clear) * 36
    assert_allclose([low.mean(), low.std()], [mean_db, variance**0.5], atol=0.3)


def test_a_moving_jammer_and_uavs_on_the_same_channel_add_to_the_noise(data):
    position_m, jammer = on_a_line(0, 200, 9999, -400, 700), swarm.Jammer(10.0, speed_mps=300.0)
    radio = swarm.CoChannel(total_hz=2e6, channels=2)
    experiment = helpers.flight_only(radio=radio, interference=jammer, **STILL)
    state = helpers.placed(experiment, data, position_m)
    state = state._replace(history=state.history._replace(clock_s=jnp.float32(np.pi / 2)))
    _, record = jswarm.step(experiment, data, state)
    assert_allclose([record.metrics[f"jammer_{x}_m"] for x in "xy"], 300, 1e-5)

    # UAV 2 has no data, so 1 and 4 share the first channel.
    jamming_w = 0.01 * gain([300, 300, 0], position_m[0]) / 20
    senders_m = position_m[[1, 3, 4]]
    others_w = 0.1 * gain(senders_m[::-1], position_m[0]) * [1, 0, 1]
    expected = rate_bps(senders_m, position_m[0], 1e6, jamming_w + others_w)
    assert_allclose(np.asarray(record.uavs.uplink_bps)[[1, 3, 4]], expected, 1e-4)


def test_the_exponential_integral_is_scipys():
    x = np.logspace(-6, 1, 30)
    assert_allclose(jax.vmap(exponential_integral)(x), exp1(x), 1e-4)


def test_the_sum_in_the_air_is_unbiased_with_the_variance_of_its_noise_and_its_truncation():
    radio, shares = swarm.OverTheAir(threshold=0.5, subchannels=3), jnp.array([0.25, 0.75, 0])
    changes = {"a": jnp.array([[4.0, 4], [1, -1], [np.nan] * 2]), "b": jnp.array([4, 1, np.nan])}
    errors = jax.vmap(lambda key: ravel_pytree(radio.error(key, changes, shares, 2.0))[0])(KEYS)
    sent = np.exp(-0.5)
    variance = (1**2 + 0.75**2) * (1 - sent) / sent + 1**2 / sent**2 / (2 * 2.0)
    assert_allclose(errors.mean(0), 0, atol=0.03)
    assert_allclose(np.cov(errors.T), variance * np.eye(3), atol=0.06)


@pytest.mark.heavy
def test_over_the_air_takes_one_slot_at_the_power_of_the_weakest_and_adds_its_noise():
    data, position_m = helpers.dealt([9] * 5), on_a_line(0, 200, -400, 700, 9000)

    def run(**settings):
        experiment = helpers.experiment(radio=swarm.OverTheAir(**settings), **STILL)
        start = helpers.placed(experiment, data, position_m)
        state, record = jswarm.step(experiment, data, start)
        return ravel_pytree(state.model)[0] - ravel_pytree(start.model)[0], record

    clean, record = run(threshold=1e-6, noise_dbm_per_hz=-280.0, min_snr_db=60.0)
    assert_array_equal(record.uavs.aggregated, [1, 1, 1, 1, 0])
    air_s, gains = MODEL_BITS / 32 / 20e6, gain(position_m[1:4], position_m[0])
    assert_allclose(record.durations[1:3], [air_s, 2 * MODEL_BITS * 20 / 2e9], 1e-5)
    assert_allclose(record.ledger.upload_j, [0, *0.1 * air_s * gains[2] / gains, 0], 1e-4)

    star = helpers.experiment(radio=swarm.Dedicated(time_limit_s=1.0), **STILL)
    start = helpers.placed(star, data, position_m)
    exact = ravel_pytree(jswarm.step(star, data, start)[0].model)[0] - ravel_pytree(start.model)[0]
    assert_allclose(clean, exact, atol=1e-6)

    # Two steps of Adam move no parameter by more than about 0.02, and most by over half of that.
    noisy, _ = run(threshold=1e-6, min_snr_db=-30.0)
    snr = 0.1 * gains[2] / (exp1(1e-6) * NOISE_W_PER_HZ * 20e6)
    scale = np.std(noisy - clean) * np.sqrt(2 * snr) * 4
    assert 0.01 < scale < 0.02


@pytest.mark.heavy
def test_gradients_reach_the_flying_aggregator_through_every_topology(served):
    def time_s(east_m, experiment):
        state = jswarm.init(helpers.key(), experiment, served)
        position_m = jnp.float32(on_a_line(0, 1200)).at[:, 0].add(east_m * jnp.array([1, 0.5]))
        state = state._replace(flight=state.flight._replace(position_m=position_m))
        return jswarm.step(experiment, served, state)[1].ledger.total_j.sum()

    for parts in (
        {"topology": federated.Relay(2)},
        {"topology": federated.Clusters(2), "radio": swarm.OverTheAir()},
        {"topology": federated.Gossip(2), "radio": swarm.CoChannel()},
        {"timing": swarm.Buffered(2), "interference": swarm.Jammer(0.0)},
    ):
        experiment = helpers.flight_only(uavs=2, ground=GROUND, **STILL, **parts)
        both = jax.jit(jax.value_and_grad(time_s))
        (low, _), (_, slope), (high, _) = (both(x, experiment) for x in (-2.0, 0.0, 2.0))
        assert_allclose(slope, (high - low) / 4, 0.01)


def test_a_clock_rate_may_be_given_for_each_uav_and_each_device():
    clocks_hz = np.arange(1, 6) * 1e9
    for given, expected in ((clocks_hz, clocks_hz), (clocks_hz[:2], [1e9, 2e9, 1e9, 1e9, 1e9])):
        assert_allclose(
            GROUND.extend(swarm.Processor(given), 2, "frequency_hz").frequency_hz, expected
        )
