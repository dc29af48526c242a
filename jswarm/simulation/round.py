"""`init`, `step` and `run`: pure functions, which work under `jit`, `scan` and `vmap`."""

import functools

import jax
import jax.numpy as jnp

from jswarm.core import trees
from jswarm.core.errors import InputError
from jswarm.core.metrics import join_columns
from jswarm.core.streams import stream
from jswarm.data import Data
from jswarm.federated import Scores, evaluate
from jswarm.simulation import clients
from jswarm.simulation.accounts import close_books, open_books
from jswarm.simulation.exchange import exchange
from jswarm.simulation.experiment import Experiment
from jswarm.simulation.memory import fit_to_device
from jswarm.simulation.state import Memory, Record, State, UavRecord
from jswarm.snn import Variables


@jax.jit
def init(key: jax.Array, experiment: Experiment, data: Data) -> State:
    """The swarm and the model before the first round."""
    uavs, model = experiment.uavs, None
    if not experiment.training.skip:
        model = experiment.init_model(stream(key, "weights"), data)
    flight = experiment.mobility.init(stream(key, "placement"), uavs)
    return State(
        key=key,
        round=jnp.zeros((), jnp.int32),
        model=model,
        flight=flight,
        charge=experiment.battery.init(stream(key, "battery"), experiment.airframe, flight),
        in_sync=jnp.ones(uavs, bool),
        rounds_trained=jnp.zeros(uavs, jnp.int32),
        last_energy_j=jnp.zeros(uavs),
        selection=experiment.selection.init(uavs),
        election=experiment.election.init(uavs),
        aggregation=None if model is None else experiment.aggregation.init(model),
        memory=Memory() if model is None else trees.repeat(experiment.init_memory(model), uavs),
    )


@jax.jit
def step(experiment: Experiment, data: Data, state: State) -> tuple[State, Record]:
    """Advances the simulation by one round."""
    experiment = fit_to_device(experiment, data)
    uavs, processor = experiment.uavs, experiment.processor
    size = jnp.asarray(data.partition.size)

    # 1. Invite.
    cohort, selection_state = clients.invite(experiment, data, state)
    selected = cohort.spread(cohort.mask, uavs, False)
    timeline = open_books(experiment, state, selected)

    # 2. Train.
    work = clients.train(experiment, data, state, cohort)
    read_bits = clients.expected_examples(experiment, data) * float(data.dataset.example_bits)
    timeline, training = timeline.run(selected, processor.time_s(read_bits), processor.power_w())
    finished = cohort._replace(mask=cohort.mask & training.finished[cohort.uavs])

    # 3. Accept.
    accepted, selection_state = experiment.selection.accept(
        stream(state.key, "acceptance", state.round), selection_state, finished, work.reports
    )
    senders = cohort._replace(mask=accepted & finished.mask)

    # 4. Exchange.
    bits = float(experiment.model_bits(data))
    timeline, outcome = exchange(
        experiment, state, timeline, senders, work, size[cohort.uavs], bits
    )

    # 5. Account.
    books = close_books(experiment, state, timeline, selected, training, outcome)
    after = State(
        key=state.key,
        round=state.round + 1,
        model=outcome.model,
        flight=books.flight,
        charge=books.charge,
        in_sync=outcome.in_sync | books.returned,  # The dock has the current model.
        rounds_trained=state.rounds_trained + selected,
        last_energy_j=books.ledger.total_j,
        selection=selection_state,
        election=outcome.election_state,
        aggregation=outcome.aggregation_state,
        memory=clients.remember(state, cohort, work, outcome.aggregated),
    )

    # 6. Evaluate.
    test, validation = _score_if_due(experiment, data, after)
    diagnostics = {name: finished.spread(x, uavs, jnp.nan) for name, x in work.diagnostics.items()}
    by_round, by_uav = _own_metrics(experiment, after)
    may_go_on = clients.within_budget(experiment, after.rounds_trained) & (size > 0)
    return after, Record(
        round=after.round,
        leader=outcome.leader,
        skipped=~outcome.aggregated.any(),
        finite=trees.all_finite((after.model, books.ledger, books.durations)),
        spent=(books.charge.spent | (size == 0)).all(),
        exhausted=~may_go_on.any() & experiment.private,
        durations=books.durations,
        ledger=books.ledger,
        uavs=UavRecord(
            position_m=state.flight.position_m,
            available=state.charge.available,
            selected=selected,
            trained=training.finished,
            aggregated=outcome.aggregated,
            uplink_bps=outcome.uplink_bps,
            battery=experiment.battery.level(books.charge),
            charged_j=books.charged_j,
            rounds_trained=after.rounds_trained,
            metrics=join_columns(diagnostics, by_uav),
        ),
        test=test,
        validation=validation,
        metrics=join_columns(outcome.metrics, cohort.metrics, by_round),
    )


@functools.partial(jax.jit, static_argnames="rounds")
def run(experiment: Experiment, data: Data, state: State, rounds: int) -> tuple[State, Record]:
    """Runs `rounds` rounds in one program. Each leaf of the record gains a leading axis."""
    return jax.lax.scan(lambda state, _: step(experiment, data, state), state, length=rounds)


@jax.jit
def score(experiment: Experiment, data: Data, model: Variables) -> tuple[Scores, Scores | None]:
    """A model's scores on the test split, and on the validation split if there is one."""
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


def _own_metrics(experiment: Experiment, state: State) -> tuple[dict[str, jax.Array], ...]:
    """What the components say of their states: the scalars, and the rest."""
    parts = [
        experiment.selection.metrics(state.selection),
        experiment.election.metrics(state.election),
    ]
    parts.append(experiment.mobility.metrics(state.flight))
    if state.model is not None:
        parts.append(experiment.aggregation.metrics(state.aggregation))
        parts.append(experiment.training.rule.metrics(state.memory.rule))
        parts.append(experiment.compression.metrics(state.memory.compression))
    columns = {name: jnp.asarray(value) for name, value in join_columns(*parts).items()}
    for name, value in columns.items():
        if value.shape not in ((), (experiment.uavs,)):
            raise InputError(f"The metric {name} must be a scalar, or one value for each UAV.")
    return tuple({k: x for k, x in columns.items() if x.ndim == ndim} for ndim in (0, 1))
