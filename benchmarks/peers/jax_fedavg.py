"""Federated averaging in JAX, with Adam on the clients, as one compiled round."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from benchmarks.peers.work import ClientUpdates
from benchmarks.race import Contestant

jax.config.update("jax_default_matmul_precision", "float32")
TEST_BATCH_SIZE = 64


def contestant(
    work: ClientUpdates,
    weights: Callable[[str], Any],
    scores: Callable[[Any, jax.Array], jax.Array],
    loss: Callable[[Any, jax.Array, jax.Array], jax.Array],
    vmapped: bool = False,
) -> Contestant:
    """`weights` gives jswarm's `first` or `trained` ones, and `scores` maps a batch to classes'."""
    adam, params = optax.adam(work.learning_rate), weights("first")
    shards = [jnp.stack(column) for column in zip(*work.shards, strict=True)]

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
        most = jax.lax.map(functools.partial(scores, params), batches).reshape(whole, -1)
        every = jnp.concatenate([most, scores(params, test[0][whole:])])
        return params, (every.argmax(1) == test[1]).mean()

    options = {"xla_cpu_prefer_vector_width": 512} if work.device == "cpu" else None
    test, keys = jax.device_put(work.test), map(jax.random.key, itertools.count())
    compiled = jax.jit(train_all).lower(params, next(keys), shards, test).compile(options)

    def run_round() -> float:
        nonlocal params
        params, accuracy = compiled(params, next(keys), shards, test)
        return float(accuracy)

    def check() -> tuple[float, None]:
        return float(jax.jit(loss)(weights("trained"), *map(np.asarray, work.checked))), None

    return Contestant(f"jax {jax.__version__}", run_round, check)
