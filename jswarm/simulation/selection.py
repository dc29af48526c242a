"""The selection's two turns in a round: who trains, and then whose update is wanted."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jswarm.core import trees
from jswarm.core.metrics import join_columns
from jswarm.core.shapes import check_shape
from jswarm.core.streams import stream
from jswarm.core.trees import PyTree
from jswarm.data import Data
from jswarm.federated import Cohort, Roster, describe_cohort
from jswarm.simulation import probes, view
from jswarm.simulation.experiment import Experiment
from jswarm.simulation.pending import PendingUpdates
from jswarm.simulation.state import State
from jswarm.swarm import SwarmView


class Invitation(NamedTuple):
    cohort: Cohort
    selected: jax.Array  # [K]
    polled: jax.Array | None  # [K], if the selection polls
    state: PyTree  # the selection's


def invite(experiment: Experiment, data: Data, state: State, swarm: SwarmView) -> Invitation:
    """Asks the selection who trains, after any poll that it wants."""
    selection, roster = experiment.selection, view.roster(experiment, data, state, swarm)
    key, polled = stream(state.key, "selection", state.round), None
    if "poll" in selection.reads:
        asked = selection.poll(key, state.selection, roster)
        asked = asked._replace(mask=asked.mask & roster.eligible[asked.uavs])
        roster = roster._replace(loss=probes.poll(experiment, data, state, asked))
        polled = asked.spread(asked.mask, experiment.participants, False)
    cohort, selection_state = selection.invite(key, state.selection, roster)
    check_shape(selection, "the cohort's uavs", cohort.uavs, (None,))
    check_shape(selection, "the cohort's mask", cohort.mask, cohort.uavs.shape)
    for note in jax.tree.leaves(cohort.notes):
        check_shape(selection, "each note", note, (*cohort.uavs.shape, *jnp.shape(note)[1:]))

    cohort = _distinct(cohort, roster)
    if experiment.buffer and state.backlog is not None:
        free = selection.capacity(experiment.participants) - state.backlog.busy.sum()
        cohort = _at_most(stream(key, "free places"), cohort, free)
    cohort = _largest_first(cohort, roster)
    truth = roster._replace(class_counts=jnp.asarray(data.partition.class_counts))
    cohort = cohort._replace(metrics=join_columns(describe_cohort(cohort, truth), cohort.metrics))
    selected = cohort.spread(cohort.mask, experiment.participants, False)
    return Invitation(cohort, selected, polled, selection_state)


def _distinct(cohort: Cohort, roster: Roster) -> Cohort:
    """With each eligible UAV once, and no other."""
    uavs, slots = len(roster.eligible), jnp.arange(len(cohort.mask))
    # A UAV named twice would train twice on one round's budget, so only its first slot counts.
    used = jnp.where(cohort.mask, slots, len(slots))
    first = jnp.full(uavs, len(slots)).at[cohort.uavs].min(used)
    mask = (first[cohort.uavs] == slots) & roster.eligible[cohort.uavs]
    return cohort._replace(uavs=cohort.uavs % uavs, mask=mask)


def _at_most(key: jax.Array, cohort: Cohort, count: jax.Array) -> Cohort:
    """Drawn at random, so that the order in which a rule names its UAVs starves none."""
    draws = jnp.where(cohort.mask, jax.random.uniform(key, cohort.mask.shape), jnp.inf)
    return cohort._replace(mask=cohort.mask & (draws.argsort().argsort() < count))


def _largest_first(cohort: Cohort, roster: Roster) -> Cohort:
    """So that clients of like size share a chunk, and unused slots come last."""
    order = jnp.argsort(jnp.where(cohort.mask, -roster.size[cohort.uavs], 0))
    notes = trees.index(cohort.notes, order)
    return cohort._replace(uavs=cohort.uavs[order], mask=cohort.mask[order], notes=notes)


def accept(
    experiment: Experiment,
    state: State,
    invitation: Invitation,
    pending: PendingUpdates,
    reported: jax.Array,
) -> tuple[jax.Array, PyTree]:
    """Whose update is wanted, `[K]`, of those whose reports are in; and the next state."""
    key, finished = stream(state.key, "acceptance", state.round), pending.slots(reported)
    accepted, selection_state = experiment.selection.accept(
        key, invitation.state, finished._replace(notes=pending.work.notes), pending.work.reports
    )
    check_shape(experiment.selection, "the mask from `accept`", accepted, finished.mask.shape)
    return finished.spread(accepted, experiment.participants, False), selection_state
