"""Any mix of components is refused with a reason, or runs and keeps books that add up."""

import contextlib

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jswarm
from jswarm import federated, swarm
from jswarm.core.fields import settings_of
from jswarm.data import Data, Dataset
from jswarm.runs.config import schema
from jswarm.runs.config.plan import Plan
from tests import helpers

ROUNDS, UAVS = 4, 6
BASE = {"uavs": UAVS, "planned_rounds": ROUNDS, "training.batch_size": 8, "rates.examples": 16}
_DEEP = {"channels": [[4]], "depths": [[1]], "steps": [2], "norm": ["group", "group", "per_step"]}
_DEEP |= {"encoding": ["direct", "poisson"], "recompute": [True, False]}
# What a name needs in order to be small, or to bite within a few rounds.
WITH_NAME = {
    "mlp": {"steps": [3], "hidden": [12]},
    "recurrent": {"steps": [3], "hidden": [12]},
    "vgg": _DEEP | {"hidden": [12]},
    "resnet": _DEEP,
    "own": {"transformation": ["optax:lion(0.01)"]},
    "dp_fedavg": {"sampling_rate": [0.7], "adaptive": [True, False]},
    "conv": {
        "steps": [3],
        "hidden": [12],
        "channels": [4],
        "votes": [1],
        "norm": ["group", "group", "batch"],
    },
    "finite": {"capacity_wh": [0.02, 1.5, 100], "dock": [True, False], "charger_w": [1e6]},
    "channel.name": {"shadowing_db": [None, 8]},
    "rician": {"rate": ["ergodic", "block"]},
    "dedicated": {"bandwidth_hz": [2e3, 1e6]},
    "shared_equally": {"total_hz": [2e4, 2e7]},
    "shared_to_finish": {"total_hz": [2e4, 2e7]},
    "co_channel": {"channels": [1, 2]},
    "clusters": {"count": [2, 3], "every": [1, 2]},
    "gossip": {"neighbors": [2], "steps": [1, 2], "graph": ["best_links", "random", "ring"]},
    "relay": {"max_hops": [1, 3]},
    "buffered": {"size": [1, 3], "form": ["changes", "models"]},
    "jammer": {"power_dbm": [0.0], "speed_mps": [20.0]},
    "processor.name": {"spread": [None, 0.9]},
    "quantized": {"bits": [1, 2, 8], "error_feedback": [True, False]},
    "rate_weighted": {"form": ["normalized", "sequential"]},
}
FREE = {
    "ground.devices": [0, 0, 6],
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
            yield (
                f"{prefix}{name}.name",
                [x for x in item.choices if x not in ("flight_log", "flax")],
            )
        if name in ("training", "network"):
            yield from names(type(item.default), f"{name}.")
        elif name != "ground" and not item.choices and schema.is_section(item):
            yield from names(item.kind, f"{prefix}{name}.")


def draw(seed):
    rng = np.random.default_rng(seed)

    def pick(values):
        return values[rng.integers(len(values))]

    parts = [{key: pick(values)} for key, values in FREE.items()]
    for key, choices in names():
        name = pick(choices)
        own = WITH_NAME.get(key, {}) | WITH_NAME.get(name, {})
        parts.append({key: name} | {key.removesuffix("name") + x: pick(own[x]) for x in own})
    if pick([False, False, False, True]):
        parts.append({"election.name": "ground_station"})

    # Most mixes have some conflict, so a part is left out if it conflicts with those before it.
    config = dict(BASE)
    for index in rng.permutation(len(parts)):
        with contextlib.suppress(jswarm.InputError):
            Plan.resolve(config | parts[index])
            config |= parts[index]
    return config


def run(config):
    small, partition = helpers.dealt([0] * config.get("ground.devices", 0) + [23, 1, 0, 50, 14, 9])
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

    if isinstance(experiment.topology, federated.Star) and not experiment.buffer:
        check_phases(experiment, ledger, seconds, uavs)
    assert (ledger[1] <= 0.1001 * seconds.sum(0)[:, None]).all()
    if isinstance(experiment.battery, swarm.Finite):
        change_j = (uavs.charged_j.sum(0) - ledger.sum((0, 1)))[:UAVS]
        tolerance_j = 1e-5 * experiment.battery.capacity_j
        assert_allclose(end.charge.charge_j, start.charge.charge_j + change_j, 1e-4, tolerance_j)
    if isinstance(experiment.privacy, jswarm.privacy.DpSgd):
        assert experiment.privacy.spent(end.rounds_trained).max() <= experiment.privacy.epsilon
    return True


def check_phases(experiment, ledger, seconds, uavs):
    """No UAV works for longer than its phase, and the slowest works for all of it."""
    clocks_hz = np.float64(uavs.metrics.get("frequency_hz", 2e9))
    cpu_w, polls = experiment.processor.capacitance_f * clocks_hz**3, "poll" in experiment.reads
    for phase, power_w in enumerate([cpu_w, 0.1, cpu_w, 0.1]):
        at_station = phase > 1 and isinstance(experiment.election, swarm.Station)
        worked_s = (ledger[phase] / power_w).max(1)
        if phase == 0 and polls:  # The slowest to answer need not be the slowest to train.
            assert (worked_s <= seconds[0] * 1.0001).all() and (seconds[0] <= 2 * worked_s).all()
        else:
            assert_allclose(worked_s, 0 if at_station else seconds[phase], 1e-4, 1e-9)
    cutoffs_s = np.array([experiment.deadline.training_s, experiment.deadline.upload_s], float)
    within = ~(cutoffs_s * (1 + 1e-6) < seconds[:2].T)  # None is NaN, which nothing exceeds.
    assert within[:, int(polls) :].all()  # Training's deadline runs from the end of a poll.


@pytest.mark.heavy
@pytest.mark.parametrize("first", [0, 1])
def test_mixes_that_between_them_run_every_component(first):
    wanted = {(key, name) for key, choices in list(names())[first::2] for name in choices}
    configs = [draw(seed) for seed in range(first, 300, 2)]
    while wanted:
        config = max(configs, key=lambda x: sum(x.get(key) == name for key, name in wanted))
        configs.remove(config)
        covered = {(key, name) for key, name in wanted if config.get(key) == name}
        assert covered
        wanted -= covered if holds(config) else set()
