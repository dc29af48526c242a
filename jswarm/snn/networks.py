"""Networks. With the neuron `Relu`, each is its own ANN twin."""

from typing import Any, ClassVar, Protocol

import flax.linen as nn
import jax
import jax.numpy as jnp

from jswarm.core.component import component, replace
from jswarm.core.errors import InputError
from jswarm.core.fields import Widths, field, fields_of
from jswarm.snn.activity import COLLECTION, Activity, Operations
from jswarm.snn.layers import (
    BatchNorm,
    Conv,
    Dense,
    Dropout,
    GroupNorm,
    Neurons,
    Recurrent,
    count_flax_layers,
    flatten,
)
from jswarm.snn.neurons import NEURONS, Lif, Neuron, Relu

Variables = dict[str, Any]
"""A model as Flax holds it: `params`, and `batch_stats` if there are any."""

MAX_LAYERS = 64
TAKES_SPIKES = "Whole-number inputs are counts of spikes. Wherever the data can tell, it decides"


class Network(Protocol):
    """An architecture, whose settings are its fields.

    Write `forward`. `Classifier` makes a Flax module of it. Build it of `Dense`, `Conv`, `Neurons`
    and `Recurrent`, which report firing rates and operations.
    """

    divisible: ClassVar[bool] = False
    """True if it neither mixes examples nor draws at random, so a batch may go through in parts."""

    def forward(self, x: jax.Array, classes: int, mask: jax.Array, train: bool) -> jax.Array:
        """Maps `[T, ..., B, C]` to `[T', B, classes]`, making Flax layers as it goes.

        `mask[B]` is False for rows that only pad the batch.
        """


@component
class ConvNet(Network):
    """The network of Shang et al., at any width and image size.

    Each convolution is followed by a norm, neurons and a 2x2 average pool; each dense layer
    has dropout before it and neurons after. The outputs vote for the classes in equal groups.
    """

    channels: Widths = field((32, 32), "Width of each 3x3 convolution", low=1, high=4096)
    hidden: Widths = field((512,), "Width of each hidden dense layer", low=1, high=65536)
    norm: str = field("batch", "BatchNorm or GroupNorm", options=("batch", "group"))
    votes: int = field(10, "Output neurons for each class", low=1, high=1000)
    dropout: float = field(0.5, "Share of each dense layer's inputs dropped", low=0, below=1)
    steps: int = field(6, "Time steps for which an image is shown", low=1, high=10000)
    neuron: Neuron = field(Lif(), "The neuron model", choices=NEURONS)
    takes_spikes: bool = field(False, TAKES_SPIKES)

    def validate(self) -> None:
        _check_depth(self.hidden)

    def forward(self, x: jax.Array, classes: int, mask: jax.Array, train: bool) -> jax.Array:
        require_images(x, "conv", halvings=len(self.channels))
        spikes = self.takes_spikes
        for i, width in enumerate(self.channels, 1):
            x = Conv(width, spikes, name=f"conv{i}")(x)
            if self.norm == "batch":
                x = BatchNorm(name=f"norm{i}")(x, mask, train)
            else:
                x = GroupNorm(name=f"norm{i}")(x)
            x = Neurons(self.neuron, self.steps, pool=True, name=f"layer{i}")(x)
            spikes = self.neuron.spiking
        x = flatten(x)
        for i, width in enumerate((*self.hidden, classes * self.votes), 1):
            x = Dense(width, spikes, name=f"dense{i}")(Dropout(self.dropout)(x, train))
            spikes = self.neuron.spiking
            if spikes or i <= len(self.hidden):
                x = Neurons(self.neuron, self.steps, name=f"layer{len(self.channels) + i}")(x)
        return x.reshape(*x.shape[:2], classes, self.votes).mean(-1)


@component
class Mlp(Network):
    """Dense layers with biases, each followed by neurons.

    A still input is the same current at each of `steps`. A time series has one step for every
    `frames_per_step` frames.
    """

    hidden: Widths = field((200, 200), "Width of each hidden layer", low=1, high=65536)
    steps: int = field(6, "Time steps for which a still input is shown", low=1, high=10000)
    frames_per_step: int = field(1, "Frames of a time series summed into a step", low=1, high=10000)
    context: int = field(1, "Steps of it that the first layer sees at once", low=1, high=1000)
    takes_spikes: bool = field(False, TAKES_SPIKES)
    readout: str = field(
        "spikes",
        "Whether the last layer fires. A centred one is linear, and blind to its inputs' mean",
        options=("spikes", "linear", "centred"),
    )
    gain: float = field(1.0, "Scales the initial weights", above=0, high=1000)
    neuron: Neuron = field(Lif(), "The neuron model", choices=NEURONS)

    divisible: ClassVar[bool] = True

    def __init_subclass__(cls) -> None:
        cls.divisible = vars(cls).get("divisible", False)  # A subclass may add dropout or a norm.

    def validate(self) -> None:
        _check_depth(self.hidden)

    def forward(self, x: jax.Array, classes: int, mask: jax.Array, train: bool) -> jax.Array:
        x, spiking = flatten(x), self.neuron.spiking
        if len(x) > 1 and self.frames_per_step > 1:
            x = jnp.pad(x, [(0, -len(x) % self.frames_per_step), (0, 0), (0, 0)])
            x = x.reshape(-1, self.frames_per_step, *x.shape[1:]).sum(1)
        if len(x) > 1 and self.context > 1:
            delayed = (jnp.pad(x, [(i, 0), (0, 0), (0, 0)])[: len(x)] for i in range(self.context))
            x = jnp.concatenate(list(delayed), -1)
        for i, width in enumerate((*self.hidden, classes), 1):
            spikes = spiking if i > 1 else self.takes_spikes
            # What all examples share would use up most of a clipped gradient's norm.
            centred = i > len(self.hidden) and self.readout == "centred"
            x = Dense(width, spikes, not centred, self.gain, centred, name=f"dense{i}")(x)
            if i <= len(self.hidden):
                x = self.hidden_layer(f"layer{i}")(x)
            elif spiking and self.readout == "spikes":
                x = Neurons(self.neuron, self.steps, name=f"layer{i}")(x)
        return x

    def hidden_layer(self, name: str) -> nn.Module:
        """The neurons after a hidden dense layer."""
        return Neurons(self.neuron, self.steps, name=name)


@component
class RecurrentNet(Mlp):
    """`mlp`, whose hidden layers also take their own last spikes, with a linear readout.

    A hidden layer's current at step t is W x_t + b + V s_(t-1), as in the recurrent baseline of the
    Heidelberg data sets (Cramer et al. 2020, arXiv:1910.07407).
    """

    hidden: Widths = field((128,), "Width of each recurrent layer", low=1, high=65536)
    readout: str = field(
        "linear",
        "Whether the last layer fires. A centred one is linear, and blind to its inputs' mean",
        options=("spikes", "linear", "centred"),
    )

    divisible: ClassVar[bool] = True

    def hidden_layer(self, name: str) -> nn.Module:
        return Recurrent(self.neuron, self.steps, name=name)


def require_images(x: jax.Array, network: str, halvings: int) -> None:
    """Refuses an input that is not images, or that can't be halved so often."""
    if x.ndim != 5:
        raise InputError(f"network {network} needs images. For other data, set network.name=mlp.")
    if min(x.shape[1:3]) < 2**halvings:
        raise InputError(
            f"network.channels halves the images {halvings} times, which needs at least "
            f"{2**halvings} pixels a side; the data's size is {x.shape[1:-2]}."
        )


def _check_depth(hidden: Widths) -> None:
    if len(hidden) > MAX_LAYERS:
        raise InputError(f"hidden may list at most {MAX_LAYERS} layers; got {len(hidden):,}.")


def for_input(network: Network, spikes: bool | None) -> Network:
    """The network, told whether its input is spikes, if that is known and it has a field for it."""
    if spikes is None or "takes_spikes" not in fields_of(type(network)):  # type: ignore[arg-type]
        return network
    same = vars(network)["takes_spikes"] == spikes
    return network if same else replace(network, {"takes_spikes": spikes})


def ann_twin(network: Network) -> Network | None:
    """The network with `Relu` in each field that holds a neuron; None if no field does."""
    neurons = [name for name, value in vars(network).items() if Neuron in type(value).__mro__]
    return replace(network, dict.fromkeys(neurons, Relu())) if neurons else None


class Classifier(nn.Module):
    """A network as a Flax module, from a batch to outputs `[T, B, classes]`.

    A batch holds images `[B, H, W, C]`, vectors `[B, F]`, time series `[B, T, F]` or frames
    `[B, T, H, W, C]`. A spiking network's outputs are spikes, or a linear readout's currents. An
    ANN twin's are the logits of one pass.

    >>> model = Classifier(Mlp(hidden=(8,), steps=4), classes=3)
    >>> batch = jnp.ones((2, 5))
    >>> model.apply(model.init(jax.random.key(0), batch), batch).shape
    (4, 2, 3)
    """

    network: Network
    classes: int

    @nn.compact
    def __call__(
        self, inputs: jax.Array, mask: jax.Array | None = None, train: bool = False
    ) -> jax.Array:
        x = jnp.moveaxis(inputs if inputs.ndim in (3, 5) else inputs[:, None], 0, -2)
        mask = jnp.ones(len(inputs), bool) if mask is None else mask
        return self.network.forward(x, self.classes, mask, train)

    @nn.nowrap
    def observe(self, variables: Variables, inputs: jax.Array) -> tuple[jax.Array, Activity]:
        """The outputs at inference, and what each layer did."""
        with count_flax_layers(len(inputs)):
            outputs, reports = self.apply(variables, inputs, mutable=COLLECTION)
        return outputs, Activity.gather(reports.get(COLLECTION, {}))

    @nn.nowrap
    def ann_operations(self, variables: Variables, inputs: jax.Array) -> Operations:
        """The work of an inference in the ANN twin, as the twin itself counts it.

        That depends on no weight, so under `jit` the twin is never run.
        """
        if (twin := ann_twin(self.network)) is not None:
            activity = Classifier(twin, self.classes).observe(variables, inputs)[1]
            if not activity.firing:
                return activity.operations()
        return self.observe(variables, inputs)[1].ann_operations()


def predict(outputs: jax.Array) -> jax.Array:
    """The class with the largest total over time, `[B]`. A tie goes to the lowest.

    `outputs` is `[T, B, classes]`.
    """
    return outputs.sum(0).argmax(-1)
