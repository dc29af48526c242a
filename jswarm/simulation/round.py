"""`init`, `step` and `run`: pure functions, which work under `jit`, `scan` and `vmap`."""

import functools

import jax
import jax.numpy as jnp

from jswarm.core import trees
from jswarm.core.component import replace
from jswarm.core.errors import InputError
from jswarm.core.metrics import join_columns
from jswarm.core.streams import stream
from jswarm.data import Data
from jswarm.federated import Cohort, Scores, evaluate
from jswarm.simulation import clients
from jswarm.simulation.accounts import close_books, first_charge, open_books
from jswarm.simulation.exchange import exchange
from jswarm.simulation.experiment import Experiment
from jswarm.simulation.memory import fit_to_device
from jswarm.simulation.state import Record, State, UavRecord
from jswarm.simulation.work import Jobs, Memory
from jswarm.snn import Variables
from jswarm.swarm import Phase, Timeline


@jax.jit
def init(key: jax.Array, experiment: Experiment, data: Data) -> State:
    """The swarm and the model before the first round."""
    uavs, model = experiment.uavs, None
    if not experiment.training.skip:
        model = experiment.init_model(stream(key, "weights"), data)
    flight = experiment.mobility.init(stream(key, "placement"), uavs)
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
        aggregation=None if model is None else experiment.aggregation.init(model),
        server=None if model is None else experiment.server.init(model),
        memory=Memory() if model is None else trees.repeat(experiment.init_memory(model), uavs),
        backlog=None,
    )
    if not experiment.deadline.max_age:
        return state
    one = Cohort(jnp.zeros(1, int), jnp.ones(1, bool))
    work = jax.eval_shape(clients.train, fit_to_device(experiment, data), data, state, one)
    return state._replace(backlog=Jobs.none(work, uavs))


@jax.jit
def step(experiment: Experiment, data: Data, state: State) -> tuple[State, Record]:
    """Advances the simulation by one round."""
    experiment = _as_of(fit_to_device(experiment, data), state)
    uavs, size = experiment.uavs, jnp.asarray(data.partition.size)

    # 1. Invite.
    cohort, polled, selection_state = clients.invite(experiment, data, state)
    selected = cohort.spread(cohort.mask, uavs, False)

    # 2. Train. Those who were late in the last round carry on.
    work = clients.train(experiment, data, state, cohort)
    jobs = Jobs.begin(cohort, work, clients.training_s(experiment, data), state.backlog)
    timeline = open_books(experiment, state, jobs.busy)
    seconds = jnp.minimum(jobs.training_s, experiment.deadline.cutoffs_s[0])
    timeline, training = _compute(experiment, data, timeline, polled, jobs, seconds)
    trained = training.finished & (seconds == jobs.training_s)
    finished, slow = jobs.slots(trained), training.finished & ~trained

    # 3. Accept.
    accepted, selection_state = experiment.selection.accept(
        stream(state.key, "acceptance", state.round), selection_state, finished, jobs.work.reports
    )
    senders = finished.spread(accepted, uavs, False) | jobs.sending

    # 4. Exchange.
    jobs = jobs._replace(training_s=jobs.training_s - seconds)
    timeline, outcome = exchange(experiment, data, state, timeline, jobs, senders)

    # 5. Account.
    books = close_books(experiment, state, timeline, jobs.busy, training, outcome)
    unfinished = (slow | senders & ~outcome.aggregated) & timeline.present & books.charge.available
    after = State(
        key=state.key,
        round=state.round + 1,
        flight=books.flight,
        charge=books.charge,
        in_sync=outcome.in_sync | books.returned,  # The dock has the current model.
        rounds_trained=state.rounds_trained + selected,
        last_energy_j=books.ledger.total_j,
        selection=selection_state,
        election=outcome.election_state,
        memory=jobs.slots(outcome.aggregated).put(jobs.work.memory, state.memory),
        backlog=outcome.jobs.carried_over(unfinished, experiment.deadline.max_age),
        **outcome.learnt._asdict(),
    )

    # 6. Evaluate.
    test, validation = _score_if_due(experiment, data, after)
    diagnostics = {k: finished.spread(x, uavs, jnp.nan) for k, x in jobs.work.diagnostics.items()}
    by_round, by_uav = _metrics(experiment, after, slow | outcome.late)
    may_go_on = clients.within_budget(experiment, after.rounds_trained) & (size > 0)
    may_go_on |= after.backlog is not None and after.backlog.busy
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
            trained=trained,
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


def _as_of(experiment: Experiment, state: State) -> Experiment:
    """The experiment with this round's learning rate, and this swarm's processors."""
    training = experiment.training
    factor = training.schedule.factor(state.round, experiment.planned_rounds)
    processor = experiment.processor.drawn(stream(state.key, "processors"), experiment.uavs)
    changes = {"training.learning_rate": training.learning_rate * factor, "processor": processor}
    return replace(experiment, changes)


def _compute(
    experiment: Experiment,
    data: Data,
    timeline: Timeline,
    polled: jax.Array | None,
    jobs: Jobs,
    seconds: jax.Array,
) -> tuple[Timeline, Phase]:
    """The phase of training. It begins with any poll, whose slowest answer the choice waits for."""
    workers, power_w = jobs.busy & ~jobs.sending, experiment.processor.power_w()
    if polled is None:
        return timeline.run(workers, seconds, power_w)
    timeline, poll = timeline.run(polled, clients.poll_s(experiment, data), power_w)
    timeline, training = timeline.run(workers, seconds, power_w)
    return timeline, training._replace(
        duration_s=poll.duration_s + training.duration_s, energy_j=poll.energy_j + training.energy_j
    )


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
    ]
    if experiment.deadline.is_set:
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
