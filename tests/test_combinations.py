"""Any mix of components is refused with a reason, or runs and keeps books that add up."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jswarm
from jswarm.core.fields import settings_of
from jswarm.data import Data, Dataset
from jswarm.runs.config import schema
from jswarm.runs.config.plan import Plan
from tests import helpers

ROUNDS, UAVS = 4, 6
BASE = {"uavs": UAVS, "planned_rounds": ROUNDS, "training.batch_size": 8, "rates.examples": 16}
# What a name needs in order to be small, or to bite within a few rounds.
WITH_NAME = {
    "network.name": {"steps": [3], "hidden": [12]},
    "conv": {"channels": [4], "votes": [1], "norm": ["group", "group", "batch"]},
    "finite": {"capacity_wh": [0.02, 1.5, 100], "dock": [True, False], "charger_w": [1e6]},
    "channel.name": {"shadowing_db": [None, 8]},
    "rician": {"rate": ["ergodic", "block"]},
    "dedicated": {"bandwidth_hz": [2e3, 1e6]},
    "shared_equally": {"total_hz": [2e4, 2e7]},
    "shared_to_finish": {"total_hz": [2e4, 2e7]},
    "processor.name": {"spread": [None, 0.9]},
    "quantized": {"bits": [1, 2, 8], "error_feedback": [True, False]},
    "rate_weighted": {"form": ["normalized", "sequential"]},
}
FREE = {
    "training.skip": [False] * 7 + [True],
    "airframe.perch_when_idle": [False, True],
    "deadline": [
        {},
        {"upload_s": 0.01},
        *({x: 2e-4, "max_age": 2} for x in ("training_s", "upload_s")),
    ],
}


def names(cls=jswarm.Experiment, prefix=""):
    """Every key that names a component, and its choices."""
    for name, item in settings_of(cls).items():
        if item.choices:
            yield f"{prefix}{name}.name", [x for x in item.choices if x != "flight_log"]
        if name in ("training", "network"):
            yield from names(type(item.default), f"{name}.")
        elif not item.choices and schema.is_section(item):
            yield from names(item.kind, f"{prefix}{name}.")


def draw(seed):
    rng = np.random.default_rng(seed)

    def pick(values):
        return values[rng.integers(len(values))]

    config = BASE | {key: pick(values) for key, values in FREE.items()}
    for key, choices in names():
        config[key] = pick(choices)
        for own, values in (WITH_NAME.get(key, {}) | WITH_NAME.get(config[key], {})).items():
            config[key.removesuffix("name") + own] = pick(values)
    if config["channel.name"] == "air_to_ground" and rng.random() < 0.9:
        config["election.name"] = "ground_station"
    return config


def run(config):
    small, partition = helpers.dealt([23, 1, 0, 50, 14, 9])
    data = Data(Dataset(small.train, small.test, 10, small.transform, small.test), partition)
    experiment = jswarm.calibrate(Plan.resolve(config).experiment, data)
    start = jswarm.init(helpers.key(), experiment, data)
    return experiment, start, *jswarm.run(experiment, data, start, ROUNDS)


def holds(config):
    """Whether the config ran."""
    try:
        experiment, start, end, records = run(config)
    except jswarm.InputError as error:
        assert str(error).split(".")[0].split()[0] in settings_of(jswarm.Experiment)
        return False
    finally:
        jax.clear_caches()
    records = jax.device_get(records)
    ledger, uavs, seconds = np.float64(records.ledger), records.uavs, np.float64(records.durations)
    assert records.finite.all()
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(end.model))
    assert ledger.min() >= 0 <= seconds.min()
    assert (uavs.aggregated.cumsum(0) <= uavs.trained.cumsum(0)).all()
    assert (uavs.trained.cumsum(0) <= uavs.selected.cumsum(0)).all()

    # No UAV works for longer than its phase, and the slowest works for all of it.
    cpu_w = (
        experiment.processor.capacitance_f * np.float64(uavs.metrics.get("frequency_hz", 2e9)) ** 3
    )
    polls = "poll" in experiment.reads
    for phase, power_w in enumerate([cpu_w, 0.1, cpu_w, 0.1]):
        at_station = phase > 1 and "station" in config["election.name"]
        worked_s = (ledger[phase] / power_w).max(1)
        if phase == 0 and polls:  # The slowest to answer need not be the slowest to train.
            assert (worked_s <= seconds[0] * 1.0001).all() and (seconds[0] <= 2 * worked_s).all()
        else:
            assert_allclose(worked_s, 0 if at_station else seconds[phase], 1e-4, 1e-9)
    cutoffs_s = np.array([experiment.deadline.training_s, experiment.deadline.upload_s], float)
    within = ~(cutoffs_s * (1 + 1e-6) < seconds[:2].T)  # None is NaN, which nothing exceeds.
    assert within[:, int(polls) :].all()  # Training's deadline runs from the end of a poll.
    if config["battery.name"] == "finite":
        change_j = uavs.charged_j.sum(0) - ledger.sum((0, 1))
        tolerance_j = 1e-5 * experiment.battery.capacity_j
        assert_allclose(end.charge.charge_j, start.charge.charge_j + change_j, 1e-4, tolerance_j)
    if experiment.private:
        assert experiment.privacy.spent(end.rounds_trained).max() <= experiment.privacy.epsilon
    return True


@pytest.mark.heavy
@pytest.mark.parametrize("first", [2000, 3000])
def test_a_mix_is_refused_or_adds_up_and_not_all_are_refused(first):
    assert any(holds(draw(seed)) for seed in range(first, first + 10))


@pytest.mark.heavy
@pytest.mark.parametrize("first", [0, 1000])
def test_mixes_that_between_them_run_every_component(first):
    wanted = [(key, name) for key, choices in names() for name in choices]
    wanted = set(wanted[bool(first) :: 2])
    for config in map(draw, range(first, first + 1000)):
        if wanted & {(key, config[key]) for key, _ in wanted} and holds(config):
            wanted -= {(key, config[key]) for key, _ in wanted}
    assert not wanted
