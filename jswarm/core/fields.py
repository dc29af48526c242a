"""Fields of components: the one place that holds a setting's type, default, range and help."""

import dataclasses
import functools
import numbers
import types
import typing
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np

from jswarm.core.errors import InputError
from jswarm.core.foreign import Foreign

PerUav = float | jax.Array
"""One number for the whole swarm, or an array with one for each UAV."""

Widths = tuple[int, ...]

Names = tuple[str, ...]

_STATIC = (int, bool, str, Widths, Names, Foreign)
_FLOAT32_MAX = float(np.finfo(np.float32).max)


@dataclasses.dataclass(frozen=True)
class Field:
    """What is known of one field. `kind` is its annotation, less any `| None`."""

    name: str
    kind: Any
    optional: bool
    default: Any
    help: str = ""
    low: float | None = None
    above: float | None = None
    high: float | None = None
    below: float | None = None
    options: tuple[str, ...] = ()
    choices: Mapping[str, type] | None = None
    up_to_uavs: bool = False
    derived: bool = False
    adapt: Callable[[Any], Any] = dataclasses.field(default=lambda value: value, repr=False)

    @property
    def static(self) -> bool:
        """Whether the field is part of the compiled program, and not an input to it."""
        return self.kind in _STATIC

    @property
    def expected(self) -> str:
        """The values that the field takes, in words."""
        if self.options:
            return f"one of {', '.join(self.options)}"
        noun = {
            bool: "true or false",
            int: "a whole number",
            float: "a finite number",
            str: "text",
            Foreign: "an object, or text that names one",
            Widths: "a list of whole numbers",
            PerUav: "a finite number (or one for each UAV)",
        }.get(self.kind, "a component")
        bounds = {"at least": self.low, "above": self.above}
        bounds |= {"at most": self.high, "below": self.below}
        limits = [f"{words} {bound:,}" for words, bound in bounds.items() if bound is not None]
        return ", ".join(filter(None, [noun, " and ".join(limits)]))

    def checked(self, value: Any) -> Any:
        """The value in the field's own type. Traced values pass, since they cannot be read."""
        if isinstance(value, jax.core.Tracer) or (value is None and self.optional):
            return value
        if self.kind is Foreign and isinstance(value, str):
            try:
                return Foreign.parse(value)
            except InputError as error:
                raise InputError(f"{self.name}: {error}") from None
        try:
            return self._convert(self.adapt(value))
        except TypeError, ValueError, OverflowError:
            raise InputError(f"{self.name} must be {self.expected}; got {value!r}.") from None

    def _convert(self, value: Any) -> Any:
        if self.kind in (bool, str):
            _require(isinstance(value, self.kind) and (not self.options or value in self.options))
        elif self.kind is int:
            return self._whole(value)
        elif self.kind == Widths:
            return tuple(self._whole(item) for item in np.atleast_1d(value).tolist())
        elif self.kind is Foreign:
            return value if isinstance(value, Foreign) else Foreign(value)
        elif self.kind == Names:
            return tuple(map(str, value))
        elif self.kind in (float, PerUav):
            array = np.asarray(value)
            _require(array.dtype.kind in "iuf" and array.ndim <= (self.kind == PerUav))
            _require(self._within(array) and np.all(np.abs(array) <= _FLOAT32_MAX))
            return array.astype(np.float32) if array.ndim else float(array)
        elif self.choices is not None:
            _require(dataclasses.is_dataclass(value) and not isinstance(value, type))
        return value

    def _whole(self, value: Any) -> int:
        _require(isinstance(value, numbers.Real) and not isinstance(value, bool))
        _require(value == int(value) and self._within(value))
        return int(value)

    def _within(self, value: Any) -> bool:
        return bool(
            (self.low is None or np.all(value >= self.low))
            and (self.above is None or np.all(value > self.above))
            and (self.high is None or np.all(value <= self.high))
            and (self.below is None or np.all(value < self.below))
        )


def _require(condition: object) -> None:
    if not condition:
        raise ValueError


def field(default: Any, help: str, by_name: bool = False, **limits: Any) -> Any:
    """Declares a setting.

    Args:
        default: Its value unless set.
        help: One line for `jswarm list`.
        by_name: It is a keyword-only argument of the class.
        **limits: Inclusive bounds `low` and `high`; exclusive bounds `above` and `below`;
            `options`, the values that a string may take; or `choices`, which maps names to the
            component classes that the field may hold. A count that is `up_to_uavs` may not
            exceed the swarm. A `derived` field is worked out by jswarm, and is no key of a config.
            `adapt` may turn another library's object into one of the choices.
    """
    metadata = {"jswarm": {"help": help, **limits}}
    return dataclasses.field(default=default, kw_only=by_name, metadata=metadata)


@functools.cache
def fields_of(cls: type) -> dict[str, Field]:
    """The fields of a component class, in the order declared."""
    hints = typing.get_type_hints(cls)
    described = {}
    for item in dataclasses.fields(cls):
        kind = hints[item.name]
        members = typing.get_args(kind)
        optional = types.NoneType in members and len(members) == 2
        described[item.name] = Field(
            item.name,
            members[0] if optional else kind,
            optional,
            item.default,
            **item.metadata.get("jswarm", {}),
        )
    return described


def settings_of(cls: type) -> dict[str, Field]:
    """The fields that a config may set."""
    return {name: item for name, item in fields_of(cls).items() if not item.derived}
