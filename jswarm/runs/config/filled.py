"""A config with every key filled in, which remembers the keys that were really set."""

import copy
from collections.abc import Set
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from jswarm.core.settings import Settings, flatten


class FilledConfig(ConfigDict):
    """Editing it in place then means what an override does, also for a change of name."""

    origin: tuple[Settings, Set[str]] | None = None  # its first values, and the keys set

    @classmethod
    def of(cls, settings: Settings, chosen: Set[str]) -> FilledConfig:
        config = cls(settings, type_safe=False)
        object.__setattr__(config, "origin", (copy.deepcopy(flatten(settings)), chosen))
        return config

    def choices_and_edits(self) -> tuple[Settings, Settings]:
        """What was set when it was made, and what has changed since, by dotted key."""
        (first, chosen), now = self.origin or ({}, set()), flatten(self)
        choices = {key: first[key] for key in now if key in first and key in chosen}
        edits = {k: x for k, x in now.items() if k not in first or not np.array_equal(x, first[k])}
        return choices, edits

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        object.__setattr__(self, "origin", state.get("origin"))
