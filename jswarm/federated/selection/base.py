"""What a selection sees and returns, and the two rules that ignore the data."""

from typing import Any, ClassVar, NamedTuple, Protocol

import jax
import jax.numpy as jnp

from jswarm.core.component import component
from jswarm.core.fields import field
from jswarm.core.metrics import Stateful
from jswarm.core.trees import PyTree
from jswarm.federated.reports import Report


class Roster(NamedTuple):
    """What a selection may look at."""

    eligible: jax.Array  # [K] is present, and has data, the current model and privacy budget
    class_counts: jax.Array  # [K, classes]; noised under privacy, and None unless it `reads` them
    battery: jax.Array  # [K] as a share of the capacity
    power_w: jax.Array  # [K] of flight
    size: Any = None  # [K] examples held
    loss: Any = None  # [K] of the current model on the data of those polled; NaN for the rest


class Cohort(NamedTuple):
    """The UAVs chosen, in as many slots as the selection's capacity."""

    uavs: jax.Array  # [C] indices, distinct where the mask is True
    mask: jax.Array  # [C] False for an unused slot
    metrics: dict[str, jax.Array] | None = None  # scalars, which become columns of rounds.csv

    @classmethod
    def top(cls, scores: jax.Array, mask: jax.Array, capacity: int) -> Cohort:
        """The UAVs with the highest scores that the mask keeps; the lowest indices in a tie."""
        _, uavs = jax.lax.top_k(jnp.where(mask, scores, -jnp.inf), capacity)
        return cls(uavs, mask[uavs])

    @classmethod
    def of(cls, chosen: jax.Array, capacity: int) -> Cohort:
        """The UAVs of a mask, `[K]`, which must keep no more than `capacity`."""
        (uavs,) = jnp.nonzero(chosen, size=capacity, fill_value=0)
        return cls(uavs, jnp.arange(capacity) < chosen.sum())

    def spread(self, values: jax.Array, uavs: int, fill: float | bool) -> jax.Array:
        """Values for each slot, `[C]`, as values for each UAV, `[K]`."""
        return self.put(values, jnp.full(uavs, fill, values.dtype))

    def put(self, by_slot: PyTree, by_uav: PyTree) -> PyTree:
        """A tree with a row for each UAV, in which the cohort's rows are replaced."""

        def put(new: jax.Array, old: jax.Array) -> jax.Array:
            return old.at[jnp.where(self.mask, self.uavs, len(old))].set(new, mode="drop")

        return jax.tree.map(put, by_slot, by_uav)


class Selection(Stateful, Protocol):
    reads: ClassVar[frozenset[str]] = frozenset({"class_counts", "loss"})
    """Which of `class_counts`, `loss`, `rates` and `poll` it uses. The last two take time and
    energy, and under privacy each has a price, so a rule should name no more than it needs."""

    reads_start_rates: ClassVar[bool] = True
    """If it reads `rates`: whether it needs those from before training too, at the same cost."""

    draws_by_size: ClassVar[bool] = False
    """True if it favours UAVs in proportion to their examples. Updates then weigh the same."""

    def capacity(self, uavs: int) -> int:
        """The most UAVs that it ever invites. Memory for updates follows this."""
        return uavs

    def lowest_battery(self) -> float | None:
        """The level below which it never invites a UAV, if any. One that perches then recharges."""
        return None

    def init(self, uavs: int) -> PyTree:
        """What the rule remembers between rounds."""
        return None

    def poll(self, key: jax.Array, state: PyTree, roster: Roster) -> Cohort:
        """If it `reads` a poll: whose loss the roster will have. `invite` gets the same key."""
        return Cohort(jnp.arange(len(roster.eligible)), roster.eligible)

    def invite(self, key: jax.Array, state: PyTree, roster: Roster) -> tuple[Cohort, PyTree]:
        """Who trains, and the next state."""

    def accept(
        self, key: jax.Array, state: PyTree, cohort: Cohort, reports: Report
    ) -> tuple[jax.Array, PyTree]:
        """Which slots upload, `[C]`, now that their reports are in; and the next state."""
        return cohort.mask, state


@component
class All(Selection):
    """Every eligible UAV."""

    reads: ClassVar[frozenset[str]] = frozenset()

    def invite(self, key: jax.Array, state: None, roster: Roster) -> tuple[Cohort, None]:
        return Cohort(jnp.arange(len(roster.eligible)), roster.eligible), None


@component
class SomeOf(Selection):
    """A base for rules that invite a fixed number."""

    count: int = field(5, "How many, if as many are eligible", low=1, up_to_uavs=True)

    reads: ClassVar[frozenset[str]] = frozenset()

    def capacity(self, uavs: int) -> int:
        return min(self.count, uavs)


@component
class Random(SomeOf):
    """A uniform draw from the eligible UAVs."""

    def invite(self, key: jax.Array, state: None, roster: Roster) -> tuple[Cohort, None]:
        uavs = len(roster.eligible)
        scores = jax.random.uniform(key, (uavs,))
        return Cohort.top(scores, roster.eligible, self.capacity(uavs)), None
