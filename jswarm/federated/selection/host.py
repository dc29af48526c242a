"""The route out of a jitted round, for rules written in NumPy."""

from collections.abc import Callable
from typing import Any, Protocol

import jax
import numpy as np

from jswarm.core.errors import InputError
from jswarm.federated.selection.base import Cohort, Roster, Selection


def choose_on_host(rule: Callable[..., Any], uavs: int, *arguments: Any) -> jax.Array:
    """The mask, `[K]`, of the indices that `rule(*arguments)` returns when run on the host.

    The rule gets the arguments' leaves as NumPy arrays. Under `vmap` it is called for each row in
    turn. A program that holds such a call can't be exported.
    """

    def call(*arguments: Any) -> np.ndarray:
        chosen = np.zeros(uavs, bool)
        chosen[rule(*jax.tree.map(np.asarray, arguments))] = True
        return chosen

    shape = jax.ShapeDtypeStruct((uavs,), bool)
    arguments = jax.lax.stop_gradient(arguments)
    return jax.pure_callback(call, shape, *arguments, vmap_method="sequential")


class HostSelection(Selection, Protocol):
    """A selection written in NumPy: subclass this, and write `choose`."""

    def choose(self, rng: np.random.Generator, roster: Roster) -> Any:
        """The chosen UAVs, as indices or a mask. The result may depend only on the arguments."""

    def invite(self, key: jax.Array, state: None, roster: Roster) -> tuple[Cohort, None]:
        uavs = len(roster.eligible)
        capacity = self.capacity(uavs)

        def rule(self: HostSelection, seed: np.ndarray, roster: Roster) -> np.ndarray:
            picked = np.unique(np.arange(uavs)[self.choose(np.random.default_rng(seed), roster)])
            if len(picked) > capacity:
                raise InputError(
                    f"{type(self).__name__} chose {len(picked)} UAVs; its capacity is {capacity}."
                )
            return picked

        chosen = choose_on_host(rule, uavs, self, jax.random.bits(key, (2,)), roster)
        return Cohort.of(chosen & roster.eligible, capacity), None
