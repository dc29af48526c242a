"""The clients' part of a round: who is invited, their training, and what they report."""

import functools

import jax
import jax.numpy as jnp

from jswarm.core import trees
from jswarm.core.errors import InputError
from jswarm.core.metrics import join_columns
from jswarm.core.sharding import across_devices
from jswarm.core.streams import stream
from jswarm.core.trees import PyTree
from jswarm.data import Data
from jswarm.federated import (
    Cohort,
    Rates,
    Report,
    Roster,
    Tally,
    describe_cohort,
    map_in_chunks,
    measure,
    train_client,
)
from jswarm.federated.shuffle import shuffled
from jswarm.privacy import DpSgd
from jswarm.simulation import disclosure
from jswarm.simulation.experiment import Experiment
from jswarm.simulation.state import State
from jswarm.simulation.work import Memory, Work
from jswarm.snn import Operations, Variables
from jswarm.swarm import Example

# Of the three products that training takes in each layer, one is the forward pass.
_FORWARD_SHARE = 1 / 3


def within_budget(experiment: Experiment, rounds_trained: jax.Array) -> jax.Array:
    """Which UAVs may train for another round, `[K]`."""
    if isinstance(experiment.privacy, DpSgd):
        return rounds_trained < experiment.privacy.calibrated().max_rounds
    return jnp.ones(experiment.uavs, bool)


def expected_examples(experiment: Experiment, data: Data) -> jax.Array:
    """The examples that each UAV is charged for. A private batch's real size would be a leak."""
    size = jnp.asarray(data.partition.size, float)
    if isinstance(experiment.privacy, DpSgd):
        schedule = experiment.privacy.calibrated()
        return size * schedule.sampling_rate * schedule.steps
    return size * experiment.training.epochs


def training_s(experiment: Experiment, data: Data) -> jax.Array:
    """How long each UAV takes to train, and then to measure what the rules read, `[K]`."""
    example = _example(experiment, data, backward=True)
    seconds = experiment.processor.training_s(expected_examples(experiment, data), example)
    if passes := disclosure.passes_for_rules(experiment):
        seconds += passes * _probe_s(experiment, data, disclosure.source_is_public(experiment))
    return seconds


def poll_s(experiment: Experiment, data: Data) -> jax.Array:
    """How long each UAV would take to answer a poll, `[K]`."""
    return _probe_s(experiment, data, public=False)


def _probe_s(experiment: Experiment, data: Data, public: bool) -> jax.Array:
    """How long each UAV takes to run a model over the examples of `_probe`, `[K]`."""
    held, most = jnp.asarray(data.partition.size, float), experiment.rates.examples
    if public:
        validation = data.dataset.validation
        held = jnp.full_like(held, len(validation.labels) if validation else most)
    example = _example(experiment, data, backward=False)
    return experiment.processor.training_s(jnp.minimum(held, most), example)


def _example(experiment: Experiment, data: Data, backward: bool) -> Example:
    """The work of one example: forward and back, or only forward."""

    def operations(firing_rate: float) -> Operations:
        model = trees.zeros_like(experiment.model_shapes(data))
        _, activity = experiment.classifier(data).observe(model, data.dataset.blank_batch())
        if not activity.counts_all(model["params"]):
            raise InputError("processor charges by operations, which some layers do not count.")
        count = activity.training_operations if backward else activity.operations
        return count(firing_rate)

    return Example(data.dataset.example_bits * (1.0 if backward else _FORWARD_SHARE), operations)


def invite(
    experiment: Experiment, data: Data, state: State
) -> tuple[Cohort, jax.Array | None, PyTree]:
    """The round's cohort; who was polled, `[K]`, if any can be; and the selection's next state."""
    size = jnp.asarray(data.partition.size)
    ready = state.charge.available & state.in_sync & within_budget(experiment, state.rounds_trained)
    if state.backlog is not None:
        ready &= ~state.backlog.busy
    roster = Roster(
        eligible=ready & (size > 0),
        class_counts=disclosure.class_counts(state.key, experiment, data),  # type: ignore[arg-type]
        battery=experiment.battery.level(state.charge),
        power_w=experiment.airframe.flying_w(state.flight),
        size=size,
    )
    key = stream(state.key, "selection", state.round)
    polled = None
    if "poll" in experiment.selection.reads:
        asked = experiment.selection.poll(key, state.selection, roster)
        asked = asked._replace(mask=asked.mask & roster.eligible[asked.uavs])
        roster = roster._replace(loss=_poll(experiment, data, state, asked))
        polled = asked.spread(asked.mask, len(size), False)
    cohort, selection_state = experiment.selection.invite(key, state.selection, roster)
    # A UAV named twice would train twice on one round's budget, so only its first slot counts.
    slots = jnp.arange(len(cohort.mask))
    first = (
        jnp.full(len(size), len(slots))
        .at[cohort.uavs]
        .min(jnp.where(cohort.mask, slots, len(slots)))
    )
    mask = (first[cohort.uavs] == slots) & roster.eligible[cohort.uavs]
    # Largest first, so that clients of like size share a chunk and unused slots come last.
    order = jnp.argsort(jnp.where(mask, -size[cohort.uavs], 0))
    cohort = cohort._replace(uavs=(cohort.uavs % len(size))[order], mask=mask[order])
    truth = roster._replace(class_counts=jnp.asarray(data.partition.class_counts))
    metrics = join_columns(describe_cohort(cohort, truth), cohort.metrics)
    return cohort._replace(metrics=metrics), polled, selection_state


def train(experiment: Experiment, data: Data, state: State, cohort: Cohort) -> Work:
    """Trains the cohort, and measures what the rules and the tables need."""
    start, training = state.model, experiment.training
    if start is None:
        unknown = jnp.full(cohort.mask.shape, jnp.nan)
        # With no update to compress, a random one stands in for its size.
        start = experiment.init_model(stream(state.key, "weights"), data)
        bits = experiment.compression.usual_bits(stream(state.key, "compression"), start["params"])
        bits = jnp.float32(bits + _whole_bits(experiment, data))
        return Work({}, Report(unknown), {"train_loss": unknown}, jnp.full_like(unknown, bits))
    public = disclosure.probes_in_public(experiment)
    with_rates = disclosure.measures_rates(experiment)
    probe = functools.partial(_probe, experiment, data, state.key, public)
    pooled = training.rule.pool(state.memory.rule, jnp.asarray(data.partition.size))
    faulty = experiment.faulty(state.key)

    def work(uav: jax.Array, active: jax.Array) -> Work:
        key = stream(state.key, "training", state.round, uav)
        learner = experiment.classifier(data), experiment.loss, training
        memory = trees.index(state.memory, uav)
        model, tally, remembered = train_client(
            key, *learner, start, data, uav, active, experiment.privacy, memory.rule, pooled
        )
        report = Report(tally.loss / jnp.maximum(tally.examples, 1))
        diagnostics = _diagnostics(experiment, tally)
        if public or with_rates:
            loss, rates = probe(model, uav)
            report = Report(loss) if public and experiment.private else report
        if with_rates:
            start_rates = shared_rates or probe(start, uav)[1]
            report = report._replace(rates=rates, start_rates=start_rates)
            diagnostics |= _rate_columns(rates, start_rates)
        memory, fault = memory._replace(rule=remembered), trees.index(faulty, uav)
        sent, bits, memory = _send(experiment, data, key, fault, memory, start, model)
        return Work(sent, report, diagnostics, bits, memory)

    with jax.default_matmul_precision(experiment.precision):
        shared_rates = probe(start, 0)[1] if public and with_rates else None
        in_chunks = functools.partial(map_in_chunks, work, chunk=training.clients_per_chunk or 1)
        done = across_devices(in_chunks, cohort.uavs, cohort.mask)
    return done._replace(reports=_withhold(experiment, done.reports))


def _send(
    experiment: Experiment,
    data: Data,
    key: jax.Array,
    faulty: jax.Array | None,
    memory: Memory,
    start: Variables,
    model: Variables,
) -> tuple[Variables, jax.Array, Memory]:
    """A client's model as the leader decodes it, its size on the air, and the next memory."""
    change = told = jax.tree.map(jnp.subtract, model["params"], start["params"])
    if faulty is not None:
        told = trees.select(faulty, experiment.faults.corrupt(stream(key, "fault"), change), change)
    sent = experiment.compression.compress(stream(key, "compression"), memory.compression, told)
    if sent.change is not change:  # Subtracting and adding again would round.
        model = model | {"params": jax.tree.map(jnp.add, start["params"], sent.change)}
    bits = jnp.float32(sent.bits + _whole_bits(experiment, data))
    return model, bits, Memory(memory.rule, sent.memory)


def _whole_bits(experiment: Experiment, data: Data) -> float:
    """What an upload holds beside the change in parameters, and so is not compressed."""
    model = experiment.model_shapes(data)
    whole = [value for name, value in model.items() if name != "params"]
    if experiment.pooled_bits(data):  # The leader then needs each UAV's memory.
        whole.append(jax.eval_shape(experiment.training.rule.init, model["params"]))
    return 8.0 * trees.count_bytes(whole)


def _poll(experiment: Experiment, data: Data, state: State, polled: Cohort) -> jax.Array:
    """The current model's loss on the own data of each UAV polled, and NaN for the rest, `[K]`."""

    def loss_of(uav: jax.Array) -> jax.Array:
        return _probe(experiment, data, state.key, False, state.model, uav)[0]  # type: ignore[arg-type]

    with jax.default_matmul_precision(experiment.precision):
        losses = across_devices(lambda uavs: jax.lax.map(loss_of, uavs), polled.uavs)
    return polled.spread(losses, experiment.uavs, jnp.nan)


def _probe(
    experiment: Experiment,
    data: Data,
    key: jax.Array,
    public: bool,
    model: Variables,
    uav: jax.Array | int,
) -> tuple[jax.Array, Rates]:
    """A model's loss and rates on a fixed sample of the public split, or of a UAV's own data."""
    dataset, partition = data
    split = dataset.validation if public and dataset.validation else dataset.train
    size = jnp.asarray(len(split.labels) if public else partition.size[uav])
    most = min(experiment.rates.examples, len(split.labels))
    seed = jax.random.bits(stream(key, "probe"), dtype=jnp.uint32)
    rows = shuffled(seed, jnp.int32(0), jnp.arange(most), size)
    if not public:
        rows = jnp.asarray(partition.indices[partition.start[uav] + rows])
    learner = experiment.classifier(data), experiment.loss, model
    batch_size = min(experiment.evaluation.batch_size or most, experiment.training.batch_size, most)
    return measure(*learner, split, dataset.transform, rows, jnp.minimum(size, most), batch_size)


def _withhold(experiment: Experiment, reports: Report) -> Report:
    """Under privacy, takes out whatever no rule has declared that it reads."""
    if not experiment.private:
        return reports
    if "rates" not in experiment.reads:
        reports = Report(reports.loss)
    return reports if "loss" in experiment.reads else reports._replace(loss=None)


def _diagnostics(experiment: Experiment, tally: Tally) -> dict[str, jax.Array]:
    columns = {"train_loss": tally.loss / tally.examples}
    if experiment.private:
        columns["clipped_share"] = tally.clipped / tally.examples
    return columns


def _rate_columns(rates: Rates, start: Rates) -> dict[str, jax.Array]:
    if not rates.layers:
        return {}
    return {
        "firing_rate": rates.network,
        **{f"firing_rate_{name}": rate for name, rate in rates.layers.items()},
        **{f"rate_change_{over}": rates.change(start, over) for over in ("classes", "layers")},
    }
