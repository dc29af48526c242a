"""Another library's object as a setting: a Flax module, or an optax optimiser."""

import ast
import dataclasses
import pkgutil
from typing import Any

from jswarm.core.errors import InputError


class Foreign:
    """An object, and the text by which a config names it.

    The text is `module:name`, or `module:name(key=value)` with literal values. If an object has no
    such text, it works only in the process that was given it.
    """

    def __init__(self, value: Any, text: str | None = None) -> None:
        self.value, self.text = value, text or _text_of(value)

    @classmethod
    def parse(cls, text: str) -> Foreign:
        """Imports what the text names, and calls that if it has brackets or is a class."""
        name, bracket, rest = text.partition("(")
        if "..." in text:
            raise InputError(
                f"{text} was passed from Python, and its settings do not hold all of it. Put it in "
                "a module, and name it as module:name."
            )
        try:
            value = pkgutil.resolve_name(name.strip())
            if bracket or isinstance(value, type):
                call: Any = ast.parse(f"f({rest or ')'}", mode="eval").body
                keywords = {item.arg: ast.literal_eval(item.value) for item in call.keywords}
                value = value(*map(ast.literal_eval, call.args), **keywords)
        except Exception as error:
            raise InputError(f"cannot load {text}: {error!r}.") from error
        return cls(value, None if dataclasses.is_dataclass(value) and bracket else text)

    @property
    def is_portable(self) -> bool:
        """Whether another process can make it from its text."""
        return not any(mark in self.text for mark in ("...", "<", "__main__:"))

    @property
    def code(self) -> Any:
        """What it is made of, for a digest."""
        if dataclasses.is_dataclass(self.value):
            return type(self.value), attributes(self.value)
        return self.value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Foreign) and self.value == other.value

    def __hash__(self) -> int:
        return hash(type(self.value))

    def __repr__(self) -> str:
        return self.text


def attributes(module: Any) -> dict[str, Any]:
    """A Flax module's fields, without those by which it is bound to another."""
    names = [item.name for item in dataclasses.fields(module) if item.init]
    return {name: getattr(module, name) for name in names if name not in ("parent", "name")}


def _text_of(value: Any) -> str:
    kind = f"{type(value).__module__}:{type(value).__qualname__}"
    if not dataclasses.is_dataclass(value):
        return f"{type(value).__name__}(...)"
    defaults = {item.name: item.default for item in dataclasses.fields(value)}
    given = {name: x for name, x in attributes(value).items() if x is not defaults[name]}
    return f"{kind}({', '.join(f'{name}={_literal(x)}' for name, x in given.items())})"


def _literal(value: Any) -> str:
    try:
        ast.literal_eval(repr(value))
    except ValueError, SyntaxError:
        return "..."
    return repr(value)
