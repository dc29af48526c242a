"""Late updates: dropped, or finished in a later round."""

from typing import ClassVar

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jswarm
from jswarm import federated, swarm
from tests import helpers

MODEL_BITS = 32 * (70 * 12 + 12 + 12 * 10 + 10)
DELAYS_S = np.array([1.0, 2.0, 10.0])
CYCLES = 10 * 568 * 20


@jswarm.component
class OneBitPerHertz(swarm.Channel):
    """Whatever the bandwidths of `slow_radios`, the signal equals the noise."""

    def loss_db(self, key, sender_m, receiver_m):
        return jnp.float32(174)


@jswarm.component
class Ages(federated.FedAvg):
    reads: ClassVar = frozenset()

    def aggregate(self, key, state, model, updates):
        oldest = jnp.where(updates.mask, updates.age, 0).max()
        return super().aggregate(key, state, model, updates)._replace(metrics={"oldest": oldest})


@pytest.fixture(scope="module")
def three():
    return helpers.dealt([10, 10, 10])


def slow_radios(deadline, **parts):
    hz = MODEL_BITS / DELAYS_S
    radio = swarm.Dedicated(power_dbm=10 * np.log10(hz), bandwidth_hz=hz)
    parts = {"election": swarm.Station(power_dbm=80)} | parts
    return helpers.flight_only(
        uavs=3, channel=OneBitPerHertz(), radio=radio, deadline=deadline, **parts
    )


def slow_processors(deadline, make=helpers.flight_only, **parts):
    processor = swarm.Processor(frequency_hz=CYCLES / DELAYS_S, capacitance_f=1e-18)
    return make(uavs=3, processor=processor, deadline=deadline, **parts)


@pytest.mark.parametrize("phase", ["training", "upload"])
def test_two_updates_count_and_the_late_uav_still_pays(three, phase):
    deadline = swarm.Deadline(**{f"{phase}_s": 3.0})
    experiment = (slow_radios if phase == "upload" else slow_processors)(deadline)
    records = helpers.simulate(experiment, three, 2)[1]
    power_w = (
        1e-3 * MODEL_BITS / DELAYS_S if phase == "upload" else 1e-18 * (CYCLES / DELAYS_S) ** 3
    )
    assert records.uavs.selected.all()
    assert_array_equal(records.uavs.aggregated, [[True, True, False]] * 2)
    assert_array_equal(records.uavs.metrics["late"], ~records.uavs.aggregated)
    assert_allclose(getattr(records.durations, f"{phase}_s"), 3, 1e-5)
    assert_allclose(getattr(records.ledger, f"{phase}_j")[1], power_w * [1, 2, 3], 1e-4)


@pytest.mark.parametrize("phase", ["training", "upload"])
@pytest.mark.parametrize("max_age", [2, 3])
def test_a_late_uav_carries_on_until_it_is_done_or_too_old(three, phase, max_age):
    deadline = swarm.Deadline(**{f"{phase}_s": 3.0}, max_age=max_age)
    experiment = (slow_radios if phase == "upload" else slow_processors)(deadline)
    records = helpers.simulate(experiment, three, 5)[1]
    assert_array_equal(np.flatnonzero(records.uavs.selected[:, 2]), [0, max_age + 1])
    assert_array_equal(np.flatnonzero(records.uavs.aggregated[:, 2]), [3] * (max_age == 3))
    assert_allclose(getattr(records.durations, f"{phase}_s"), [3, 3, 3, 5 - max_age, 3], 1e-4)


@jswarm.component
class Alternate(swarm.Election):
    def init(self, uavs):
        return jnp.zeros((), int)

    def elect(self, key, state, ballot):
        return state, 1 - state


def test_a_new_leader_needs_the_whole_upload_again(three):
    experiment = slow_radios(swarm.Deadline(upload_s=6.0, max_age=9), election=Alternate())
    records = helpers.simulate(experiment, three, 4)[1]
    assert_array_equal(records.uavs.aggregated, [[True, True, False]] * 4)


def test_a_late_model_counts_as_it_was_trained_and_by_its_age(three):
    training = federated.Training(0.5, 8, optimizer=federated.Sgd())
    deadline = swarm.Deadline(training_s=6.0, max_age=1)
    experiment = slow_processors(
        deadline, helpers.experiment, training=training, aggregation=Ages()
    )
    first, _ = jswarm.step(experiment, three, jswarm.init(helpers.key(), experiment, three))
    second, record = jswarm.step(experiment, three, first)
    assert record.metrics["oldest"] == 1
    assert_array_equal(second.rounds_trained, [2, 2, 1])
    assert np.isfinite(record.uavs.metrics["train_loss"]).all()

    shares = np.array([1, 1, 2**-0.5]) / (2 + 2**-0.5)
    expected = jax.tree.map(
        lambda now, before: np.tensordot(shares, np.concatenate([now[:2], before[2:]]), 1),
        second.backlog.work.models,
        first.backlog.work.models,
    )
    chex.assert_trees_all_close(second.model, expected, atol=1e-6)


def test_an_age_without_a_deadline_is_refused():
    with pytest.raises(jswarm.InputError, match="max_age needs a deadline"):
        swarm.Deadline(max_age=2)
