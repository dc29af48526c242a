"""Privacy mechanisms. A `Schedule` ties each client's sampling, noise and accounting together."""

import concurrent.futures
import dataclasses
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from jswarm.core.component import component
from jswarm.core.errors import InputError
from jswarm.core.fields import field
from jswarm.privacy import accounting

_MAX_STEPS = 10**7
_THREADS = 4  # More would only wait for the interpreter.


class Schedule(NamedTuple):
    """What each client does in private training. Both training and accounting read only this."""

    sampling_rate: jax.Array  # [K]
    steps: jax.Array  # [K] in a round
    noise_multiplier: jax.Array  # [K]
    max_rounds: jax.Array  # [] in which one client may train
    count_noise: jax.Array | None  # [] on the class counts, if they are released
    budget: jax.Array  # [2] the epsilon and delta that it was made for


class Privacy(Protocol):
    """How training protects each example."""


@component
class NoPrivacy(Privacy):
    """Plain gradients."""


@component
class DpSgd(Privacy):
    """DP-SGD: Poisson batches, per-example clipping and Gaussian noise, calibrated per client."""

    epsilon: float = field(5.0, "Each client's budget for the whole run", low=0.01, high=100)
    delta: float = field(1e-5, "Keep it well below 1 / examples", low=1e-10, high=0.1)
    clip_norm: float = field(1.0, "Bound on each example's gradient", low=1e-9, high=10**9)
    clipping: str = field(
        "flat", "Over all parameters, or each layer", options=("flat", "per_layer")
    )
    max_rounds: int | None = field(
        None, "Rounds in which one client may train; planned_rounds unless set", low=1
    )
    count_share: float = field(
        0.25, "Class counts, if a rule reads them, alone cost this share", low=0.01, high=0.9
    )
    schedule: Schedule | None = field(None, "Made by `calibrate`", derived=True)

    def validate(self) -> None:
        budget = np.float32([self.epsilon, self.delta])
        if self.schedule is not None and not np.array_equal(self.schedule.budget, budget):
            raise InputError("epsilon and delta are fixed once calibrated: make a new DpSgd.")

    def calibrate(
        self, sizes: np.ndarray, batch_size: int, epochs: int, rounds: int, release_counts: bool
    ) -> DpSgd:
        """A copy with a schedule under which each client spends its budget in `rounds` rounds."""
        sizes, rounds = np.asarray(sizes, np.int64), min(self.max_rounds or rounds, rounds)
        rates = np.minimum(batch_size / np.maximum(sizes, 1), 1).astype(np.float32)
        steps = self.local_steps(sizes, batch_size, epochs, rounds)
        target, delta = self._budget()
        count_noise = None
        if release_counts:
            count_noise = accounting.calibrate_noise(target * self.count_share, 1.0, 1, delta)
        # Clients of like size need like noise, so each search starts from the last one's answer.
        noise, guess = np.ones(len(sizes), np.float32), None
        for size in np.unique(sizes[sizes > 0]):
            k = np.argmax(sizes == size)
            plan = float(rates[k]), int(steps[k]) * rounds, delta, count_noise
            noise[sizes == size] = guess = accounting.calibrate_noise(target, *plan, guess)
        schedule = Schedule(
            sampling_rate=jnp.asarray(rates),
            steps=jnp.asarray(steps.astype(np.int32)),
            noise_multiplier=jnp.asarray(noise),
            max_rounds=jnp.asarray(np.int32(rounds)),
            count_noise=jnp.asarray(np.float32(count_noise)) if count_noise else None,
            budget=jnp.asarray(np.float32([self.epsilon, self.delta])),
        )
        return dataclasses.replace(self, schedule=schedule)

    def local_steps(
        self, sizes: np.ndarray, batch_size: int, epochs: int, rounds: int
    ) -> np.ndarray:
        """Each client's steps in a round. Too many to account for in `rounds` are refused."""
        sizes, rounds = np.asarray(sizes, np.int64), min(self.max_rounds or rounds, rounds)
        steps = epochs * -(-sizes // batch_size)
        if steps.max() * rounds > _MAX_STEPS:
            raise InputError(
                f"planned_rounds makes {steps.max() * rounds:,} private steps for one client, and "
                f"the limit is {_MAX_STEPS:,}."
            )
        return steps

    def spent(self, rounds_trained: np.ndarray | jax.Array) -> np.ndarray:
        """Each client's epsilon after that many rounds of training, `[..., K]`, on the host."""
        rates, steps, noise, planned, counts, _ = jax.device_get(self.calibrated())
        target, delta = self._budget()
        count_noise = None if counts is None else float(counts)
        trained = np.asarray(rounds_trained)
        spent = np.zeros(trained.shape)
        kinds, kind_of = np.unique(np.stack([noise, rates, steps], 1), axis=0, return_inverse=True)

        def account(kind: int) -> None:
            (multiplier, rate, per_round), alike = kinds[kind].tolist(), kind_of == kind
            if per_round := int(per_round):
                grid = accounting.grid_for(target, per_round * int(planned))
                plan = per_round, trained[..., alike], int(planned), delta, count_noise, grid
                spent[..., alike] = accounting.epsilons_by_round(multiplier, rate, *plan)

        with concurrent.futures.ThreadPoolExecutor(_THREADS) as pool:
            list(pool.map(account, range(len(kinds))))
        return spent

    def calibrated(self) -> Schedule:
        if self.schedule is None:
            raise InputError("privacy has no noise yet: call jswarm.calibrate(experiment, data).")
        return self.schedule

    def _budget(self) -> tuple[float, float]:
        """Epsilon and delta as typed, also after a trip through the device's float32."""
        return float(str(np.float32(self.epsilon))), float(str(np.float32(self.delta)))


MECHANISMS = {"none": NoPrivacy, "dp_sgd": DpSgd}
