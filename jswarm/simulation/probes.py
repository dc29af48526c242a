"""Runs a model on a fixed sample of examples, for a poll or for firing rates."""

import jax
import jax.numpy as jnp

from jswarm.core import trees
from jswarm.core.sharding import across_devices
from jswarm.core.streams import stream
from jswarm.data import Data
from jswarm.federated import Cohort, FiringRates, measure
from jswarm.federated.client.personalization import with_layers
from jswarm.federated.client.shuffle import shuffled
from jswarm.simulation.experiment import Experiment
from jswarm.simulation.state import State
from jswarm.snn import Variables


def probe(
    experiment: Experiment,
    data: Data,
    key: jax.Array,
    public: bool,
    model: Variables,
    uav: jax.Array | int,
) -> tuple[jax.Array, FiringRates]:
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


def poll(experiment: Experiment, data: Data, state: State, polled: Cohort) -> jax.Array:
    """The loss of each polled UAV's model on its own data, and NaN for the rest, `[K]`."""

    def loss_of(uav: jax.Array) -> jax.Array:
        model = experiment.topology.model_of(state.topology, state.model, uav)  # type: ignore[arg-type]
        if experiment.local_layers(data):
            model = with_layers(model, trees.index(state.memory.personal, uav))
        return probe(experiment, data, state.key, False, model, uav)[0]

    with jax.default_matmul_precision(experiment.precision):
        losses = across_devices(lambda uavs: jax.lax.map(loss_of, uavs), polled.uavs)
    return polled.spread(losses, experiment.participants, jnp.nan)
