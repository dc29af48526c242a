"""Flax layers that report their own firing rates and operations.

Activations are `[T, ..., B, C]`: time first, then any image axes, the batch and the channels. A
signal that is constant in time has T = 1, so the layers before the first neurons run only once.
"""

import itertools
import math
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jswarm.snn.activity import COLLECTION, Firing, Synapses, example_rates
from jswarm.snn.dynamics import fire, simulate
from jswarm.snn.neurons import Neuron
from jswarm.snn.products import dense_product, spike_product
from jswarm.snn.recurrence import fire_recurrently


def _uniform(fan_in: int, gain: float = 1.0) -> Callable[..., jax.Array]:
    """PyTorch's default for weights and biases, with which the papers' networks were trained."""
    bound = gain * fan_in**-0.5
    return lambda key, shape: jax.random.uniform(key, shape, jnp.float32, -bound, bound)


def _own_neuron(layer: Neurons | Recurrent, channels: int) -> Neuron:
    def parameter(name: str, first: jax.Array | float, last: float | None = None) -> jax.Array:
        if last is None:
            return layer.param(name, lambda key: jnp.float32(first))
        return layer.param(name, jax.random.uniform, (channels,), jnp.float32, first, last)

    return layer.neuron.in_layer(parameter)


def _reporting(layer: nn.Module) -> bool:
    return layer.is_mutable_collection(COLLECTION) and not layer.is_initializing()


def _report_synapses(layer: nn.Module, x: jax.Array, kernel: jax.Array, spikes: bool) -> None:
    if _reporting(layer):
        connections = kernel.size * math.prod(x.shape[1:-2])
        rate = example_rates(jnp.abs(x)) if spikes else None
        layer.sow(COLLECTION, "report", Synapses(kernel.size, connections, len(x), rate))


class Dense(nn.Module):
    """A fully connected layer. If it `takes_spikes`, its work is counted in accumulates.

    It maps `[T, B, C]` to `[T, B, D]` in one product over all steps.
    """

    features: int
    takes_spikes: bool = False
    bias: bool = False
    gain: float = 1.0  # scales the initial weights
    centred: bool = False  # each output's weights add up to zero

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        fan_in = x.shape[-1]
        kernel = self.param("kernel", _uniform(fan_in, self.gain), (fan_in, self.features))
        kernel = kernel - kernel.mean(0) if self.centred else kernel
        _report_synapses(self, x, kernel, self.takes_spikes)
        y = (spike_product if self.takes_spikes else dense_product)(x, kernel)
        return y + self.param("bias", _uniform(fan_in), (self.features,)) if self.bias else y


class Conv(nn.Module):
    """A convolution of odd `size` with no bias, which keeps the image's height and width.

    It maps `[T, H, W, B, C]` to `[T, H, W, B, D]`, and reports its operations. With a `stride`, it
    gives every so many pixels of that, from the first.
    """

    features: int
    takes_spikes: bool = False
    size: int = 3
    stride: int = 1

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        shape = (self.size, self.size, x.shape[-1], self.features)
        kernel = self.param("kernel", _uniform(math.prod(shape[:-1])), shape)
        if self.stride > 1 or self.size == 1:
            x, kernel = _patches(x, self.size, self.stride), kernel.reshape(-1, self.features)
        _report_synapses(self, x, kernel, self.takes_spikes)
        return (spike_product if self.takes_spikes else dense_product)(x, kernel)


def _patches(x: jax.Array, size: int, stride: int) -> jax.Array:
    """Each window's values as channels, so that a strided convolution is a matrix product."""
    (height, width), margin = x.shape[1:3], (size // 2, size // 2)
    padded = jnp.pad(x, [(0, 0), margin, margin, (0, 0), (0, 0)])
    corners = itertools.product(range(size), repeat=2)
    windows = [padded[:, i : i + height : stride, j : j + width : stride] for i, j in corners]
    return jnp.concatenate(windows, -1)


class BatchNorm(nn.Module):
    """Normalises each channel over time, space and the examples that `mask` keeps.

    The running statistics follow PyTorch's rule, with an unbiased variance. With `steps`, each time
    step has statistics and a scale of its own, and there is no bias: that is BNTT (Kim and Panda
    2021, arXiv:2010.01729). A still input is then held for those steps, if `hold`.
    """

    momentum: float = 0.1
    epsilon: float = 1e-5
    steps: int | None = None

    @nn.compact
    def __call__(self, x: jax.Array, mask: jax.Array, train: bool, hold: bool = True) -> jax.Array:
        size = x.shape[-1] * (self.steps or 1)
        scale = self.param("scale", nn.initializers.ones, (size,), jnp.float32)
        bias = 0 if self.steps else self.param("bias", nn.initializers.zeros, (size,), jnp.float32)
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, size, jnp.float32)
        running_var = self.variable("batch_stats", "var", jnp.ones, size, jnp.float32)
        mean, var = running_mean.value, running_var.value
        if train:
            axes = range(bool(self.steps), x.ndim - 2)
            count = jnp.maximum(mask.sum(dtype=x.dtype) * math.prod(x.shape[i] for i in axes), 1)

            def batch_mean(values: jax.Array) -> jax.Array:
                means = jnp.where(mask[:, None], values.sum(axes), 0).sum(-2) / count
                return jnp.broadcast_to(means, (self.steps or 1, x.shape[-1])).ravel()

            mean = batch_mean(x)
            var = jnp.maximum(batch_mean(jnp.square(x)) - jnp.square(mean), 0)
            if not self.is_initializing():
                unbiased = var * count / jnp.maximum(count - 1, 1)
                running_mean.value += self.momentum * (mean - running_mean.value)
                running_var.value += self.momentum * (unbiased - running_var.value)
        gain = scale * jax.lax.rsqrt(var + self.epsilon)
        offset = bias - mean * gain
        if self.steps:
            shape, kept = (self.steps, *[1] * (x.ndim - 2), -1), self.steps if hold else len(x)
            gain, offset = gain.reshape(shape)[:kept], offset.reshape(shape)[:kept]
        return x * gain + offset


class GroupNorm(nn.Module):
    """Normalises each example alone, over time, space and each group of channels.

    Wu and He (2018, arXiv:1803.08494). It mixes no examples, so it can stand in for BatchNorm under
    privacy.
    """

    groups: int = 8  # or the largest divisor of both it and the channels
    epsilon: float = 1e-5

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        batch, channels = x.shape[-2:]
        scale = self.param("scale", nn.initializers.ones, (channels,), jnp.float32)
        bias = self.param("bias", nn.initializers.zeros, (channels,), jnp.float32)
        groups = math.gcd(self.groups, channels)

        def group_mean(values: jax.Array) -> jax.Array:
            means = values.mean(range(x.ndim - 2)).reshape(batch, groups, -1).mean(-1)
            return means.repeat(channels // groups, axis=-1)

        mean = group_mean(x)
        var = jnp.maximum(group_mean(jnp.square(x)) - jnp.square(mean), 0)
        gain = scale * jax.lax.rsqrt(var + self.epsilon)
        # Fused into the neurons, a gain for each example would keep them from vectorising.
        return jax.lax.optimization_barrier(x * gain + (bias - mean * gain))


class Dropout(nn.Module):
    """Drops the same inputs at every time step.

    A new mask at each step would average out over time (Lee et al. 2020, arXiv:1903.06379). It acts
    only in training.
    """

    rate: float

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        if not train:
            return x
        keep = jax.random.bernoulli(self.make_rng("dropout"), 1 - self.rate, x.shape[1:])
        return x * (keep.astype(x.dtype) / (1 - self.rate))


class Neurons(nn.Module):
    """A layer of neurons, and if `pool`, the 2x2 average pool after it.

    Spiking neurons hold a still input for `steps`; conventional ones pass over it once.
    """

    neuron: Neuron
    steps: int
    pool: bool = False

    @nn.compact
    def __call__(self, currents: jax.Array) -> jax.Array:
        neuron, spiking = _own_neuron(self, currents.shape[-1]), self.neuron.spiking
        steps = self.steps if spiking and len(currents) == 1 else len(currents)
        output = fire(neuron, currents, steps, self.pool)
        if spiking and _reporting(self):
            # Under jit, spikes before the pool are computed only if someone reads their rates.
            spikes = simulate(neuron, currents, steps)[0] if self.pool else output
            report = Firing(example_rates(output), spikes.mean(0), len(output))
            self.sow(COLLECTION, "report", report)
        return output


class Recurrent(nn.Module):
    """Neurons that also take their own last spikes, through weights across the channels.

    The current at step t is x_t + W s_(t-1). It maps `[T, B, C]` to spikes of that shape.
    """

    neuron: Neuron
    steps: int

    @nn.compact
    def __call__(self, currents: jax.Array) -> jax.Array:
        width, silent = currents.shape[-1], jnp.zeros_like(currents[0])
        kernel = self.param("kernel", _uniform(width), (width, width))
        steps = self.steps if len(currents) == 1 else len(currents)
        held = jnp.broadcast_to(currents, (steps, *silent.shape))
        output = fire_recurrently(_own_neuron(self, width), held, kernel)
        if self.neuron.spiking and _reporting(self):
            self.sow(
                COLLECTION, "report", Firing(example_rates(output), output.mean(0), len(output))
            )
        _report_synapses(
            self, jnp.concatenate([silent[None], output[:-1]]), kernel, self.neuron.spiking
        )
        return output


class Metric(nn.Module):
    """Takes a value for each example. Their mean on the test split is a column, under its name.

    Call it inside a network's `forward`, as in `snn.Metric(name="sparsity")(values)`, with
    `values[B]`.
    """

    @nn.compact
    def __call__(self, values: jax.Array) -> None:
        if _reporting(self):
            self.sow(COLLECTION, "report", jnp.asarray(values))


def count_flax_layers(batch_size: int) -> Any:
    """A context in which Flax's own `Dense` and `Conv` report their work, as multiplications."""

    def intercept(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        layer, output = context.module, call(*args, **kwargs)
        if (
            isinstance(layer, nn.Dense | nn.Conv)
            and context.method_name == "__call__"
            and _reporting(layer)
        ):
            kernel: jax.Array = layer.get_variable("params", "kernel")
            weights, places = kernel.size, output.size // output.shape[-1]
            layer.sow(
                COLLECTION, "report", Synapses(weights, weights * places // batch_size, 1, None)
            )
        return output

    return nn.intercept_methods(intercept)


def flatten(x: jax.Array) -> jax.Array:
    """`[T, ..., B, C]` as `[T, B, features]`, with the features in row, column, channel order.

    PyTorch flattens channels first, so weights taken from it must be reordered.
    """
    return jnp.moveaxis(x, -2, 1).reshape(len(x), x.shape[-2], -1)
