"""Fits an experiment to the device: how many clients and examples go through at once."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jswarm.core.component import replace
from jswarm.core.errors import InputError
from jswarm.core.host_memory import host_memory_bytes
from jswarm.core.trees import PyTree, count_bytes, zeros_like
from jswarm.data import Data, Dataset
from jswarm.simulation import disclosure
from jswarm.simulation.experiment import Experiment

# A step's peak, in units of what autodiff saves and of the model (weights, gradient, moments).
_ACTIVATION_COPIES = 3
_MODEL_COPIES = 6
# About what the state, a record and the round's own arrays take for each UAV.
_UAV_BYTES = 1024
# Scoring on the CPU is fastest when a batch's activations fit the last cache.
_CPU_BATCH_BYTES = 2**24
# Training is, when a part of a batch saves about this much for its backward pass.
_CPU_PART_BYTES = 2**23
# Per-example gradients formed at once: on the CPU, few enough to stay in the cache.
_CPU_EXAMPLES, _ACCELERATOR_EXAMPLES = 8, 32
# On the CPU, a chunk of clients repays its longer compilation only in a large cohort.
_MANY_CLIENTS, _CPU_CLIENTS = 256, 32
# What an accelerator could read while it launches a step's kernels: about 0.3 ms at 3 TB/s.
_LAUNCH_BYTES = 2**30


class Device(NamedTuple):
    is_cpu: bool
    bytes: int

    @classmethod
    def default(cls) -> Device:
        device = jax.local_devices()[0]
        limit = (device.memory_stats() or {}).get("bytes_limit")
        return cls(device.platform == "cpu", limit or host_memory_bytes())


class Fit(NamedTuple):
    """How a run goes on a device. The sizes are estimates."""

    widths: dict[str, int]  # by config key
    data_bytes: int  # which the runs of a sweep share
    run_bytes: int
    clients: int = 0  # the most that train in a round
    step_cost: float = 0.0  # the memory that a local step goes through, in models


def fit_to_device(experiment: Experiment, data: Data) -> Experiment:
    """Fills in the chunk and batch widths left unset, and refuses what cannot fit in memory.

    It returns a copy of the experiment. It only traces, so it is quick and uses no device.
    """
    return replace(experiment, fit(experiment, data, Device.default()).widths)


def staged(dataset: Dataset, device: Device) -> Dataset:
    """The data set as it goes to a device, without any split that would take a third of that."""
    return dataset.on_host(over_bytes=device.bytes // 3)


def fit(experiment: Experiment, data: Data, device: Device) -> Fit:
    """Checks an experiment against its data, and sizes it. It only traces, and uses no device."""
    _check_dealt(experiment, data)
    disclosure.check(experiment, data)
    capacity = experiment.selection.capacity(experiment.participants)
    model_bytes = count_bytes(experiment.model_shapes(data))
    data_bytes = count_bytes(staged(data.dataset, device))
    state_bytes = count_bytes(data.partition) + experiment.participants * _UAV_BYTES
    if experiment.training.skip:
        return Fit({}, data_bytes, state_bytes)
    training, evaluation = experiment.training, experiment.evaluation
    saved_bytes = max(count_bytes(_saved.eval_shape(experiment, data)) - model_bytes, 1)
    example_bytes = -(-saved_bytes // training.batch_size)
    examples = _examples_per_chunk(experiment, device, example_bytes, model_bytes)
    each_bytes = _ACTIVATION_COPIES * example_bytes + 2 * model_bytes * experiment.private
    client_bytes = examples * each_bytes + _MODEL_COPIES * model_bytes
    memory_bytes = count_bytes(_memory.eval_shape(experiment, data))
    # The state is held before and after a round.
    state_bytes += (2 * experiment.participants + capacity) * memory_bytes
    state_bytes += 2 * count_bytes(_shared_states.eval_shape(experiment, data))
    if experiment.topology.sends_models:  # Mixing holds what is heard, and what flows.
        state_bytes += 3 * experiment.participants * model_bytes
    if experiment.max_age:
        copies = 1 if experiment.buffer else 1 + experiment.keeps_changes
        state_bytes += 2 * experiment.participants * (copies * model_bytes + memory_bytes)
    held_bytes = data_bytes + state_bytes + capacity * model_bytes

    step_cost = _ACTIVATION_COPIES * saved_bytes / max(model_bytes, 1) + _MODEL_COPIES
    if device.is_cpu:
        chunk = _cpu_chunk(experiment, data, capacity, client_bytes)
        batch = _CPU_BATCH_BYTES // example_bytes
    else:
        room = (device.bytes - held_bytes) // 2
        most, step_bytes = max(room // client_bytes, 1), step_cost * model_bytes
        chunk = _accelerator_chunk(_usual_steps(experiment, data), most, step_bytes)
        batch = room // (_ACTIVATION_COPIES * example_bytes)
    chunk = min(training.clients_per_chunk or chunk, capacity)
    batch = evaluation.batch_size or min(max(batch, 1), 1024)

    scoring_bytes = min(batch, len(data.dataset.test.labels)) * example_bytes
    total_bytes = held_bytes + max(chunk * client_bytes, scoring_bytes)
    if total_bytes > device.bytes:
        each_uav = (
            state_bytes - count_bytes(data.partition)
        ) > 2 * experiment.participants * model_bytes
        raise InputError(
            f"This run needs about {total_bytes / 1e9:,.1f} GB, and the device "
            f"has {device.bytes / 1e9:,.1f} GB. The data and {capacity:,} updates take "
            f"{held_bytes / 1e9:,.1f} GB of that: choose fewer UAVs a round (selection.count) or "
            "a smaller network. The rest follows training.batch_size, training.clients_per_chunk, "
            "evaluation.batch_size and network.steps."
            + each_uav
            * " Gossip, buffered, ditto, scaffold, fedvarp, error feedback and max_age keep a "
            "model for every UAV."
        )
    widths = {"training.clients_per_chunk": chunk, "training.examples_per_chunk": examples}
    widths["evaluation.batch_size"] = batch
    return Fit(widths, data_bytes, total_bytes - data_bytes, capacity, step_cost)


def _check_dealt(experiment: Experiment, data: Data) -> None:
    uavs, devices, rows = experiment.uavs, experiment.ground.devices, len(data.partition.size)
    if devices and rows != uavs + devices:
        raise InputError(
            f"The data must have no examples for the {uavs} UAVs, and then those of the {devices} "
            f"ground devices; it has {rows} shares. Give `distribute` ground_devices={devices}."
        )
    if rows != uavs + devices:
        raise InputError(f"uavs is {uavs}, but the data is dealt out to {rows}.")


def _cpu_chunk(experiment: Experiment, data: Data, capacity: int, client_bytes: int) -> int:
    """One, whose weights then stay in the cache; unless there are many clients of about a step."""
    training = experiment.training
    examples = training.epochs * len(data.partition.indices) / experiment.participants
    if capacity < _MANY_CLIENTS or examples > 2 * training.batch_size:
        return 1
    return max(min(_CPU_PART_BYTES // client_bytes, _CPU_CLIENTS), 1)


def _usual_steps(experiment: Experiment, data: Data) -> np.ndarray:
    """The steps of each client in a typical cohort, longest first. Traced sizes count as equal."""
    count = experiment.selection.usual_count(experiment.participants, data.dataset.classes)
    if isinstance(data.partition.size, jax.core.Tracer):
        return np.ones(count)
    steps = np.ceil(np.sort(data.partition.size)[::-1] / experiment.training.batch_size)
    return steps[(2 * np.arange(count) + 1) * len(steps) // (2 * count)]


def _accelerator_chunk(steps: np.ndarray, most: int, step_bytes: float) -> int:
    """The quickest chunk, if each of its lanes runs as long as its first, even an empty one."""

    def cost(chunk: int) -> float:
        return float(steps[::chunk].sum() * (_LAUNCH_BYTES + chunk * step_bytes))

    return min(range(1, min(most, len(steps)) + 1), key=cost)


def _examples_per_chunk(
    experiment: Experiment, device: Device, example_bytes: int, model_bytes: int
) -> int:
    asked, batch_size = experiment.training.examples_per_chunk, experiment.training.batch_size
    # Each part adds a whole gradient to the sum, so it must be large beside the model.
    part_bytes = max(_CPU_PART_BYTES, 8 * model_bytes)
    if experiment.private:
        # Each example's gradient is formed alone, so a large part saves less.
        cached = min(max(part_bytes // 4 // example_bytes, 1), _CPU_EXAMPLES)
        return min(asked or (cached if device.is_cpu else _ACCELERATOR_EXAMPLES), batch_size)
    cached = max(part_bytes // example_bytes, 1)
    if not experiment.network.divisible or not (asked or device.is_cpu):
        return batch_size
    return min(asked or -(-batch_size // -(-batch_size // cached)), batch_size)


@jax.jit
def _memory(experiment: Experiment, data: Data) -> PyTree:
    return experiment.init_memory(zeros_like(experiment.model_shapes(data)), data)


@jax.jit
def _shared_states(experiment: Experiment, data: Data) -> PyTree:
    """Those of the aggregation and the topology, which may hold a model for each UAV."""
    model, size = zeros_like(experiment.model_shapes(data)), jnp.asarray(data.partition.size)
    aggregation_state = experiment.aggregation.init_for_clients(model, size)
    return aggregation_state, experiment.init_topology(model)


@jax.jit
def _saved(experiment: Experiment, data: Data) -> list[jax.Array]:
    """What one training step keeps for its backward pass."""
    model = experiment.init_model(jax.random.key(0), data)
    batch = data.dataset.blank_batch(experiment.training.batch_size)

    def forward(params: PyTree) -> jax.Array:
        return experiment.classifier(data).apply(model | {"params": params}, batch)  # type: ignore[return-value]

    return jax.tree.leaves(jax.vjp(forward, model["params"])[1])
