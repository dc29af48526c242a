"""Client-level privacy, in which sampling, clipping, noise and accounting are one component."""

import dataclasses
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jswarm.core import trees
from jswarm.core.component import component
from jswarm.core.errors import InputError
from jswarm.core.fields import field
from jswarm.core.streams import stream
from jswarm.federated.aggregation import Aggregation, Merged, Updates
from jswarm.federated.selection import Cohort, Roster, Selection
from jswarm.privacy import Privacy, accounting
from jswarm.snn import Variables


class Calibration(NamedTuple):
    """What both the round and the accountant read. All are scalars, but for `made_for`.

    Attributes:
        noise_multiplier: z, of the sum and any count together.
        expected_count: m, the sampling rate times the clients that hold data.
        made_for: `[3]` the epsilon, delta and sampling rate.
    """

    noise_multiplier: jax.Array
    expected_count: jax.Array
    rounds: jax.Array
    made_for: jax.Array


@component
class DpFedAvg(Privacy):
    """DP-FedAvg, which protects all of a client's data from anyone who sees only the models.

    McMahan et al. (2018, arXiv:1710.06963). Each client joins a round with chance `sampling_rate`.
    Each change is clipped to a norm of C, and the model moves by their sum plus N(0, z^2 C^2 I),
    over the expected count m. z is the least for which the whole run stays within (epsilon, delta).
    The leader and any relays must be trusted: they see each update, and who was sampled.

    With `adaptive`, C <- C exp(-clip_rate (b - quantile)), where b is the noised share of the
    changes within C (Andrew et al. 2021, arXiv:1905.03871). That count has noise s =
    max(m / 20, 2 z), and the sum's multiplier grows to (z^-2 - (2 s)^-2)^-1/2 to pay for it.
    """

    epsilon: float = field(5.0, "Each client's budget for the whole run", low=0.01, high=100)
    delta: float = field(1e-5, "Keep it well below 1 / clients", low=1e-10, high=0.1)
    clip_norm: float = field(1.0, "Bound on each client's change", low=1e-9, high=10**9)
    sampling_rate: float = field(0.1, "Each client's chance to join a round", low=1e-6, high=1)
    adaptive: bool = field(False, "The bound starts there, and follows a quantile of the norms")
    quantile: float = field(0.5, "Share of the changes that it aims to leave whole", low=0, high=1)
    clip_rate: float = field(0.2, "How fast it adapts", low=0, high=10)
    calibration: Calibration | None = field(None, "Made by `calibrate`", derived=True)

    client_level: ClassVar[bool] = True

    def validate(self) -> None:
        if self.calibration and not np.array_equal(self.calibration.made_for, self._settings()):
            raise InputError(
                "epsilon, delta and sampling_rate are fixed once calibrated: make a new DpFedAvg."
            )

    def calibrate(
        self, sizes: np.ndarray, batch_size: int, epochs: int, rounds: int, release_counts: bool
    ) -> DpFedAvg:
        target, delta, rate = self._as_typed()
        noise = accounting.calibrate_noise(target, rate, rounds, delta)
        count = rate * max(int(np.count_nonzero(sizes)), 1)
        return self.restored(Calibration(noise, count, rounds, self._settings())._asdict())  # type: ignore[arg-type]

    def spent(self, rounds_trained: np.ndarray | jax.Array) -> np.ndarray:
        """The epsilon after that many rounds, which count whether a client took part or not."""
        (target, delta, rate), (noise, _, planned, _) = self._as_typed(), self.calibrated()
        plan = 1, np.asarray(rounds_trained), int(planned), delta, None
        grid = accounting.grid_for(target, int(planned))
        return accounting.epsilons_by_round(float(noise), rate, *plan, grid)

    def saved(self) -> dict[str, Any]:
        return {name: x.tolist() for name, x in self.calibrated()._asdict().items()}

    def restored(self, saved: dict[str, Any]) -> DpFedAvg:
        arrays = {name: jnp.asarray(x, jnp.float32) for name, x in saved.items()}
        return dataclasses.replace(self, calibration=Calibration(**arrays))

    def columns(self) -> dict[str, np.ndarray]:
        noise = np.float32(self.calibrated().noise_multiplier)
        return {"sampling_rate": np.float32(self.sampling_rate), "noise_multiplier": noise}  # type: ignore[dict-item]

    def in_place_of(self) -> dict[str, Any]:
        return {"selection": PoissonSample(self.sampling_rate), "aggregation": NoisyMean(self)}

    def calibrated(self) -> Calibration:
        if self.calibration is None:
            raise InputError("privacy has no noise yet: call jswarm.calibrate(experiment, data).")
        return self.calibration

    def _settings(self) -> np.ndarray:
        return np.array([self.epsilon, self.delta, self.sampling_rate], np.float32)

    def _as_typed(self) -> tuple[float, ...]:
        """Those three, also after a trip through the device's float32."""
        return tuple(float(str(x)) for x in self._settings())


@component
class PoissonSample(Selection):
    """Each eligible client, independently, with one chance. It has a slot for every client."""

    rate: float

    reads: ClassVar[frozenset[str]] = frozenset()

    def invite(self, key: jax.Array, state: None, roster: Roster) -> tuple[Cohort, None]:
        drawn = jax.random.bernoulli(key, self.rate, roster.eligible.shape)
        return Cohort(jnp.arange(len(drawn)), drawn & roster.eligible), None


@component
class NoisyMean(Aggregation):
    """DP-FedAvg's aggregation. Its state is the clip norm.

    It clips what arrives, so the bound holds whatever compression or a fault did before.
    """

    privacy: DpFedAvg

    reads: ClassVar[frozenset[str]] = frozenset()
    needs_updates: ClassVar[bool] = False

    @property
    def is_weighted_mean(self) -> bool:
        return True

    def init(self, model: Variables) -> jax.Array:
        return jnp.asarray(self.privacy.clip_norm, jnp.float32)

    def metrics(self, state: jax.Array) -> dict[str, jax.Array]:
        return {"clip_norm": state}

    def aggregate(
        self, key: jax.Array, state: jax.Array, model: Variables, updates: Updates
    ) -> Merged:
        privacy, changes = self.privacy, updates.changes["params"]
        noise, count, *_ = privacy.calibrated()
        norms = jax.lax.map(optax.tree.norm, changes)
        counted = updates.mask & jnp.isfinite(norms)
        total = trees.weighted_sum(
            changes, jnp.where(counted, state / jnp.maximum(norms, state), 0)
        )

        next_norm = state
        if privacy.adaptive:
            count_noise = jnp.maximum(count / 20, 2 * noise)
            noise = (noise**-2 - (2 * count_noise) ** -2) ** -0.5
            within = jnp.where(counted, (norms <= state) - 0.5, 0).sum()
            within += count_noise * jax.random.normal(stream(key, "count"))
            next_norm *= jnp.exp(-privacy.clip_rate * (within / count + 0.5 - privacy.quantile))
        draws = optax.tree.random_like(stream(key, "sum"), total)
        total = optax.tree.add_scale(total, noise * state, draws)
        return Merged(
            {"params": optax.tree.add_scale(model["params"], 1 / count, total)}, next_norm
        )
