"""How the leader merges the models that reach it."""

from typing import Any, ClassVar, NamedTuple, Protocol

import jax
import jax.numpy as jnp

from jswarm.core import trees
from jswarm.core.component import component
from jswarm.core.fields import field
from jswarm.core.metrics import Stateful
from jswarm.core.trees import PyTree
from jswarm.federated.client.reports import Report
from jswarm.snn import Variables


class Updates(NamedTuple):
    """A cohort's work. Every leaf has a row for each slot.

    Attributes:
        size: Examples held.
        mask: False for a slot that must count for nothing, whatever it holds.
        age: Rounds since its training began. Under `buffered`, new models since: its staleness.
        arrival_s: When it reached the leader, from the start of the uploads.
        weight: In a mean, if that is not its size: as after a draw by size.
        client: The UAV that it belongs to.
        changes: Each model, less the one that its training began from.
        version: The rounds that had finished when its training began.
        rate_bps: Of its upload; infinite for the leader's own.
        notes: What the selection put in its cohort's `notes`.
        snr: Of the sum in which it arrived over the air; infinite for the aggregator's own.
        discounted: For all rows: `models` and `changes` are already scaled for their staleness.
    """

    models: Variables
    reports: Report
    size: jax.Array
    mask: jax.Array
    age: jax.Array
    arrival_s: jax.Array
    weight: Any = None
    client: Any = None
    changes: Any = None
    version: Any = None
    rate_bps: Any = None
    notes: PyTree = None
    snr: Any = None
    discounted: bool | None = None

    @property
    def weights(self) -> jax.Array:
        """What each update counts for in an unbiased mean, up to a common factor."""
        return self.size if self.weight is None else self.weight

    def freshness(self, exponent: float) -> jax.Array:
        """(1 + age)^-exponent; or 1, if the timing has already allowed for age."""
        return jnp.ones_like(self.arrival_s) if self.discounted else (1.0 + self.age) ** -exponent


class Merged(NamedTuple):
    """What an aggregation returns.

    Attributes:
        metrics: Scalars, which become columns of rounds.csv.
    """

    model: Variables
    state: PyTree = None
    metrics: dict[str, jax.Array] | None = None


class Aggregation(Stateful, Protocol):
    """Turns the updates that reached a leader into one model.

    Write `aggregate`. It gets `Updates`, with a fixed number of slots and a mask, and returns
    `Merged`. A slot that is masked out may hold NaN, so use `jnp.where`, or `weighted_mean`. The
    leader's optimiser then steps towards the merged model.
    """

    reads: ClassVar[frozenset[str]] = frozenset({"loss"})
    """Which of the reports' `loss` and `rates` it uses, as for a selection."""

    reads_start_rates: ClassVar[bool] = True
    """As for a selection."""

    reads_changes: ClassVar[bool] = True
    """If False, `changes` is not stored for late updates, which halves their memory."""

    needs_updates: ClassVar[bool] = True
    """If False, a star or its relays get a new model from it even in a round with no update."""

    @property
    def is_weighted_mean(self) -> bool:
        """Whether it is the mean by its method `weights`, which relays or the air can form."""
        return False

    def init(self, model: Variables) -> PyTree:
        """What the rule remembers between rounds."""
        return None

    def init_for_clients(self, model: Variables, size: jax.Array) -> PyTree:
        """In place of `init`, for a state with a row for each client. They hold `size[K]`."""
        return self.init(model)

    def aggregate(
        self, key: jax.Array, state: PyTree, model: Variables, updates: Updates
    ) -> Merged:
        """The next model. It is thrown away if the mask keeps no update."""


def weighted_mean(model: Variables, updates: Updates, weights: jax.Array) -> Variables:
    """The mean of the updates' models by `weights[C]`; or `model`, if the mask keeps no weight.

    Slots that are masked out count for nothing, even if they hold NaN.
    """
    weights = jnp.where(updates.mask, weights, 0).astype(jnp.float32)
    return trees.select(weights.sum() > 0, trees.weighted_mean(updates.models, weights), model)


@component
class FedAvg(Aggregation):
    """The mean of the models, running statistics included, weighted by their examples.

    w = sum_k p_k w_k, with p_k in proportion to n_k (1 + age_k)^-staleness (McMahan et al. 2017,
    arXiv:1602.05629). After a draw by size, n_k is 1.
    """

    staleness: float = field(
        0.5, "Exponent a of a late update's weight, (1 + age)^-a", low=0, high=4
    )

    reads: ClassVar[frozenset[str]] = frozenset()
    reads_changes: ClassVar[bool] = False

    @property
    def is_weighted_mean(self) -> bool:
        return type(self).aggregate is FedAvg.aggregate

    def weights(self, updates: Updates) -> jax.Array:
        """p_k up to a common factor, `[C]`. Each client can work out its own."""
        return updates.weights * updates.freshness(self.staleness)

    def aggregate(self, key: jax.Array, state: None, model: Variables, updates: Updates) -> Merged:
        return Merged(weighted_mean(model, updates, self.weights(updates)))
