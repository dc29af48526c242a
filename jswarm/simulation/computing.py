"""The time and energy of the clients' computing. It follows sizes, and never the weights."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jswarm.core import trees
from jswarm.core.errors import InputError
from jswarm.data import Data
from jswarm.simulation import disclosure
from jswarm.simulation.experiment import Experiment
from jswarm.simulation.pending import PendingUpdates
from jswarm.snn import Operations
from jswarm.swarm import Example, Phase, Timeline

# Of the three products that training takes in each layer, one is the forward pass.
_FORWARD_SHARE = 1 / 3


class Computing(NamedTuple):
    phase: Phase
    trained: jax.Array  # [K] finished its training in this round
    late: jax.Array  # [K] was cut off by the timing
    left_s: jax.Array  # [K] of its training, still to do


def compute(
    experiment: Experiment,
    data: Data,
    timeline: Timeline,
    polled: jax.Array | None,
    pending: PendingUpdates,
) -> tuple[Timeline, Computing]:
    """The phase of training. It begins with any poll, whose slowest answer the choice waits for."""
    workers, power_w = pending.busy & ~pending.sending, experiment.processor.power_w()
    if polled is not None:
        timeline, poll = timeline.run(polled, _probe_s(experiment, data, public=False), power_w)
    needed_s = pending.training_s
    cutoff_s = experiment.timing.training_cutoff_s(experiment.deadline, needed_s, workers)
    seconds = jnp.minimum(needed_s, cutoff_s)
    timeline, phase = timeline.run(workers, seconds, power_w)
    if polled is not None:
        phase = poll.then(phase)
    trained = phase.finished & (seconds == needed_s)
    return timeline, Computing(phase, trained, phase.finished & ~trained, needed_s - seconds)


def training_s(experiment: Experiment, data: Data) -> jax.Array:
    """How long each UAV takes to train, and then to measure what the rules read, `[K]`."""
    size = jnp.asarray(data.partition.size, float)
    examples = experiment.privacy.expected_examples(size, experiment.training.epochs)
    if experiment.personalization.second_model:
        examples += size * experiment.training.epochs
    seconds = experiment.processor.training_s(examples, _example(experiment, data, backward=True))
    if passes := disclosure.passes_for_rules(experiment):
        seconds += passes * _probe_s(experiment, data, disclosure.source_is_public(experiment))
    return seconds


def _probe_s(experiment: Experiment, data: Data, public: bool) -> jax.Array:
    """How long each UAV takes to run a model over the examples of a probe, `[K]`."""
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
