"""The gradient of one local step: plain, from a shuffled batch, or private, from a Poisson one."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jswarm.core import trees
from jswarm.core.streams import stream
from jswarm.core.trees import PyTree
from jswarm.data import Augmentation, Data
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

    @classmethod
    def zero(cls) -> Tally:
        return cls(jnp.zeros(()), jnp.zeros((), int), jnp.zeros((), int))


def count_batches(size: jax.Array | int, batch_size: int) -> jax.Array:
    """How many batches hold `size` items, if the last is padded."""
    return jnp.asarray((size + batch_size - 1) // batch_size)


def _fetch(
    key: jax.Array, data: Data, uav: jax.Array, positions: jax.Array, augment: Augmentation | None
) -> tuple[jax.Array, ...]:
    dataset, partition = data
    rows = partition.indices[partition.start[uav] + positions]
    inputs, labels = (jnp.asarray(array[rows]) for array in dataset.train)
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
    """A client's batch for a step. Each epoch is a new shuffle, whose last batch is padded."""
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
) -> tuple[PyTree, Variables, Tally]:
    """The gradient of a batch's mean loss, and the new running statistics.

    A `divisible` network takes the batch in parts of `chunk`, whose activations stay in the cache.
    Padding must come last.
    """
    statistics = {name: value for name, value in variables.items() if name != "params"}
    examples = batch.mask.sum()

    def share_of_loss(params: PyTree, part: Batch) -> tuple[jax.Array, tuple[Variables, Tally]]:
        outputs, updated = classifier.apply(
            {"params": params, **statistics},
            part.inputs,
            part.mask,
            train=True,
            rngs={"dropout": key},
            mutable=list(statistics),
        )
        total = jnp.where(part.mask, loss(outputs, part.labels), 0).sum()
        tally = Tally(total, part.mask.sum(), jnp.zeros((), int))
        return total / jnp.maximum(examples, 1), (dict(updated), tally)

    gradient_of = functools.partial(jax.grad(share_of_loss, has_aux=True), variables["params"])
    if not (classifier.network.divisible and chunk and chunk < len(batch.mask)):
        gradient, (updated, tally) = gradient_of(batch)
        return gradient, updated, tally

    def add_part(index: jax.Array, sums: tuple[PyTree, Tally]) -> tuple[PyTree, Tally]:
        rows = index * chunk + jnp.arange(chunk)
        part = jax.tree.map(lambda x: jnp.take(x, rows, 0, fill_value=0), batch)
        gradient, (_, tally) = gradient_of(part)
        return jax.tree.map(jnp.add, sums, (gradient, tally))

    zeros = trees.zeros_like(variables["params"]), Tally.zero()
    gradient, tally = jax.lax.fori_loop(0, count_batches(examples, chunk), add_part, zeros)
    return gradient, statistics, tally


def private_gradient(
    key: jax.Array,
    classifier: Classifier,
    loss: Loss,
    privacy: DpSgd,
    params: PyTree,
    data: Data,
    uav: jax.Array,
    chunk: int = 8,
    augment: Augmentation | None = None,
) -> tuple[PyTree, Tally]:
    """One step of DP-SGD on a client's data, with `chunk` per-example gradients at a time."""
    schedule, size = privacy.calibrated(), jnp.asarray(data.partition.size[uav])
    rate = schedule.sampling_rate[uav]

    # Each example goes through the transform and the network alone, so none can touch another.
    def example_loss(params: PyTree, position: jax.Array) -> jax.Array:
        own_key = stream(key, "augment", position)
        inputs, labels = _fetch(own_key, data, uav, position[None], augment)
        rngs = {"dropout": stream(key, "dropout", position)}
        outputs = classifier.apply({"params": params}, inputs, train=True, rngs=rngs)
        return loss(outputs, labels)[0]  # type: ignore[arg-type]

    def add_chunk(sums: Clipped, positions: jax.Array, mask: jax.Array) -> Clipped:
        per_layer = privacy.clipping == "per_layer"
        part = clipped_sum(example_loss, params, positions, privacy.clip_norm, mask, per_layer)
        return jax.tree.map(jnp.add, sums, part)

    zeros = Clipped(trees.zeros_like(params), *Tally.zero())
    sums = fold_poisson_batch(stream(key, "sampling"), size, rate, chunk, add_chunk, zeros)
    noise, expected_size = schedule.noise_multiplier[uav], jnp.maximum(rate * size, 1)
    gradient = noisy_mean(
        stream(key, "noise"), sums.gradient, privacy.clip_norm, noise, expected_size
    )
    return gradient, Tally(*sums[1:])
