"""`init`, `step` and `run`: pure functions, which work under `jit`, `scan` and `vmap`."""

import functools

import jax
import jax.numpy as jnp

from jswarm.core import trees
from jswarm.core.streams import stream
from jswarm.data import Data
from jswarm.federated import (
    Cohort,
    Report,
    Roster,
    Scores,
    Updates,
    describe_cohort,
    evaluate,
    map_in_chunks,
    train_client,
)
from jswarm.simulation.accounts import close_books, open_books
from jswarm.simulation.exchange import exchange
from jswarm.simulation.experiment import Experiment
from jswarm.simulation.memory import fit_to_device
from jswarm.simulation.state import Record, State, UavRecord
from jswarm.snn import Variables


@jax.jit
def init(key: jax.Array, experiment: Experiment, data: Data) -> State:
    """The swarm and the model before the first round."""
    uavs = experiment.uavs
    model = (
        None if experiment.training.skip else experiment.init_model(stream(key, "weights"), data)
    )
    flight = experiment.mobility.init(stream(key, "placement"), uavs)
    return State(
        key=key,
        round=jnp.zeros((), jnp.int32),
        model=model,
        flight=flight,
        charge=experiment.battery.init(stream(key, "battery"), experiment.airframe, flight),
        in_sync=jnp.ones(uavs, bool),
        last_energy_j=jnp.zeros(uavs),
        selection=experiment.selection.init(uavs),
        election=experiment.election.init(uavs),
        aggregation=None if model is None else experiment.aggregation.init(model),
    )


@jax.jit
def step(experiment: Experiment, data: Data, state: State) -> tuple[State, Record]:
    """Advances the simulation by one round."""
    experiment = fit_to_device(experiment, data)
    uavs, processor = experiment.uavs, experiment.processor
    size = jnp.asarray(data.partition.size)

    # 1. Invite.
    cohort, selection_state = _invite(experiment, data, state)
    selected = cohort.spread(cohort.mask, uavs, False)
    timeline = open_books(experiment, state, selected)

    # 2. Train.
    updates = _train(experiment, data, state, cohort)
    read_bits = size * float(experiment.training.epochs * data.dataset.example_bits)
    timeline, training = timeline.run(selected, processor.time_s(read_bits), processor.power_w())
    finished = cohort._replace(mask=cohort.mask & training.finished[cohort.uavs])

    # 3. Accept.
    accepted, selection_state = experiment.selection.accept(
        stream(state.key, "acceptance", state.round), selection_state, finished, updates.reports
    )
    updates = updates._replace(mask=accepted & finished.mask)

    # 4. Exchange.
    bits = float(experiment.model_bits(data))
    timeline, outcome = exchange(experiment, state, timeline, cohort, updates, bits)

    # 5. Account.
    books = close_books(experiment, state, timeline, selected, training, outcome)
    after = State(
        key=state.key,
        round=state.round + 1,
        model=outcome.model,
        flight=books.flight,
        charge=books.charge,
        in_sync=outcome.in_sync | books.returned,  # The dock has the current model.
        last_energy_j=books.ledger.total_j,
        selection=selection_state,
        election=outcome.election_state,
        aggregation=outcome.aggregation_state,
    )

    # 6. Evaluate.
    test, validation = _score_if_due(experiment, data, after)
    return after, Record(
        round=after.round,
        leader=outcome.leader,
        skipped=~outcome.aggregated.any(),
        finite=trees.all_finite((after.model, books.ledger, books.durations)),
        spent=(books.charge.spent | (size == 0)).all(),
        durations=books.durations,
        ledger=books.ledger,
        uavs=UavRecord(
            position_m=state.flight.position_m,
            available=state.charge.available,
            selected=selected,
            trained=training.finished,
            aggregated=outcome.aggregated,
            uplink_bps=outcome.uplink_bps,
            train_loss=finished.spread(updates.reports.loss, uavs, jnp.nan),
            battery=experiment.battery.level(books.charge),
            charged_j=books.charged_j,
        ),
        test=test,
        validation=validation,
        metrics=outcome.metrics | (cohort.metrics or {}),
    )


@functools.partial(jax.jit, static_argnames="rounds")
def run(experiment: Experiment, data: Data, state: State, rounds: int) -> tuple[State, Record]:
    """Runs `rounds` rounds in one program. Each leaf of the record gains a leading axis."""
    return jax.lax.scan(lambda state, _: step(experiment, data, state), state, length=rounds)


def compile_step(experiment: Experiment, data: Data, state: State) -> jax.stages.Compiled:
    """`step` compiled for a loop on the host, with options that a nested `jit` cannot set."""
    # XLA leaves half of AVX-512's width unused unless asked.
    options = {"xla_cpu_prefer_vector_width": 512} if jax.default_backend() == "cpu" else None
    return step.lower(experiment, data, state).compile(options)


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


def _invite(experiment: Experiment, data: Data, state: State) -> tuple[Cohort, trees.PyTree]:
    size = jnp.asarray(data.partition.size)
    roster = Roster(
        eligible=state.charge.available & state.in_sync & (size > 0),
        class_counts=jnp.asarray(data.partition.class_counts),
        battery=experiment.battery.level(state.charge),
        power_w=experiment.airframe.power_w(state.flight.speed_mps),
    )
    key = stream(state.key, "selection", state.round)
    cohort, selection_state = experiment.selection.invite(key, state.selection, roster)
    mask = cohort.mask & roster.eligible[cohort.uavs]
    # Largest first, so that clients of like size share a chunk and unused slots come last.
    order = jnp.argsort(jnp.where(mask, -size[cohort.uavs], 0))
    cohort = cohort._replace(uavs=cohort.uavs[order], mask=mask[order])
    metrics = describe_cohort(cohort, roster) | (cohort.metrics or {})
    return cohort._replace(metrics=metrics), selection_state


def _train(experiment: Experiment, data: Data, state: State, cohort: Cohort) -> Updates:
    size = jnp.asarray(data.partition.size)[cohort.uavs]
    model, training = state.model, experiment.training
    if model is None:
        return Updates({}, Report(jnp.full(size.shape, jnp.nan)), size, cohort.mask)

    def train(uav: jax.Array, active: jax.Array) -> tuple[Variables, Report]:
        key = stream(state.key, "training", state.round, uav)
        classifier = experiment.classifier(data)
        return train_client(key, classifier, experiment.loss, training, model, data, uav, active)

    with jax.default_matmul_precision(experiment.precision):
        chunk = training.clients_per_chunk or 1
        models, reports = map_in_chunks(train, cohort.uavs, cohort.mask, chunk)
    return Updates(models, reports, size, cohort.mask)


def _score_if_due(
    experiment: Experiment, data: Data, state: State
) -> tuple[Scores | None, Scores | None]:
    if state.model is None:
        return None, None
    scores = functools.partial(score, experiment, data, state.model)
    if experiment.evaluation.every == 1:
        return scores()
    blanks = jax.tree.map(lambda x: jnp.full(x.shape, jnp.nan, x.dtype), jax.eval_shape(scores))
    return jax.lax.cond(state.round % experiment.evaluation.every == 0, scores, lambda: blanks)
