"""Local training rules: what a client does with each gradient, and what it remembers.

A rule never sees examples. Under privacy it gets gradients that are already clipped and noised, so
epsilon covers whatever it does.
"""

from typing import NamedTuple, Protocol

import jax

from jswarm.core.component import component
from jswarm.core.metrics import Stateful
from jswarm.core.trees import PyTree


class Local(NamedTuple):
    """What a rule knows of its client's round."""

    start: PyTree  # the parameters that it received
    memory: PyTree  # its own, from earlier rounds
    pooled: PyTree  # what `pool` made of everyone's
    steps: jax.Array  # that it takes in this round
    learning_rate: float


class LocalRule(Stateful, Protocol):
    """Its state is every UAV's memory, with a row for each."""

    def init(self, params: PyTree) -> PyTree:
        """One UAV's memory before its first round."""
        return None

    def pool(self, state: PyTree) -> PyTree:
        """What every client is told of all UAVs' memories, at a round's start."""
        return None

    def adjust(self, gradient: PyTree, params: PyTree, local: Local) -> PyTree:
        """The gradient that the optimiser gets, at each step."""
        return gradient

    def remember(self, params: PyTree, local: Local) -> PyTree:
        """The client's next memory, after its last step. It is kept if the update is aggregated."""
        return local.memory


@component
class Plain(LocalRule):
    """The gradient as it is."""


RULES = {"plain": Plain}
