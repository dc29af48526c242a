import chex
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import jswarm
from jswarm import federated, swarm
from jswarm.cli.commands import execute
from jswarm.runs.config.plan import Plan
from tests import helpers

MRAD = Plan.resolve("mrad").experiment
SLOW_RADIO = swarm.Dedicated(bandwidth_hz=1e3)


def test_the_airframe_of_table_1():
    airframe = MRAD.airframe
    assert_allclose(
        [airframe.blade_power_w(), airframe.induced_power_w()], [18.0351, 560.795], 1e-5
    )
    power_w = airframe.power_w(jnp.array([0, 10, 18.46, 30]))
    assert_allclose(power_w, [578.831, 465.109, 328.589, 261.025], 1e-5)


def test_hovering_uavs_are_uniform_over_the_disc():
    position_m = np.asarray(MRAD.mobility.init(helpers.key(), 4000).position_m)
    radius_m = np.linalg.norm(position_m[:, :2], axis=1)
    assert radius_m.max() <= 1000
    assert_allclose(
        [(radius_m < 500).mean(), (position_m[:, 0] > 0).mean()], [0.25, 0.5], atol=0.03
    )
    assert_array_equal(position_m[:, 2], 100)


@pytest.mark.parametrize(
    "parts",
    [
        {},
        {"mobility": swarm.Hover(), "election": swarm.Station(), "airframe": MRAD.airframe},
        {"selection": federated.Random(2), "airframe": swarm.Airframe(perch_when_idle=True)},
    ],
)
@given(
    seed=st.integers(0, 10**6),
    capacity_wh=st.floats(0.5, 60),
    reserve=st.sampled_from([0, 0.05, 0.2]),
    charger_w=st.floats(100, 1e5),
)
def test_energy_drawn_is_the_fall_in_charge(data, parts, seed, capacity_wh, reserve, charger_w):
    battery = swarm.Finite(capacity_wh, 0, 1, reserve, charger_w=charger_w)
    experiment = helpers.flight_only(battery=battery, radio=SLOW_RADIO, **parts)
    start = battery.level(jswarm.init(helpers.key(seed), experiment, data).charge)
    _, records = helpers.simulate(experiment, data, 80, seed)
    uavs, ledger = records.uavs, np.array(records.ledger, float)
    levels = np.vstack([start, uavs.battery]).astype(float)
    net = (ledger.sum(0) - uavs.charged_j) / battery.capacity_j
    assert_allclose(-np.diff(levels, axis=0), net, rtol=0, atol=1e-6)
    assert 0 <= levels.min() <= levels.max() <= 1
    assert ledger.min() >= 0
    # One that starts with enough to reach the dock never dips into its reserve.
    assert np.all(levels[:, uavs.available[0]] >= reserve - 1e-5)
    away = ~uavs.available
    assert not (uavs.selected & away).any()
    assert not away[np.arange(80), records.leader][records.leader >= 0].any()
    assert not ledger[:5, away].any()
    assert records.finite.all()


def with_spare(experiment, data, spare_j):
    """A state in which each UAV has this much more than it needs to reach the dock."""
    state, battery = jswarm.init(helpers.key(), experiment, data), experiment.battery
    trip_s = np.linalg.norm(state.flight.position_m, axis=1) / battery.dock_speed_mps
    trip_j = trip_s * experiment.airframe.power_w(battery.dock_speed_mps) * battery.dock
    charge_j = battery.reserve * battery.capacity_j + trip_j + jnp.array(spare_j)
    return state._replace(charge=state.charge._replace(charge_j=charge_j)), trip_s, trip_j


def hovering(**parts):
    defaults = {
        "battery": swarm.Finite(min_start=1),
        "mobility": swarm.Hover(),
        "radio": SLOW_RADIO,
    }
    return helpers.experiment(**defaults | parts)


def test_a_lone_uav_stops_at_its_reserve_recharges_and_rejoins():
    experiment, data = hovering(uavs=1, election=swarm.Station()), helpers.dealt([30])
    start, (trip_s,), (trip_j,) = with_spare(experiment, data, [50.0])
    state, records = jswarm.run(experiment, data, start, 2)
    # 50 J last a fraction of the upload, so the update is lost.
    assert records.uavs.trained[0].all()
    assert_allclose(records.durations.total_s[0], 50 / (168.484 + 0.1), 1e-3)
    assert records.skipped.all()
    chex.assert_trees_all_equal(state.model, start.model)
    # With nobody available, the clock jumps to its return.
    assert_allclose(records.durations.total_s[1], 2 * trip_s + 0.8 * 360e3 / 200, 1e-5)
    assert_allclose(records.ledger.transit_j.sum(), 2 * trip_j, 1e-4)
    assert_allclose(records.uavs.battery[1], 1 - trip_j / 360e3, 1e-5)
    assert jswarm.run(experiment, data, state, 2)[1].uavs.aggregated.all()


def test_a_uav_that_leaves_mid_round_is_not_in_the_average(data):
    experiment = hovering(election=swarm.FixedLeader(0))
    state, _, _ = with_spare(experiment, data, [1e5, 1e5, 1e5, 50, 1e5])
    after, record = jswarm.step(experiment, data, state)
    assert_array_equal(record.uavs.aggregated, [1, 1, 0, 0, 1])
    without = state._replace(charge=state.charge._replace(away_s=jnp.array([0, 0, 0, 1e4, 0.0])))
    chex.assert_trees_all_close(
        after.model, jswarm.step(experiment, data, without)[0].model, atol=1e-6
    )


def test_a_leader_that_leaves_takes_the_round_with_it(data):
    experiment = hovering(election=swarm.FixedLeader(0))
    start, _, _ = with_spare(experiment, data, [50, 1e5, 1e5, 1e5, 1e5])
    state, record = jswarm.step(experiment, data, start)
    assert record.skipped
    chex.assert_trees_all_equal(state.model, start.model)
    record = jswarm.step(experiment, data, state)[1]
    assert (record.leader, record.uavs.aggregated.sum()) == (1, 3)


def test_perched_uavs_draw_nothing(data):
    parts = {
        "selection": federated.Random(2),
        "election": swarm.Station(),
        "airframe": MRAD.airframe,
    }
    _, records = helpers.simulate(helpers.flight_only(mobility=swarm.Hover(), **parts), data, 4)
    assert_array_equal(records.ledger.total_j > 0, records.uavs.selected)
    assert_allclose(records.metrics["selected_power_w"], 2 * 578.831, 1e-5)


def test_without_a_dock_the_mission_ends_when_the_swarm_is_spent(tmp_path, capsys):
    settings = {"training.skip": True, "rounds": 1000, "mobility.name": "hover"}
    settings |= {"battery.name": "finite", "battery.dock": False, "battery.capacity_wh": 2}
    settings |= {"battery.min_start": 0.7, "battery.max_start": 0.7}
    for _ in range(2):
        assert execute(["train", *helpers.flags(settings), f"--workdir={tmp_path}"]) == 0
        assert "batteries were spent" in capsys.readouterr().out
    summary = jswarm.train("quickstart", settings, tmp_path).summary
    assert summary["status"] == "spent"
    assert len(pd.read_csv(tmp_path / "rounds.csv")) == summary["rounds"] < 1000
    # Half of 2 Wh, nearly all of it in hovering.
    assert_allclose(summary["mission_lifetime_s"], 3600 / 168.484, 2e-3)
    assert_allclose(summary["energy_j"], 8 * 3600, 1e-5)


@pytest.mark.heavy
def test_grad_goes_through_a_round_on_batteries(data):
    experiment = helpers.flight_only(battery=swarm.Finite())
    state = jswarm.init(helpers.key(), experiment, data)

    def level(weight_n):
        changed = jswarm.replace(experiment, {"airframe.weight_n": weight_n})
        return jswarm.run(changed, data, state, 2)[1].uavs.battery[-1].sum()

    assert -1e-3 < jax.jit(jax.grad(level))(20.0) < 0


def test_a_perched_uav_too_low_to_be_chosen_goes_to_charge(data):
    selection = federated.GreedyCoverage(min_battery=0.5)
    battery = swarm.Finite(5, 0.3, 0.45, reserve=0.1, charger_w=1e5)
    parts = {"mobility": swarm.Hover(50), "airframe": swarm.Airframe(perch_when_idle=True)}
    experiment = helpers.flight_only(selection=selection, battery=battery, **parts)
    uavs = helpers.simulate(experiment, data, 80)[1].uavs
    assert (uavs.charged_j.sum(0) > 0).all() and uavs.aggregated[-20:].any()
