"""`jswarm list`: the presets, and every setting as its component declares it."""

import inspect
import json
from collections.abc import Iterator

from jswarm.core.errors import InputError, suggest
from jswarm.core.fields import Field, settings_of
from jswarm.runs import presets, schema
from jswarm.runs.config import Setup
from jswarm.simulation import Experiment


def listing(key: str | None = None) -> str:
    """Everything, or only what lies under one top-level key."""
    settings = settings_of(Setup) | settings_of(Experiment)
    if key is not None:
        if key not in settings:
            raise InputError(f"{key} is not a top-level key. {suggest(key, settings)}")
        return "\n".join(_lines(settings[key], "", "", set()))
    lines = ["Presets, for --config=NAME", ""]
    lines += [f"  {name:<15} {presets.headline(path)}" for name, path in presets.presets().items()]
    lines += ["", "Settings, for --config.KEY=VALUE, with their defaults"]
    shown: set[str] = set()
    for item in settings.values():
        lines += ["", *_lines(item, "", "  ", shown)]
    return "\n".join(lines)


def _lines(item: Field, prefix: str, indent: str, shown: set[str]) -> Iterator[str]:
    key = prefix + item.name
    if not schema.is_section(item):
        yield f"{indent}{key} = {json.dumps(item.default)}: {item.help} ({item.expected})"
    elif item.choices is None:
        yield f"{indent}{key}: {_headline(item.kind)}"
        for inner in settings_of(item.kind).values():
            yield from _lines(inner, f"{key}.", indent + "  ", shown)
    else:
        default = schema.name_of(type(item.default), item.choices)
        yield f"{indent}{key}.name = {default}: {item.help}{', as above' * (key in shown)}"
        if key not in shown:
            shown.add(key)
            for name, cls in item.choices.items():
                yield f"{indent}  {name}: {_headline(cls)}"
                for inner in settings_of(cls).values():
                    yield from _lines(inner, f"{key}.", indent + "    ", shown)


def _headline(cls: type) -> str:
    return (inspect.getdoc(cls) or "").partition("\n")[0]
