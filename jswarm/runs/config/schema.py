"""Nested settings to components, and back. The components' fields are the only schema."""

import contextlib
import dataclasses
import pkgutil
import re
from collections.abc import Iterator, Mapping, Set
from typing import Any

import jax
import numpy as np

from jswarm.core.errors import InputError, suggest
from jswarm.core.fields import Field, PerUav, Widths, fields_of, settings_of
from jswarm.core.foreign import Foreign
from jswarm.core.settings import Settings

_WORDS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def is_section(item: Field) -> bool:
    """Whether a field holds a component, and so has keys below it."""
    return item.choices is not None or dataclasses.is_dataclass(item.kind)


def update[T](
    instance: T, settings: Settings, chosen: Set[str] = frozenset(), prefix: str = ""
) -> T:
    """A copy of a component with nested settings applied. Text is parsed by each field's type.

    Under a new name, a field that both components have keeps its value if that was set: if it
    is not the old default, or its dotted key is among those `chosen`.
    """
    return _build(type(instance), vars(instance), settings, chosen, prefix)


def _build[T](
    cls: type[T], values: Settings, settings: Settings, chosen: Set[str], prefix: str
) -> T:
    fields, values = settings_of(cls), dict(values)
    for name, value in settings.items():
        if name not in fields:
            raise unknown_key(name, list(fields), prefix)
        item = fields[name]
        if is_section(item):
            current = values.get(name, item.default)
            values[name] = _section(item, current, value, chosen, f"{prefix}{name}.")
        else:
            values[name] = _parse(item, value) if isinstance(value, str) else value
    for name, item in fields.items():
        if name not in values and item.default is dataclasses.MISSING:
            raise InputError(f"{prefix}{name} has no default, and must be set.")
    try:
        return cls(**values)
    except InputError as error:
        raise InputError(f"{prefix}{error}") from None


class UnknownKeyError(InputError):
    key: str


def unknown_key(name: str, valid: list[str], prefix: str = "") -> UnknownKeyError:
    hint = suggest(name, valid) if valid else f"This {prefix[:-1]} has no settings."
    error = UnknownKeyError(f"{prefix}{name} is not a setting. {hint}")
    error.key = prefix + name
    return error


def _section(item: Field, current: Any, value: Any, chosen: Set[str], prefix: str) -> Any:
    value = item.adapt(value)
    if not isinstance(value, dict) and not dataclasses.is_dataclass(value) and item.choices is None:
        raise InputError(f"{prefix[:-1]} takes keys, such as {prefix}{next(iter(vars(current)))}.")
    settings = dict(value) if isinstance(value, dict) else {"name": value}
    cls = type(current)
    if "name" in settings and (item.choices is not None or not isinstance(value, dict)):
        name = item.adapt(settings.pop("name"))
        if dataclasses.is_dataclass(name) and not isinstance(name, type):
            _check_class(type(name), item, prefix)
            return update(name, settings, chosen, prefix) if settings else name
        cls = _find_class(name, item, prefix)
    return _build(cls, _kept(current, cls, chosen, prefix), settings, chosen, prefix)


def _kept(current: Any, cls: type, chosen: Set[str], prefix: str) -> Settings:
    """The values of a component that one of another class takes over."""
    if not dataclasses.is_dataclass(current):
        return {}
    old, new = settings_of(type(current)), settings_of(cls)

    def is_kept(name: str) -> bool:
        before, after, value = old[name], new[name], getattr(current, name)
        if before == after:
            return True
        alike = before.kind == after.kind or {before.kind, after.kind} <= {float, PerUav}
        if not alike or (value is None and not after.optional):
            return False
        was_chosen = any(f"{key}.".startswith(f"{prefix}{name}.") for key in chosen)
        return was_chosen or not _is_default(before, value)

    return {name: getattr(current, name) for name in new if name in old and is_kept(name)}


def _is_default(item: Field, value: Any) -> bool:
    if is_section(item):
        return type(value) is type(item.default) and describe(value) == describe(item.default)
    return np.array_equal(value, item.default)


def _find_class(name: Any, item: Field, prefix: str) -> type:
    choices = item.choices or {}
    if isinstance(name, type):
        _check_class(name, item, prefix)
        return name
    if isinstance(name, str) and name in choices:
        return choices[name]
    if ":" not in str(name):
        raise InputError(f"{prefix}name cannot be {name!r}. {suggest(name, choices)}")
    try:
        cls = pkgutil.resolve_name(name)
    except Exception as error:
        raise InputError(f"{prefix}name: cannot load {name}: {error!r}.") from error
    _check_class(cls, item, prefix)
    return cls


def _check_class(cls: Any, item: Field, prefix: str) -> None:
    name = getattr(cls, "__qualname__", repr(cls))
    if not isinstance(cls, type) or item.kind not in cls.__mro__:
        raise InputError(f"{prefix}name: {name} must be a subclass of {item.kind.__name__}.")
    if not jax.tree_util.is_tree_node(cls):
        raise InputError(f"{prefix}name: {name} must be a class marked @jswarm.component.")


def _parse(item: Field, text: str) -> Any:
    """Text as the field's type. What can't be read stays text, for the field to refuse."""
    word = text.strip().lower()
    if item.optional and word in ("none", "null"):
        return None
    if item.kind in (str, Foreign):
        return text
    if item.kind is bool:
        return _WORDS.get(word, text)
    with contextlib.suppress(ValueError):
        if item.kind not in (Widths, PerUav):
            return _number(word)
        numbers = [_number(part) for part in re.split(r"[\s,()\[\]]+", word) if part]
        return numbers[0] if len(numbers) == 1 else numbers
    return text


def _number(word: str) -> float:
    return int(word) if word.lstrip("+-").isdigit() else float(word)


def describe(instance: Any, defaults: bool = True) -> Settings:
    """A component's settings as plain JSON values; without `defaults`, only those that differ."""
    settings: Settings = {}
    for name, item in settings_of(type(instance)).items():
        value = getattr(instance, name)
        if is_section(item):
            section = describe(value, defaults)
            if item.choices is not None and (defaults or type(value) is not type(item.default)):
                section = {"name": name_of(type(value), item.choices)} | section
            if section or defaults:
                settings[name] = section
        elif defaults or not _is_default(item, value):
            settings[name] = (
                value.text if isinstance(value, Foreign) else np.asarray(value).tolist()
            )
    return settings


def name_of(cls: type, choices: Mapping[str, type]) -> str:
    """The name by which a config asks for a class."""
    names = {choice: name for name, choice in choices.items()}
    return names.get(cls, f"{cls.__module__}:{cls.__qualname__}")


def outside_classes(instance: Any, prefix: str = "") -> Iterator[tuple[str, type]]:
    """The classes within a component that are the user's own, by key."""
    for name, item in settings_of(type(instance)).items():
        if is_section(item):
            value = getattr(instance, name)
            if not type(value).__module__.startswith("jswarm."):
                yield prefix + name, type(value)
            yield from outside_classes(value, f"{prefix}{name}.")


def foreign_objects(instance: Any, prefix: str = "") -> Iterator[tuple[str, Foreign]]:
    """The objects of other libraries within a component, by key."""
    for name, item in settings_of(type(instance)).items():
        if isinstance(value := getattr(instance, name), Foreign):
            yield prefix + name, value
        elif is_section(item):
            yield from foreign_objects(value, f"{prefix}{name}.")


def derived(instance: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The values that the parts of a component have worked out, or read from files, by key."""
    for name, item in fields_of(type(instance)).items():  # type: ignore[arg-type]
        value = getattr(instance, name)
        if item.derived and value is not None:
            yield prefix + name, value
        elif not item.derived and is_section(item):
            yield from derived(value, f"{prefix}{name}.")


def drop_leftovers(cls: type, settings: Settings) -> Settings:
    """Settings without the untouched defaults that a change of `name` in place leaves behind."""
    cleaned = dict(settings)
    for name, item in settings_of(cls).items():
        section = settings.get(name)
        if not is_section(item) or not isinstance(section, dict):
            continue
        choices = item.choices or {}
        chosen = choices.get(str(section.get("name")), type(item.default))
        others = [other for choice in choices.values() for other in settings_of(choice).values()]
        stale = {
            other.name
            for other in others
            if section.get("name") in list(choices)
            and other.name in section.keys() - settings_of(chosen)
            and (is_section(other) or np.array_equal(section[other.name], other.default))
        }
        kept = {key: value for key, value in section.items() if key not in stale}
        cleaned[name] = drop_leftovers(chosen, kept)
    return cleaned
