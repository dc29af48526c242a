"""A run's privacy on the host: its noise, kept across restarts, and the epsilon that it reports."""

from typing import Any

import jax
import numpy as np

from jswarm.core.component import replace
from jswarm.data import Data
from jswarm.simulation import Experiment, calibrate, disclosure


class Budget:
    """For a run without privacy, everything here is empty."""

    def __init__(self, experiment: Experiment, data: Data, saved: Any) -> None:
        """Calibrates, unless that was `saved`: all of a run must share one noise."""
        if saved:
            self.experiment = replace(experiment, {"privacy": experiment.privacy.restored(saved)})
        else:
            self.experiment = calibrate(experiment, data)
        self.privacy = self.experiment.privacy
        self.saved = self.privacy.saved()
        self._name = "gradient_epsilon" if disclosure.escapes_epsilon(experiment) else "epsilon"

    def spent(self, rounds_trained: jax.Array) -> dict[str, np.ndarray]:
        """Each UAV's epsilon after each round, `[rounds, K]`, under the name of its column."""
        return {self._name: self.privacy.spent(rounds_trained)} if self.privacy.protects else {}

    def summary(self, rounds_trained: jax.Array) -> dict[str, float]:
        """The run's epsilon, which is the largest, and its delta."""
        largest = {name: float(each.max()) for name, each in self.spent(rounds_trained).items()}
        return largest and largest | {"delta": self.privacy.delta}
