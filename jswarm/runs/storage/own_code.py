"""A digest of what a user's class does, by which a run knows that its code was edited.

It follows the live objects that the class reaches: its methods and defaults, and the helpers and
constants that those name, in any module of the user's. So it is the same in a notebook as in a
file, and comments, docstrings, layout and unrelated code play no part in it.
"""

import ast
import dataclasses
import dis
import functools
import hashlib
import importlib
import importlib.metadata
import importlib.util
import linecache
import site
import sys
import sysconfig
import types
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import Any

import jax
import numpy as np

from jswarm.core import trees

_PLAIN = (str, bytes, int, float, complex, range, slice, PurePath, np.dtype, types.NoneType)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
# Written by `dataclass`, `Protocol` and `ABC`, in ways that differ between versions of Python.
_GENERATED = {"__init__", "__repr__", "__eq__", "__hash__", "__setattr__", "__delattr__"}
_GENERATED |= {"__replace__", "__subclasshook__", "__annotate_func__", "_abc_impl", "_is_protocol"}
_INSTALLED = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())


def digest(code: Any) -> str:
    """Equal for classes, or other objects, whose code is the same, in any process."""
    package = code.__module__.partition(".")[0] if isinstance(code, type) else ""
    description = _Describer(package).describe(code)
    return hashlib.sha256(ascii(description).encode()).hexdigest()


class _Describer:
    """Turns objects into nested lists of text. A library's own code is known by its name."""

    def __init__(self, package: str) -> None:
        self._package = package  # which is the user's even if it is installed
        self._seen: dict[int, tuple[int, Any]] = {}

    def describe(self, value: Any) -> Any:
        if isinstance(value, _PLAIN):
            return repr(value)
        if isinstance(value, np.ndarray | np.generic | jax.Array):
            array = np.asarray(trees.unwrap_keys(value))
            return self.describe(array.tolist()) if array.dtype == object else trees.digest(array)
        if isinstance(value, set | frozenset):
            return sorted(ascii(_Describer(self._package).describe(item)) for item in value)
        if isinstance(value, tuple):
            own = self.describe(type(value)) if self._is_own(type(value).__module__) else None
            return [own, *map(self.describe, value)]
        if id(value) in self._seen:
            return self._seen[id(value)][0]
        self._seen[id(value)] = len(self._seen), value  # Held, so that its id is not used again.
        return [self.describe(part) for part in self._parts(value)]

    def _parts(self, value: Any) -> list[Any]:
        if isinstance(value, list | Mapping):
            return list(value.items() if isinstance(value, Mapping) else value)
        if isinstance(value, type):
            return self._class_parts(value)
        if isinstance(value, types.FunctionType):
            return self._function_parts(value)
        if isinstance(value, types.ModuleType):
            return [value.__name__]
        if isinstance(value, types.MethodType):
            return [value.__func__, value.__self__]
        if isinstance(value, functools.partial):
            return [value.func, value.args, value.keywords]
        if isinstance(value, property | functools.cached_property):
            return [value.fget if isinstance(value, property) else value.func]
        if isinstance(value, jax.custom_jvp | jax.custom_vjp):
            return [getattr(value, name, None) for name in ("fun", "jvp", "fwd", "bwd")]
        if callable(value) and hasattr(value, "__wrapped__"):  # As by `jit` or `staticmethod`.
            return [value.__wrapped__]
        if isinstance(value, classmethod):
            return [value.__func__]
        if hasattr(value, "to_dict"):  # A ConfigDict, or a table.
            return [value.to_dict()]
        open_to_view = dataclasses.is_dataclass(value) or self._is_own(type(value).__module__)
        if open_to_view or type(value).__name__.endswith("Namespace"):
            return [type(value), getattr(value, "__dict__", None)]
        return [type(value), getattr(value, "__name__", None)]

    def _class_parts(self, cls: type) -> list[Any]:
        if not self._is_own(cls.__module__):
            return [cls.__qualname__]
        generated = _GENERATED if dataclasses.is_dataclass(cls) else _GENERATED - {"__init__"}
        members = [
            (name, member)
            for name, member in sorted(vars(cls).items())
            if name not in generated and (callable(member) or not name.startswith("__"))
        ]
        return [cls.__qualname__, cls.__bases__, *members]

    def _function_parts(self, function: types.FunctionType) -> list[Any]:
        held = [_contents(cell) for cell in function.__closure__ or ()]
        if not self._is_own(function.__globals__.get("__name__", "")):
            # What it closes over may be the user's: a function that it wraps, or a learning rate.
            return [function.__qualname__, getattr(function, "__wrapped__", held)]
        codes = list(_nested(function.__code__))
        names = sorted({name for code in codes for name in code.co_names})
        reached = [function.__globals__[name] for name in names if name in function.__globals__]
        reached += [module for code in codes for module in self._imported(code, function)]
        parts = [*held, *reached]
        for part in parts:  # The list grows, by what is named of each of the user's modules.
            if isinstance(part, types.ModuleType) and self._is_own(part.__name__):
                members = [vars(part)[name] for name in names if name in vars(part)]
                parts += [x for x in members if not any(x is known for known in parts)]
        return [_text(function.__code__), function.__defaults__, function.__kwdefaults__, *parts]

    def _imported(self, code: types.CodeType, function: types.FunctionType) -> Iterator[Any]:
        """The user's modules that a function imports when it runs."""
        package = function.__globals__.get("__package__")
        for name in (x.argval for x in dis.get_instructions(code) if x.opname == "IMPORT_NAME"):
            for candidate in filter(None, (name, package and f"{package}.{name}".rstrip("."))):
                try:
                    if self._is_own(candidate):
                        yield importlib.import_module(candidate)
                except ImportError:
                    continue

    def _is_own(self, module: str) -> bool:
        package = module.partition(".")[0]
        return package == self._package or not _is_library(package)


@functools.cache
def _is_library(package: str) -> bool:
    if package == "jswarm" or package in sys.stdlib_module_names:
        return True
    if package in sys.modules:
        file = getattr(sys.modules[package], "__file__", None)
    else:
        file = getattr(package.isidentifier() and importlib.util.find_spec(package), "origin", None)
    return bool(file) and _is_installed(PurePath(str(file)))


def _is_installed(module: PurePath) -> bool:
    """In the usual places, or put elsewhere by an installer, as a cluster's modules are."""
    if any(module.is_relative_to(root) for root in _INSTALLED):
        return True
    root = module.parents[module.stem == "__init__"]
    entry = f"\n{module.relative_to(root).as_posix()},"
    beside = importlib.metadata.distributions(path=[str(root)])
    return any(entry in f"\n{each.read_text('RECORD')}" for each in beside)


def _contents(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # Not yet assigned.
        return None


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _nested(constant)


# Cached, so that editing the file while this code still runs changes nothing.
@functools.cache
def _text(code: types.CodeType) -> str:
    """A function's source in a standard layout; or its bytecode, if that source is not at hand."""
    linecache.checkcache(code.co_filename)
    compiled, definitions = _parse("".join(linecache.getlines(code.co_filename)))
    if code in compiled and code.co_firstlineno in definitions:
        return definitions[code.co_firstlineno]
    return ascii(
        [(x.co_code, x.co_names, [*map(_constant_text, x.co_consts)]) for x in _nested(code)]
    )


def _constant_text(constant: Any) -> Any:
    if isinstance(constant, frozenset):
        return sorted(map(repr, constant))
    return None if isinstance(constant, types.CodeType) else repr(constant)


@functools.lru_cache(maxsize=32)
def _parse(source: str) -> tuple[set[types.CodeType], dict[int, str]]:
    """What a file compiles to, and its functions without their docstrings, by first line."""
    try:
        tree = ast.parse(source)
        compiled = set(_nested(compile(tree, "", "exec", dont_inherit=True)))
    except SyntaxError:
        return set(), {}
    functions = [node for node in ast.walk(tree) if isinstance(node, _DEFINITIONS)]
    for node in functions:
        if not isinstance(node, ast.Lambda) and ast.get_docstring(node) is not None:
            node.body = node.body[1:]
    definitions: dict[int, str] = {}
    for node in functions:
        line = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])
        definitions[line] = definitions.get(line, "") + ast.unparse(node)
    return compiled, definitions
