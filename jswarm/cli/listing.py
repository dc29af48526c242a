"""`jswarm list`: the presets, and every setting as its component declares it."""

import inspect
import json
from collections.abc import Iterator
from typing import NamedTuple

from jswarm.core.errors import InputError, suggest
from jswarm.core.fields import Field, settings_of
from jswarm.runs.config import presets, schema
from jswarm.runs.config.plan import Setup
from jswarm.simulation import Experiment

_SETTINGS = settings_of(Setup) | settings_of(Experiment)


class _Entry(NamedTuple):
    depth: int
    code: str
    text: str


def listing(key: str | None = None) -> str:
    """Everything, or only what lies under one top-level key."""
    if key is not None:
        if key not in _SETTINGS:
            raise InputError(f"{key} is not a top-level key. {suggest(key, _SETTINGS)}")
        return "\n".join(map(_plain, _entries(_SETTINGS[key], "", 0, set())))
    lines = ["Presets, for --config=NAME", ""]
    lines += [f"  {name:<15} {presets.headline(path)}" for name, path in presets.presets().items()]
    lines += ["", "Settings, for --config.KEY=VALUE, with their defaults"]
    shown: set[object] = set()
    for item in _SETTINGS.values():
        lines += ["", *map(_plain, _entries(item, "", 1, shown))]
    return "\n".join(lines)


def reference() -> str:
    """The settings as a page of Markdown."""
    lines = [
        "# Settings",
        "",
        "Every key, with its default. A key that ends in `name` chooses one of the components",
        "below it. `jswarm list --markdown` writes this page.",
    ]
    shown: set[object] = set()
    for name, item in _SETTINGS.items():
        lines += ["", f"## {name}", ""]
        for depth, code, text in _entries(item, "", 0, shown):
            lines.append(f"{'  ' * depth}- `{code}`: {text}")
    return "\n".join(lines)


def _plain(entry: _Entry) -> str:
    return f"{'  ' * entry.depth}{entry.code}: {entry.text}"


def _entries(item: Field, prefix: str, depth: int, shown: set[object]) -> Iterator[_Entry]:
    """A field that several components share is described once, and then only named."""
    key, known = prefix + item.name, (prefix, repr(item)) in shown
    shown.add((prefix, repr(item)))
    if not schema.is_section(item):
        text = "As above" if known else f"{item.help} ({item.expected})"
        yield _Entry(depth, f"{key} = {json.dumps(item.default)}", text)
    elif item.choices is None:
        yield _Entry(depth, key, _headline(item.kind))
        for inner in settings_of(item.kind).values():
            yield from _entries(inner, f"{key}.", depth + 1, shown)
    else:
        default = schema.name_of(type(item.default), item.choices)
        yield _Entry(depth, f"{key}.name = {default}", item.help + ", as above" * (key in shown))
        if key not in shown:
            shown.add(key)
            for name, cls in item.choices.items():
                yield _Entry(depth + 1, name, _headline(cls))
                for inner in settings_of(cls).values():
                    yield from _entries(inner, f"{key}.", depth + 2, shown)


def _headline(cls: type) -> str:
    return (inspect.getdoc(cls) or "").partition("\n")[0]
