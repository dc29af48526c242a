import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jswarm
from jswarm import federated, snn
from jswarm.snn.products import dense_product
from jswarm.snn.products.convolution import convolve_plainly
from tests import helpers


def shapes_of(network, *example):
    return jax.eval_shape(snn.Classifier(network, 10).init, helpers.key(), jnp.zeros((1, *example)))


@pytest.mark.parametrize("neuron", [snn.Lif(), snn.Relu()])
@pytest.mark.parametrize(("network", "count"), [(snn.ConvNet, 863_648), (snn.Mlp, 199_210)])
def test_parameter_counts_are_the_papers(network, count, neuron):
    params = shapes_of(network(neuron=neuron), 28, 28, 1)["params"]
    assert sum(leaf.size for leaf in jax.tree.leaves(params)) == count


@pytest.mark.parametrize(
    ("network", "example", "steps"),
    [
        (snn.ConvNet(channels=(3, 5, 2), hidden=(), steps=4), (17, 9, 3), 4),
        (snn.ConvNet(channels=(), neuron=snn.Relu()), (5, 5, 1), 1),
        (snn.Mlp(steps=30), (11,), 30),
        (snn.Mlp(neuron=snn.Leaky()), (200, 20), 200),
    ],
)
def test_a_network_takes_its_shapes_from_the_data(network, example, steps):
    apply = snn.Classifier(network, 10).apply
    outputs = jax.eval_shape(apply, shapes_of(network, *example), jnp.zeros((7, *example)))
    assert outputs.shape == (steps, 7, 10)


def test_an_image_too_small_for_the_pools_is_refused():
    with pytest.raises(jswarm.InputError, match="at least 8 pixels"):
        shapes_of(snn.ConvNet(channels=(2, 2, 2)), 7, 28, 1)


@pytest.mark.parametrize(
    ("steps", "batch", "kernel"), [(1, 1, (3, 3)), (4, 3, (3, 3)), (2, 5, (5, 1))]
)
@pytest.mark.heavy
def test_the_fast_convolution_agrees_with_plain_autodiff(steps, batch, kernel):
    x = jax.random.normal(helpers.key(2), (2, steps, 6, 9, batch, 7))
    kernels = jax.random.normal(helpers.key(3), (2, *kernel, 7, 8))
    for wrap, arguments in (
        (lambda f: f, (x[0], kernels[0])),
        (jax.vmap, (x, kernels)),
        (lambda f: jax.vmap(f, (0, None)), (x, kernels[0])),
    ):
        actual = helpers.with_gradients(wrap(dense_product), *arguments)
        expected = helpers.with_gradients(wrap(convolve_plainly), *arguments)
        chex.assert_trees_all_close(actual, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("images", "weights"), [((2, 6, 9, 3, 1), (3, 3, 1, 5)), ((2, 23, 19, 37, 2), (5, 3, 2, 48))]
)
def test_one_channel_and_uneven_tiles_agree_too(images, weights):
    x = jax.random.normal(helpers.key(2), images)
    kernel = jax.random.normal(helpers.key(3), weights)
    actual, expected = (
        helpers.with_gradients(f, x, kernel) for f in (dense_product, convolve_plainly)
    )
    chex.assert_trees_all_close(actual, expected, rtol=1e-4, atol=2e-3)


def test_padded_rows_change_neither_the_gradient_nor_the_statistics():
    classifier = snn.Classifier(jswarm.replace(helpers.SMALL_CONV, {"dropout": 0}), 10)
    inputs, labels = jax.random.normal(helpers.key(), (8, 6, 6, 1)), jnp.arange(8)
    variables = jax.jit(classifier.init)(helpers.key(), inputs)
    padded = federated.Batch(inputs.at[5:].set(99), labels, labels < 5)
    gradient = jax.jit(
        lambda b: federated.batch_gradient(helpers.key(), classifier, snn.RateMse(), variables, b)
    )
    expected = gradient(jax.tree.map(lambda x: x[:5], padded))
    assert jnp.abs(expected[0]["conv1"]["kernel"]).max() > 1e-5
    chex.assert_trees_all_close(gradient(padded), expected, rtol=1e-3, atol=1e-8)


def test_a_dropout_mask_holds_for_all_steps():
    kept = snn.Dropout(0.25).apply(
        {}, jnp.ones((3, 40, 500)), True, rngs={"dropout": helpers.key()}
    )
    assert (kept == kept[0]).all()
    assert_allclose([(kept == 0).mean(), kept.mean()], [0.25, 1], atol=0.015)


def test_losses():
    silent, labels = jnp.zeros((200, 2, 35)), jnp.array([0, 34])
    assert_allclose(snn.CountMse()(silent, labels), [0.478571] * 2, 1e-5)
    assert_allclose(snn.RateMse()(silent, labels), [1 / 35] * 2, 1e-6)
    assert_allclose(snn.CrossEntropy()(silent, labels), [np.log(35)] * 2, 1e-6)
    half_right = jnp.array([[[1.0, 0]], [[0, 0]]])
    assert_allclose(snn.RateMse()(half_right, labels[:1]), [0.125])
    assert_allclose(snn.CrossEntropy(4)(half_right, labels[:1]), [np.log1p(np.exp(-2))], 1e-6)


@pytest.mark.parametrize("examples", [[0, 1], [1, 0], [1, 0, np.nan]])
def test_a_silent_and_a_saturated_example_fire_at_one_half(examples):
    examples = jnp.array(examples, float)
    spikes = jnp.ones((6, 1, 4)) * examples[:, None]
    assert snn.firing_rate(spikes, ~jnp.isnan(examples)) == 0.5


def observe(network, inputs):
    classifier = snn.Classifier(network, 10)
    variables = jax.jit(classifier.init)(helpers.key(), inputs)
    return variables, *classifier.observe(variables, inputs)


def test_energy_per_inference_at_the_papers_rates():
    _, _, activity = observe(snn.ConvNet(), jnp.zeros((1, 28, 28, 1)))
    rates = [0.157, 0.044, 0.08, 0.09]
    firing = zip(activity.firing.items(), rates, strict=True)
    synapses = zip(activity.synapses.items(), [None, *rates[:-1]], strict=True)
    activity = snn.Activity(
        {name: layer._replace(rate=rate) for (name, layer), rate in firing},
        {name: layer._replace(input_rate=rate) for (name, layer), rate in synapses},
        metrics={},
    )
    assert_allclose(activity.ann_operations_by_weights().energy_j(), 2.763264e-6, 1e-5)
    assert_allclose(activity.operations_by_weights().energy_j(), 0.0424920e-6, 1e-5)
    assert_allclose(activity.ann_operations().energy_j(), 9.235661e-6, 1e-5)
    assert_allclose(activity.operations().energy_j(), 0.916343e-6, 1e-5)


def test_the_ann_twin_is_charged_one_dense_pass():
    _, _, activity = observe(snn.ConvNet(neuron=snn.Relu()), jnp.ones((1, 28, 28, 1)))
    assert not activity.firing
    assert_allclose(activity.operations().energy_j(), 9.235661e-6, 1e-5)


def test_accumulates_are_the_spikes_that_cross_synapses():
    inputs = 3 * jax.random.normal(helpers.key(), (4, 9))
    variables, outputs, activity = observe(helpers.SMALL_MLP, inputs)
    first = variables["params"]["dense1"]
    currents = inputs @ first["kernel"] + first["bias"]
    spikes, _ = snn.simulate(helpers.SMALL_MLP.neuron, currents[None], 3)
    assert spikes.any()
    assert activity.operations().macs == 9 * 12
    assert_allclose(activity.operations().acs, spikes.sum((0, 2)) * 10, 1e-6)
    total = spikes.sum((0, 2)) + outputs.sum((0, 2))
    assert_allclose(activity.network_rate(), total / (3 * (12 + 10)), 1e-6)


def test_layers_are_listed_in_the_order_that_they_ran():
    _, _, activity = observe(snn.Mlp(hidden=(2,) * 10, steps=1), jnp.ones((1, 3)))
    assert list(activity.firing) == [f"layer{i}" for i in range(1, 12)]


def test_group_norm_agrees_with_flax():
    x = 2 + 3 * jax.random.normal(helpers.key(), (3, 4, 5, 2, 12))
    ours, _ = snn.GroupNorm().init_with_output(helpers.key(), x)
    theirs, _ = nn.GroupNorm(4, epsilon=1e-5).init_with_output(helpers.key(), jnp.moveaxis(x, 3, 0))
    assert_allclose(jnp.moveaxis(ours, 3, 0), theirs, atol=1e-5)


def test_frames_are_summed_into_steps():
    series = jax.random.normal(helpers.key(), (2, 7, 5))
    network = snn.Mlp((), frames_per_step=3, readout="linear")
    outputs, variables = snn.Classifier(network, 4).init_with_output(helpers.key(), series)
    layer = variables["params"]["dense1"]
    summed = np.add.reduceat(np.asarray(series), [0, 3, 6], axis=1).swapaxes(0, 1)
    assert_allclose(outputs, summed @ layer["kernel"] + layer["bias"], atol=1e-5)


def test_context_and_a_centred_readout_are_what_their_formula_gives():
    network = snn.Mlp((), frames_per_step=2, context=3, readout="centred")
    x, classifier = np.random.default_rng(0).normal(size=(5, 8, 2)), snn.Classifier(network, 3)
    model = classifier.init(helpers.key(), x)
    steps = np.pad(x[:, ::2] + x[:, 1::2], [(0, 0), (2, 0), (0, 0)])
    seen = np.stack([steps[:, [t + 2, t + 1, t]].reshape(5, 6) for t in range(4)])
    expected = (seen - seen.mean(-1, keepdims=True)) @ model["params"]["dense1"]["kernel"]
    assert_allclose(classifier.apply(model, x), expected, atol=1e-5)
