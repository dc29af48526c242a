"""What a privacy mechanism can do to a run, and what it must account for."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import jax
import jax.numpy as jnp
import numpy as np

from jswarm.core.component import component
from jswarm.core.errors import InputError
from jswarm.core.metrics import TrainMetrics
from jswarm.core.trees import PyTree

type StepGradient = tuple[PyTree, dict[str, Any], TrainMetrics]
"""A local step's gradient, the new running statistics, and the sums over its examples."""


class Objective(NamedTuple):
    """One client's loss at one local step, in the two forms that a mechanism may need.

    Attributes:
        ordinary: The gradient of its next batch, with no privacy.
        example_loss: (key, params, position).
        size: `[]` its examples, whose positions count from 0.
        chunk: How many per-example gradients to form at once.
    """

    ordinary: Callable[[], StepGradient]
    example_loss: Callable[[jax.Array, PyTree, jax.Array], jax.Array]
    size: jax.Array
    chunk: int


class Privacy(Protocol):
    """A mechanism of differential privacy, with its accountant.

    Noise can enter at each local step (`gradient`), on each update (`protect_update`), or on
    their aggregate (`protect_aggregate`). Each of those does nothing unless overridden. Write the
    ones that you need, and `spent`. Under any mechanism, rules see losses and firing rates only as
    measured on public examples.
    """

    protects: ClassVar[bool] = True
    """False only for a run that claims no epsilon."""

    client_level: ClassVar[bool] = False
    """True if it protects whole clients, who are then charged for every round of the run."""

    delta: float = 0.0
    """The delta that goes with the epsilons of `spent`."""

    # On the host.

    def calibrate(
        self, sizes: np.ndarray, batch_size: int, epochs: int, rounds: int, release_counts: bool
    ) -> Self:
        """A copy with its noise set for `rounds` rounds, on clients that hold `sizes[K]`."""
        return self

    def check_length(self, sizes: np.ndarray, batch_size: int, epochs: int, rounds: int) -> None:
        """Quickly refuses a run that `calibrate` could not account for."""
        return

    def check_clients(self, count: int) -> None:
        """Refuses a swarm that it was not calibrated for."""
        return

    def spent(self, rounds_trained: np.ndarray | jax.Array) -> np.ndarray:
        """Each client's epsilon, `[..., K]`, once it has trained in that many rounds."""
        raise InputError(f"privacy {type(self).__name__} must give its epsilon, in `spent`.")

    def saved(self) -> Any:
        """Its calibration as JSON values, if a resumed run must not calibrate again."""
        return None

    def restored(self, saved: Any) -> Self:
        """A copy with the calibration that `saved` gave."""
        return self

    def columns(self) -> dict[str, np.ndarray]:
        """Columns of partition.csv, with which to check its epsilon by another accountant."""
        return {}

    # In the round.

    def in_place_of(self) -> dict[str, Any]:
        """Components of the experiment that its accounting needs to be its own, by key."""
        return {}

    def within_budget(self, rounds_trained: jax.Array) -> jax.Array:
        """Which clients may train for another round, `[K]`."""
        return jnp.ones(rounds_trained.shape, bool)

    def release_counts(self, key: jax.Array, counts: jax.Array) -> jax.Array:
        """The class counts `[K, classes]` that a selection may see, noised and accounted for."""
        raise InputError(
            f"selection reads class counts, which {type(self).__name__} can't release."
        )

    def expected_examples(self, size: jax.Array, epochs: int) -> jax.Array:
        """The examples for which each client's clock is charged. A true count could be a leak."""
        return size * epochs

    def steps(self, client: jax.Array, usual: jax.Array) -> jax.Array:
        """How many local steps a client takes, where it would take `usual` without privacy."""
        return usual

    def gradient(
        self, key: jax.Array, params: PyTree, client: jax.Array, objective: Objective
    ) -> StepGradient:
        """The gradient of one local step."""
        return objective.ordinary()

    def protect_update(self, key: jax.Array, change: PyTree) -> PyTree:
        """A client's change in the parameters, as it leaves for any compression."""
        return change

    def protect_aggregate(self, key: jax.Array, change: PyTree, count: jax.Array) -> PyTree:
        """The aggregate of `count` changes, as the leader's optimiser gets it."""
        return change


@component
class NoPrivacy(Privacy):
    """Plain gradients.

    Rules see the clients' own losses and class counts, and the run reports no epsilon.
    """

    protects: ClassVar[bool] = False

    def release_counts(self, key: jax.Array, counts: jax.Array) -> jax.Array:
        return counts
