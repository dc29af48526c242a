"""The points of a sweep, as lists of overrides: grids, zipped axes and random draws."""

import itertools
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from jswarm.core.errors import InputError
from jswarm.core.settings import Settings, flatten
from jswarm.core.streams import host_stream
from jswarm.runs.config.presets import MAX_POINTS

Axes = Mapping[str, Any] | Iterable[Mapping[str, Any]]
"""Keys with the values that each takes, to be crossed; or the points themselves."""


def grid(*parts: Axes) -> list[Settings]:
    """Every combination of the parts. The last changes fastest.

    >>> grid({"uavs": [5, 9]}, [{"seed": 3}])
    [{'uavs': 5, 'seed': 3}, {'uavs': 9, 'seed': 3}]
    """
    factors: list[list[Settings]] = []
    for part in parts:
        if hasattr(part, "items"):
            factors += [zipped({key: values}) for key, values in flatten(part).items()]  # type: ignore[arg-type]
        else:
            factors.append([_point(point) for point in _values("A sweep", part)])
    _check_size(math.prod(map(len, factors)))
    keys = [key for factor in factors for key in {key for point in factor for key in point}]
    if twice := [key for key in keys if keys.count(key) > 1]:
        raise InputError(f"{twice[0]} is swept twice.")
    return [
        {key: value for point in points for key, value in point.items()}
        for points in itertools.product(*factors)
    ]


def zipped(axes: Mapping[str, Iterable[Any]]) -> list[Settings]:
    """Keys that change together.

    >>> zipped({"uavs": [5, 9], "selection.count": [2, 4]})
    [{'uavs': 5, 'selection.count': 2}, {'uavs': 9, 'selection.count': 4}]
    """
    columns = {key: _values(key, values) for key, values in flatten(axes).items()}
    if len({len(values) for values in columns.values()}) > 1:
        lengths = ", ".join(f"{key} has {len(values)}" for key, values in columns.items())
        raise InputError(f"Zipped keys need equally many values, but {lengths}.")
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def draws(count: int, axes: Mapping[str, Any], seed: int = 0) -> list[Settings]:
    """Random points. Each key has a list to choose from, or a distribution of `scipy.stats`.

    A larger count, or a further key, leaves the earlier draws as they were.

    >>> from scipy import stats
    >>> rates = {"training.learning_rate": stats.loguniform(1e-4, 1e-1)}
    >>> draws(5, rates)[:2] == draws(2, rates)
    True
    """
    _check_size(count)
    columns = {}
    for key, source in flatten(axes).items():
        quantiles = host_stream(seed, key).random(count)
        if hasattr(source, "ppf"):
            # Rounded, so that another machine's last digit makes no other point.
            columns[key] = [float(f"{value:.8g}") for value in source.ppf(quantiles)]
        else:
            values = _values(key, source)
            columns[key] = [values[int(quantile * len(values))] for quantile in quantiles]
    return zipped(columns)


def parse_axis(text: str) -> dict[str, Sequence[str]]:
    """An axis as `--over` gives it. A comma in brackets stays in its value, and `..` is a range.

    >>> parse_axis("seed=0..2,7"), parse_axis("network.hidden=(8,8),16")
    ({'seed': ['0', '1', '2', '7']}, {'network.hidden': ['(8,8)', '16']})
    """
    key, _, listed = (part.strip() for part in text.partition("="))
    words = [word.strip() for word in re.split(r",(?![^(\[]*[)\]])", listed.strip(", "))]
    if not key or not all(words):
        raise InputError(f"--over takes KEY=VALUE,VALUE,...; got {text!r}.")
    values: list[str] = []
    for word in words:
        if ends := re.fullmatch(r"(-?\d+)\.\.(-?\d+)", word):
            first, last = int(ends[1]), int(ends[2])
            if last < first:
                raise InputError(f"The range {word} of {key} runs backwards.")
            _check_size(len(values) + last - first + 1)
            values += map(str, range(first, last + 1))
        else:
            values.append(word)
    return {key.removeprefix("config."): values}


def _values(key: str, values: Any) -> list[Any]:
    if isinstance(values, str) or not np.iterable(values):
        raise InputError(f"{key} needs a list of values; got {values!r}.")
    listed = list(itertools.islice(values, MAX_POINTS + 1))
    if not listed:
        raise InputError(f"{key} has no values.")
    _check_size(len(listed))
    return listed


def _point(point: Any) -> Settings:
    if not hasattr(point, "items"):
        raise InputError(f"Each point of a sweep is a dictionary of settings; got {point!r}.")
    return flatten(point)


def _check_size(points: int) -> None:
    if points > MAX_POINTS:
        raise InputError(f"A sweep may have at most {MAX_POINTS:,} points; got {points:,}.")
