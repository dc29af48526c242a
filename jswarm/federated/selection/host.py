"""The route out of a jitted round, for rules written in NumPy."""

import threading
from collections.abc import Callable
from typing import Any, Protocol

import jax
import numpy as np

from jswarm.core.errors import InputError
from jswarm.core.sharding import count_devices
from jswarm.federated.selection.base import Cohort, Roster, Selection


def choose_on_host(rule: Callable[..., Any], uavs: int, *arguments: Any) -> jax.Array:
    """The mask, `[K]`, of the indices that `rule(*arguments)` returns when run on the host.

    The rule gets the arguments' leaves as NumPy arrays. Under `vmap` it is called for each row in
    turn. A program that holds such a call can't be exported.
    """

    def choose(arguments: Any) -> np.ndarray:
        chosen = np.zeros(uavs, bool)
        chosen[rule(*arguments)] = True
        return chosen

    shared, lock = count_devices() > 1, threading.Lock()
    last: dict[tuple[bytes, ...], np.ndarray] = {}

    def call(*arguments: Any) -> np.ndarray:
        arguments = jax.tree.map(np.asarray, arguments)
        if not shared:
            return choose(arguments)
        # Each device that shares the run asks the same question, which is answered once.
        question = tuple(leaf.tobytes() for leaf in jax.tree.leaves(arguments))
        with lock:
            if question not in last:
                last.clear()
                last[question] = choose(arguments)
            return last[question]

    shape = jax.ShapeDtypeStruct((uavs,), bool)
    arguments = jax.lax.stop_gradient(arguments)
    return jax.pure_callback(call, shape, *arguments, vmap_method="sequential")


class HostSelection(Selection, Protocol):
    """A selection written in NumPy: subclass this, and write `choose`.

    The round calls back to the host for it, so it can't be exported or kept in the compilation
    cache.
    """

    def choose(self, rng: np.random.Generator, roster: Roster) -> Any:
        """The chosen UAVs, as indices or a mask. The result may depend only on the arguments.

        Links are worked out on the device, so `roster.swarm.links` is None. Use `uplink_bps`.
        """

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

        roster = roster._replace(swarm=roster.swarm and roster.swarm._replace(links=None))
        chosen = choose_on_host(rule, uavs, self, jax.random.bits(key, (2,)), roster)
        return Cohort.of(chosen & roster.eligible, capacity), None
