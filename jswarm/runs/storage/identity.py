"""What makes two runs the same run, and which folder holds it."""

import contextlib
import hashlib
import inspect
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from jswarm.core import trees
from jswarm.core.errors import InputError
from jswarm.core.run_format import CODE, CONTENTS, CORRECTION, DATA, FREE_KEYS, SOURCE, read_json
from jswarm.core.settings import flatten
from jswarm.data import Dataset, Partitioner
from jswarm.runs.config import schema
from jswarm.runs.config.plan import Plan
from jswarm.runs.storage import own_code
from jswarm.runs.storage.corrections import corrections
from jswarm.swarm import FlightLog


class Identity(NamedTuple):
    """A run's settings that differ from the defaults, and digests of its data, files and code.

    Defaults are left out so that a setting added in a later release changes no identity.
    """

    facts: dict[str, Any]
    sources: dict[str, str]  # Format 1 knew the user's classes by their modules' whole text.

    @property
    def in_format_1(self) -> dict[str, Any]:
        return {k: x for k, x in self.facts.items() if not k.startswith(CODE)} | self.sources

    def differences(self, stored: dict[str, Any]) -> list[str]:
        """The facts in which a checkpoint's run is another."""
        by_source = any(key.startswith(SOURCE) for key in stored)
        return differences(stored, self.in_format_1 if by_source else self.facts)


def identify(plan: Plan, dataset: Dataset, fingerprint: str) -> Identity:
    """The identity of a plan that has been fitted to its data set, which has that fingerprint."""
    settings = flatten(plan.settings(defaults=False))
    facts = {key: value for key, value in settings.items() if key not in FREE_KEYS}
    if "mobility.path" in settings and not isinstance(plan.experiment.mobility, FlightLog):
        facts["the mobility's path"] = settings["mobility.path"]  # Its contents are unknown.
    facts[DATA], sources = fingerprint, {}
    if type(plan.setup.partition).owners is not Partitioner.owners:
        facts[CONTENTS + "the data's groups"] = trees.digest(dataset.groups)
    for part in plan.parts:
        for key, value in schema.derived(part):
            facts[CONTENTS + key] = trees.digest(value)
        for key, foreign in schema.foreign_objects(part):
            facts[CODE + key] = own_code.digest(foreign.code)
        for key, cls in schema.outside_classes(part):
            facts[CODE + key] = own_code.digest(cls)
            with contextlib.suppress(OSError, TypeError):  # A notebook has no file.
                text = inspect.getsource(inspect.getmodule(cls) or cls)
                sources[SOURCE + cls.__qualname__] = _hash(text)
    facts |= {CORRECTION + name: True for name in corrections(plan, dataset)}
    return Identity(facts, sources)


def locate(
    plan: Plan, identity: Identity, folder_of: Callable[[str], Path], keep_length: bool = False
) -> Path:
    """The folder that holds a run already, or else the one for it.

    `planned_rounds` may have been set or implied at its first start, and names the folder only in
    the first case, so both are tried.

    Args:
        plan: The run's.
        identity: The run's.
        folder_of: From a hash in hexadecimal to a folder.
        keep_length: A run of other `rounds` is another run, and is not extended into this one.
    """
    rounds, matters = plan.setup.rounds, plan.uses_horizon
    horizon = plan.experiment.planned_rounds or rounds
    implied: dict[str, int] = {}
    stated = {"planned_rounds": horizon}
    of_length = stated if rounds == horizon else stated | {"rounds": rounds}
    is_stated = matters and plan.experiment.planned_rounds is not None
    usual = of_length if keep_length else stated if is_stated else implied

    def named(facts: dict[str, Any], span: dict[str, int]) -> Path:
        facts = {key: value for key, value in facts.items() if key != "planned_rounds"}
        return folder_of(_hash(json.dumps(facts | span, sort_keys=True)))

    def holds_it(folder: Path) -> bool:
        with contextlib.suppress(InputError):
            stored = read_json(folder / "config.json", ["planned_rounds", "rounds"])
            if keep_length and stored["rounds"] != rounds:
                return False
            return stored["planned_rounds"] == horizon or not matters
        return False

    for facts in [identity.facts, *([identity.in_format_1] if identity.sources else [])]:
        if (folder := named(facts, usual)).exists():
            return folder
        for span in (implied, stated, of_length):
            if span != usual and holds_it(folder := named(facts, span)):
                return folder
    return named(identity.facts, usual)


def differences(a: dict[str, Any], b: dict[str, Any]) -> list[str]:
    """The keys on which two flat dictionaries disagree."""
    # The horizon may be set in one and implied in the other, so the run itself compares it.
    keys = (a | b).keys() - {*FREE_KEYS, "planned_rounds"}
    return sorted(key for key in keys if a.get(key) != b.get(key))


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
