"""The data, settings and weights that jswarm ran with."""

import json
from typing import Any, NamedTuple

import numpy as np

Examples = tuple[np.ndarray, np.ndarray]
CHECKED_EXAMPLES = 8


class ClientUpdates(NamedTuple):
    shards: list[Examples]
    test: Examples
    checked: Examples
    settings: dict[str, Any]  # by config key, and `classes` and `noise_multiplier`
    weights: dict[str, np.ndarray]  # by path, under `first.` and `trained.`
    device: str

    @classmethod
    def load(cls, path: str, device: str, share: int, shares: int) -> ClientUpdates:
        """One of so many shares of the clients, and of the test set."""
        stored = dict(np.load(path))
        train, test = ([stored[f"{n}_inputs"], stored[f"{n}_labels"]] for n in ("train", "test"))
        spans = list(zip(stored["start"], stored["size"], strict=True))[share::shares]
        shards = [tuple(x[stored["indices"][a : a + n]] for x in train) for a, n in spans]
        settings = json.loads(str(stored["settings"]))
        settings |= {k: stored[k].item() for k in ("classes", "noise_multiplier") if k in stored}
        weights = {k: x for k, x in stored.items() if k.startswith(("first.", "trained."))}
        own, checked = (
            tuple(x[rows] for x in test)
            for rows in (np.s_[share::shares], np.s_[:CHECKED_EXAMPLES])
        )
        return cls(shards, own, checked, settings, weights, device)

    @property
    def batch_size(self) -> int:
        return self.settings["training.batch_size"]

    @property
    def epochs(self) -> int:
        return self.settings["training.epochs"]

    @property
    def learning_rate(self) -> float:
        return self.settings["training.learning_rate"]
