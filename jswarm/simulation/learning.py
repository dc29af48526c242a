"""The new models, which follow from what was delivered."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from jswarm.core import trees
from jswarm.core.shapes import check_like
from jswarm.core.streams import stream
from jswarm.core.trees import PyTree
from jswarm.federated import Delivery, ServerState, Updates
from jswarm.simulation.experiment import Experiment
from jswarm.simulation.pending import PendingUpdates
from jswarm.simulation.state import State
from jswarm.snn import Variables
from jswarm.swarm import SwarmView


class Learning(NamedTuple):
    topology_state: PyTree
    server: ServerState
    metrics: dict[str, jax.Array]


def learn(
    experiment: Experiment,
    state: State,
    swarm: SwarmView,
    pending: PendingUpdates,
    delivery: Delivery,
) -> Learning:
    """Has the topology mix the updates that got through."""
    server = ServerState(state.model, state.aggregation, state.server)  # type: ignore[arg-type]
    if state.model is None:
        return Learning(state.topology, server, {})
    key = stream(state.key, "aggregation", state.round)

    def merge(server: ServerState, updates: Updates) -> tuple[ServerState, dict[str, jax.Array]]:
        merged = experiment.aggregation.aggregate(key, server.aggregation, server.model, updates)
        check_like(experiment.aggregation, "the model", merged.model, server.model)
        target = _protected(experiment, key, server.model, merged.model, updates.mask.sum())
        model, optimizer_state = experiment.server.step(server.server, server.model, target)
        after = ServerState(model, merged.state, optimizer_state)
        return trees.select(updates.mask.any(), after, server), merged.metrics or {}

    updates = _delivered(experiment, swarm, pending, delivery)
    return Learning(*experiment.topology.mix(state.topology, server, updates, delivery, merge))


def _delivered(
    experiment: Experiment, swarm: SwarmView, pending: PendingUpdates, delivery: Delivery
) -> Updates:
    (clients, mask, *_), work = pending.slots(delivery.aggregated), pending.work
    size, age = swarm.size[clients], pending.age[clients]
    return Updates(
        models=work.models,
        reports=work.reports,
        size=size,
        mask=mask,
        age=age,
        arrival_s=delivery.upload_s[clients],
        weight=jnp.ones_like(size) if experiment.selection.draws_by_size else None,
        client=clients,
        changes=work.changes,
        version=swarm.round - age,
        rate_bps=jnp.nan_to_num(delivery.uplink_bps[clients], nan=jnp.inf, posinf=jnp.inf),
        notes=work.notes,
    )


def _protected(
    experiment: Experiment, key: jax.Array, model: Variables, merged: Variables, count: jax.Array
) -> Variables:
    change = optax.tree.sub(merged["params"], model["params"])
    told = experiment.privacy.protect_aggregate(stream(key, "private aggregate"), change, count)
    # Subtracting and adding again would round.
    return merged if told is change else merged | {"params": optax.tree.add(model["params"], told)}
