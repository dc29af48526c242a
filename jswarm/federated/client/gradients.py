"""The gradient of one local step: of a shuffled batch, or of one example for privacy."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jswarm.core import trees
from jswarm.core.metrics import TrainMetrics
from jswarm.core.streams import stream
from jswarm.core.trees import PyTree
from jswarm.data import Augmentation, Data
from jswarm.federated.client.shuffle import shuffled
from jswarm.snn import Classifier, Loss, Variables


class Batch(NamedTuple):
    """The examples of one local step.

    Attributes:
        inputs: `[B, ...]`.
        labels: `[B]`.
        mask: `[B]`, False for padding.
    """

    inputs: jax.Array
    labels: jax.Array
    mask: jax.Array


def count_batches(size: jax.Array | int, batch_size: int) -> jax.Array:
    """How many batches hold `size` items, if the last is padded."""
    return jnp.asarray((size + batch_size - 1) // batch_size)


def _fetch(
    key: jax.Array, data: Data, uav: jax.Array, positions: jax.Array, augment: Augmentation | None
) -> tuple[jax.Array, ...]:
    dataset, partition = data
    rows = partition.indices[partition.start[uav] + positions]
    inputs, labels = dataset.train.take(rows)
    if augment is not None:
        inputs = jax.vmap(augment)(jax.random.split(stream(key, "examples"), len(rows)), inputs)
    return dataset.transform(inputs, key), labels


def draw_batch(
    key: jax.Array,
    data: Data,
    uav: jax.Array,
    step: jax.Array,
    batch_size: int,
    augment: Augmentation | None = None,
) -> Batch:
    """A client's batch for a step. Each epoch is a new shuffle, whose last batch is padded.

    `step` counts from the round's start, over all its epochs. No shape depends on the client, so it
    can be vmapped.
    """
    size = jnp.asarray(data.partition.size[uav])
    epoch, index = jnp.divmod(step, jnp.maximum(count_batches(size, batch_size), 1))
    positions = index * batch_size + jnp.arange(batch_size)
    seed = jax.random.bits(stream(key, "order"), dtype=jnp.uint32)
    order = shuffled(seed, epoch, positions, size)
    inputs, labels = _fetch(stream(key, "augment", step), data, uav, order, augment)
    return Batch(inputs, labels, positions < size)


def batch_gradient(
    key: jax.Array,
    classifier: Classifier,
    loss: Loss,
    variables: Variables,
    batch: Batch,
    chunk: int | None = None,
) -> tuple[PyTree, Variables, TrainMetrics]:
    """The gradient of a batch's mean loss, and the new running statistics.

    A `divisible` network takes the batch in parts of `chunk`, whose activations stay in the cache.
    Padding must come last.
    """
    statistics = {name: value for name, value in variables.items() if name != "params"}
    examples = batch.mask.sum()

    def share_of_loss(
        params: PyTree, part: Batch
    ) -> tuple[jax.Array, tuple[Variables, TrainMetrics]]:
        outputs, updated = classifier.apply(
            {"params": params, **statistics},
            part.inputs,
            part.mask,
            train=True,
            rngs={"dropout": key},
            mutable=list(statistics),
        )
        losses = jnp.where(part.mask, loss(outputs, part.labels), 0)
        total, squares = losses.sum(), jnp.square(losses).sum()
        metrics = TrainMetrics(total, squares, part.mask.sum(), jnp.zeros((), int))
        return total / jnp.maximum(examples, 1), (dict(updated), metrics)

    gradient_of = functools.partial(jax.grad(share_of_loss, has_aux=True), variables["params"])
    if not (classifier.network.divisible and chunk and chunk < len(batch.mask)):
        gradient, (updated, metrics) = gradient_of(batch)
        return gradient, updated, metrics

    def add_part(
        index: jax.Array, sums: tuple[PyTree, TrainMetrics]
    ) -> tuple[PyTree, TrainMetrics]:
        rows = index * chunk + jnp.arange(chunk)
        part = jax.tree.map(lambda x: jnp.take(x, rows, 0, fill_value=0), batch)
        gradient, (_, metrics) = gradient_of(part)
        return jax.tree.map(jnp.add, sums, (gradient, metrics))

    zeros = trees.zeros_like(variables["params"]), TrainMetrics.zero()
    gradient, metrics = jax.lax.fori_loop(0, count_batches(examples, chunk), add_part, zeros)
    return gradient, statistics, metrics


def example_loss(
    classifier: Classifier,
    loss: Loss,
    data: Data,
    uav: jax.Array,
    augment: Augmentation | None,
    key: jax.Array,
    params: PyTree,
    position: jax.Array,
) -> jax.Array:
    """The loss of a client's example. It goes through the network alone, and touches no other."""
    inputs, labels = _fetch(stream(key, "augment", position), data, uav, position[None], augment)
    rngs = {"dropout": stream(key, "dropout", position)}
    outputs = classifier.apply({"params": params}, inputs, train=True, rngs=rngs)
    return loss(outputs, labels)[0]  # type: ignore[arg-type]
