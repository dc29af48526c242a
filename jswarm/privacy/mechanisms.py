"""DP-SGD. Its `Schedule` ties each client's sampling, noise and accounting together."""

import concurrent.futures
import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jswarm.core import trees
from jswarm.core.component import component
from jswarm.core.errors import InputError
from jswarm.core.fields import field
from jswarm.core.metrics import TrainMetrics
from jswarm.core.streams import stream
from jswarm.core.trees import PyTree
from jswarm.privacy import accounting
from jswarm.privacy.base import NoPrivacy, Objective, Privacy, StepGradient
from jswarm.privacy.clipping import Clipped, clipped_sum, noisy_counts, noisy_mean
from jswarm.privacy.sampling import fold_poisson_batch

_MAX_STEPS = 10**7
_THREADS = 4  # More would only wait for the interpreter.


class Schedule(NamedTuple):
    """What each client does in private training. Both training and accounting read only this.

    Attributes:
        sampling_rate: `[K]`.
        steps: `[K]` in a round.
        noise_multiplier: `[K]`.
        max_rounds: `[]` in which one client may train.
        count_noise: `[]` on the class counts, if they are released.
        budget: `[2]` the epsilon and delta that it was made for.
    """

    sampling_rate: jax.Array
    steps: jax.Array
    noise_multiplier: jax.Array
    max_rounds: jax.Array
    count_noise: jax.Array | None
    budget: jax.Array


@component
class DpSgd(Privacy):
    """DP-SGD: Poisson batches, per-example clipping and Gaussian noise, calibrated per client.

    Abadi et al. (2016, arXiv:1607.00133). Each of a client's n examples joins a step with chance q
    = batch_size / n. The step's gradient is (sum of gradients clipped to C, plus N(0, sigma^2 C^2
    I)) / (q n). sigma is the least for which the whole run stays within (epsilon, delta), for
    adding or removing one example.
    """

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
        budget = np.array([self.epsilon, self.delta], np.float32)
        if self.schedule is not None and not np.array_equal(self.schedule.budget, budget):
            raise InputError("epsilon and delta are fixed once calibrated: make a new DpSgd.")

    def calibrate(
        self, sizes: np.ndarray, batch_size: int, epochs: int, rounds: int, release_counts: bool
    ) -> DpSgd:
        """A copy with a schedule under which each client spends its budget in `rounds` rounds."""
        sizes, rounds = np.asarray(sizes, np.int64), min(self.max_rounds or rounds, rounds)
        rates = np.minimum(batch_size / np.maximum(sizes, 1), 1).astype(np.float32)
        self.check_length(sizes, batch_size, epochs, rounds)
        steps = _local_steps(sizes, batch_size, epochs)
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
            budget=jnp.asarray(np.array([self.epsilon, self.delta], np.float32)),
        )
        return dataclasses.replace(self, schedule=schedule)

    def check_length(self, sizes: np.ndarray, batch_size: int, epochs: int, rounds: int) -> None:
        most = _local_steps(sizes, batch_size, epochs).max() * min(
            self.max_rounds or rounds, rounds
        )
        if most > _MAX_STEPS:
            raise InputError(
                f"planned_rounds makes {most:,} private steps for one client, and the limit is "
                f"{_MAX_STEPS:,}."
            )

    def check_clients(self, count: int) -> None:
        if self.schedule is not None and (planned := len(self.schedule.steps)) != count:
            raise InputError(f"privacy was calibrated for {planned} UAVs: calibrate again.")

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

    def saved(self) -> dict[str, Any]:
        return jax.tree.map(lambda x: x.tolist(), self.calibrated()._asdict())

    def restored(self, saved: dict[str, Any]) -> DpSgd:
        arrays = {name: None if x is None else _as_array(x) for name, x in saved.items()}
        return dataclasses.replace(self, schedule=Schedule(**arrays))  # type: ignore[arg-type]

    def columns(self) -> dict[str, np.ndarray]:
        schedule = jax.device_get(self.calibrated())
        return {
            "sampling_rate": schedule.sampling_rate,
            "steps_per_round": schedule.steps,
            "noise_multiplier": schedule.noise_multiplier,
            **({} if schedule.count_noise is None else {"count_noise": schedule.count_noise}),
        }

    def within_budget(self, rounds_trained: jax.Array) -> jax.Array:
        return rounds_trained < self.calibrated().max_rounds

    def release_counts(self, key: jax.Array, counts: jax.Array) -> jax.Array:
        if (deviation := self.calibrated().count_noise) is None:
            raise InputError("selection reads class counts, which privacy was not calibrated for.")
        return noisy_counts(key, counts, deviation)

    def expected_examples(self, size: jax.Array, epochs: int) -> jax.Array:
        schedule = self.calibrated()
        return size * schedule.sampling_rate * schedule.steps

    def steps(self, client: jax.Array, usual: jax.Array) -> jax.Array:
        return self.calibrated().steps[client]

    def gradient(
        self, key: jax.Array, params: PyTree, client: jax.Array, objective: Objective
    ) -> StepGradient:
        schedule, loss = self.calibrated(), functools.partial(objective.example_loss, key)
        rate, size = schedule.sampling_rate[client], objective.size

        def add_chunk(sums: Clipped, positions: jax.Array, mask: jax.Array) -> Clipped:
            per_layer = self.clipping == "per_layer"
            part = clipped_sum(loss, params, positions, self.clip_norm, mask, per_layer)
            return jax.tree.map(jnp.add, sums, part)

        none = TrainMetrics.zero()
        zeros = Clipped(trees.zeros_like(params), none.loss, none.examples, none.clipped)
        sampling_key = stream(key, "sampling")
        total, *sums = fold_poisson_batch(
            sampling_key, size, rate, objective.chunk, add_chunk, zeros
        )
        noise, expected_size = schedule.noise_multiplier[client], jnp.maximum(rate * size, 1)
        gradient = noisy_mean(stream(key, "noise"), total, self.clip_norm, noise, expected_size)
        return gradient, {}, TrainMetrics(sums[0], none.squared_loss, *sums[1:])

    def calibrated(self) -> Schedule:
        """Its schedule, which `calibrate` must have made."""
        if self.schedule is None:
            raise InputError("privacy has no noise yet: call jswarm.calibrate(experiment, data).")
        return self.schedule

    def _budget(self) -> tuple[float, float]:
        """Epsilon and delta as typed, also after a trip through the device's float32."""
        return float(str(np.float32(self.epsilon))), float(str(np.float32(self.delta)))


def _local_steps(sizes: np.ndarray, batch_size: int, epochs: int) -> np.ndarray:
    return epochs * -(-np.asarray(sizes, np.int64) // batch_size)


def _as_array(value: Any) -> jax.Array:
    array = np.asarray(value)
    return jax.device_put(array.astype(np.int32 if array.dtype.kind == "i" else np.float32))


MECHANISMS = {"none": NoPrivacy, "dp_sgd": DpSgd}
