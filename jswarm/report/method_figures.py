"""The figures of a comparison, each the width of a paper's column."""

import functools
import textwrap
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator

from jswarm.report.figures import COLOURS
from jswarm.report.methods import Comparison
from jswarm.report.paper_style import DASHES, band, label_axes, legend

MAX_SHOWN = len(COLOURS)
_INTERVAL = "95% confidence interval of the mean over seeds"


def value_text(value: Any) -> str:
    return f"{value:.8g}" if isinstance(value, float) else str(value)


def label(row: Any, keys: list[str]) -> str:
    """A method's name: short keys, and a component by its name alone."""
    short = [key.rpartition(".")[2] for key in keys]
    parts = []
    for key, last in zip(keys, short, strict=True):
        if row[key] is not None and row[key] == row[key]:
            if last.endswith("_version") and last != key:
                parts.append(f"{key.split('.')[-2]} v{value_text(row[key])}")
            elif last != "name":
                parts.append(f"{last if short.count(last) == 1 else key} {value_text(row[key])}")
            else:
                plain = row[key] in ("none", "all", "random") and short.count(last) > 1
                parts.append(f"{key.split('.')[-2]} {row[key]}" if plain else row[key])
    return ", ".join(parts) or "default"


def ranking(comparison: Comparison) -> str:
    """The measure by which the methods that are drawn are chosen."""
    scored = comparison.table.dropna(subset="test_accuracy")
    if scored.empty:
        return "time_s"
    return "validation_accuracy" if scored["validation_accuracy"].notna().all() else "test_accuracy"


def shown(comparison: Comparison) -> pd.DataFrame:
    """The methods that are drawn: all, or else the best, in the table's order."""
    measure, table = ranking(comparison), comparison.table.query("seeds > 0")
    return table.sort_values(measure, ascending=measure == "time_s")[:MAX_SHOWN].sort_index()


def figures(comparison: Comparison) -> dict[str, Callable[[Axes], None]]:
    """What draws each figure, by the name of its file."""
    table = comparison.table
    if not table["seeds"].any():
        return {}
    draw: dict[str, Any] = {}
    if comparison.curves["test_accuracy"].notna().any():
        for name, x in {"round": "round", "time": "time_s", "energy": "energy_j"}.items():
            draw[f"accuracy_by_{name}"] = functools.partial(_curves, x, "test_accuracy")
        draw["time_to_target"] = functools.partial(_to_target, "time_s")
        draw["energy_to_target"] = functools.partial(_to_target, "energy_j")
    draw["time_by_round"] = functools.partial(_curves, "round", "time_s")
    draw["energy_by_round"] = functools.partial(_curves, "round", "energy_j")
    for key in comparison.keys:
        is_quantity = table[key].dtype.kind in "if" and not key.endswith("_version")
        if is_quantity and table[key].nunique() > 2:
            draw[f"by_{key}"] = functools.partial(_by_setting, key)
    return {name: functools.partial(function, comparison) for name, function in draw.items()}


def _curves(x: str, y: str, comparison: Comparison, axes: Axes) -> None:
    methods = shown(comparison)
    for i, (method, row) in enumerate(methods.iterrows()):
        curve = comparison.curves[comparison.curves["method"] == method].dropna(subset=y)
        curve = curve.iloc[:: -max(len(curve) // 500, 1)]  # Thinned from the last round back.
        name = f"{label(row, comparison.keys)} (n={row['seeds']:.0f})"
        band(axes, i, name, curve[x], curve[y], curve[f"{y}_ci95"])
    label_axes(axes, x, y)
    legend(axes, f"Bands: {_INTERVAL}" if methods["seeds"].max() > 1 else None)


def _to_target(cost: str, comparison: Comparison, axes: Axes) -> None:
    methods = shown(comparison)
    medians = methods[f"target_{cost}"]
    bars = axes.barh(range(len(methods)), medians.replace(np.inf, 0), color=COLOURS[: len(methods)])
    judged = methods["seeds"] + methods["diverged"]
    notes = [
        f"{'not reached, ' * (median == np.inf)}{reached:.0f}/{seeds}"
        for median, reached, seeds in zip(medians, methods["reached"], judged, strict=True)
    ]
    axes.bar_label(bars, notes, padding=3, fontsize=7)
    names = [textwrap.fill(label(row, comparison.keys), 22) for _, row in methods.iterrows()]
    axes.set_yticks(range(len(methods)), names, fontsize=7)
    axes.set_xlim(0, 1.2 * (medians.replace(np.inf, 0).max() or 1))
    axes.xaxis.set_major_formatter(EngFormatter(sep="") if cost == "energy_j" else "{x:,g}")
    axes.xaxis.set_major_locator(MaxNLocator(4))
    axes.invert_yaxis()
    what = {"time_s": "seconds", "energy_j": "joules"}[cost]
    axes.set_xlabel(f"Median {what} to {comparison.target:.1%}\n(and seeds that reached it)")


def _by_setting(key: str, comparison: Comparison, axes: Axes) -> None:
    """The last value of a measure against one setting. Points that share all else are joined."""
    y = "test_accuracy" if comparison.table["test_accuracy"].notna().any() else "time_s"
    table = comparison.table.dropna(subset=[key, y])
    others = [k for k in comparison.keys if k != key]
    lines = (
        [rows for _, rows in table.groupby(others, dropna=False, sort=False)] if others else [table]
    )
    joined = len(lines) <= MAX_SHOWN
    for i, rows in enumerate(lines if joined else [table]):
        rows = rows.sort_values(key)
        name = label(rows.iloc[0], others) if joined and others else None
        style: Any = {"linestyle": DASHES[i] if joined else "", "marker": "o", "markersize": 3}
        axes.errorbar(rows[key], rows[y], rows[f"{y}_ci95"], label=name, elinewidth=0.7, **style)
    if table[key].min() > 0 and table[key].max() >= 20 * table[key].min():
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.tick_params(which="minor", labelbottom=False)
    label_axes(axes, key, y)
    legend(axes, f"Bars: {_INTERVAL}" if table["seeds"].max() > 1 else None)
