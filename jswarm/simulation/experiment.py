"""An experiment: one pytree that holds every component of a simulation."""

from typing import Any

import jax
import numpy as np

from jswarm.core.component import component
from jswarm.core.errors import InputError
from jswarm.core.fields import PerUav, field, fields_of
from jswarm.core.trees import count_bytes
from jswarm.data import Data
from jswarm.federated.aggregation import AGGREGATIONS, Aggregation, FedAvg
from jswarm.federated.evaluation import Evaluation
from jswarm.federated.selection import SELECTIONS, All, Selection
from jswarm.federated.training import Training
from jswarm.snn.losses import LOSSES, Loss, RateMse
from jswarm.snn.networks import NETWORKS, Classifier, ConvNet, Network, Variables
from jswarm.swarm.battery import BATTERIES, Battery, Unlimited
from jswarm.swarm.channel import CHANNELS, Channel, LogDistance
from jswarm.swarm.election import ELECTIONS, Bayes, Election, FixedLeader
from jswarm.swarm.mobility import MOBILITIES, Mobility, RandomHeading
from jswarm.swarm.power import Airframe, Processor
from jswarm.swarm.radio import Radio


@component
class Experiment:
    """Everything about a simulation but its data and its seed. The defaults are Shang et al.'s."""

    uavs: int = field(20, "Size of the swarm", low=1, high=100_000)
    precision: str = field(
        "float32",
        "Of matrix products; accelerators are faster below float32",
        options=("float32", "tensorfloat32", "bfloat16"),
    )
    network: Network = field(ConvNet(), "The model that is learnt", choices=NETWORKS)
    loss: Loss = field(RateMse(), "What training minimises", choices=LOSSES)
    training: Training = Training()
    selection: Selection = field(All(), "Who trains", choices=SELECTIONS)
    election: Election = field(Bayes(), "Who leads", choices=ELECTIONS)
    aggregation: Aggregation = field(FedAvg(), "How models are merged", choices=AGGREGATIONS)
    evaluation: Evaluation = Evaluation()
    mobility: Mobility = field(RandomHeading(), "How the UAVs move", choices=MOBILITIES)
    channel: Channel = field(LogDistance(), "How signals fade", choices=CHANNELS)
    radio: Radio = Radio()
    processor: Processor = Processor()
    airframe: Airframe = Airframe()
    battery: Battery = field(Unlimited(), "What the UAVs run on", choices=BATTERIES)

    def validate(self) -> None:
        if isinstance(self.election, FixedLeader) and self.election.uav >= self.uavs:
            raise InputError(f"election.uav must be below uavs, which is {self.uavs}.")
        for name, part in vars(self).items():
            if name not in ("uavs", "precision"):
                self._check_lengths(name, part)

    def _check_lengths(self, name: str, part: Any) -> None:
        for item in fields_of(type(part)).values():  # type: ignore[arg-type]
            value = getattr(part, item.name)
            if item.kind == PerUav and np.ndim(value) and len(value) != self.uavs:
                raise InputError(
                    f"{name}.{item.name} has {len(value)} values for {self.uavs} UAVs; "
                    "give one value, or one for each."
                )

    def classifier(self, data: Data) -> Classifier:
        """The network as a Flax module, with as many outputs as the data has classes."""
        return Classifier(self.network, data.dataset.classes)

    def init_model(self, key: jax.Array, data: Data) -> Variables:
        """The network's initial weights."""
        return dict(self.classifier(data).init(key, data.dataset.blank_batch()))

    def model_bits(self, data: Data) -> int:
        """The size of a model on the air: its parameters and its running statistics."""
        return 8 * count_bytes(_initial_model.eval_shape(self, data))


# Jitted so that its shapes are traced once, however often they are asked for.
_initial_model = jax.jit(lambda experiment, data: experiment.init_model(jax.random.key(0), data))
