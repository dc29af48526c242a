"""Local training rules: what a client does with each gradient, and what it remembers.

A rule never sees examples. Under privacy it gets gradients that are already clipped and noised, so
epsilon covers whatever it does.
"""

from typing import NamedTuple, Protocol

import jax
import optax

from jswarm.core.component import component
from jswarm.core.fields import field
from jswarm.core.metrics import Stateful
from jswarm.core.trees import PyTree, weighted_mean


class Local(NamedTuple):
    """What a rule knows of its client's round.

    Attributes:
        start: The parameters that it received.
        memory: Its own, from earlier rounds.
        pooled: What `pool` made of everyone's.
        steps: That it takes in this round.
    """

    start: PyTree
    memory: PyTree
    pooled: PyTree
    steps: jax.Array
    learning_rate: float


class LocalRule(Stateful, Protocol):
    """What a client does with each gradient, as in FedProx or SCAFFOLD.

    Write `adjust`. `init` gives one UAV's memory, and jswarm keeps a row of it for each UAV. A rule
    never sees examples, so under privacy epsilon covers whatever it does.
    """

    def init(self, params: PyTree) -> PyTree:
        """One UAV's memory before its first round."""
        return None

    def pool(self, state: PyTree, size: jax.Array) -> PyTree:
        """What every client is told of all UAVs' memories, given the examples that each holds.

        If there is any, it lengthens the broadcast, and a client's memory lengthens its upload.
        """
        return None

    def adjust(self, gradient: PyTree, params: PyTree, local: Local) -> PyTree:
        """The gradient that the optimiser gets, at each step."""
        return gradient

    def remember(self, params: PyTree, gradient: PyTree, local: Local) -> PyTree:
        """The next memory, from the last parameters and the mean gradient before `adjust`.

        It is kept if the update is aggregated.
        """
        return local.memory


@component
class Plain(LocalRule):
    """The gradient as it is.

    That is FedAvg's local training.
    """


@component
class FedProx(LocalRule):
    """Adds (mu / 2) |w - w0|^2 to the loss, where w0 is the model received (Li et al. 2020).

    Each gradient gains mu (w - w0), which keeps clients with unlike data from drifting apart.
    arXiv:1812.06127.
    """

    mu: float = field(0.01, "Strength of the pull", low=0)

    def adjust(self, gradient: PyTree, params: PyTree, local: Local) -> PyTree:
        return optax.tree.add_scale(gradient, self.mu, optax.tree.sub(params, local.start))


@component
class Scaffold(LocalRule):
    """Swaps a client's last mean gradient for the swarm's (Karimireddy et al. 2020).

    Under plain SGD, that mean is their option II. arXiv:1910.06378.
    """

    def init(self, params: PyTree) -> PyTree:
        return optax.tree.zeros_like(params)

    def pool(self, state: PyTree, size: jax.Array) -> PyTree:
        return weighted_mean(state, size.astype(float))

    def adjust(self, gradient: PyTree, params: PyTree, local: Local) -> PyTree:
        return optax.tree.add(gradient, optax.tree.sub(local.pooled, local.memory))

    def remember(self, params: PyTree, gradient: PyTree, local: Local) -> PyTree:
        return gradient


RULES = {"plain": Plain, "fedprox": FedProx, "scaffold": Scaffold}
