"""The cohort's local training, and the updates and reports that come of it."""

import functools

import jax
import jax.numpy as jnp
import optax

from jswarm.core import trees
from jswarm.core.component import replace
from jswarm.core.metrics import TrainMetrics
from jswarm.core.shapes import check_like, check_shape
from jswarm.core.sharding import across_devices
from jswarm.core.streams import stream
from jswarm.core.trees import PyTree
from jswarm.data import Data
from jswarm.federated import (
    Cohort,
    Compressed,
    FiringRates,
    LocalRule,
    Report,
    map_in_chunks,
    train_client,
)
from jswarm.federated.client.personalization import split_layers, with_layers
from jswarm.simulation import disclosure, probes
from jswarm.simulation.experiment import Experiment
from jswarm.simulation.pending import ClientState, ClientUpdates
from jswarm.simulation.state import State
from jswarm.snn import Variables


def train(experiment: Experiment, data: Data, state: State, cohort: Cohort) -> ClientUpdates:
    """The updates in hand once the cohort has trained: by slot, or with a backlog, by UAV."""
    if state.backlog is None:
        return _train(experiment, data, state, cohort)
    if experiment.buffer is None:
        return cohort.put(_train(experiment, data, state, cohort), state.backlog.work)

    # Few slots are used, except at first. Taking a buffer's worth at a time skips the others.
    width = min(experiment.buffer.size, len(cohort.mask))

    def train_some(turn: jax.Array, held: ClientUpdates) -> ClientUpdates:
        slots = turn * width + jnp.arange(width)
        some = trees.index(cohort._replace(metrics=None), slots)
        some = some._replace(mask=some.mask & (slots < len(cohort.mask)))
        return some.put(_train(experiment, data, state, some), held)

    return jax.lax.fori_loop(0, -(-cohort.mask.sum() // width), train_some, state.backlog.work)


def _train(experiment: Experiment, data: Data, state: State, cohort: Cohort) -> ClientUpdates:
    """Trains a cohort, and measures what the rules and the tables need."""
    if state.model is None:
        return _skip(experiment, data, state, cohort)
    training, public = experiment.training, disclosure.probes_in_public(experiment)
    with_rates = disclosure.measures_rates(experiment)
    probe = functools.partial(probes.probe, experiment, data, state.key, public)
    pooled = training.rule.pool(state.memory.rule, jnp.asarray(data.partition.size))
    faulty, local_layers = experiment.faulty(state.key), experiment.local_layers(data)
    start_of = functools.partial(experiment.topology.model_of, state.topology, state.model)

    def update(uav: jax.Array, active: jax.Array) -> ClientUpdates:
        key, received = stream(state.key, "training", state.round, uav), start_of(uav)
        learner = experiment.classifier(data), experiment.loss, training
        memory = trees.index(state.memory, uav)
        start = with_layers(received, memory.personal) if local_layers else received
        model, metrics, remembered = train_client(
            key, *learner, start, data, uav, active, experiment.privacy, memory.rule, pooled
        )
        report, diagnostics = _report(metrics), _diagnostics(experiment, metrics)
        if public or with_rates:
            loss, rates = probe(model, uav)
            report = Report(loss) if public and experiment.private else report
        if with_rates:
            start_rates = (start is state.model and shared_rates) or probe(start, uav)[1]
            report = report._replace(rates=rates, start_rates=start_rates)
            diagnostics |= _rate_columns(rates, start_rates)
        personal = split_layers(model, local_layers)[1] or None
        if experiment.personalization.second_model:
            train_own = functools.partial(_train_own, experiment, data, key, uav, active)
            personal = experiment.personalization.train_own(memory.personal, received, train_own)
        shared = [split_layers(x, local_layers)[0] for x in (start, model)]
        fault = trees.index(faulty, uav)
        sent, bits, errors = _encode(experiment, data, key, fault, memory.compression, *shared)
        sent, memory = with_layers(received, sent), ClientState(remembered, errors, personal)
        return ClientUpdates(sent, disclosure.report(experiment, report), diagnostics, bits, memory)

    with jax.default_matmul_precision(experiment.precision):
        shared_rates = probe(state.model, 0)[1] if public and with_rates else None
        in_chunks = functools.partial(map_in_chunks, update, chunk=training.clients_per_chunk or 1)
        updates = across_devices(in_chunks, cohort.uavs, cohort.mask)
    if experiment.keeps_changes:
        starts = jax.vmap(start_of)(cohort.uavs)
        updates = updates._replace(changes=optax.tree.sub(updates.models, starts))
    if experiment.buffer and experiment.keeps_changes:  # Each UAV then stores one copy, not two.
        statistics = {name: x for name, x in updates.models.items() if name != "params"}
        updates = updates._replace(models=statistics, changes={"params": updates.changes["params"]})  # type: ignore[index]
    return updates._replace(notes=cohort.notes)


def _train_own(
    experiment: Experiment,
    data: Data,
    key: jax.Array,
    uav: jax.Array,
    active: jax.Array,
    own: Variables,
    rule: LocalRule,
) -> Variables:
    """A client's second model never leaves it, and so needs no noise."""
    training = replace(experiment.training, {"rule": rule})
    learner = experiment.classifier(data), experiment.loss, training
    return train_client(stream(key, "own model"), *learner, own, data, uav, active).model


def _skip(experiment: Experiment, data: Data, state: State, cohort: Cohort) -> ClientUpdates:
    """Updates that have a size, and nothing else."""
    unknown = jnp.full(cohort.mask.shape, jnp.nan)
    # With no update to compress, a random one stands in for its size.
    model = experiment.init_model(stream(state.key, "weights"), data)
    change = split_layers(model, experiment.local_layers(data))[0]["params"]
    bits = experiment.compression.usual_bits(stream(state.key, "compression"), change)
    bits = jnp.full_like(unknown, jnp.float32(bits + _uncompressed_bits(experiment, data)))
    report = Report(unknown, rms_loss=unknown if "rms_loss" in experiment.reads else None)
    return ClientUpdates({}, report, {"train_loss": unknown}, bits, notes=cohort.notes)


def _encode(
    experiment: Experiment,
    data: Data,
    key: jax.Array,
    faulty: jax.Array | None,
    memory: PyTree,
    start: Variables,
    model: Variables,
) -> tuple[Variables, jax.Array, PyTree]:
    """A client's model as the leader decodes it, its size on the air, and compression's memory."""
    change = optax.tree.sub(model["params"], start["params"])
    told = experiment.privacy.protect_update(stream(key, "private update"), change)
    if faulty is not None:
        told = trees.select(faulty, experiment.faults.corrupt(stream(key, "fault"), told), told)
    key, compression = stream(key, "compression"), experiment.compression
    if experiment.topology.sends_models:  # It compresses what it sends, which is not this change.
        sent = Compressed(told, compression.usual_bits(key, told))
    else:
        sent = compression.compress(key, memory, told)
    check_like(experiment.compression, "the change", sent.change, change)
    check_shape(experiment.compression, "the count of bits", jnp.float32(sent.bits), ())
    if sent.change is not change:  # Subtracting and adding again would round.
        model = model | {"params": optax.tree.add(start["params"], sent.change)}
    bits = jnp.float32(sent.bits + _uncompressed_bits(experiment, data))
    return model, bits, sent.memory


def _uncompressed_bits(experiment: Experiment, data: Data) -> float:
    """What an upload holds beside the change in parameters."""
    model = experiment.shared_shapes(data)
    whole = [value for name, value in model.items() if name != "params"]
    if experiment.pooled_bits(data):  # The leader then needs each UAV's memory.
        whole.append(
            jax.eval_shape(experiment.training.rule.init, experiment.model_shapes(data)["params"])
        )
    return 8.0 * trees.count_bytes(whole)


def _report(metrics: TrainMetrics) -> Report:
    examples = jnp.maximum(metrics.examples, 1)
    return Report(metrics.loss / examples, rms_loss=jnp.sqrt(metrics.squared_loss / examples))


def _diagnostics(experiment: Experiment, metrics: TrainMetrics) -> dict[str, jax.Array]:
    columns = {"train_loss": metrics.loss / metrics.examples}
    if experiment.private and not experiment.privacy.client_level:
        columns["clipped_share"] = metrics.clipped / metrics.examples
    return columns


def _rate_columns(rates: FiringRates, start: FiringRates) -> dict[str, jax.Array]:
    if not rates.layers:
        return {}
    return {
        "firing_rate": rates.network,
        **{f"firing_rate_{name}": rate for name, rate in rates.layers.items()},
        **{f"rate_change_{over}": rates.change(start, over) for over in ("classes", "layers")},
    }
