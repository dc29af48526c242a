"""Sorts runs into methods, and finds what tells those apart.

A method is the runs of one length that have one identity, but for the seed.
"""

import collections
from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple

from jswarm.core.run_format import CODE, CONTENTS, CORRECTION, DATA, FREE_KEYS
from jswarm.core.settings import Settings
from jswarm.report.provenance import Provenance, with_one_form_of_code

_NEVER_SHOWN = ("seed", "paired", "data.url", "data.private", "planned_rounds")


class Grouping(NamedTuple):
    """The lists have an item for each run."""

    methods: list[int]
    versions: list[Settings]  # such as `selection.code_version`, wherever there are several
    labels: list[Settings]  # its method's values of `keys`
    keys: list[str]  # every chosen difference between the methods, versions included


def group(runs: list[Provenance]) -> Grouping:
    runs = _with_identities(with_one_form_of_code(runs))
    methods = _numbered(map(_method, runs))
    members = collections.defaultdict(list)
    for run, method in zip(runs, methods, strict=True):
        members[method].append(run)

    versions = _versions(runs)
    releases = {method: max(x.release or "" for x in alike) for method, alike in members.items()}
    corrected = any(key.startswith(CORRECTION) for run in runs for key in run.identity)
    if corrected and len(set(releases.values()) - {""}) > 1:
        versions = [
            x | {"jswarm_version": releases[m]} for x, m in zip(versions, methods, strict=True)
        ]

    keys = _chosen_differences([alike[0] for alike in members.values()])
    keys += dict.fromkeys(key for own in versions for key in own)
    labels: dict[int, Settings] = {}
    for run, own, method in zip(runs, versions, methods, strict=True):
        values = run.config | {"planned_rounds": run.horizon} | own
        labels.setdefault(method, {key: values[key] for key in keys if values.get(key) is not None})
    return Grouping(methods, versions, [labels[method] for method in methods], keys)


def differing(configs: Iterable[Settings]) -> list[str]:
    """The keys that have two values, among the configs that have them."""
    values = collections.defaultdict(set)
    for config in configs:
        for key, value in config.items():
            values[key].add(value)
    return [key for key, seen in values.items() if len(seen) > 1]


def _method(run: Provenance) -> Hashable:
    facts = _without(run.identity, "seed", "planned_rounds") if run.identity else _settings(run)
    return facts, bool(run.identity), run.config.get("rounds"), run.horizon


def _settings(run: Provenance) -> Hashable:
    return _without(run.config, "seed", "planned_rounds", "paired", "data.url")


def _without(facts: dict[str, Any], *keys: str) -> Hashable:
    return frozenset(item for item in facts.items() if item[0] not in keys)


def _with_identities(runs: list[Provenance]) -> list[Provenance]:
    """A point that failed before it began is counted with the newest run of its settings."""
    if all(run.identity for run in runs):
        return runs
    known = sorted((run for run in runs if run.identity), key=lambda run: run.started)
    newest = {_settings(run): run for run in known}
    return [
        run if run.identity else newest.get(_settings(run), run)._replace(config=run.config)
        for run in runs
    ]


def _numbered(items: Iterable[Hashable]) -> list[int]:
    numbers: dict[Hashable, int] = {}
    return [numbers.setdefault(item, len(numbers)) for item in items]


def _versions(runs: list[Provenance]) -> list[Settings]:
    """Numbers each class's code and each file's contents from 1, in the order first run."""
    seen: dict[Hashable, dict[Hashable, int]] = collections.defaultdict(dict)
    versions: list[Settings] = [{} for _ in runs]
    for i in sorted(range(len(runs)), key=lambda i: runs[i].started):
        for column, (subject, digest) in _digests(runs[i]).items():
            numbers = seen[column, subject]
            versions[i][column] = numbers.setdefault(digest, len(numbers) + 1)
    edited = {column for own in versions for column, number in own.items() if number > 1}
    return [{column: x for column, x in own.items() if column in edited} for own in versions]


def _digests(run: Provenance) -> dict[str, tuple[Hashable, Hashable]]:
    """By column: what a digest is of, and the digest."""
    found: dict[str, tuple[Hashable, Hashable]] = {}
    contents = collections.defaultdict(list)
    for fact, digest in run.identity.items():
        if fact.startswith(CODE):
            key = fact.removeprefix(CODE)
            found[f"{key}.code_version"] = run.config.get(f"{key}.name"), digest
        elif fact.startswith(CONTENTS):
            contents[fact.removeprefix(CONTENTS).rpartition(".")[0]].append(digest)
        elif fact == DATA:
            contents["data"].append(digest)
    for key, digests in contents.items():
        # Its settings shape what a component reads, so only those that agree are compared.
        settings = frozenset(x for x in run.identity.items() if x[0].startswith(f"{key}."))
        subject = settings, run.config.get(f"{key}.path"), run.config.get(f"{key}.private", False)
        found[f"{key}.contents_version"] = subject, tuple(digests)
    return found


def _chosen_differences(runs: list[Provenance]) -> list[str]:
    """The keys that differ, with names first; but not the defaults that follow from a name."""
    chosen = {*FREE_KEYS, *(key for run in runs for key in run.identity)}

    def differs_under_one_name(key: str) -> bool:
        parts = key.split(".")
        names = {".".join([*parts[:depth], "name"]) for depth in range(1, len(parts))} - {key}
        return _varies(
            runs, lambda run: tuple(map(run.config.get, names)), lambda run: run.config.get(key)
        )

    keys = [
        key
        for key in differing(run.config for run in runs)
        if key not in _NEVER_SHOWN and (key in chosen or differs_under_one_name(key))
    ]
    planned = [run for run in runs if run.horizon]
    if _varies(planned, lambda run: run.config.get("rounds"), lambda run: run.horizon):
        keys.append("planned_rounds")
    return sorted(keys, key=lambda key: not key.endswith(".name"))


def _varies(
    runs: list[Provenance], given: Callable[[Provenance], Any], value: Callable[[Provenance], Any]
) -> bool:
    """Whether a value differs between runs that agree in another."""
    return len({(given(run), value(run)) for run in runs}) > len(set(map(given, runs)))
