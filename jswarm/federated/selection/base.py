"""What a selection sees and returns, and the two rules that ignore the data."""

from typing import Any, ClassVar, NamedTuple, Protocol

import jax
import jax.numpy as jnp

from jswarm.core.component import component
from jswarm.core.fields import field
from jswarm.core.metrics import Stateful
from jswarm.core.trees import PyTree
from jswarm.federated.client.reports import Report


class Roster(NamedTuple):
    """What a selection may look at.

    Attributes:
        eligible: `[K]` is present, and has data, the current model and privacy budget.
        class_counts: `[K, classes]`; noised under privacy, and None unless it `reads` them.
        battery: `[K]` as a share of the capacity.
        power_w: `[K]` of flight.
        size: `[K]` examples held.
        loss: `[K]` of the current model on the data of those polled; NaN for the rest.
        swarm: The round's `SwarmView`: clock, positions, links, and each UAV's history.
        uplink_bps: `[K]` to the node that would get its update, if all eligible UAVs sent.
    """

    eligible: jax.Array
    class_counts: jax.Array
    battery: jax.Array
    power_w: jax.Array
    size: Any = None
    loss: Any = None
    swarm: Any = None
    uplink_bps: Any = None


class Cohort(NamedTuple):
    """The UAVs chosen, in as many slots as the selection's capacity.

    Shapes are fixed under `jit`, so a rule that wants fewer UAVs masks some slots out. Make one
    with `top` or `of`.

    Attributes:
        uavs: `[C]` indices, distinct where the mask is True.
        mask: `[C]` False for an unused slot.
        metrics: Scalars, which become columns of rounds.csv.
        notes: Arrays `[C, ...]` for the aggregation, which gets them in `Updates`.
    """

    uavs: jax.Array
    mask: jax.Array
    metrics: dict[str, jax.Array] | None = None
    notes: PyTree = None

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
    """Chooses who trains in a round, and then whose update is wanted.

    Write `invite`. It gets a `Roster`, which has the swarm's links, positions, clock and history,
    and returns a `Cohort`, whose `notes` reach the aggregation. `accept` then sees the clients'
    reports. Both run under `jit`; for NumPy, subclass `HostSelection`.
    """

    reads: ClassVar[frozenset[str]] = frozenset({"class_counts", "loss"})
    """Which of `class_counts`, `loss`, `rms_loss`, `rates` and `poll` it uses. The last two take
    time and energy, and under privacy each has a price, so name no more than is needed."""

    reads_start_rates: ClassVar[bool] = True
    """If it reads `rates`: whether it needs those from before training too, at the same cost."""

    draws_by_size: ClassVar[bool] = False
    """True if it favours UAVs in proportion to their examples. Updates then weigh the same."""

    def capacity(self, uavs: int) -> int:
        """The most UAVs that it ever invites. Memory for updates follows this."""
        return uavs

    def usual_count(self, uavs: int, classes: int) -> int:
        """About how many it invites. An accelerator trains no more than this at once."""
        return self.capacity(uavs)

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
    """Every eligible UAV.

    A UAV is eligible if it is present, has data and the current model, and has privacy budget left.
    """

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
    """A uniform draw from the eligible UAVs.

    It takes `count` of them without replacement, as FedAvg does (McMahan et al. 2017,
    arXiv:1602.05629).
    """

    def invite(self, key: jax.Array, state: None, roster: Roster) -> tuple[Cohort, None]:
        uavs = len(roster.eligible)
        scores = jax.random.uniform(key, (uavs,))
        return Cohort.top(scores, roster.eligible, self.capacity(uavs)), None
