"""What makes two runs the same run."""

import hashlib
import inspect
import json
from typing import Any

from jswarm.core import trees
from jswarm.core.keys import flatten
from jswarm.report.reading import FREE_KEYS
from jswarm.runs import schema
from jswarm.runs.config import Plan
from jswarm.swarm import FlightLog

Identity = dict[str, Any]


def identify(plan: Plan, fingerprint: str) -> Identity:
    """The settings that differ from the defaults, the data's fingerprint, and the user's own code.

    Defaults are left out so that a setting added in a later release changes no identity.
    """
    settings = flatten(plan.settings(defaults=False))
    identity = {key: value for key, value in settings.items() if key not in FREE_KEYS}
    if "mobility.path" in settings and not isinstance(plan.experiment.mobility, FlightLog):
        identity["the mobility's path"] = settings["mobility.path"]  # Its contents are unknown.
    identity["the data's contents"] = fingerprint
    for part in plan:
        for key, value in schema.derived(part):
            identity[f"the contents of {key}"] = trees.digest(value)
        for cls in schema.outside_classes(part):
            identity[f"the source of {cls.__qualname__}"] = _hash(_source(cls))
    return identity


def short_hash(identity: Identity, length: int = 10) -> str:
    """Some characters for a folder's name."""
    return _hash(json.dumps(identity, sort_keys=True))[:length]


def differences(a: dict[str, Any], b: dict[str, Any]) -> list[str]:
    """The keys on which two flat dictionaries disagree."""
    # The horizon may be set in one and implied in the other, so the run itself compares it.
    keys = (a | b).keys() - {*FREE_KEYS, "planned_rounds"}
    return sorted(key for key in keys if a.get(key) != b.get(key))


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _source(cls: type) -> str:
    """The class's whole module, since its helpers shape the result too."""
    try:
        return inspect.getsource(inspect.getmodule(cls) or cls)
    except (OSError, TypeError):  # Typed at a prompt or in a notebook.
        methods = [value for value in vars(cls).values() if inspect.isfunction(value)]
        return "".join(method.__code__.co_code.hex() for method in methods)
