"""The scores of a round's models. Scoring takes no simulated time or energy."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from jswarm.core import trees
from jswarm.core.sharding import across_devices
from jswarm.data import Data, Split
from jswarm.federated import LocalModels, Scores, evaluate
from jswarm.federated.client.gradients import count_batches
from jswarm.federated.client.personalization import split_layers, with_layers
from jswarm.simulation.experiment import Experiment
from jswarm.simulation.sizing import fit_to_device
from jswarm.simulation.state import State
from jswarm.snn import Variables, predict


@jax.jit
def score(experiment: Experiment, data: Data, model: Variables) -> tuple[Scores, Scores | None]:
    """A model's scores on the test split, and on the validation split if there is one.

    `model` is a state's. Scoring takes no simulated time or energy.
    """
    on = functools.partial(_score_on, fit_to_device(experiment, data), data, model)
    validation = data.dataset.validation
    return on(data.dataset.test), on(validation) if validation else None


def score_round(
    experiment: Experiment, data: Data, state: State
) -> tuple[Scores | None, Scores | None, dict[str, jax.Array]]:
    """Those of a state's model, NaN unless they are due; and columns on clients' own models."""
    if state.model is None:
        return None, None, {}
    if_due = functools.partial(_if_due, state.round, experiment.evaluation.every)
    test, validation = if_due(functools.partial(score, experiment, data, state.model))
    columns: dict[str, jax.Array] = {}
    if data.partition.held_out is not None:
        columns |= if_due(functools.partial(_personal_accuracy, experiment, data, state))
    if (local := experiment.topology.local_models(state.topology)) is None:
        return test, validation, columns
    means = split_layers(state.model, experiment.local_layers(data))[1]
    local = local._replace(models=jax.vmap(lambda model: with_layers(model, means))(local.models))
    columns["consensus_distance"] = consensus_distance(local, state.model)
    if experiment.evaluation.local_models:
        each = if_due(functools.partial(_local_accuracy, experiment, data, local))
        columns |= {"local_accuracy": jnp.nanmean(each), "own_accuracy": each}
    return test, validation, columns


def consensus_distance(local: LocalModels, mean: Variables) -> jax.Array:
    """sqrt(mean_k |x_k - x|^2) over the UAVs' parameters (Kong et al. 2021, arXiv:2102.04828)."""

    def squared(model: Variables) -> jax.Array:
        gaps = jax.tree.map(jnp.subtract, model["params"], mean["params"])
        return sum(jnp.vdot(gap, gap) for gap in jax.tree.leaves(gaps))  # type: ignore[return-value]

    return jnp.sqrt(jax.lax.map(squared, local.models)[local.row].mean())


def _local_accuracy(experiment: Experiment, data: Data, local: LocalModels) -> jax.Array:
    """The test accuracy of each UAV's model, `[K]`. Of many, an evenly spaced few are scored."""
    count = len(jax.tree.leaves(local.models)[0])
    scored = min(count, experiment.evaluation.local_models)
    rows = np.arange(scored) * count // scored

    def accuracy(row: jax.Array) -> jax.Array:
        model = trees.index(local.models, row)
        return _score_on(experiment, data, model, data.dataset.test).accuracy

    return jnp.full(count, jnp.nan).at[rows].set(jax.lax.map(accuracy, rows))[local.row]


def _personal_accuracy(experiment: Experiment, data: Data, state: State) -> dict[str, jax.Array]:
    """That of each client's own model on its held-out examples, and of all those together."""
    dataset = data.dataset
    indices, start, size, _, held_out = jax.tree.map(jnp.asarray, data.partition)
    batch_size = min(experiment.evaluation.batch_size or 256, experiment.training.batch_size)

    def count_right(uav: jax.Array) -> jax.Array:
        model = experiment.topology.model_of(state.topology, state.model, uav)  # type: ignore[arg-type]
        model = with_layers(model, trees.index(state.memory.personal, uav))

        def add_batch(index: jax.Array, right: jax.Array) -> jax.Array:
            positions = index * batch_size + jnp.arange(batch_size)
            inputs, labels = dataset.train.take(indices[start[uav] + size[uav] + positions])
            outputs, _ = experiment.classifier(data).observe(model, dataset.transform(inputs))
            return right + ((predict(outputs) == labels) & (positions < held_out[uav])).sum()

        return jax.lax.fori_loop(0, count_batches(held_out[uav], batch_size), add_batch, 0)

    with jax.default_matmul_precision(experiment.precision):
        right = across_devices(lambda uavs: jax.lax.map(count_right, uavs), jnp.arange(len(size)))
    return {"personal_accuracy": right.sum() / held_out.sum(), "holdout_accuracy": right / held_out}


def _score_on(experiment: Experiment, data: Data, model: Variables, split: Split) -> Scores:
    learner = experiment.classifier(data), experiment.loss, experiment.evaluation, model
    with jax.default_matmul_precision(experiment.precision):
        return evaluate(*learner, split, data.dataset.transform)


def _if_due[T](round_: jax.Array, every: int, scores: Callable[[], T]) -> T:
    if every == 1:
        return scores()
    blanks = jax.tree.map(lambda x: jnp.full(x.shape, jnp.nan, x.dtype), jax.eval_shape(scores))
    due = round_ % every == 0
    return trees.select(due, jax.lax.cond(trees.in_any_row(due), scores, lambda: blanks), blanks)
