"""An experiment: one pytree that holds every component of a simulation."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jswarm.core.component import component
from jswarm.core.errors import InputError
from jswarm.core.fields import PerUav, field, fields_of
from jswarm.core.streams import stream
from jswarm.core.trees import PyTree, count_bytes, repeat
from jswarm.data import Data
from jswarm.federated.aggregation import AGGREGATIONS
from jswarm.federated.aggregation.base import Aggregation, FedAvg
from jswarm.federated.aggregation.server import SERVERS, Adopt, OwnServer, Server
from jswarm.federated.client.compression import COMPRESSIONS, Compression, Uncompressed
from jswarm.federated.client.faults import FAULTS, Faults, NoFaults
from jswarm.federated.client.personalization import (
    PERSONALIZATIONS,
    Path,
    Personalization,
    SharedModel,
    split_layers,
)
from jswarm.federated.client.reports import Probe
from jswarm.federated.client.training import Training
from jswarm.federated.dp_fedavg import DpFedAvg
from jswarm.federated.evaluation import Evaluation
from jswarm.federated.selection import SELECTIONS, All, Selection
from jswarm.federated.topology import TOPOLOGIES, Star, Topology
from jswarm.privacy import NoPrivacy, Privacy
from jswarm.privacy.mechanisms import MECHANISMS
from jswarm.simulation.compatibility import check_compatible
from jswarm.simulation.pending import ClientState
from jswarm.simulation.start import Start
from jswarm.snn import NETWORKS, FlaxNetwork
from jswarm.snn.losses import LOSSES, Loss, RateMse
from jswarm.snn.networks import Classifier, ConvNet, Network, Variables, for_input
from jswarm.snn.structure import Layers, list_layers
from jswarm.swarm.election import ELECTIONS, Bayes, Election
from jswarm.swarm.energy.airframe import Airframe
from jswarm.swarm.energy.battery import BATTERIES, Battery, Unlimited
from jswarm.swarm.energy.processor import PROCESSORS, Processor
from jswarm.swarm.ground import Ground
from jswarm.swarm.mobility import MOBILITIES
from jswarm.swarm.mobility.base import Mobility, RandomHeading
from jswarm.swarm.radio import RADIOS
from jswarm.swarm.radio.bandwidth import Dedicated, Radio
from jswarm.swarm.radio.channel import CHANNELS, Channel, LogDistance
from jswarm.swarm.radio.fading import FADINGS, Fading, NoFading
from jswarm.swarm.radio.interference import INTERFERENCES, Interference, NoInterference
from jswarm.swarm.timing import TIMINGS, Buffered, Deadline, Synchronous, Timing


@component
class Experiment:
    """Everything about a simulation but its data and its seed. The defaults are Shang et al.'s.

    Each field is a component, which a config names by the same key. It is a pytree: float fields
    are traced, so they can be changed with `replace`, swept under `vmap` and differentiated,
    without compiling again.
    """

    uavs: int = field(20, "Size of the swarm", low=1, high=100_000)
    planned_rounds: int | None = field(
        None,
        "The horizon of privacy's noise and of schedules; rounds at the first start unless set",
        low=1,
        high=10**6,
    )
    precision: str = field(
        "float32",
        "Of matrix products; weights and activations stay in float32",
        options=("float32", "tensorfloat32", "bfloat16"),
    )
    network: Network = field(
        ConvNet(), "The model that is learnt", choices=NETWORKS, adapt=FlaxNetwork.adapt
    )
    start: Start = Start()
    loss: Loss = field(RateMse(), "What training minimises", choices=LOSSES)
    training: Training = Training()
    privacy: Privacy = field(
        NoPrivacy(), "What protects the data", choices=MECHANISMS | {"dp_fedavg": DpFedAvg}
    )
    rates: Probe = Probe()
    selection: Selection = field(All(), "Who trains", choices=SELECTIONS)
    election: Election = field(Bayes(), "Who leads", choices=ELECTIONS)
    deadline: Deadline = Deadline()
    faults: Faults = field(NoFaults(), "What goes wrong with updates", choices=FAULTS)
    compression: Compression = field(Uncompressed(), "What is uploaded", choices=COMPRESSIONS)
    aggregation: Aggregation = field(FedAvg(), "How models are merged", choices=AGGREGATIONS)
    server: Server = field(
        Adopt(), "The leader's optimiser", choices=SERVERS, adapt=OwnServer.adapt
    )
    evaluation: Evaluation = Evaluation()
    mobility: Mobility = field(RandomHeading(), "How the UAVs move", choices=MOBILITIES)
    channel: Channel = field(LogDistance(), "What a link loses", choices=CHANNELS)
    fading: Fading = field(NoFading(), "How a link varies within a round", choices=FADINGS)
    radio: Radio = field(Dedicated(), "How the spectrum is divided", choices=RADIOS)
    processor: Processor = field(Processor(), "What computing costs", choices=PROCESSORS)
    airframe: Airframe = Airframe()
    battery: Battery = field(Unlimited(), "What the UAVs run on", choices=BATTERIES)
    topology: Topology = field(Star(), "Who sends to whom", choices=TOPOLOGIES)
    timing: Timing = field(Synchronous(), "When a round closes", choices=TIMINGS)
    ground: Ground = Ground()
    interference: Interference = field(
        NoInterference(), "What is heard from outside the swarm", choices=INTERFERENCES
    )
    personalization: Personalization = field(
        SharedModel(), "What each client keeps to itself", choices=PERSONALIZATIONS
    )

    def validate(self) -> None:
        for name, part in vars(self).items():
            if dataclasses.is_dataclass(part):
                self._check_against_swarm(name, part)
        check_compatible(self)

    def _check_against_swarm(self, name: str, part: Any) -> None:
        count, key, noun = self.uavs, "uavs", "UAVs"
        if name == "ground" or (name in ("selection", "faults") and self.ground.devices):
            count, key, noun = self.ground.devices, "ground.devices", "ground devices"
        try:
            getattr(part, "validate_swarm", lambda uavs: None)(count)
        except InputError as error:
            raise InputError(f"{name}.{error}") from None
        # A round gives these two a value for each ground device as well.
        lengths = {count, self.participants} if name in ("radio", "processor") else {count}
        for item in fields_of(type(part)).values():  # type: ignore[arg-type]
            value = getattr(part, item.name)
            if item.up_to_uavs and (value or 0) > count:
                raise InputError(f"{name}.{item.name} must be at most {key}, {count}; got {value}.")
            if item.kind == PerUav and np.ndim(value) and len(value) not in lengths:
                raise InputError(
                    f"{name}.{item.name} has {len(value)} values for {count} {noun}; "
                    "give one value, or one for each."
                )

    @property
    def participants(self) -> int:
        """K: the UAVs, and then any ground devices. Each has a row in the data and the tables."""
        return self.uavs + self.ground.devices

    @property
    def buffer(self) -> Buffered | None:
        """The timing, if it is asynchronous."""
        return self.timing if isinstance(self.timing, Buffered) else None

    @property
    def keeps_changes(self) -> bool:
        """Whether an update is stored as a change from the model that it began from."""
        if self.buffer:
            return self.buffer.form == "changes"
        return self.aggregation.reads_changes or self.topology.sends_models or not self.max_age

    @property
    def private(self) -> bool:
        """Whether the run claims an epsilon."""
        return self.privacy.protects

    @property
    def max_age(self) -> int:
        """Further rounds in which a late update may count."""
        return self.timing.max_age(self.deadline)

    @property
    def reads(self) -> frozenset[str]:
        """What the rules use of the clients' data: `class_counts`, `loss`, `rates` or `poll`."""
        reads = self.selection.reads | self.aggregation.reads
        return reads | {"loss"} if "rms_loss" in reads else reads

    def faulty(self, key: jax.Array) -> jax.Array | None:
        """Which clients are faulty in the run with that key, `[K]`; or None."""
        faulty = self.faults.faulty(stream(key, "faults"), self.ground.devices or self.uavs)
        if faulty is None or not self.ground.devices:
            return faulty
        return self.ground.append(jnp.zeros(self.uavs, bool), faulty)

    def classifier(self, data: Data) -> Classifier:
        """The network as a Flax module, with as many outputs as the data has classes."""
        return Classifier(for_input(self.network, data.dataset.spikes), data.dataset.classes)

    def init_model(self, key: jax.Array, data: Data) -> Variables:
        """The network's initial weights."""
        return self.start.apply(dict(self.classifier(data).init(key, data.dataset.blank_batch())))

    def init_memory(self, model: Variables, data: Data) -> ClientState:
        """One UAV's, before its first round."""
        shared, local = split_layers(model, self.local_layers(data))
        errors = None if self.topology.sends_models else self.compression.init(shared["params"])
        personal = model if self.personalization.second_model else local or None
        return ClientState(self.training.rule.init(model["params"]), errors, personal)

    def local_layers(self, data: Data) -> frozenset[Path]:
        """Those that never leave a client."""
        if type(self.personalization).local_layers is Personalization.local_layers:
            return frozenset()
        layers = self.personalization.local_layers(_layers.eval_shape(self, data))
        return frozenset(layer.path for layer in layers)

    def init_topology(self, model: Variables | None) -> PyTree:
        """The topology's state before the first round."""
        if type(self.compression) is Uncompressed:
            return self.topology.init(model, self.participants)
        return self.topology.init_compressed(model, self.participants)

    def model_shapes(self, data: Data) -> Variables:
        return _initial_model.eval_shape(self, data)

    def shared_shapes(self, data: Data) -> Variables:
        """Those of the layers that are sent."""
        return split_layers(self.model_shapes(data), self.local_layers(data))[0]

    def model_bits(self, data: Data) -> int:
        """The size of a model on the air: its parameters and its running statistics."""
        return 8 * count_bytes(self.shared_shapes(data))

    def pooled_bits(self, data: Data) -> int:
        """The size of whatever the local rule pools from the UAVs' memories."""
        rule, size = self.training.rule, jnp.asarray(data.partition.size)
        memory = jax.eval_shape(rule.init, self.model_shapes(data)["params"])
        pooled = jax.eval_shape(lambda own: rule.pool(repeat(own, self.participants), size), memory)
        return 8 * count_bytes(pooled)

    def broadcast_bits(self, data: Data) -> int:
        return self.model_bits(data) + self.pooled_bits(data)

    def layer_names(self, data: Data) -> list[str]:
        """The network's spiking layers."""
        return list(_layer_rates.eval_shape(self, data))


# These are jitted so that their shapes are traced once, however often they are asked for.
@jax.jit
def _initial_model(experiment: Experiment, data: Data) -> Variables:
    return experiment.init_model(jax.random.key(0), data)


@jax.jit
def _layers(experiment: Experiment, data: Data) -> Layers:
    return list_layers(experiment.classifier(data), data.dataset.blank_batch())


@jax.jit
def _layer_rates(experiment: Experiment, data: Data) -> dict[str, jax.Array]:
    model, batch = _initial_model(experiment, data), data.dataset.blank_batch()
    _, activity = experiment.classifier(data).observe(model, batch)
    return {name: layer.rate for name, layer in activity.firing.items()}
