"""Privacy in the round and in a run: what is noised, what is counted, and what rules may see."""

import functools
import json
from typing import ClassVar

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import jswarm
from jswarm import federated, privacy, snn, swarm
from jswarm.cli.commands import execute
from jswarm.core.streams import stream
from jswarm.data import Data, Dataset, Iid, Partition, Split, distribute
from jswarm.federated.client.gradients import example_loss
from jswarm.report.page import write_report
from jswarm.simulation import selection, view
from tests import helpers

LINEAR = snn.Mlp(hidden=(), neuron=snn.Relu())
PRIVATE = helpers.QUICK | {"privacy.name": "dp_sgd", "training.batch_size": 10}


def private(data, epsilon=5, rounds=4, **parts):
    defaults = {"privacy": privacy.DpSgd(epsilon), "uavs": len(data.partition.size)}
    return jswarm.calibrate(helpers.experiment(planned_rounds=rounds, **defaults | parts), data)


def with_noise(experiment, change):
    schedule = experiment.privacy.schedule
    schedule = schedule._replace(noise_multiplier=change(schedule.noise_multiplier))
    return jswarm.replace(experiment, {"privacy.schedule": schedule})


def with_public_split(data):
    return data._replace(dataset=jswarm.replace(data.dataset, {"validation": data.dataset.test}))


def noise_in_gradients(size, batch_size, clients=1, steps=1):
    """Private gradients `[clients, steps, weights]` of weights whose true gradient is zero."""
    blank = Split(np.zeros((size * clients, 400), np.uint8), np.arange(size * clients) % 10)
    data = distribute(Dataset(blank, blank, 10), Iid(), clients)
    training = federated.Training(batch_size=batch_size)
    mechanism = privacy.DpSgd(clip_norm=0.5)
    experiment = private(data, network=LINEAR, training=training, privacy=mechanism)
    experiment = with_noise(experiment, lambda noise: jnp.full_like(noise, 2))
    params = experiment.init_model(helpers.key(), data)["params"]

    def one(uav, step):
        key = stream(helpers.key(), "test", uav, step)
        learner = experiment.classifier(data), snn.CrossEntropy()
        loss = functools.partial(example_loss, *learner, data, uav, None)
        objective = privacy.Objective(None, loss, jnp.int32(size), 8)
        gradient, _, metrics = experiment.privacy.gradient(key, params, uav, objective)
        return gradient["dense1"]["kernel"].ravel(), metrics.examples

    over_both = jax.vmap(jax.vmap(one, (None, 0)), (0, None))
    return jax.device_get(jax.jit(over_both)(jnp.arange(clients), jnp.arange(steps)))


def test_an_empty_batch_still_adds_noise():
    noise, sizes = noise_in_gradients(size=8, batch_size=1, steps=300)
    assert_allclose((sizes == 0).mean(), (7 / 8) ** 8, atol=0.08)
    assert_allclose(noise[sizes == 0].std(), 2 * 0.5 / 1, 0.01)


def test_noise_is_divided_by_the_expected_batch_size():
    noise, sizes = noise_in_gradients(size=50, batch_size=10, clients=2, steps=20)
    assert len(np.unique(sizes)) > 4
    assert_allclose(noise.std(-1), 0.1, 0.06)


@pytest.mark.parametrize(("clients", "epochs", "rounds"), [(1, 1, 1), (4, 3, 5)])
def test_noise_is_independent_across_clients_steps_and_rounds(clients, epochs, rounds):
    blank = Split(np.zeros((10 * clients, 2000), np.uint8), np.arange(10 * clients) % 10)
    data = distribute(Dataset(blank, blank, 10), Iid(), clients)
    training = federated.Training(1.0, 10, epochs, federated.Sgd())
    parts = {"network": LINEAR, "training": training, "privacy": privacy.DpSgd(clip_norm=0.5)}
    experiment = with_noise(private(data, rounds=rounds, **parts), lambda noise: noise * 0 + 2)
    start = jswarm.init(helpers.key(), experiment, data)
    end, _ = jswarm.run(experiment, data, start, rounds)
    moved = np.subtract(*(state.model["params"]["dense1"]["kernel"] for state in (start, end)))
    assert_allclose(moved.std(), 0.1 * np.sqrt(epochs * rounds / clients), 0.02)


@pytest.mark.heavy
def test_with_everyone_sampled_and_nothing_clipped_or_noised_it_is_plain_training(data):
    network = jswarm.replace(helpers.SMALL_CONV, {"norm": "group", "dropout": 0})
    parts = {"network": network, "training": federated.Training(1.0, 64, 1, federated.Sgd())}
    parts_private = parts | {"privacy": privacy.DpSgd(clip_norm=1e6)}
    quiet = with_noise(private(data, **parts_private), jnp.zeros_like)
    models = [helpers.simulate(e, data, 1)[0].model for e in (quiet, helpers.experiment(**parts))]
    chex.assert_trees_all_close(*models, atol=2e-6)


def canary_scores(seed, noise_scale):
    """Trains on a random half of 4,000 canaries, each with a weight of its own to move."""
    member = np.random.default_rng(seed).permutation(4000) < 2000
    canaries = Split(255 * np.eye(4000, dtype=np.uint8), np.zeros(4000, int))
    dataset = Dataset(canaries, jax.tree.map(lambda x: x[:1], canaries), 2)
    data = jax.device_put(Data(dataset, Partition.from_owners(np.where(member, 0, -1), dataset, 1)))
    network = jswarm.replace(LINEAR, {"gain": 1e-6})
    training = federated.Training(1e-4, 500, 1, federated.Sgd())
    parts = {"network": network, "loss": snn.CrossEntropy(), "training": training}
    experiment = private(data, epsilon=1, rounds=2, **parts)
    experiment = with_noise(experiment, lambda noise: noise * noise_scale)
    state, _ = helpers.simulate(experiment, data, 2, seed)
    return np.asarray(state.model["params"]["dense1"]["kernel"]) @ [1, -1], member


def audited_epsilon(noise_scale, canary_scores=canary_scores):
    """A 99% lower bound, from guessing membership by a threshold chosen on another run."""

    def bound(scores, member, threshold):
        hits, false_alarms = (np.sum(scores[group] > threshold) for group in (member, ~member))
        true_rate = stats.beta.ppf(0.005, hits, 2000 - hits + 1)
        false_rate = stats.beta.ppf(0.995, false_alarms + 1, 2000 - false_alarms)
        return np.log((true_rate - 1e-5) / false_rate)

    rehearsal, real = canary_scores(0, noise_scale), canary_scores(1, noise_scale)
    thresholds = np.quantile(rehearsal[0], np.linspace(0.5, 0.98, 25))
    return bound(*real, max(thresholds, key=lambda threshold: bound(*rehearsal, threshold)))


@pytest.mark.heavy
def test_an_audit_stays_below_the_claim_and_catches_a_tenth_of_the_noise():
    assert 0 < audited_epsilon(noise_scale=1) < 1 < audited_epsilon(noise_scale=0.1)


@pytest.mark.heavy
def test_a_client_stops_at_its_cap_and_unaccepted_training_counts(data):
    data = with_public_split(data)
    parts = {"selection": federated.RateChange(count=1, candidates=2)}
    experiment = private(data, rounds=10, privacy=privacy.DpSgd(max_rounds=3), **parts)
    state, records = helpers.simulate(experiment, data, 10)
    assert_array_equal(records.uavs.trained.sum(0), [3, 3, 0, 3, 3])
    assert_array_equal(state.rounds_trained, [3, 3, 0, 3, 3])
    assert records.uavs.aggregated.sum() < 12
    assert records.exhausted[-1] and records.skipped[-1] and not records.exhausted[0]


@jswarm.component
class Twice(federated.Selection):
    reads: ClassVar = frozenset()

    def invite(self, key, state, roster):
        return federated.Cohort(jnp.array([3, 3, -2, 0, 0]), jnp.arange(5) < 4), state


def invite(experiment, data, state):
    return selection.invite(experiment, data, state, view.observe(experiment, data, state))


def test_a_uav_named_twice_trains_once(data):
    experiment = private(data, selection=Twice())
    state = jswarm.init(helpers.key(), experiment, data)
    cohort = invite(experiment, data, state)[0]
    assert cohort.uavs[cohort.mask].tolist() == [3, 0]


@jswarm.component
class Spy(federated.Selection):
    """Keeps all that it is shown, as its state."""

    reads: ClassVar = frozenset({"class_counts", "loss", "rates"})

    def invite(self, key, state, roster):
        return federated.All().invite(key, state, roster)[0], roster

    def accept(self, key, state, cohort, reports):
        return cohort.mask, (state, reports)


@jswarm.component
class BlindSpy(Spy):
    reads: ClassVar = frozenset()


def spy_on(experiment, data):
    state, record = jswarm.step(experiment, data, jswarm.init(helpers.key(), experiment, data))
    return state.selection, record


@pytest.mark.heavy
def test_private_data_reaches_rules_and_books_only_through_the_noisy_gradient(data):
    data = with_public_split(data)
    train = data.dataset.train
    other = data._replace(
        dataset=jswarm.replace(data.dataset, {"train": Split(255 - train.inputs, train.labels)})
    )
    # With a step size of zero, that one covered route is closed too.
    parts = {"selection": Spy(), "training": federated.Training(0, 8), "battery": swarm.Finite()}
    experiment = private(data, **parts)
    (seen, record), (seen_other, record_other) = (spy_on(experiment, d) for d in (data, other))
    chex.assert_trees_all_equal(seen, seen_other)
    chex.assert_trees_all_equal(record.ledger, record_other.ledger)
    assert seen[1].rates.network.max() > 0

    raw = jswarm.replace(experiment, {"rates.source": "raw"})
    assert not np.allclose(*(spy_on(raw, d)[0][1].rates.network for d in (data, other)))


def test_class_counts_are_noised_once_and_paid_for(data):
    data = with_public_split(data)
    experiment, plain = private(data, selection=Spy()), private(data)
    state = jswarm.init(helpers.key(), experiment, data)
    first, second = (
        invite(experiment, data, state._replace(round=jnp.int32(i)))[-1] for i in (0, 1)
    )
    assert_array_equal(first.class_counts, second.class_counts)
    assert not np.array_equal(first.class_counts, data.partition.class_counts)
    assert_allclose(experiment.privacy.spent([0] * 5), [1.25, 1.25, 0, 1.25, 1.25], 0.01)
    assert experiment.privacy.spent([4] * 5).max() <= 5
    more = experiment.privacy.schedule.noise_multiplier > plain.privacy.schedule.noise_multiplier
    assert_array_equal(more, data.partition.size > 0)


def test_a_rule_is_not_shown_what_it_does_not_declare(data):
    data = with_public_split(data)
    experiment = private(data, selection=BlindSpy(), rates=federated.Probe("raw", record=True))
    state = jswarm.init.eval_shape(helpers.key(), experiment, data)
    roster, reports = jswarm.step.eval_shape(experiment, data, state)[0].selection
    assert roster.class_counts is None
    assert reports == (None,) * 4


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"privacy": privacy.DpSgd()}, "call jswarm.calibrate"),
        ({"selection": federated.ClassCoverage()}, "not calibrated for"),
        ({"aggregation": federated.RateWeighted()}, "needs a validation split"),
    ],
)
def test_an_experiment_that_epsilon_would_not_cover_is_refused(data, change, message):
    experiment = jswarm.replace(private(data), change)
    with pytest.raises(jswarm.InputError, match=message):
        jswarm.step(experiment, data, jswarm.init.eval_shape(helpers.key(), experiment, data))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "Use GroupNorm: network.norm=group"),
        ({"privacy.epsilon": 0}, "privacy.epsilon must be"),
        ({"privacy.epsilon": "inf"}, "privacy.epsilon must be"),
        ({"privacy.delta": 1}, "privacy.delta must be"),
        ({"privacy.schedule": 1}, "privacy.schedule is not a setting"),
        ({"planned_rounds": 5}, "shared out over 5"),
        ({"network.neuron.name": "relu", "selection.name": "rate_change"}, "no spiking layer"),
    ],
)
def test_bad_private_settings_are_named(tmp_path, capsys, settings, message):
    flags = helpers.flags({"privacy.name": "dp_sgd"} | settings)
    assert execute(["train", *flags, f"--workdir={tmp_path / 'run'}"]) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


@pytest.mark.heavy
def test_a_run_reports_each_uavs_own_epsilon_and_resumes_within_its_plan(tmp_path):
    settings = PRIVATE | {"selection.name": "random", "selection.count": 2, "rounds": 6}
    whole, summary = jswarm.train("quickstart", settings, tmp_path / "whole")
    for rounds in (3, 6):
        jswarm.train(
            "quickstart", settings | {"rounds": rounds, "planned_rounds": 6}, tmp_path / "cut"
        )
    assert helpers.tables(tmp_path / "cut") == helpers.tables(whole)
    for changes in ({"rounds": 7}, {"rounds": 7, "planned_rounds": 9}):
        with pytest.raises(jswarm.InputError, match="planned_rounds"):
            jswarm.train("quickstart", settings | changes, whole)

    uavs = pd.read_csv(whole / "uavs.csv").merge(pd.read_csv(whole / "partition.csv"))
    assert_array_equal(uavs["rounds_trained"], uavs.groupby("uav")["trained"].cumsum())
    for row in uavs.query("round == 6").itertuples():
        steps = row.rounds_trained * row.steps_per_round
        expected = privacy.epsilon(row.noise_multiplier, row.sampling_rate, steps, 1e-5, grid=2e-3)
        assert expected <= row.epsilon <= 1.01 * expected
    by_round = pd.read_csv(whole / "rounds.csv")["epsilon"]
    assert_array_equal(by_round, uavs.groupby("round")["epsilon"].max())
    assert_allclose(summary["epsilon"], by_round.iloc[-1])
    assert summary["epsilon"] < 5


def test_a_run_ends_when_every_budget_is_used(tmp_path):
    settings = PRIVATE | {"training.skip": True, "rounds": 9, "privacy.max_rounds": 2}
    summary = jswarm.train("quickstart", settings, tmp_path).summary
    assert (summary["status"], summary["rounds"]) == ("exhausted", 2)
    assert 4.95 < summary["epsilon"] <= 5


@pytest.mark.heavy
def test_raw_rates_leave_no_epsilon_for_the_model(tmp_path, capsys):
    settings = PRIVATE | {"aggregation.name": "rate_weighted", "rates.source": "raw"}
    assert execute(["train", *helpers.flags(settings), f"--workdir={tmp_path}"]) == 0
    assert "No epsilon holds for the model" in capsys.readouterr().out
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["epsilon"] is None
    assert 4.95 < summary["gradient_epsilon"] <= 5
    assert pd.read_csv(tmp_path / "rounds.csv")["epsilon"].isna().all()


@pytest.mark.heavy
def test_a_paired_run_shares_the_world_and_fills_the_report(tmp_path):
    settings = PRIVATE | {"selection.name": "rate_change", "selection.count": 2, "paired": True}
    settings |= {"partition.name": "dirichlet"}
    folder, summary = jswarm.train("quickstart", settings, tmp_path / "run")
    assert summary["status"] == "finished"
    assert json.loads((folder / "config.json").read_text())["data"]["validation"] == 256
    ours, theirs = (pd.read_csv(f / "partition.csv") for f in (folder, folder / "non_private"))
    pd.testing.assert_frame_equal(ours[theirs.columns], theirs)
    page = (folder / "report.html").read_text(encoding="utf-8")
    for text in ("Kendall tau of", "RMSE of their layer rates", "Examples clipped", "weight noise"):
        assert text in page

    moved = (folder / "non_private").rename(tmp_path / "moved")
    assert "--config.paired" in write_report(folder).read_text(encoding="utf-8").split("Set-up")[0]
    assert write_report(folder, moved).read_text(encoding="utf-8") == page
    noted = json.loads((moved / "summary.json").read_text())
    noted["identity"]["seed"] = 1
    (moved / "summary.json").write_text(json.dumps(noted))
    with pytest.raises(jswarm.InputError, match="differ in seed"):
        write_report(folder, moved)
