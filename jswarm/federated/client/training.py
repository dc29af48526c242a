"""Local training: one function for one client, and its map over a cohort."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import lax

from jswarm.core import trees
from jswarm.core.compiler import tuning_for_cpu
from jswarm.core.component import component
from jswarm.core.errors import InputError
from jswarm.core.fields import field
from jswarm.core.metrics import TrainMetrics
from jswarm.core.streams import stream
from jswarm.core.trees import PyTree
from jswarm.data import Data
from jswarm.data.augmentation import AUGMENTATIONS, Augmentation, Unchanged
from jswarm.federated.client.gradients import (
    batch_gradient,
    count_batches,
    draw_batch,
    example_loss,
)
from jswarm.federated.client.optimizers import OPTIMIZERS, Adam, Optimizer, OwnOptimizer
from jswarm.federated.client.rules import RULES, Local, LocalRule, Plain
from jswarm.federated.client.schedules import ANNEALINGS, Annealing, Constant
from jswarm.privacy.base import NoPrivacy, Objective, Privacy, StepGradient
from jswarm.snn import Classifier, Loss, Variables


@component
class Training:
    """What each chosen UAV does with the model.

    It takes `epochs` passes over its own examples, each in a new order, in batches of `batch_size`.
    The chunk settings trade memory for speed, and change no draw.
    """

    learning_rate: float = field(0.01, "Step size", low=0)
    batch_size: int = field(64, "Examples in a step", low=1, high=65536)
    epochs: int = field(1, "Passes over its own data in a round", low=1, high=1000)
    optimizer: Optimizer = field(
        Adam(), "The local optimiser", choices=OPTIMIZERS, adapt=OwnOptimizer.adapt
    )
    rule: LocalRule = field(Plain(), "What it does with each gradient", choices=RULES)
    schedule: Annealing = field(Constant(), "How the step size changes", choices=ANNEALINGS)
    augmentation: Augmentation = field(Unchanged(), "Varies each example", choices=AUGMENTATIONS)
    clients_per_chunk: int | None = field(
        None, "Clients trained in one vmap; chosen for the device unless set", low=1
    )
    examples_per_chunk: int | None = field(
        None,
        "Examples of a step that go through at once, under privacy or in an MLP; chosen for the "
        "device unless set",
        low=1,
        high=65536,
    )
    skip: bool = field(False, "Fly, and count time and energy as if training, but learn nothing")

    def validate(self) -> None:
        as_usual = self.learning_rate == Training.learning_rate and type(self.schedule) is Constant
        if isinstance(self.optimizer, OwnOptimizer) and not as_usual:
            raise InputError(
                "optimizer has a learning rate of its own, and would ignore learning_rate and "
                f"schedule. Set them to {Training.learning_rate} and constant."
            )


class Trained(NamedTuple):
    model: Variables
    metrics: TrainMetrics
    memory: PyTree  # the rule's


def train_client(
    key: jax.Array,
    classifier: Classifier,
    loss: Loss,
    training: Training,
    variables: Variables,
    data: Data,
    uav: jax.Array,
    active: jax.Array | bool = True,
    privacy: Privacy | None = None,
    memory: PyTree = None,
    pooled: PyTree = None,
) -> Trained:
    """One UAV's local epochs. One with no data, or not `active`, takes no step.

    `memory` and `pooled` are for a rule that has them. The caller applies the schedule.
    """
    privacy, size = privacy or NoPrivacy(), jnp.asarray(data.partition.size[uav])
    steps = privacy.steps(uav, training.epochs * count_batches(size, training.batch_size))
    local = Local(variables["params"], memory, pooled, steps, training.learning_rate)
    optimizer, chunk = training.optimizer.build(training.learning_rate), training.examples_per_chunk

    of_example = functools.partial(example_loss, classifier, loss, data, uav, training.augmentation)

    def gradient_at(step: jax.Array, variables: Variables) -> StepGradient:
        def ordinary() -> StepGradient:
            batch = draw_batch(key, data, uav, step, training.batch_size, training.augmentation)
            dropout_key = stream(key, "dropout", step)
            return batch_gradient(dropout_key, classifier, loss, variables, batch, chunk)

        objective = Objective(ordinary, of_example, size, chunk or 8)
        return privacy.gradient(
            stream(key, "private step", step), variables["params"], uav, objective
        )

    def take_step(step: jax.Array, carry: PyTree) -> PyTree:
        variables, optimizer_state, sums = carry
        gradient, statistics, metrics = gradient_at(step, variables)
        sums = jax.tree.map(jnp.add, sums, (metrics, None if memory is None else gradient))
        gradient = training.rule.adjust(gradient, variables["params"], local)
        updates, optimizer_state = optimizer.update(gradient, optimizer_state, variables["params"])
        params = optax.apply_updates(variables["params"], updates)
        return {"params": params, **statistics}, optimizer_state, sums

    # Gradients are summed only for a rule that has a memory to put them in.
    zeros = TrainMetrics.zero(), None if memory is None else trees.zeros_like(local.start)
    carry, first, last = (variables, optimizer.init(local.start), zeros), 0, steps * active
    if (training.clients_per_chunk or 1) > 1 and tuning_for_cpu():
        # These clients take few steps. In the first they share their weights, and need no copies.
        carry, first = trees.select(last > 0, take_step(jnp.int32(0), carry), carry), 1
    variables, _, (metrics, total) = lax.fori_loop(first, last, take_step, carry)
    mean = optax.tree.scale(1 / jnp.maximum(steps, 1), total)
    return Trained(variables, metrics, training.rule.remember(variables["params"], mean, local))


def map_in_chunks[T](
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
        window = [lax.dynamic_slice_in_dim(x, start, chunk) for x in (uavs, mask)]
        return jax.tree.map(
            lambda all_rows, new: lax.dynamic_update_slice_in_dim(all_rows, new, start, 0),
            results,
            trees.map_rows(function, *window),
        )

    empty = trees.zeros_like(jax.eval_shape(function, uavs[0], mask[0]), len(uavs))
    return lax.fori_loop(0, count_batches(mask.sum(), chunk), run_chunk, empty)
