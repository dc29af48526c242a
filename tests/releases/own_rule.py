"""A user's rule, as a stored sweep knows it. Any edit to this file makes it another."""

import jax.numpy as jnp

import jswarm
from jswarm.federated import Cohort, Selection


@jswarm.component
class FirstTwo(Selection):
    reads = frozenset()

    def invite(self, key, state, roster):
        return Cohort.of(jnp.arange(len(roster.eligible)) < 2, len(roster.eligible)), state
