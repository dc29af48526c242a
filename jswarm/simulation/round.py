"""`init`, `step` and `run`: pure functions, which work under `jit`, `scan` and `vmap`."""

import functools

import jax
import jax.numpy as jnp

from jswarm.core import trees
from jswarm.core.component import replace
from jswarm.core.streams import stream
from jswarm.data import Data
from jswarm.federated.client.personalization import with_layers
from jswarm.simulation.asynchronous import exchange_until_full
from jswarm.simulation.communication import exchange_in_phases
from jswarm.simulation.energy import first_charge, settle_energy, start_timeline
from jswarm.simulation.experiment import Experiment
from jswarm.simulation.learning import learn
from jswarm.simulation.pending import ClientState, ClientUpdates, PendingUpdates
from jswarm.simulation.record import Stages, record
from jswarm.simulation.selection import invite
from jswarm.simulation.sizing import fit_to_device
from jswarm.simulation.state import Buffer, History, Record, State
from jswarm.simulation.training import train
from jswarm.simulation.view import observe


@jax.jit
def step(experiment: Experiment, data: Data, state: State) -> tuple[State, Record]:
    """Advances the simulation by one round.

    Args:
        experiment: The components. A new value of a float field compiles nothing.
        data: The examples and who holds them, as `prepare` or `distribute` gives them.
        state: From `init`, or from the last round.

    Returns:
        The next state, and the round's record.
    """
    experiment = _for_this_round(experiment, data, state)
    swarm = observe(experiment, data, state)

    # Clients train. Those who were late in the last round carry on.
    invitation = invite(experiment, data, state, swarm)
    updates = train(experiment, data, state, invitation.cohort)
    pending = PendingUpdates.begin(invitation.cohort, updates, swarm.training_s, state.backlog)

    # The physics, which touches no weight.
    timeline = start_timeline(experiment, state, pending.busy)
    run_exchange = exchange_until_full if experiment.buffer else exchange_in_phases
    exchange = run_exchange(experiment, data, state, swarm, timeline, invitation, pending)
    settlement = settle_energy(experiment, state, pending.busy, exchange)

    # Learning follows from what was delivered.
    learning = learn(experiment, state, swarm, pending, exchange.delivery)

    stages = Stages(swarm, invitation, pending, exchange, learning, settlement)
    after = _next_state(experiment, state, stages)
    return after, record(experiment, data, after, stages)


@functools.partial(jax.jit, static_argnames="rounds")
def run(experiment: Experiment, data: Data, state: State, rounds: int) -> tuple[State, Record]:
    """Runs `rounds` rounds in one program, as a `scan` of `step`.

    Each leaf of the record gains a leading axis. Each new `rounds` compiles again.
    """
    return jax.lax.scan(lambda state, _: step(experiment, data, state), state, length=rounds)


@jax.jit
def init(key: jax.Array, experiment: Experiment, data: Data) -> State:
    """The swarm and the model before the first round.

    Every later draw follows from `key`. With `jax.random.key(seed)`, the rounds are those of
    `jswarm train` at that seed.
    """
    experiment = replace(experiment, experiment.privacy.in_place_of())
    uavs, size = experiment.participants, jnp.asarray(data.partition.size)
    model, aggregation_state, server_state, memory = None, None, None, ClientState()
    if not experiment.training.skip:
        model = experiment.init_model(stream(key, "weights"), data)
        aggregation_state = experiment.aggregation.init_for_clients(model, size)
        server_state = experiment.server.init(model)
        memory = trees.repeat(experiment.init_memory(model, data), uavs)
    flight = experiment.mobility.init(stream(key, "placement"), experiment.uavs)
    state = State(
        key=key,
        round=jnp.zeros((), jnp.int32),
        model=model,
        flight=flight,
        charge=first_charge(experiment, stream(key, "battery"), flight),
        in_sync=jnp.ones(uavs, bool),
        rounds_trained=jnp.zeros(uavs, jnp.int32),
        last_energy_j=jnp.zeros(uavs),
        selection=experiment.selection.init(uavs),
        election=experiment.election.init(uavs),
        aggregation=aggregation_state,
        server=server_state,
        memory=memory,
        backlog=None,
        topology=experiment.init_topology(model),
        history=History.empty(uavs),
        buffer=Buffer.empty(uavs) if experiment.buffer else None,
    )
    if not experiment.max_age:
        return state
    shapes = jax.eval_shape(_first_updates, experiment, data, state)
    return state._replace(backlog=PendingUpdates.none(shapes, uavs))


def _first_updates(experiment: Experiment, data: Data, state: State) -> ClientUpdates:
    experiment = _for_this_round(experiment, data, state)
    invitation = invite(experiment, data, state, observe(experiment, data, state))
    return train(experiment, data, state, invitation.cohort)


def _for_this_round(experiment: Experiment, data: Data, state: State) -> Experiment:
    """The experiment with this device's widths, this round's rate and this swarm's processors."""
    experiment = fit_to_device(experiment, data)
    training = experiment.training
    factor = training.schedule.factor(state.round, experiment.planned_rounds)
    ground, uavs = experiment.ground, experiment.uavs
    processor = ground.extend(experiment.processor, uavs, "frequency_hz")
    changes = {
        "training.learning_rate": training.learning_rate * factor,
        "processor": processor.drawn(stream(state.key, "processors"), experiment.participants),
        "radio": ground.extend(experiment.radio, uavs, "power_dbm"),
    }
    return replace(experiment, changes | experiment.privacy.in_place_of())


def _next_state(experiment: Experiment, state: State, stages: Stages) -> State:
    swarm, invitation, pending, exchange, learning, settlement = stages
    _, computing, delivery, senders, unfinished, selection_state, buffer = exchange
    progress = pending._replace(
        training_s=computing.left_s, sent_bits=delivery.sent_bits, receiver=delivery.receiver
    )
    history = History(
        clock_s=state.history.clock_s + settlement.durations.total_s,
        velocity_mps=settlement.velocity_mps,
        upload_s=jnp.where(senders, delivery.upload_s, state.history.upload_s),
        arrived=jnp.where(senders, delivery.aggregated, state.history.arrived),
    )
    memory = pending.slots(delivery.aggregated).put(pending.work.memory, state.memory)
    server = learning.server
    if memory.personal is not None and not experiment.personalization.second_model:
        # No client reads these. They make the shared model whole, to be scored and exported.
        means = trees.weighted_mean(memory.personal, swarm.size.astype(float))
        server = server._replace(model=with_layers(server.model, means))
    return State(
        key=state.key,
        round=state.round + 1,
        flight=settlement.flight,
        charge=settlement.charge,
        in_sync=delivery.in_sync | settlement.returned,  # The dock has the current model.
        rounds_trained=state.rounds_trained
        + (invitation.selected | experiment.privacy.client_level),
        last_energy_j=settlement.ledger.total_j,
        selection=selection_state,
        election=delivery.election_state,
        memory=memory,
        backlog=progress.carried_over(unfinished & settlement.stayed, experiment.max_age),
        topology=learning.topology_state,
        history=history,
        buffer=buffer,
        **server._asdict(),
    )
