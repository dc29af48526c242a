"""What clients tell the rules about their training, and how firing rates are measured for that."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jswarm.core import trees
from jswarm.core.component import component
from jswarm.core.errors import InputError
from jswarm.core.fields import field
from jswarm.data import Split, Transform
from jswarm.federated.client.gradients import count_batches
from jswarm.snn import Classifier, Loss, Variables


class FiringRates(NamedTuple):
    """A model's firing rates on some examples, in spikes per neuron and step.

    Attributes:
        network: `[]`.
        layers: `[]` each.
        classes: `[classes]` the network's rate on each; 0 for a class with no example.
    """

    network: jax.Array
    layers: dict[str, jax.Array]
    classes: jax.Array

    def change(self, start: FiringRates, over: str = "classes") -> jax.Array:
        """The sum of squared changes since `start`, over `classes` or `layers`."""
        if over == "classes":
            return jnp.square(self.classes - start.classes).sum(-1)
        return jnp.asarray(sum(jnp.square(x - start.layers[k]) for k, x in self.layers.items()))


class Report(NamedTuple):
    """What a rule learns of a client. Under privacy, a field that it does not `read` is None.

    Attributes:
        loss: Over its training batches; under privacy, on public examples.
        rates: Of its new model.
        start_rates: Of the model that it started from.
        rms_loss: Root of its mean squared loss; under privacy, `loss`.
    """

    loss: jax.Array | None
    rates: FiringRates | None = None
    start_rates: FiringRates | None = None
    rms_loss: jax.Array | None = None


@component
class Probe:
    """How each client's firing rates are measured after it trains.

    The new model is run on a fixed sample of `examples`. That costs time and energy only if a rule
    reads the result.
    """

    source: str = field(
        "auto",
        "Whose examples: auto is public under privacy and raw otherwise. A rule fed raw rates, "
        "from a client's own data, escapes epsilon",
        options=("auto", "public", "raw"),
    )
    examples: int = field(256, "The most examples measured on", low=1)
    record: bool = field(False, "Measure rates for the tables even if no rule reads them")


def measure(
    classifier: Classifier,
    loss: Loss,
    variables: Variables,
    split: Split,
    transform: Transform,
    rows: jax.Array,
    count: jax.Array | int,
    batch_size: int,
) -> tuple[jax.Array, FiringRates]:
    """A model's mean loss and its firing rates, on the examples `rows[:count]` of a split.

    `count` may be traced. The examples go through in batches of `batch_size`.
    """

    def totals(index: jax.Array) -> tuple[jax.Array, jax.Array, FiringRates]:
        positions = index * batch_size + jnp.arange(batch_size)
        mask = positions < count
        inputs, labels = split.take(rows[jnp.where(mask, positions, 0)])
        outputs, activity = classifier.observe(variables, transform(inputs))
        rate = activity.network_rate() if activity.firing else jnp.zeros(batch_size)
        member = jax.nn.one_hot(labels, classifier.classes)
        layers = {name: layer.rate for name, layer in activity.firing.items()}
        each = loss(outputs, labels), member, FiringRates(rate, layers, rate[:, None] * member)
        return jax.tree.map(lambda x: jnp.where(mask, x.T, 0).sum(-1), each)

    totals = jax.jit(totals)
    total_loss, members, rates = jax.lax.fori_loop(
        0,
        count_batches(count, batch_size),
        lambda index, sums: jax.tree.map(jnp.add, sums, totals(index)),
        trees.zeros_like(jax.eval_shape(totals, 0)),
    )
    mean_loss, means = jax.tree.map(lambda x: x / jnp.maximum(count, 1), (total_loss, rates))
    return mean_loss, means._replace(classes=rates.classes / jnp.maximum(members, 1))


def require_rates(reports: Report) -> tuple[FiringRates, FiringRates]:
    """A report's rates and starting rates, for a rule that can't do without them."""
    if reports.rates is None or reports.start_rates is None:
        raise InputError('This rule needs firing rates: put "rates" in its `reads`.')
    return reports.rates, reports.start_rates
