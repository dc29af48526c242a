"""What an aggregator does with the updates that reach it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from jswarm.core import trees
from jswarm.core.shapes import check_like
from jswarm.core.streams import stream
from jswarm.core.trees import PyTree
from jswarm.federated.aggregation import Aggregation, Merged, Updates
from jswarm.federated.aggregation.server import Server
from jswarm.federated.client.compression import Compression
from jswarm.privacy import Privacy
from jswarm.snn import Variables
from jswarm.swarm import Radio


class ServerState(NamedTuple):
    """What an aggregator holds. It changes only in a round that brings it an update.

    Attributes:
        aggregation: The aggregation's state.
        server: That of the leader's optimiser.
    """

    model: Variables
    aggregation: PyTree
    server: PyTree


class Merge(NamedTuple):
    """The experiment's components that act on weights, ready for a topology to apply.

    Call it for all that a star's leader does, or use its two halves at different nodes.
    """

    key: jax.Array
    aggregation: Aggregation
    privacy: Privacy
    optimizer: Server
    compression: Compression
    radio: Radio

    def __call__(
        self, server: ServerState, updates: Updates, counts: jax.Array | None = None
    ) -> tuple[ServerState, dict[str, jax.Array]]:
        """The next state, if that `counts` or there is an update; and the aggregation's columns."""
        merged = self.aggregate(server.aggregation, server.model, updates)
        after = self.step(server._replace(aggregation=merged.state), merged.model)
        counts = updates.mask.any() if counts is None else counts
        return trees.select(counts, after, server), merged.metrics or {}

    def aggregate(self, state: PyTree, model: Variables, updates: Updates) -> Merged:
        """The updates as one model, with any error from the air and any noise for privacy."""
        merged = self.aggregation.aggregate(self.key, state, model, updates)
        check_like(self.aggregation, "the model", merged.model, model)
        params = merged.model["params"]
        if updates.snr is not None:
            params = optax.tree.add(params, self._error_in_the_air(model, updates))
        change, key = optax.tree.sub(params, model["params"]), stream(self.key, "private aggregate")
        told = self.privacy.protect_aggregate(key, change, updates.mask.sum())
        if told is not change:  # Subtracting and adding again would round.
            params = optax.tree.add(model["params"], told)
        return merged._replace(model=merged.model | {"params": params})

    def step(self, server: ServerState, target: Variables) -> ServerState:
        """The leader's optimiser steps towards a merged model."""
        model, optimizer_state = self.optimizer.step(server.server, server.model, target)
        return server._replace(model=model, server=optimizer_state)

    def _error_in_the_air(self, model: Variables, updates: Updates) -> PyTree:
        weights = jnp.where(updates.mask, self.aggregation.weights(updates), 0)  # type: ignore[attr-defined]
        snr = jnp.where(updates.mask, updates.snr, jnp.inf)
        shares = jnp.where(jnp.isfinite(snr), weights / jnp.maximum(weights.sum(), 1e-30), 0)
        changes = optax.tree.sub(updates.models["params"], model["params"])
        return self.radio.error(stream(self.key, "air"), changes, shares, snr.min())  # type: ignore[attr-defined]
