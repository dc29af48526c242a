"""Scores a model on held-out data: accuracy, firing rates and the cost of an inference."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jswarm.core.component import component
from jswarm.core.fields import field
from jswarm.core.metrics import join_columns
from jswarm.core.sharding import across_devices
from jswarm.data import Split, Transform
from jswarm.snn import Activity, Classifier, Loss, Operations, Variables, predict
from jswarm.snn.activity import AC_J, MAC_J


@component
class Evaluation:
    """How the shared model is scored. That takes no simulated time or energy.

    The test split is scored every so many rounds, and so is any validation split. The energy of an
    inference is `mac_j` times its multiply-accumulates, plus `ac_j` times its accumulates.
    """

    every: int = field(1, "Rounds between scores", low=1, high=10**9)
    batch_size: int | None = field(
        None, "Examples scored at once; chosen for the device unless set", low=1, high=65536
    )
    local_models: int = field(
        32,
        "Under gossip or clusters, the most of the UAVs' own models that are also scored",
        low=0,
        high=200_000,
        by_name=True,
    )
    mac_j: float = field(MAC_J, "Energy of a multiply-accumulate", low=0, high=1)
    ac_j: float = field(AC_J, "Energy of an accumulate", low=0, high=1)


class Scores(NamedTuple):
    """Means over the examples of a split.

    Attributes:
        activity: By column of rounds.csv.
    """

    accuracy: jax.Array
    loss: jax.Array
    activity: dict[str, jax.Array]


def evaluate(
    classifier: Classifier,
    loss: Loss,
    evaluation: Evaluation,
    variables: Variables,
    split: Split,
    transform: Transform,
) -> Scores:
    """Scores a model on every example of a split, once each.

    It goes through the split in batches, and also counts firing rates and the operations of an
    inference.
    """
    examples = len(split.labels)
    size = min(evaluation.batch_size or 256, examples)

    def totals(first: jax.Array) -> Scores:
        # The last batch is moved back to fit, and the examples that it repeats are masked.
        rows = jnp.minimum(first, examples - size) + jnp.arange(size)
        (inputs, labels), fresh = split.take(rows), rows >= first
        inputs = transform(inputs)
        outputs, activity = classifier.observe(variables, inputs)
        work = {}
        # A count that left some weights out would pass for a true one.
        if activity.counts_all(variables["params"]):
            twin = classifier.ann_operations(variables, inputs) if activity.firing else None
            work = _work(activity, twin, evaluation)
        columns = join_columns(
            work, _rates(activity), activity.metrics, loss.metrics(outputs, labels)
        )
        each = Scores(predict(outputs) == labels, loss(outputs, labels), columns)
        return jax.tree.map(lambda x: jnp.where(fresh, x, 0).sum(dtype=jnp.float32), each)

    batches = across_devices(lambda firsts: lax.map(totals, firsts), jnp.arange(0, examples, size))
    # Behind the barrier it stays a division, so that 750 of 1,000 is exactly 0.75.
    count = lax.optimization_barrier(jnp.float32(examples))
    return jax.tree.map(lambda total: total.sum() / count, batches)


def _rates(activity: Activity) -> dict[str, jax.Array]:
    layers = {f"firing_rate_{name}": layer.rate for name, layer in activity.firing.items()}
    return {"firing_rate": activity.network_rate(), **layers} if layers else {}


def _work(
    activity: Activity, twin: Operations | None, evaluation: Evaluation
) -> dict[str, jax.Array]:
    operations = activity.operations()
    counts = {"inference_j": operations}
    columns = {"macs": jnp.asarray(operations.macs), "acs": jnp.asarray(operations.acs)}
    if twin is not None:
        counts["ann_inference_j"] = twin
        counts["by_weights_inference_j"] = activity.operations_by_weights()
        counts["by_weights_ann_inference_j"] = activity.ann_operations_by_weights()
    prices = evaluation.mac_j, evaluation.ac_j
    return columns | {name: count.energy_j(*prices) for name, count in counts.items()}
