"""Deep and recurrent networks, adaptive neurons, and modules and optimisers from elsewhere."""

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jswarm
from jswarm import federated, snn
from jswarm.snn.recurrence import fire_recurrently
from tests import helpers

KEY = helpers.key()


def test_the_default_vgg_has_the_weights_and_operations_of_vgg9():
    classifier, image = (
        snn.Classifier(snn.Vgg(norm="per_step", steps=20), 10),
        jnp.ones((1, 32, 32, 3)),
    )

    def counts():
        model = classifier.init(KEY, image)
        operations = classifier.observe(model, image)[1].operations(firing_rate=1.0)
        weights = sum(x.size for x in jax.tree.leaves(model["params"]) if x.ndim > 1)
        assert weights == 5_938_880
        convolutions = 9 * (1024 * 64 * 64 + 256 * 128 * (64 + 128) + 64 * 256 * (128 + 512))
        assert operations == (9 * 1024 * 3 * 64, 20 * (convolutions + 4096 * 1024 + 10240))

    jax.eval_shape(counts)


@pytest.mark.parametrize(("size", "stride"), [(3, 2), (1, 2), (5, 3)])
def test_a_strided_convolution_is_that_of_lax(size, stride):
    x, layer = jax.random.normal(KEY, (2, 7, 8, 3, 4)), snn.Conv(5, size=size, stride=stride)
    y, variables = jax.jit(layer.init_with_output)(KEY, x)
    layout, kernel = ("HWNC", "HWIO", "HWNC"), variables["params"]["kernel"]
    expected = jax.lax.conv_general_dilated(
        x[1], kernel, (stride,) * 2, [(size // 2,) * 2] * 2, dimension_numbers=layout
    )
    assert_allclose(y[1], expected, atol=1e-5)


def test_a_norm_for_each_step_keeps_each_steps_own_statistics_over_the_examples_kept():
    x = np.random.default_rng(0).normal(np.arange(3)[:, None, None, None], size=(3, 6, 5, 2))
    x = jnp.float32(x)
    layer, mask = snn.BatchNorm(momentum=1.0, steps=3), np.arange(5) < 4
    variables = layer.init(KEY, x, mask, False)
    y, updated = layer.apply(variables, x, mask, True, mutable="batch_stats")
    kept = x[:, :, :4]
    mean, deviation = kept.mean((1, 2), keepdims=True), kept.std((1, 2), keepdims=True)
    assert_allclose(y, (x - mean) / deviation, atol=1e-4)
    assert_allclose(updated["batch_stats"]["mean"], mean.ravel(), atol=1e-6)


def test_poisson_input_fires_at_its_rate_and_scores_an_example_alike_in_any_batch():
    x, layer = jnp.array([[[-1.0, 0.4, 3.0], [1.0, 0.0, -0.2]]]), snn.PoissonInput(4000)
    spikes = layer.apply({}, x, False)
    assert_allclose(spikes.mean(0), np.clip(x[0] / 2, -1, 1), atol=0.03)
    assert_array_equal(layer.apply({}, x[:, 1:], False), spikes[:, 1:])
    assert (layer.apply({}, x, True, rngs={"dropout": KEY}) != spikes).any()


@pytest.mark.heavy
@pytest.mark.parametrize("kind", [snn.Vgg, snn.ResNet])
def test_recomputing_saves_less_and_changes_no_gradient(kind):
    batch = federated.Batch(jax.random.normal(KEY, (4, 8, 8, 3)), jnp.arange(4), jnp.ones(4, bool))
    results, saved = [], []
    for recompute in (False, True):
        network = kind((4, 6), (1, 1), norm="per_step", encoding="poisson", recompute=recompute)
        classifier = snn.Classifier(network, 4)
        model = jax.jit(classifier.init)(KEY, batch.inputs)
        step = jax.jit(
            lambda x, c=classifier: federated.batch_gradient(KEY, c, snn.CrossEntropy(), x, batch)
        )
        results.append(step(model))
        jax.eval_shape(
            lambda x, c=classifier: bool(c.observe(x, batch.inputs)[1].counts_all(x["params"])),
            model,
        )
        pull = jax.eval_shape(lambda x, c=classifier: jax.vjp(c.apply, x, batch.inputs)[1], model)
        saved.append(sum(x.size for x in jax.tree.leaves(pull) if x.ndim > 4))
    chex.assert_trees_all_close(*results, atol=1e-5)
    assert saved[1] < saved[0] / 2


def test_adlif_follows_its_equations_with_settings_of_each_neurons_own():
    currents = 4 * np.abs(jax.random.normal(KEY, (40, 2, 5)))
    spikes, variables = snn.Neurons(snn.AdLif(), 40).init_with_output(KEY, currents)
    share = {name: 1 / (1 + np.exp(-x)) for name, x in variables["params"].items()}
    a, b = np.exp(-1 / (5 + 20 * share["tau"])), np.exp(-1 / (60 + 240 * share["adaptation_tau"]))
    u = w = 0
    for current, fired in zip(currents, spikes, strict=True):
        u = a * u + (1 - a) * (current - w)
        assert_array_equal(fired, s := u >= 1)
        u = u * ~s
        w = b * w + (1 - b) * 120 * (share["from_voltage"] * u + 2 * share["from_spikes"] * s)
    assert spikes.any() and len({*a.tolist()}) == 5


def test_a_recurrent_layers_gradients_are_those_of_a_plain_loop():
    def plainly(neuron, currents, kernel):
        def advance(carry, current):
            state, spikes = neuron.step(carry[0], current + carry[1] @ kernel)
            return (state, spikes), spikes

        return jax.lax.scan(advance, (neuron.init(currents[0]), 0 * currents[0]), currents)[1]

    arguments = snn.AdLif(), 9 * jax.random.normal(KEY, (20, 3, 6)), jax.random.normal(KEY, (6, 6))
    ours, expected = (helpers.with_gradients(f, *arguments) for f in (fire_recurrently, plainly))
    chex.assert_trees_all_close(ours, expected, rtol=1e-3, atol=1e-4)
    assert np.abs(expected[1][2]).max() > 0.01


class Plain(nn.Module):
    width: int = 4

    @nn.compact
    def __call__(self, images, train):
        x = nn.relu(nn.BatchNorm(not train)(nn.Conv(self.width, (3, 3), 4)(images)))
        return nn.Dense(10)(nn.Dropout(0.1, deterministic=not train)(x.reshape(len(x), -1)))


@pytest.mark.heavy
def test_a_plain_module_and_optax_train_resume_and_predict_as_they_are(tmp_path):
    def train(width=6, rate=0.01, rounds=1):
        own = {"network": Plain(width), "training.optimizer": optax.adamw(rate)}
        settings = own | {"server": optax.sgd(1.0), "loss": "cross_entropy", "rounds": rounds}
        return jswarm.train("quickstart", settings, tmp_path)

    train()
    assert train(rounds=3).summary["test_accuracy"] > 0.6
    assert jswarm.load(tmp_path).rounds.macs.tolist() == [49 * 6 * (9 + 10)] * 3
    assert jswarm.load_model(tmp_path).outputs(np.zeros((2, 28, 28))).shape == (1, 2, 10)
    for edit, key in (({"width": 5}, "network.module"), ({"rate": 0.02}, "training.optimizer")):
        with pytest.raises(jswarm.InputError, match=f"differs in.*{key}"):
            train(rounds=3, **edit)


def test_foreign_objects_have_names_and_their_faults_are_explained(data):
    named = {"network": {"name": "flax", "module": "tests.test_deep:Plain(width=3)"}}
    assert (
        jswarm.configure("quickstart", {"network": Plain(3)}).network.to_dict() == named["network"]
    )
    assert jswarm.configure("quickstart", named).network.to_dict() == named["network"]
    with pytest.raises(jswarm.InputError, match="would ignore learning_rate"):
        federated.Training(0.5, optimizer=optax.adam(0.1))
    with pytest.raises(jswarm.InputError, match=r"Dense must map .* to one of \(1, 10\)"):
        jswarm.init.eval_shape(KEY, helpers.experiment(network=nn.Dense(10)), data)
