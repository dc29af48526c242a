"""Updates on their way to the model, from the invitation until they count or are lost."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jswarm.core import trees
from jswarm.core.trees import PyTree
from jswarm.federated import Cohort, Report
from jswarm.snn import Variables


class ClientState(NamedTuple):
    """What clients keep between rounds, if their components ask for any."""

    rule: PyTree = None
    compression: PyTree = None
    personal: PyTree = None  # its local layers, or its second model


class ClientUpdates(NamedTuple):
    """A cohort's training. Every leaf has a row for each slot."""

    models: Variables
    reports: Report  # for the rules
    diagnostics: dict[str, jax.Array]  # for uavs.csv alone: these may come from private data
    bits: jax.Array  # of the upload
    memory: ClientState = ClientState()
    changes: Variables | None = None  # each model, less the one that it began from
    notes: PyTree = None  # the selection's


class PendingUpdates(NamedTuple):
    """Each UAV's update in hand, if it has one. All but the first two are `[K]`."""

    uavs: jax.Array  # [C] whose work is in each slot; K for nobody
    work: ClientUpdates
    busy: jax.Array
    age: jax.Array  # rounds since it was invited
    training_s: jax.Array  # still to do
    sent_bits: jax.Array  # in earlier rounds
    receiver: jax.Array  # the leader that got those

    @classmethod
    def none(cls, work: ClientUpdates, uavs: int) -> PendingUpdates:
        """An empty backlog, with a slot for each UAV, for work of that shape."""
        slots = jax.tree.map(lambda x: jnp.zeros((uavs, *x.shape[1:]), x.dtype), work)
        nobody = Cohort(jnp.arange(uavs), jnp.zeros(uavs, bool))
        return cls.begin(nobody, slots, jnp.zeros(uavs))._replace(uavs=nobody.uavs)

    @classmethod
    def begin(
        cls,
        cohort: Cohort,
        work: ClientUpdates,
        training_s: jax.Array,
        backlog: PendingUpdates | None = None,
    ) -> PendingUpdates:
        """A cohort's jobs, beside those left from earlier rounds, which `work` then has too."""
        uavs = len(training_s)
        invited, zeros = cohort.spread(cohort.mask, uavs, False), jnp.zeros(uavs, int)
        progress: PyTree = zeros, jnp.where(invited, training_s, 0), jnp.zeros(uavs), zeros
        if backlog is None:
            return cls(jnp.where(cohort.mask, cohort.uavs, uavs), work, invited, *progress)
        progress = trees.select(invited, progress, tuple(backlog[3:]))
        return cls(backlog.uavs, work, invited | backlog.busy, *progress)

    @property
    def sending(self) -> jax.Array:
        """Who finished training in an earlier round, and was accepted then."""
        return self.busy & (self.age > 0) & (self.training_s == 0)

    def slots(self, chosen: jax.Array) -> Cohort:
        """The slots of the UAVs that a mask, `[K]`, keeps."""
        uavs = jnp.minimum(self.uavs, len(chosen) - 1)
        return Cohort(uavs, (self.uavs == uavs) & (self.busy & chosen)[uavs])

    def bits(self, chosen: jax.Array) -> jax.Array:
        """The size of each of those UAVs' updates, and zero for the rest, `[K]`."""
        return self.slots(chosen).spread(self.work.bits, len(chosen), 0)

    def carried_over(self, unfinished: jax.Array, max_age: int) -> PendingUpdates | None:
        """The next round's backlog."""
        if not max_age:
            return None
        return self._replace(busy=unfinished & (self.age < max_age), age=self.age + 1)
