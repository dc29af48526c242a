"""The new models, which follow from what was delivered."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from jswarm.core import trees
from jswarm.core.streams import stream
from jswarm.core.trees import PyTree
from jswarm.federated import Cohort, Delivery, Merge, ServerState, Updates
from jswarm.simulation.asynchronous import Arrivals
from jswarm.simulation.experiment import Experiment
from jswarm.simulation.pending import PendingUpdates
from jswarm.simulation.state import State
from jswarm.snn import Variables
from jswarm.swarm import Buffered, SwarmView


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
    topology = experiment.topology
    planned = state.topology if delivery.topology_state is None else delivery.topology_state
    server = ServerState(state.model, state.aggregation, state.server)  # type: ignore[arg-type]
    if state.model is None:
        return Learning(planned, server, {})

    updates = _delivered(experiment, swarm, pending, delivery)
    if experiment.buffer:
        updates = _discounted(experiment.buffer, state.model, updates, delivery.notes)
    elif topology.sends_models and experiment.max_age:
        # A late UAV's model has been mixed since its training began.
        held = jax.vmap(lambda uav: topology.model_of(planned, server.model, uav))(updates.client)
        updates = updates._replace(models=_moved(held, updates))
    merge = Merge(
        stream(state.key, "aggregation", state.round),
        experiment.aggregation,
        experiment.privacy,
        experiment.server,
        experiment.compression,
        experiment.radio,
    )
    return Learning(*topology.mix(planned, server, updates, delivery, merge))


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
        snr=trees.index(delivery.snr, clients),
    )


def _moved(models: Variables, updates: Updates) -> Variables:
    """With the updates' changes, and their statistics: a stale change could make one negative."""
    return updates.models | {"params": optax.tree.add(models["params"], updates.changes["params"])}


def _discounted(timing: Buffered, model: Variables, updates: Updates, when: Arrivals) -> Updates:
    """The buffer's few slots, each as the current model moved by its weighted change."""
    slots = Cohort.of(updates.mask, min(timing.size, len(updates.mask)))
    updates = trees.index(updates, slots.uavs)._replace(mask=slots.mask)
    staleness, arrival_s = trees.index(when, updates.client)
    weights = timing.weight(staleness)

    # Statistics are always mixed, since a stale change could make a variance negative.
    gaps = {name: optax.tree.sub(x, model[name]) for name, x in updates.models.items()}
    changes = trees.scale_rows(gaps, jnp.minimum(weights, 1))
    changes |= {"params": trees.scale_rows((updates.changes or gaps)["params"], weights)}
    return updates._replace(
        models=optax.tree.add(changes, model),
        changes=changes,
        age=staleness,
        arrival_s=arrival_s,
        weight=jnp.ones_like(updates.size),
        discounted=True,
    )
