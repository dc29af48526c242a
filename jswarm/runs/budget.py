"""A run's privacy on the host: its noise, kept across restarts, and the epsilon that it reports."""

from typing import Any

import jax
import numpy as np

from jswarm.core.component import replace
from jswarm.data import Data
from jswarm.privacy import DpSgd, Schedule
from jswarm.simulation import Experiment, calibrate, disclosure


class Budget:
    """For a run without privacy, everything here is empty."""

    def __init__(self, experiment: Experiment, data: Data, stored: dict[str, Any] | None) -> None:
        """Calibrates, unless the schedule is `stored`: all of a run must share one noise."""
        if stored:
            schedule = Schedule(**jax.tree.map(_as_array, stored, is_leaf=_is_list))
            self.experiment = replace(experiment, {"privacy.schedule": schedule})
        else:
            self.experiment = calibrate(experiment, data)
        privacy = self.experiment.privacy
        self._privacy = privacy if isinstance(privacy, DpSgd) else None
        self._name = "gradient_epsilon" if disclosure.escapes_epsilon(experiment) else "epsilon"
        self.stored = None
        if self._privacy:
            self.stored = jax.tree.map(lambda x: x.tolist(), self._privacy.calibrated()._asdict())

    def spent(self, rounds_trained: jax.Array) -> dict[str, np.ndarray]:
        """Each UAV's epsilon after each round, `[rounds, K]`, under the name of its column."""
        if not self._privacy:
            return {}
        return {self._name: self._privacy.spent(rounds_trained)}

    def summary(self, rounds_trained: jax.Array) -> dict[str, float]:
        """The run's epsilon, which is the largest, and its delta."""
        if not self._privacy:
            return {}
        epsilon = float(self._privacy.spent(rounds_trained).max())
        return {self._name: epsilon, "delta": self._privacy.delta}

    def columns(self) -> dict[str, np.ndarray]:
        """What it takes to check each UAV's epsilon with another accountant."""
        if not self._privacy:
            return {}
        schedule = jax.device_get(self._privacy.calibrated())
        return {
            "sampling_rate": schedule.sampling_rate,
            "steps_per_round": schedule.steps,
            "noise_multiplier": schedule.noise_multiplier,
            **({} if schedule.count_noise is None else {"count_noise": schedule.count_noise}),
        }


def _is_list(value: Any) -> bool:
    return isinstance(value, list)


def _as_array(value: Any) -> jax.Array:
    array = np.asarray(value)
    return jax.device_put(array.astype(np.int32 if array.dtype.kind == "i" else np.float32))
