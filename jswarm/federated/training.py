"""Local training: one function for one client, and its map over a cohort."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import optax
from jax import lax

from jswarm.core import trees
from jswarm.core.component import component
from jswarm.core.fields import field
from jswarm.core.streams import stream
from jswarm.core.trees import PyTree
from jswarm.data import Data
from jswarm.federated.optimizers import OPTIMIZERS, Adam, Optimizer
from jswarm.federated.shuffle import shuffled
from jswarm.snn import Classifier, Loss, Variables

T = TypeVar("T")


@component
class Training:
    """What each chosen UAV does with the model."""

    learning_rate: float = field(0.01, "Step size", low=0)
    batch_size: int = field(64, "Examples in a step", low=1, high=65536)
    epochs: int = field(1, "Passes over its own data in a round", low=1, high=1000)
    optimizer: Optimizer = field(Adam(), "The local optimiser", choices=OPTIMIZERS)
    clients_per_chunk: int | None = field(
        None, "Clients trained in one vmap; chosen for the device unless set", low=1
    )
    skip: bool = field(False, "Fly and keep the books as if training, but learn nothing")


class Batch(NamedTuple):
    inputs: jax.Array  # [B, ...]
    labels: jax.Array  # [B]
    mask: jax.Array  # [B], False for padding


class Report(NamedTuple):
    """What a client tells of its training."""

    loss: jax.Array  # the mean over all the examples that it saw


def draw_batch(
    key: jax.Array, data: Data, uav: jax.Array, step: jax.Array, batch_size: int
) -> Batch:
    """A client's batch for a step. Each epoch is a new shuffle, whose last batch is padded."""
    dataset, partition = data
    size = partition.size[uav]
    epoch, index = jnp.divmod(step, jnp.maximum(_ceil_div(size, batch_size), 1))
    positions = index * batch_size + jnp.arange(batch_size)
    seed = jax.random.bits(stream(key, "order"), dtype=jnp.uint32)
    rows = partition.indices[partition.start[uav] + shuffled(seed, epoch, positions, size)]
    inputs = dataset.transform(
        jnp.asarray(dataset.train.inputs[rows]), stream(key, "augment", step)
    )
    return Batch(inputs, jnp.asarray(dataset.train.labels[rows]), positions < size)


def batch_gradient(
    key: jax.Array, classifier: Classifier, loss: Loss, variables: Variables, batch: Batch
) -> tuple[PyTree, Variables, jax.Array]:
    """The gradient of a batch's mean loss, the new running statistics, and its summed loss."""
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
    return gradient, updated, total


def train_client(
    key: jax.Array,
    classifier: Classifier,
    loss: Loss,
    training: Training,
    variables: Variables,
    data: Data,
    uav: jax.Array,
    active: jax.Array | bool = True,
) -> tuple[Variables, Report]:
    """One UAV's model after its local epochs. One with no data, or not `active`, takes no step."""
    size = jnp.where(active, data.partition.size[uav], 0)
    optimizer = training.optimizer.build(training.learning_rate)

    def take_step(step: jax.Array, carry: PyTree) -> PyTree:
        variables, optimizer_state, total = carry
        batch = draw_batch(key, data, uav, step, training.batch_size)
        dropout_key = stream(key, "dropout", step)
        gradient, statistics, summed = batch_gradient(
            dropout_key, classifier, loss, variables, batch
        )
        updates, optimizer_state = optimizer.update(gradient, optimizer_state, variables["params"])
        params = optax.apply_updates(variables["params"], updates)
        return {"params": params, **statistics}, optimizer_state, total + summed

    steps = training.epochs * _ceil_div(size, training.batch_size)
    start = variables, optimizer.init(variables["params"]), jnp.zeros(())
    variables, _, total = lax.fori_loop(0, steps, take_step, start)
    return variables, Report(total / training.epochs / jnp.maximum(size, 1))


def map_in_chunks(
    function: Callable[[jax.Array, jax.Array], T], uavs: jax.Array, mask: jax.Array, chunk: int
) -> T:
    """`vmap(function)(uavs, mask)`, a chunk at a time, so that memory follows the chunk.

    The UAVs that the mask keeps must come first. Chunks that hold none are not run, and their
    rows are zero.
    """
    chunk = min(chunk, len(uavs))
    function = jax.jit(function)  # Traced once, for its shapes and for its use.

    def run_chunk(index: jax.Array, results: T) -> T:
        # A last chunk that would overhang is moved back, and repeats some clients.
        start = jnp.minimum(index * chunk, len(uavs) - chunk)
        if chunk == 1:  # Even a vmap of one leads XLA to slower, batched kernels.
            rows = jax.tree.map(lambda leaf: leaf[None], function(uavs[start], mask[start]))
        else:
            window = [lax.dynamic_slice_in_dim(x, start, chunk) for x in (uavs, mask)]
            rows = jax.vmap(function)(*window)
        return jax.tree.map(
            lambda all_rows, new: lax.dynamic_update_slice_in_dim(all_rows, new, start, 0),
            results,
            rows,
        )

    empty = trees.zeros_like(jax.eval_shape(function, uavs[0], mask[0]), len(uavs))
    return lax.fori_loop(0, _ceil_div(mask.sum(), chunk), run_chunk, empty)


def _ceil_div(a: jax.Array, b: int) -> jax.Array:
    return (a + b - 1) // b
