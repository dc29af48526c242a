"""Components: frozen, validated dataclasses that JAX treats as pytrees."""

import dataclasses
from typing import Any, dataclass_transform

import jax

from jswarm.core.fields import fields_of


@dataclass_transform(frozen_default=True)
def component[T](cls: type[T]) -> type[T]:
    """Makes a class a frozen dataclass and a pytree.

    Fields annotated `int`, `bool`, `str` or `tuple[int, ...]` are static: a new value compiles a
    new program. All others are traced, so they can be swept under `vmap` and differentiated.

    Each field is checked on construction. A method `validate(self)` may then check them against
    each other, and raise an `InputError` whose message starts with a field's name. A method
    `derive(self)` may return values for the `derived` fields, such as arrays read from a file.

    >>> @component
    ... class Gain:
    ...     factor: float = 2.0
    >>> jax.tree.leaves(Gain(3))
    [3.0]
    """
    cls.__post_init__, described = _check, cls.__doc__  # type: ignore[attr-defined]
    dataclasses.dataclass(frozen=True)(cls)
    fields = fields_of(cls).values()  # type: ignore[arg-type]
    static = [item.name for item in fields if item.static]
    traced = [item.name for item in fields if not item.static]
    settings = [f"    {x.name}: {x.help}." for x in fields if x.help and not x.derived]
    if described and settings:  # So that `help` shows them.
        cls.__doc__ = "\n".join([described.rstrip(), "", "Attributes:", *settings])

    # `register_dataclass` would give two classes with the same fields equal tree definitions,
    # and jit could then run one's program for the other.
    def flatten(self: T) -> tuple[list[tuple[Any, Any]], tuple[Any, ...]]:
        children = [(jax.tree_util.GetAttrKey(name), getattr(self, name)) for name in traced]
        return children, tuple(getattr(self, name) for name in static)

    # JAX rebuilds trees around placeholders and stacked leaves, which must skip the checks.
    def unflatten(constants: tuple[Any, ...], children: Any) -> T:
        self = object.__new__(cls)
        vars(self).update(zip(static + traced, (*constants, *children), strict=True))
        return self

    jax.tree_util.register_pytree_with_keys(cls, flatten, unflatten)
    return cls


def _check(self: Any) -> None:
    for name, item in fields_of(type(self)).items():  # type: ignore[arg-type]
        vars(self)[name] = item.checked(getattr(self, name))
    traced = any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(self))
    if hasattr(self, "derive") and not traced:
        vars(self).update(self.derive())
    if hasattr(self, "validate") and not traced:
        self.validate()


def replace[T](tree: T, changes: dict[str, Any]) -> T:
    """A copy of a component with some fields changed. Dotted keys reach into its parts.

    For example, `replace(experiment, {"radio.power_dbm": powers})`. It works under `jit`.
    """
    direct = {key: value for key, value in changes.items() if "." not in key}
    nested: dict[str, dict[str, Any]] = {}
    for key, value in changes.items():
        if "." in key:
            name, rest = key.split(".", 1)
            nested.setdefault(name, {})[rest] = value
    for name, inner in nested.items():
        direct[name] = replace(direct.get(name, getattr(tree, name)), inner)
    return dataclasses.replace(tree, **direct)  # type: ignore[type-var]
