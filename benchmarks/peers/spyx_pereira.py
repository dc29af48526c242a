"""The round of `pereira` without privacy, in Spyx.

Spyx's neuron fires a step later than snnTorch's, so each layer runs a step longer, and the spikes
are then the same. Its reset passes a gradient, so only the loss can be compared.
"""

import functools
import itertools
from typing import Any

import jax
import jax.numpy as jnp
import spyx
from flax import nnx

from benchmarks.peers import jax_fedavg
from benchmarks.peers.work import ClientUpdates
from benchmarks.race import Contestant


def build(work: ClientUpdates, which: str) -> spyx.nn.Sequential:
    layers, rngs = [], nnx.Rngs(0)
    widths = itertools.pairwise([20, *work.settings["network.hidden"], work.settings["classes"]])
    for i, (fan_in, width) in enumerate(widths, 1):
        dense = nnx.Linear(fan_in, width, rngs=rngs)
        for name in ("kernel", "bias"):
            getattr(dense, name)[...] = work.weights[f"{which}.params.dense{i}.{name}"]
        layers += [dense, spyx.nn.LIF((width,), 0.9, activation=spyx.axn.superspike(25), rngs=rngs)]
    return spyx.nn.Sequential(*layers)


def by_step(model: spyx.nn.Sequential, inputs: jax.Array) -> jax.Array:
    """As its manual shows: the whole network, a step at a time."""
    lag = len(model.layers) // 2
    return spyx.nn.run(model, jnp.pad(inputs.swapaxes(0, 1), [(0, lag), (0, 0), (0, 0)]))[0][lag:]


def by_layer(model: spyx.nn.Sequential, inputs: jax.Array) -> jax.Array:
    x = jnp.pad(inputs.swapaxes(0, 1), [(0, 1), (0, 0), (0, 0)])
    for dense, neurons in zip(model.layers[::2], model.layers[1::2], strict=True):
        x = jnp.roll(spyx.nn.run(neurons, dense(x))[0], -1, 0)
    return x[:-1]


def contestant(work: ClientUpdates, forward: Any, vmapped: bool = False) -> Contestant:
    weights = nnx.Any(nnx.PathContains("kernel"), nnx.PathContains("bias"))
    graph, _, rest = nnx.split(build(work, "first"), weights, ...)

    def counts(params: Any, inputs: jax.Array) -> jax.Array:
        return forward(nnx.merge(graph, params, rest, copy=True), inputs).sum(0)

    def loss(params: Any, inputs: jax.Array, labels: jax.Array) -> jax.Array:
        steps, true = inputs.shape[1], jax.nn.one_hot(labels, work.settings["classes"])
        return jnp.square(counts(params, inputs) - steps * (0.025 + 0.225 * true)).mean() / steps

    def load(which: str) -> Any:
        return nnx.split(build(work, which), weights, ...)[1]

    return jax_fedavg.contestant(work, load, counts, loss, vmapped)


stock = functools.partial(contestant, forward=by_step)
tuned = functools.partial(contestant, forward=by_layer)
vmapped = functools.partial(tuned, vmapped=True)
