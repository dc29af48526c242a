"""Layers and models that stay on the client, and privacy for whole clients."""

import chex
import dp_accounting
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.flatten_util import ravel_pytree
from numpy.testing import assert_allclose, assert_array_equal

import jswarm
from jswarm import federated, snn
from jswarm.core import trees
from jswarm.data import Dirichlet, distribute
from tests import helpers, test_private_rounds

WHOLE_BATCHES = federated.Training(0.5, 600, optimizer=federated.Sgd())


@pytest.fixture(scope="module")
def skewed():
    return distribute(helpers.small_dataset(), Dirichlet(alpha=0.3), 5, holdout=0.25)


def examples(data, uav, held_out=False):
    indices, start, size, _, held = jax.device_get(data.partition)
    rows = indices[start[uav] + held_out * size[uav] :][: (held if held_out else size)[uav]]
    return data.dataset.transform(data.dataset.train.inputs[rows]), data.dataset.train.labels[rows]


def gradient(experiment, data, model, uav):
    inputs, labels = examples(data, uav)
    return jax.grad(
        lambda x: experiment.loss(experiment.classifier(data).apply(x, inputs), labels).mean()
    )(model)


@pytest.mark.heavy
def test_fedper_sends_only_the_body_and_scores_each_head_on_its_own_holdout(skewed):
    experiment = helpers.experiment(personalization=federated.FedPer(), training=WHOLE_BATCHES)
    first, _ = helpers.simulate(experiment, skewed, 1)
    second, record = jswarm.step(experiment, skewed, first)
    assert record.metrics["upload_bits"] == 4 * 32 * (70 * 12 + 12)

    def own(state, uav):
        return {"params": state.model["params"] | trees.index(state.memory.personal, uav)["params"]}

    bodies = []
    for uav in range(5):
        start = own(first, uav)
        end = optax.tree.add_scale(start, -0.5, gradient(experiment, skewed, start, uav))["params"]
        chex.assert_trees_all_close(own(second, uav)["params"]["dense2"], end["dense2"], atol=1e-6)
        bodies.append(end["dense1"]["kernel"])
        inputs, labels = examples(skewed, uav, held_out=True)
        right = snn.predict(experiment.classifier(skewed).apply(own(second, uav), inputs)) == labels
        assert_allclose(record.uavs.metrics["holdout_accuracy"][uav], right.mean(), 1e-6)
    expected = np.average(bodies, 0, skewed.partition.size)
    assert_allclose(second.model["params"]["dense1"]["kernel"], expected, atol=1e-6)


def test_fedbn_keeps_the_norms_and_fedper_the_layers_that_run_last(data):
    def local(personalization):
        network = snn.Vgg((4,), (1,), hidden=(5,), neuron=snn.Plif())
        experiment = helpers.experiment(network=network, personalization=personalization)
        return {"/".join(path) for path in experiment.local_layers(data)}

    assert local(federated.FedBn()) == {"layer1/norm", "norm1"}
    assert local(federated.FedPer(layers=2)) == {"dense1", "norm1", "layer2", "dense2"}
    with pytest.raises(jswarm.InputError, match="nothing would be shared"):
        local(federated.FedPer(layers=3))


@pytest.mark.heavy
def test_ditto_pulls_a_second_model_towards_the_shared_one_at_twice_the_cost(skewed):
    plain = helpers.experiment(training=WHOLE_BATCHES)
    experiment = jswarm.replace(plain, {"personalization": federated.Ditto(strength=0.7)})
    first, _ = helpers.simulate(experiment, skewed, 1)
    second, record = jswarm.step(experiment, skewed, first)
    own = trees.index(first.memory.personal, 3)
    pull = optax.tree.sub(own, first.model)
    step = optax.tree.add_scale(gradient(plain, skewed, own, 3), 0.7, pull)
    expected = optax.tree.add_scale(own, -0.5, step)
    chex.assert_trees_all_close(trees.index(second.memory.personal, 3), expected, atol=1e-6)
    shared, records = helpers.simulate(plain, skewed, 2)
    chex.assert_trees_all_close(second.model, shared.model, atol=1e-6)
    assert_allclose(record.ledger.training_j, 2 * records.ledger.training_j[1], 1e-6)


@jswarm.component
class Planted(federated.LocalRule):
    """Each client's change is whatever has been put in its memory."""

    def init(self, params):
        return optax.tree.zeros_like(params)

    def adjust(self, gradient, params, local):
        return optax.tree.scale(-1, local.memory)


def planted(changes, rounds=1, seed=0, noise_scale=1.0, **settings):
    """The model's change, the last state and the records, if client k sends `changes[k]`."""
    data, training = (
        helpers.dealt([1] * len(changes)),
        federated.Training(1.0, 1, 1, federated.Sgd()),
    )
    experiment = helpers.experiment(
        uavs=len(changes),
        planned_rounds=rounds,
        training=jswarm.replace(training, {"rule": Planted()}),
        election=jswarm.swarm.Station(),
        privacy=federated.DpFedAvg(**settings),
    )
    experiment = jswarm.calibrate(experiment, data)
    noise, *rest = calibration = experiment.privacy.calibration
    calibration = calibration._make([noise * noise_scale, *rest])
    experiment = jswarm.replace(experiment, {"privacy.calibration": calibration})
    state, records = jswarm.init(helpers.key(seed), experiment, data), []
    start, unravel = ravel_pytree(state.model["params"])
    state = state._replace(
        memory=state.memory._replace(rule=jax.vmap(unravel)(jnp.float32(changes)))
    )
    for _ in range(rounds):
        state, record = jswarm.step(experiment, data, state)
        records.append(record)
    return np.asarray(ravel_pytree(state.model)[0] - start), noise, trees.stack(records)


PARAMETERS = helpers.MODEL_BITS // 32
CLIENTS = 500


@pytest.mark.heavy
def test_dp_fedavg_clips_samples_by_poisson_and_adds_its_noise_even_to_nobody():
    changes = np.eye(CLIENTS, PARAMETERS) * np.linspace(0, 4, CLIENTS)[:, None]
    moved, _, records = planted(changes, 40, noise_scale=0.0, clip_norm=2.0, sampling_rate=0.2)
    chosen = records.uavs.selected
    expected = chosen.sum(0) @ np.minimum(changes, 2) / (0.2 * CLIENTS)
    assert_allclose(moved, expected, atol=1e-5)
    assert_allclose([chosen.sum(1).mean(), chosen.sum(1).std()], [100, 80**0.5], atol=3)

    moved, noise, records = planted(changes, 4, clip_norm=2.0, sampling_rate=1e-5)
    assert not records.uavs.selected.any() and not records.skipped.any()
    assert records.durations.broadcast_s.all()
    assert_allclose(moved.std(), 4**0.5 * noise * 2 / (1e-5 * CLIENTS), 0.07)


@pytest.mark.heavy
def test_adaptive_clipping_finds_its_quantile_and_pays_for_the_count():
    changes = np.eye(CLIENTS, PARAMETERS) * np.linspace(0, 4, CLIENTS)[:, None]
    settings = {"adaptive": True, "quantile": 0.25, "clip_norm": 0.3, "sampling_rate": 0.5}
    assert_allclose(planted(changes, 120, **settings)[2].metrics["clip_norm"][-20:].mean(), 1, 0.1)

    moved, z, _ = planted(0 * changes, **settings | {"epsilon": 0.05})
    assert 2 * z > 250 / 20
    assert_allclose(moved.std(), 0.3 * (z**-2 - (4 * z) ** -2) ** -0.5 / 250, 0.07)


@pytest.mark.heavy
def test_dp_fedavg_survives_an_audit_that_catches_a_tenth_of_its_noise():
    def canary_scores(seed, noise_scale):
        scores, members = [], []
        for run in range(8 * seed, 8 * seed + 8):
            members.append(np.random.default_rng(run).permutation(CLIENTS) < CLIENTS / 2)
            changes = 50 * np.eye(CLIENTS, PARAMETERS) * members[-1][:, None]
            moved = planted(changes, 2, run, noise_scale, epsilon=1.0, sampling_rate=0.5)[0]
            scores.append(moved[:CLIENTS])
        return np.concatenate(scores), np.concatenate(members)

    audited = test_private_rounds.audited_epsilon
    assert 0 < audited(1, canary_scores) < 1 < audited(0.1, canary_scores)


@pytest.mark.heavy
def test_every_client_is_charged_the_epsilon_of_dp_accounting_for_every_round(tmp_path):
    settings = {"privacy": {"name": "dp_fedavg", "sampling_rate": 0.3}, "planned_rounds": 9}
    for rounds in (2, 9):
        summary = jswarm.train(helpers.FLIGHT, settings | {"rounds": rounds}, tmp_path).summary
    noise = np.genfromtxt(tmp_path / "partition.csv", delimiter=",", names=True)["noise_multiplier"]
    step = dp_accounting.PoissonSampledDpEvent(0.3, dp_accounting.GaussianDpEvent(noise[0]))
    accountant = dp_accounting.pld.PLDAccountant()
    expected = [accountant.compose(step).get_epsilon(1e-5) for _ in range(9)]
    assert_allclose(jswarm.load(tmp_path).uavs.epsilon, np.repeat(expected, 8), 0.01)
    assert 4.95 < summary["epsilon"] <= 5
    assert_array_equal(noise, noise[0])


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"selection": "random"}, "samples them itself"),
        ({"aggregation": "median"}, "plain mean"),
        ({"topology": "clusters"}, "one trusted leader"),
        ({"timing": "buffered"}, "within the round"),
        ({"training.rule": "scaffold"}, "pools"),
        ({"personalization": "fedper"}, "local layers"),
    ],
)
def test_whatever_dp_fedavg_could_not_account_for_is_refused(settings, reason):
    with pytest.raises(jswarm.InputError, match=reason):
        jswarm.configure("quickstart", settings | {"privacy": "dp_fedavg"})
