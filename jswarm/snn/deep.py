"""Deep convolutional networks: VGG, and the spike-element-wise ResNet."""

from collections.abc import Iterator

import flax.linen as nn
import jax
import jax.numpy as jnp

from jswarm.core.component import component
from jswarm.core.errors import InputError
from jswarm.core.fields import Widths, field
from jswarm.snn.activity import COLLECTION
from jswarm.snn.dynamics import average_pool
from jswarm.snn.layers import BatchNorm, Conv, Dense, Dropout, GroupNorm, Neurons, flatten
from jswarm.snn.networks import MAX_LAYERS, TAKES_SPIKES, Network, require_images
from jswarm.snn.neurons import NEURONS, Lif, Neuron
from jswarm.snn.poisson import PoissonInput


@component
class _Deep(Network):
    """What both have: stages of 3x3 convolutions, each with a norm and neurons after it."""

    channels: Widths = field((64, 128, 256), "Width of each stage", low=1, high=4096)
    depths: Widths = field((2, 2, 3), "Convolutions in each stage", low=1, high=MAX_LAYERS)
    downsample: str = field(
        "pool", "A 2x2 average pool, or a stride of 2, halves the image", options=("pool", "stride")
    )
    norm: str = field(
        "batch",
        "BatchNorm over all steps; one for each step, with no bias (BNTT); or GroupNorm",
        options=("batch", "per_step", "group"),
    )
    encoding: str = field(
        "direct",
        "A still image is a steady current, or random spikes",
        options=("direct", "poisson"),
    )
    steps: int = field(4, "Time steps for which an image is shown", low=1, high=10000)
    recompute: bool = field(
        False, "Keep only each convolution's input, and run it again for its gradient"
    )
    neuron: Neuron = field(Lif(), "The neuron model", choices=NEURONS)
    takes_spikes: bool = field(False, TAKES_SPIKES)

    def validate(self) -> None:
        if not 0 < len(self.channels) == len(self.depths):
            raise InputError(
                f"depths must have a number for each of the {len(self.channels)} stages in "
                f"channels, and at least one; got {self.depths}."
            )
        if sum(self.depths) > MAX_LAYERS:
            raise InputError(f"depths may add up to at most {MAX_LAYERS}; got {sum(self.depths)}.")

    def encode(self, x: jax.Array, train: bool) -> tuple[jax.Array, bool]:
        """The first layer's input, and whether that is spikes."""
        if self.encoding == "poisson" and len(x) == 1 and self.neuron.spiking:
            return PoissonInput(self.steps)(x, train), True
        return x, self.takes_spikes

    def normalize(self, x: jax.Array, mask: jax.Array, train: bool, name: str) -> jax.Array:
        if self.norm == "group":
            return GroupNorm(name=name)(x)
        if self.norm == "batch":
            return BatchNorm(name=name)(x, mask, train)
        steps = len(x) if len(x) > 1 else self.steps
        return BatchNorm(steps=steps, name=name)(x, mask, train, hold=self.neuron.spiking)


class _Unit(nn.Module):
    """A convolution, a norm and neurons."""

    network: _Deep
    features: int
    takes_spikes: bool
    stride: int = 1
    size: int = 3
    pool: bool = False

    @nn.compact
    def __call__(self, x: jax.Array, mask: jax.Array, train: bool) -> jax.Array:
        network = self.network

        def run(unit: _Unit, x: jax.Array, mask: jax.Array) -> jax.Array:
            x = Conv(unit.features, unit.takes_spikes, unit.size, unit.stride, name="conv")(x)
            x = network.normalize(x, mask, train, "norm")
            return Neurons(network.neuron, network.steps, unit.pool, name="neurons")(x)

        # Reports hold counts that must stay constants, and need no gradient.
        recomputes = network.recompute and not self.is_mutable_collection(COLLECTION)
        return (nn.remat(run) if recomputes else run)(self, x, mask)


@component
class Vgg(_Deep):
    """A spiking VGG. The defaults are VGG9's layers (Venkatesha et al. 2021, arXiv:2106.06579).

    Each stage's last convolution halves the image. Dense layers follow, each with a norm and
    neurons, and then a linear readout.
    """

    hidden: Widths = field((1024,), "Width of each hidden dense layer", low=1, high=65536)
    dropout: float | None = field(
        None, "Share of each dense layer's inputs dropped", low=0, below=1
    )

    def forward(self, x: jax.Array, classes: int, mask: jax.Array, train: bool) -> jax.Array:
        require_images(x, "vgg", halvings=len(self.channels))
        (x, spikes), spiking = self.encode(x, train), self.neuron.spiking
        for i, (width, _, last) in enumerate(_layers(self.channels, self.depths), 1):
            pool, stride = last and self.downsample == "pool", last and self.downsample == "stride"
            unit = _Unit(self, width, spikes, 1 + stride, pool=pool, name=f"layer{i}")
            x, spikes = unit(x, mask, train), spiking
        x = flatten(x)
        for i, width in enumerate((*self.hidden, classes), 1):
            if self.dropout is not None:
                x = Dropout(self.dropout)(x, train)
            x = Dense(width, spiking, name=f"dense{i}")(x)
            if i <= len(self.hidden):
                x = self.normalize(x, mask, train, f"norm{i}")
                x = Neurons(self.neuron, self.steps, name=f"layer{sum(self.depths) + i}")(x)
        return x


class _SewBlock(nn.Module):
    """Two units, whose spikes are added to the input's."""

    network: _Deep
    features: int
    stride: int

    @nn.compact
    def __call__(self, x: jax.Array, mask: jax.Array, train: bool) -> jax.Array:
        settings = self.network, self.features, self.network.neuron.spiking
        y = _Unit(*settings, self.stride, name="first")(x, mask, train)
        y = _Unit(*settings, name="second")(y, mask, train)
        if y.shape[1:] != x.shape[1:]:
            x = _Unit(*settings, self.stride, size=1, name="shortcut")(x, mask, train)
        return x + y


@component
class ResNet(_Deep):
    """The spike-element-wise ResNet (Fang et al. 2021, arXiv:2102.04159), by default ResNet-18.

    After one convolution, each block adds the spikes of two more to its input, which is SEW's ADD.
    Each stage but the first begins by halving the image. A linear layer reads the last stage's mean
    over the image. The stem is that for small images, with no stride or pool.
    """

    channels: Widths = field((64, 128, 256, 512), "Width of each stage", low=1, high=4096)
    depths: Widths = field((2, 2, 2, 2), "Residual blocks in each stage", low=1, high=MAX_LAYERS)
    downsample: str = field(
        "stride",
        "A 2x2 average pool, or a stride of 2, halves the image",
        options=("pool", "stride"),
    )

    def forward(self, x: jax.Array, classes: int, mask: jax.Array, train: bool) -> jax.Array:
        require_images(x, "resnet", halvings=len(self.channels) - 1)
        x, spikes = self.encode(x, train)
        x = _Unit(self, self.channels[0], spikes, name="stem")(x, mask, train)
        for i, (width, first, _) in enumerate(_layers(self.channels, self.depths), 1):
            halves = first and i > 1
            if halves and self.downsample == "pool":
                x = average_pool(x)
            stride = 1 + (halves and self.downsample == "stride")
            x = _SewBlock(self, width, stride, name=f"block{i}")(x, mask, train)
        return Dense(classes, bias=True, name="dense1")(jnp.mean(x, (1, 2)))


def _layers(channels: Widths, depths: Widths) -> Iterator[tuple[int, bool, bool]]:
    """Each layer's width, and whether it is its stage's first, and its last."""
    for width, depth in zip(channels, depths, strict=True):
        yield from ((width, i == 0, i == depth - 1) for i in range(depth))
