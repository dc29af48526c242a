"""What the rules may see. Under privacy, that is only what epsilon covers.

Class counts are noised once, and that release is part of each client's budget. Losses and firing
rates are measured on the public (validation) split, with the client's privately trained model.
"""

import jax
import jax.numpy as jnp
import numpy as np

from jswarm.core.component import replace
from jswarm.core.errors import InputError
from jswarm.core.streams import stream
from jswarm.data import Data
from jswarm.federated import Report
from jswarm.simulation.experiment import Experiment


def calibrate(experiment: Experiment, data: Data) -> Experiment:
    """Sets each client's noise for `experiment.planned_rounds`. It runs on the host.

    It returns a copy of the experiment, and does nothing to one without privacy. `prepare` and
    `train` call it for you.
    """
    privacy, training = experiment.privacy, experiment.training
    if not experiment.private:
        return experiment
    if experiment.planned_rounds is None:
        raise InputError("planned_rounds must be set, since the noise depends on the run's length.")
    privacy = privacy.calibrate(
        np.asarray(data.partition.size),
        training.batch_size,
        training.epochs,
        experiment.planned_rounds,
        release_counts="class_counts" in experiment.selection.reads,
    )
    return replace(experiment, {"privacy": privacy})


def class_counts(key: jax.Array, experiment: Experiment, data: Data) -> jax.Array | None:
    """The counts that a selection gets. The noise is the same in every round: one release."""
    if experiment.private and "class_counts" not in experiment.selection.reads:
        return None
    counts = jnp.asarray(data.partition.class_counts)
    released = experiment.privacy.release_counts(stream(key, "class counts"), counts)
    return jnp.where(data.partition.size[:, None] > 0, released, 0)


def report(experiment: Experiment, measured: Report) -> Report:
    """What the rules get of a client's report. Under privacy, only what one of them `reads`."""
    loss, rates, start_rates, rms_loss = measured
    if experiment.private:
        loss = rms_loss = loss if "loss" in experiment.reads else None
        rates, start_rates = (rates, start_rates) if "rates" in experiment.reads else (None, None)
    return Report(loss, rates, start_rates, rms_loss if "rms_loss" in experiment.reads else None)


def measures_rates(experiment: Experiment) -> bool:
    return not experiment.training.skip and (experiment.rates.record or "rates" in experiment.reads)


def source_is_public(experiment: Experiment) -> bool:
    source = experiment.rates.source
    return source == "public" or (source == "auto" and experiment.private)


def probes_in_public(experiment: Experiment) -> bool:
    """Whether clients' models are run on the public split, and not on their own data."""
    needs_loss = _reads_public_loss(experiment) and not experiment.training.skip
    return needs_loss or (source_is_public(experiment) and measures_rates(experiment))


def passes_for_rules(experiment: Experiment) -> int:
    """How often a client that trains runs a model to tell the rules its rates, or its loss.

    What is measured only for the tables is free, as the test score is.
    """
    rules = experiment.selection, experiment.aggregation
    rates = [1 + rule.reads_start_rates for rule in rules if "rates" in rule.reads]
    return max(rates, default=int(_reads_public_loss(experiment)))


def _reads_public_loss(experiment: Experiment) -> bool:
    return experiment.private and "loss" in experiment.reads and source_is_public(experiment)


def escapes_epsilon(experiment: Experiment) -> bool:
    """Whether a rule is fed private data directly, or the first weights may have learnt from it."""
    raw = experiment.rates.source == "raw" and bool(experiment.reads & {"loss", "rates", "poll"})
    return raw or experiment.start.weights is not None


def check(experiment: Experiment, data: Data) -> None:
    """Refuses rules that can't be given what they read, and networks that privacy can't cover."""
    if experiment.training.skip and "rates" in experiment.selection.reads:
        raise InputError("training.skip leaves no firing rates for this selection to read.")
    if experiment.training.skip and "poll" in experiment.reads:
        raise InputError("training.skip leaves no model whose loss this selection could poll.")
    if experiment.private and "poll" in experiment.reads and experiment.rates.source != "raw":
        raise InputError(
            "selection polls losses on private data, which epsilon does not cover. Use "
            "power_of_choice_stale, or give up epsilon with rates.source=raw."
        )
    if "rates" in experiment.reads and not experiment.layer_names(data):
        raise InputError("network has no spiking layer, so there are no firing rates to go by.")
    if probes_in_public(experiment) and data.dataset.validation is None:
        raise InputError("data needs a validation split, as public examples to measure rates on.")
    experiment.privacy.check_clients(experiment.participants)
    if experiment.private and set(experiment.model_shapes(data)) != {"params"}:
        raise InputError(
            "network has BatchNorm or other running statistics, which mix examples and escape "
            "epsilon. Use GroupNorm: network.norm=group."
        )
