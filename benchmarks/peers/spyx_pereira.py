"""The round of `pereira` without privacy, in Spyx.

Spyx's neuron fires a step later than snnTorch's, so each layer runs a step longer, and the spikes
are then the same. Its reset passes a gradient, so only the loss can be compared.
"""

import functools
import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import spyx
from flax import nnx

from benchmarks.peers.work import ClientUpdates
from benchmarks.race import Contestant

jax.config.update("jax_default_matmul_precision", "float32")
TEST_BATCH_SIZE = 64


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
    graph, params, rest = nnx.split(build(work, "first"), weights, ...)
    adam, first = optax.adam(work.learning_rate), params
    shards = [jnp.stack(column) for column in zip(*work.shards, strict=True)]

    def counts(params: Any, inputs: jax.Array) -> jax.Array:
        return forward(nnx.merge(graph, params, rest, copy=True), inputs).sum(0)

    def loss(params: Any, inputs: jax.Array, labels: jax.Array) -> jax.Array:
        steps, true = inputs.shape[1], jax.nn.one_hot(labels, work.settings["classes"])
        return jnp.square(counts(params, inputs) - steps * (0.025 + 0.225 * true)).mean() / steps

    def train_client(params: Any, key: jax.Array, inputs: jax.Array, labels: jax.Array) -> Any:
        def step(carry: Any, rows: jax.Array) -> Any:
            updates, state = adam.update(
                jax.grad(loss)(carry[0], inputs[rows], labels[rows]), carry[1]
            )
            return (optax.apply_updates(carry[0], updates), state), None

        batches = jax.random.permutation(key, len(labels)).reshape(-1, work.batch_size)
        return jax.lax.scan(step, (params, adam.init(params)), batches)[0][0]

    def train_all(params: Any, key: jax.Array, shards: Any, test: Any) -> tuple[Any, jax.Array]:
        train = functools.partial(train_client, params)
        rows = jax.random.split(key, len(work.shards)), *shards
        models = jax.vmap(train)(*rows) if vmapped else jax.lax.map(lambda row: train(*row), rows)
        params = jax.tree.map(lambda leaf: leaf.mean(0), models)
        whole = len(test[1]) // TEST_BATCH_SIZE * TEST_BATCH_SIZE
        batches = test[0][:whole].reshape(-1, TEST_BATCH_SIZE, *test[0].shape[1:])
        most = jax.lax.map(functools.partial(counts, params), batches).reshape(whole, -1)
        scores = jnp.concatenate([most, counts(params, test[0][whole:])])
        return params, (scores.argmax(1) == test[1]).mean()

    options = {"xla_cpu_prefer_vector_width": 512} if work.device == "cpu" else None
    test, keys = jax.device_put(work.test), map(jax.random.key, itertools.count())
    compiled = jax.jit(train_all).lower(first, next(keys), shards, test).compile(options)

    def run_round() -> float:
        nonlocal params
        params, accuracy = compiled(params, next(keys), shards, test)
        return float(accuracy)

    def check() -> tuple[float, None]:
        trained = nnx.split(build(work, "trained"), weights, ...)[1]
        return float(jax.jit(loss)(trained, *map(np.asarray, work.checked))), None

    return Contestant(f"jax {jax.__version__}", run_round, check)


stock = functools.partial(contestant, forward=by_step)
tuned = functools.partial(contestant, forward=by_layer)
vmapped = functools.partial(tuned, vmapped=True)
