import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from jswarm import federated, snn
from jswarm.federated.client.shuffle import shuffled
from tests import helpers

jit_shuffled = jax.jit(shuffled)


@given(st.integers(0, 2**32 - 1), st.integers(0, 1000), st.integers(1, 3000))
def test_a_shuffle_is_a_permutation(seed, epoch, size):
    order = jit_shuffled(np.uint32(seed), np.int32(epoch), np.arange(3000), np.int32(size))
    assert sorted(np.asarray(order)[:size]) == list(range(size))


@pytest.mark.parametrize("size", [5, 32])
def test_neighbours_land_independently_from_epoch_to_epoch(size):
    draw = jax.vmap(shuffled, (None, 0, None, None))
    pairs = np.asarray(draw(jnp.uint32(1), jnp.arange(50_000), jnp.arange(2), jnp.int32(size)))
    counts = np.bincount(pairs[:, 0] * size + pairs[:, 1], minlength=size * size)
    assert scipy.stats.chisquare(counts[~np.eye(size, dtype=bool).ravel()]).pvalue > 1e-3


def test_each_epoch_shows_each_of_a_clients_examples_once(data):
    numbered = data.dataset.train._replace(labels=jnp.arange(600))
    leaves, structure = jax.tree.flatten(data)
    data = jax.tree.unflatten(structure, [numbered.inputs, numbered.labels, *leaves[2:]])
    batches = jax.vmap(lambda step: federated.draw_batch(helpers.key(), data, 3, step, 8))(
        jnp.arange(14)
    )
    first, second = np.asarray(batches.labels[batches.mask]).reshape(2, 50)
    start = data.partition.start[3]
    assert sorted(first) == sorted(second) == data.partition.indices[start : start + 50].tolist()
    assert list(first) != list(second)


def test_full_batch_sgd_with_momentum_follows_its_formula(data):
    classifier = snn.Classifier(snn.Mlp(hidden=(), neuron=snn.Relu()), 10)
    variables = classifier.init(helpers.key(), data.dataset.blank_batch())
    training = federated.Training(0.1, batch_size=32, epochs=3, optimizer=federated.Sgd(0.5))
    trained, tally, _ = federated.train_client(
        helpers.key(), classifier, snn.CrossEntropy(), training, variables, data, 0
    )
    rows = data.partition.indices[:23]
    x = np.asarray(data.dataset.transform(data.dataset.train.inputs[rows])).reshape(23, -1)
    x, y = np.column_stack([x, np.ones(23)]), np.eye(10)[data.dataset.train.labels[rows]]
    layer = variables["params"]["dense1"]
    weights, velocity, losses = np.vstack([layer["kernel"], layer["bias"]]), 0, []
    for _ in range(3):
        p = scipy.special.softmax(x @ weights, axis=1)
        losses.append(-np.log(p[y > 0]).mean())
        velocity = 0.5 * velocity + x.T @ (p - y) / 23
        weights = weights - 0.1 * velocity
    assert_allclose(trained["params"]["dense1"]["kernel"], weights[:-1], atol=1e-6)
    assert_allclose(tally.loss / tally.examples, np.mean(losses), 1e-5)


@pytest.mark.parametrize("chunk", [1, 2, 3, 7, 100])
def test_chunks_give_what_one_vmap_gives(chunk):
    uavs, mask = jnp.array([4, 2, 6, 0, 1, 3, 5]), jnp.arange(7) < 5
    results = federated.map_in_chunks(lambda k, on: jnp.full(2, k * on), uavs, mask, chunk)
    assert_array_equal(results[:, 1], uavs * mask)


def average(models, sizes, mask):
    updates = federated.Updates(models, None, jnp.array(sizes), jnp.array(mask), 0, None)
    current = jax.tree.map(lambda leaf: jnp.full_like(leaf[0], -1), models)
    return federated.FedAvg().aggregate(helpers.key(), None, current, updates)[0]


@pytest.mark.parametrize("order", [1, -1])
def test_running_statistics_are_averaged_by_size(order):
    models = {"batch_stats": {"mean": jnp.array([0.0, 4.0][::order])}}
    assert average(models, [1, 3][::order], [True, True])["batch_stats"]["mean"] == 3


def test_empty_and_masked_clients_change_nothing():
    models = {"w": jnp.array([jnp.nan, 51.0, 0.0, jnp.nan])}
    assert_allclose(average(models, [0, 1, 50, 9], [True, True, True, False])["w"], 1, 1e-6)
    assert average(models, [0, 1, 50, 9], [False] * 4)["w"] == -1


@pytest.mark.parametrize("batch_size", [1, 10, 53, 500])
def test_every_example_is_scored_once_whatever_the_batch(data, batch_size):
    classifier, dataset = snn.Classifier(helpers.SMALL_MLP, 10), data.dataset
    variables = jax.tree.map(lambda x: 4 * x, classifier.init(helpers.key(), dataset.blank_batch()))
    outputs, activity = classifier.observe(variables, dataset.transform(dataset.test.inputs))
    scores = federated.evaluate(
        classifier,
        snn.RateMse(),
        federated.Evaluation(batch_size=batch_size),
        variables,
        dataset.test,
        dataset.transform,
    )
    chex.assert_trees_all_close(
        (scores.accuracy, scores.loss, scores.activity["firing_rate_layer1"]),
        (
            (outputs.sum(0).argmax(1) == dataset.test.labels).mean(),
            snn.RateMse()(outputs, dataset.test.labels).mean(),
            activity.firing["layer1"].rate.mean(),
        ),
        rtol=1e-5,
    )


@pytest.mark.parametrize(("chunk", "real"), [(3, 8), (3, 4), (1, 8), (5, 0)])
def test_a_batch_in_parts_has_the_gradient_of_the_whole(data, chunk, real):
    experiment = helpers.experiment()
    model, learner = (
        experiment.init_model(helpers.key(), data),
        (experiment.classifier(data), experiment.loss),
    )
    batch = federated.draw_batch(helpers.key(), data, 3, 0, 8)._replace(mask=np.arange(8) < real)
    whole, parts = (
        jax.jit(lambda c=c: federated.batch_gradient(helpers.key(), *learner, model, batch, c))()
        for c in (None, chunk)
    )
    chex.assert_trees_all_close(parts, whole, rtol=1e-4, atol=1e-7)
