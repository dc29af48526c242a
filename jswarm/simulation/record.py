"""The last stage of a round: the scores, and the rows of the tables."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jswarm.core import trees
from jswarm.core.errors import InputError
from jswarm.core.metrics import join_columns
from jswarm.data import Data
from jswarm.federated import Delivery, Scores, evaluate
from jswarm.simulation.computing import Computing
from jswarm.simulation.energy import Settlement
from jswarm.simulation.experiment import Experiment
from jswarm.simulation.learning import Learning
from jswarm.simulation.pending import PendingUpdates
from jswarm.simulation.selection import Invitation
from jswarm.simulation.sizing import fit_to_device
from jswarm.simulation.state import Record, State, UavRecord
from jswarm.snn import Variables
from jswarm.swarm import SwarmView


class Stages(NamedTuple):
    """What each stage of a round gave."""

    swarm: SwarmView
    invitation: Invitation
    pending: PendingUpdates
    computing: Computing
    delivery: Delivery
    learning: Learning
    settlement: Settlement


def record(experiment: Experiment, data: Data, after: State, stages: Stages) -> Record:
    """Scores the new model if that is due, and gathers the round's numbers."""
    swarm, invitation, pending, computing, delivery, learning, settlement = stages
    test, validation = _score_if_due(experiment, data, after)
    finished = pending.slots(computing.trained)
    diagnostics = {
        name: finished.spread(values, experiment.uavs, jnp.nan)
        for name, values in pending.work.diagnostics.items()
    }
    by_round, by_uav = _metrics(experiment, after, computing.late | delivery.late)
    may_go_on = experiment.privacy.within_budget(after.rounds_trained) & (swarm.size > 0)
    may_go_on |= after.backlog is not None and after.backlog.busy
    return Record(
        round=after.round,
        leader=delivery.leader,
        skipped=~delivery.aggregated.any(),
        finite=trees.all_finite((after.model, settlement.ledger, settlement.durations)),
        spent=(after.charge.spent | (swarm.size == 0)).all(),
        exhausted=~may_go_on.any() & experiment.private,
        durations=settlement.durations,
        ledger=settlement.ledger,
        uavs=UavRecord(
            position_m=swarm.position_m,
            available=swarm.present,
            selected=invitation.selected,
            trained=computing.trained,
            aggregated=delivery.aggregated,
            uplink_bps=delivery.uplink_bps,
            battery=experiment.battery.level(after.charge),
            charged_j=settlement.charged_j,
            rounds_trained=after.rounds_trained,
            metrics=join_columns(diagnostics, by_uav),
        ),
        test=test,
        validation=validation,
        metrics=join_columns(
            learning.metrics, delivery.metrics, invitation.cohort.metrics, by_round
        ),
    )


@jax.jit
def score(experiment: Experiment, data: Data, model: Variables) -> tuple[Scores, Scores | None]:
    """A model's scores on the test split, and on the validation split if there is one.

    `model` is a state's. Scoring takes no simulated time or energy.
    """
    experiment, dataset = fit_to_device(experiment, data), data.dataset
    on = functools.partial(
        evaluate, experiment.classifier(data), experiment.loss, experiment.evaluation, model
    )
    with jax.default_matmul_precision(experiment.precision):
        test = on(dataset.test, dataset.transform)
        return test, on(dataset.validation, dataset.transform) if dataset.validation else None


def _score_if_due(
    experiment: Experiment, data: Data, state: State
) -> tuple[Scores | None, Scores | None]:
    if state.model is None:
        return None, None
    scores = functools.partial(score, experiment, data, state.model)
    if experiment.evaluation.every == 1:
        return scores()
    blanks = jax.tree.map(lambda x: jnp.full(x.shape, jnp.nan, x.dtype), jax.eval_shape(scores))
    due = state.round % experiment.evaluation.every == 0
    return trees.select(due, jax.lax.cond(trees.in_any_row(due), scores, lambda: blanks), blanks)


def _metrics(
    experiment: Experiment, state: State, late: jax.Array
) -> tuple[dict[str, jax.Array], ...]:
    """The columns that depend on the components chosen: the scalars, and the rest."""
    parts = [
        experiment.selection.metrics(state.selection),
        experiment.election.metrics(state.election),
        experiment.mobility.metrics(state.flight),
        experiment.topology.metrics(state.topology),
    ]
    if experiment.timing.can_be_late(experiment.deadline):
        parts.append({"late": late, "late_uavs": late.sum()})
    if (faulty := experiment.faulty(state.key)) is not None:
        parts.append({"faulty": faulty})
    if jnp.ndim(experiment.processor.frequency_hz):
        parts.append({"frequency_hz": jnp.asarray(experiment.processor.frequency_hz)})
    if state.model is not None:
        parts.append({"learning_rate": jnp.asarray(experiment.training.learning_rate)})
        parts.append(experiment.aggregation.metrics(state.aggregation))
        parts.append(experiment.training.rule.metrics(state.memory.rule))
        parts.append(experiment.compression.metrics(state.memory.compression))
    columns = {name: jnp.asarray(value) for name, value in join_columns(*parts).items()}
    for name, value in columns.items():
        if value.shape not in ((), (experiment.uavs,)):
            raise InputError(f"The metric {name} must be a scalar, or one value for each UAV.")
    return tuple({k: x for k, x in columns.items() if x.ndim == ndim} for ndim in (0, 1))
