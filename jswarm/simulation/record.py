"""The last stage of a round: the scores, and the rows of the tables."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jswarm.core import trees
from jswarm.core.errors import InputError
from jswarm.core.metrics import join_columns
from jswarm.data import Data
from jswarm.federated.client.optimizers import OwnOptimizer
from jswarm.simulation.communication import Exchange
from jswarm.simulation.energy import Settlement
from jswarm.simulation.experiment import Experiment
from jswarm.simulation.learning import Learning
from jswarm.simulation.pending import PendingUpdates
from jswarm.simulation.scoring import score_round
from jswarm.simulation.selection import Invitation
from jswarm.simulation.state import Record, State, UavRecord
from jswarm.swarm import SwarmView


class Stages(NamedTuple):
    """What each stage of a round gave."""

    swarm: SwarmView
    invitation: Invitation
    pending: PendingUpdates
    exchange: Exchange
    learning: Learning
    settlement: Settlement


def record(experiment: Experiment, data: Data, after: State, stages: Stages) -> Record:
    """Scores the new model if that is due, and gathers the round's numbers."""
    swarm, invitation, pending, exchange, learning, settlement = stages
    computing, delivery = exchange.computing, exchange.delivery
    test, validation, of_local_models = score_round(experiment, data, after)
    finished = pending.slots(computing.trained)
    diagnostics = {
        name: finished.spread(values, experiment.participants, jnp.nan)
        for name, values in pending.work.diagnostics.items()
    }
    by_round, by_uav = _by_table(
        experiment,
        learning.metrics,
        delivery.metrics,
        invitation.cohort.metrics,
        _metrics(experiment, after, computing.late | delivery.late),
        experiment.interference.metrics(swarm.clock_s),
        of_local_models,
    )
    may_go_on = experiment.privacy.within_budget(after.rounds_trained) & (swarm.size > 0)
    may_go_on |= after.backlog is not None and after.backlog.busy
    return Record(
        round=after.round,
        leader=delivery.leader,
        skipped=~(delivery.aggregated.any() if delivery.new_model is None else delivery.new_model),
        finite=trees.all_finite((after.model, settlement.ledger, settlement.durations)),
        spent=_is_spent(experiment, after, swarm),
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
            battery=experiment.ground.append(experiment.battery.level(after.charge), jnp.nan),
            charged_j=settlement.charged_j,
            rounds_trained=after.rounds_trained,
            metrics=join_columns(diagnostics, by_uav),
        ),
        test=test,
        validation=validation,
        metrics=by_round,
        transfers=delivery.transfers,
    )


def _is_spent(experiment: Experiment, state: State, swarm: SwarmView) -> jax.Array:
    if experiment.ground.devices:
        return state.charge.spent.all() & ~swarm.nodes.is_station.any()
    return (state.charge.spent | (swarm.size == 0)).all()


def _metrics(experiment: Experiment, state: State, late: jax.Array) -> dict[str, jax.Array]:
    """The columns that depend on the components chosen."""
    append, flight = experiment.ground.append, experiment.mobility.metrics(state.flight)
    parts = [
        experiment.selection.metrics(state.selection),
        experiment.election.metrics(state.election),
        {name: append(x, jnp.nan) if jnp.ndim(x) else x for name, x in flight.items()},
        experiment.topology.metrics(state.topology),
    ]
    if experiment.ground.devices:
        parts.append({"on_ground": append(jnp.zeros(experiment.uavs, bool), True)})
    if experiment.timing.can_be_late(experiment.deadline):
        parts.append({"late": late, "late_uavs": late.sum()})
    if (faulty := experiment.faulty(state.key)) is not None:
        parts.append({"faulty": faulty})
    if jnp.ndim(experiment.processor.frequency_hz):
        parts.append({"frequency_hz": jnp.asarray(experiment.processor.frequency_hz)})
    if state.model is not None:
        if not isinstance(experiment.training.optimizer, OwnOptimizer):
            parts.append({"learning_rate": jnp.asarray(experiment.training.learning_rate)})
        parts.append(experiment.aggregation.metrics(state.aggregation))
        parts.append(experiment.training.rule.metrics(state.memory.rule))
        if not experiment.topology.sends_models:
            parts.append(experiment.compression.metrics(state.memory.compression))
    return join_columns(*parts)


def _by_table(
    experiment: Experiment, *parts: dict[str, jax.Array] | None
) -> tuple[dict[str, jax.Array], ...]:
    """The columns of rounds.csv, and those of uavs.csv."""
    columns = {name: jnp.asarray(value) for name, value in join_columns(*parts).items()}
    for name, value in columns.items():
        if value.shape not in ((), (experiment.participants,)):
            raise InputError(f"The metric {name} must be a scalar, or one value for each UAV.")
    return tuple({k: x for k, x in columns.items() if x.ndim == ndim} for ndim in (0, 1))
