"""When a round's phases close, and what becomes of the updates that are late."""

from typing import Protocol

import jax
import jax.numpy as jnp

from jswarm.core.component import component
from jswarm.core.errors import InputError
from jswarm.core.fields import field


@component
class Deadline:
    """How long a round waits for its slowest UAVs, and what becomes of their updates.

    A late UAV works, and pays, until the cutoff. With `max_age`, it carries on in later rounds, and
    is not invited again meanwhile.
    """

    training_s: float | None = field(None, "Training is cut off after this", above=0, high=10**7)
    upload_s: float | None = field(None, "Uploads are cut off after this", above=0, high=10**7)
    max_age: int = field(
        0, "Further rounds in which a late UAV may finish; 0 drops its update", low=0, high=10**6
    )

    def validate(self) -> None:
        if self.max_age and not self.is_set:
            raise InputError("max_age needs a deadline to be late for: training_s or upload_s.")

    @property
    def is_set(self) -> bool:
        return self.training_s is not None or self.upload_s is not None


class Timing(Protocol):
    """Decides how long a round waits for training and for uploads.

    A UAV that is cut off has worked, and paid, until then. It carries on in the next round, for up
    to `max_age` rounds, and its update then counts with that age. Each method gets the
    experiment's `deadline`, which a timing of your own is free to ignore.
    """

    def training_cutoff_s(
        self, deadline: Deadline, needed_s: jax.Array, working: jax.Array
    ) -> jax.Array | float:
        """When training closes, given how long each UAV that is `working[K]` still needs."""
        return jnp.inf if deadline.training_s is None else deadline.training_s

    def upload_cutoff_s(self, deadline: Deadline) -> jax.Array | float:
        """When the uploads close, counted from their start."""
        return jnp.inf if deadline.upload_s is None else deadline.upload_s

    def max_age(self, deadline: Deadline) -> int:
        """Further rounds in which a late update may count. Above 0, each UAV stores a model."""
        return deadline.max_age

    def can_be_late(self, deadline: Deadline) -> bool:
        """Whether the tables get columns for lateness."""
        return deadline.is_set or bool(self.max_age(deadline))


@component
class Synchronous(Timing):
    """Each phase waits for its slowest UAV, or until its deadline.

    That is the barrier of FedAvg (McMahan et al. 2017, arXiv:1602.05629), and with a deadline, the
    cutoff of FedCS (Nishio and Yonetani 2019, arXiv:1804.08333).
    """


@component
class Buffered(Timing):
    """Asynchronous training: the leader updates the model whenever `size` updates have arrived.

    This is FedBuff (Nguyen et al. 2022, arXiv:2106.06639): x <- x + mean(s_i d_i), where d_i is a
    client's change from the model that it got t_i versions ago, and
    s_i = learning_rate (1 + t_i)^-staleness. With `form=models`, d_i is its model less x. With that
    and a size of 1, it is FedAsync (Xie et al. 2019, arXiv:1903.03934), whose alpha is the rate.

    Each client downloads, trains and uploads at its own pace, and is free again once its update has
    counted. A round lasts from one update of the model to the next. No more clients work at once
    than the selection invites.
    """

    size: int = field(4, "Updates to wait for, if as many can arrive", low=1, high=200_000)
    staleness: float = field(0.5, "Exponent a of an update's weight, (1 + t)^-a", low=0, high=4)
    learning_rate: float = field(1.0, "The weight of an update that is not stale", low=0)
    form: str = field(
        "changes",
        "Whether clients' changes are added, or their models mixed in",
        options=("changes", "models"),
    )

    def weight(self, staleness: jax.Array) -> jax.Array:
        """What an update counts for, if the model has changed so often since it was fetched."""
        return self.learning_rate * (1.0 + staleness) ** -self.staleness

    def max_age(self, deadline: Deadline) -> int:
        return 2**30

    def can_be_late(self, deadline: Deadline) -> bool:
        return False


TIMINGS = {"synchronous": Synchronous, "buffered": Buffered}
