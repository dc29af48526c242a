"""The gradient of one local step: plain, from a shuffled batch, or private, from a Poisson one."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jswarm.core import trees
from jswarm.core.streams import stream
from jswarm.core.trees import PyTree
from jswarm.data import Data
from jswarm.federated.shuffle import shuffled
from jswarm.privacy import Clipped, DpSgd, clipped_sum, fold_poisson_batch, noisy_mean
from jswarm.snn import Classifier, Loss, Variables


class Batch(NamedTuple):
    inputs: jax.Array  # [B, ...]
    labels: jax.Array  # [B]
    mask: jax.Array  # [B], False for padding


class Tally(NamedTuple):
    """Sums over the examples seen. They are diagnostics: under privacy, no rule may see them."""

    loss: jax.Array
    examples: jax.Array
    clipped: jax.Array


def count_batches(size: jax.Array | int, batch_size: int) -> jax.Array:
    """How many batches hold `size` items, if the last is padded."""
    return jnp.asarray((size + batch_size - 1) // batch_size)


def _fetch(
    key: jax.Array, data: Data, uav: jax.Array, positions: jax.Array
) -> tuple[jax.Array, ...]:
    dataset, partition = data
    rows = partition.indices[partition.start[uav] + positions]
    inputs, labels = (jnp.asarray(array[rows]) for array in dataset.train)
    return dataset.transform(inputs, key), labels


def draw_batch(
    key: jax.Array, data: Data, uav: jax.Array, step: jax.Array, batch_size: int
) -> Batch:
    """A client's batch for a step. Each epoch is a new shuffle, whose last batch is padded."""
    size = jnp.asarray(data.partition.size[uav])
    epoch, index = jnp.divmod(step, jnp.maximum(count_batches(size, batch_size), 1))
    positions = index * batch_size + jnp.arange(batch_size)
    seed = jax.random.bits(stream(key, "order"), dtype=jnp.uint32)
    order = shuffled(seed, epoch, positions, size)
    inputs, labels = _fetch(stream(key, "augment", step), data, uav, order)
    return Batch(inputs, labels, positions < size)


def batch_gradient(
    key: jax.Array, classifier: Classifier, loss: Loss, variables: Variables, batch: Batch
) -> tuple[PyTree, Variables, Tally]:
    """The gradient of a batch's mean loss, and the new running statistics."""
    statistics = {name: value for name, value in variables.items() if name != "params"}

    def mean_loss(params: PyTree) -> tuple[jax.Array, tuple[Variables, jax.Array]]:
        outputs, updated = classifier.apply(
            {"params": params, **statistics},
            batch.inputs,
            batch.mask,
            train=True,
            rngs={"dropout": key},
            mutable=list(statistics),
        )
        total = jnp.where(batch.mask, loss(outputs, batch.labels), 0).sum()
        return total / jnp.maximum(batch.mask.sum(), 1), (dict(updated), total)

    gradient, (updated, total) = jax.grad(mean_loss, has_aux=True)(variables["params"])
    return gradient, updated, Tally(total, batch.mask.sum(), jnp.zeros((), int))


def private_gradient(
    key: jax.Array,
    classifier: Classifier,
    loss: Loss,
    privacy: DpSgd,
    params: PyTree,
    data: Data,
    uav: jax.Array,
) -> tuple[PyTree, Tally]:
    """One step of DP-SGD on a client's data, as its schedule lays down."""
    schedule, size = privacy.calibrated(), jnp.asarray(data.partition.size[uav])
    rate, width = schedule.sampling_rate[uav], privacy.examples_per_chunk or 8

    # Each example goes through the transform and the network alone, so none can touch another.
    def example_loss(params: PyTree, position: jax.Array) -> jax.Array:
        inputs, labels = _fetch(stream(key, "augment", position), data, uav, position[None])
        rngs = {"dropout": stream(key, "dropout", position)}
        outputs = classifier.apply({"params": params}, inputs, train=True, rngs=rngs)
        return loss(outputs, labels)[0]  # type: ignore[arg-type]

    def add_chunk(sums: Clipped, positions: jax.Array, mask: jax.Array) -> Clipped:
        per_layer = privacy.clipping == "per_layer"
        chunk = clipped_sum(example_loss, params, positions, privacy.clip_norm, mask, per_layer)
        return jax.tree.map(jnp.add, sums, chunk)

    zeros = Clipped(trees.zeros_like(params), jnp.zeros(()), jnp.zeros((), int), jnp.zeros((), int))
    sums = fold_poisson_batch(stream(key, "sampling"), size, rate, width, add_chunk, zeros)
    noise, expected_size = schedule.noise_multiplier[uav], jnp.maximum(rate * size, 1)
    gradient = noisy_mean(
        stream(key, "noise"), sums.gradient, privacy.clip_norm, noise, expected_size
    )
    return gradient, Tally(*sums[1:])
