"""Settings, nested or with dotted keys."""

from collections.abc import Mapping
from typing import Any

Settings = dict[str, Any]


def nest(settings: Mapping[str, Any]) -> Settings:
    """Settings with each dotted key turned into nested ones."""
    nested: Settings = {}
    for key, value in flatten(settings).items():
        *path, last = key.split(".")
        node = nested
        for name in path:
            if not isinstance(node.setdefault(name, {}), dict):
                node[name] = {"name": node[name]}
            node = node[name]
        if isinstance(node.get(last), dict):
            node[last]["name"] = value
        else:
            node[last] = value
    return nested


def flatten(settings: Mapping[str, Any], prefix: str = "") -> Settings:
    """Nested settings as dotted keys."""
    flat: Settings = {}
    for key, value in settings.items():
        if hasattr(value, "items"):  # A ConfigDict is no Mapping.
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat
