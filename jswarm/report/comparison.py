"""The report of a sweep: a page, a table of methods, and each figure as a PDF."""

import functools
import math
from pathlib import Path
from typing import Any

import pandas as pd

from jswarm.core.errors import InputError
from jswarm.core.files import make_folder, write_text
from jswarm.report import method_figures, paper_style
from jswarm.report.collection import load_with_keys
from jswarm.report.methods import Comparison, compare
from jswarm.report.page import render
from jswarm.report.wording import quantity

_MAX_ROWS = 200


def write_comparison(folder: Path, target: float | None = None) -> Path:
    """Writes `report.html`, `methods.csv` and `figures/*.pdf` for the runs under a folder."""
    if target is not None and not 0 < target <= 1:
        raise InputError(f"--target is an accuracy from 0 to 1, such as 0.8; got {target:g}.")
    results, keys = load_with_keys(folder, uavs=False)
    comparison = compare(results, keys, target)
    write_text(folder / "methods.csv", _csv(comparison))
    measure = method_figures.ranking(comparison)
    table = comparison.table.sort_values(measure, ascending=measure == "time_s", kind="stable")
    page = render(
        "comparison.html",
        name=folder.resolve().name,
        runs=len(results.runs) - comparison.copies,
        copies=comparison.copies,
        silent=results.runs.reindex(columns=["silent_layers"]).notna().sum().item(),
        versioned=any(key.endswith("_version") for key in keys),
        methods=len(table),
        unseeded=table[["diverged", "failed", "unfinished"]].sum().loc[lambda n: n > 0].to_dict(),
        drawn=len(method_figures.shown(comparison)),
        measure=measure.replace("time_s", "time").replace("_", " "),
        target=comparison.target,
        target_given=target is not None,
        rows=[_cells(row, comparison) for row in table[:_MAX_ROWS].to_dict("records")],
        charts=_write_figures(comparison, folder / "figures"),
    )
    write_text(folder / "report.html", page)
    return folder / "report.html"


def _write_figures(comparison: Comparison, folder: Path) -> dict[str, str]:
    """Writes each as a PDF, and returns it as SVG."""
    make_folder(folder)
    figures = method_figures.figures(comparison)
    return {name: paper_style.save(folder / f"{name}.pdf", draw) for name, draw in figures.items()}


def _csv(comparison: Comparison) -> str:
    def as_text(value: Any) -> Any:  # A spreadsheet would run it as a formula.
        return (
            f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value
        )

    table = comparison.table.assign(
        **{key: comparison.table[key].map(as_text) for key in comparison.keys}
    )
    if comparison.target is not None:
        table.insert(len(table.columns) - 4, "target", comparison.target)
    return table.dropna(axis=1, how="all").to_csv(index=False, lineterminator="\n")


def _cells(row: dict[Any, Any], comparison: Comparison) -> dict[str, str]:
    """A method's row of the page's table, by heading."""
    known = comparison.table.notna().any()
    seconds, joules = "{:,.1f} s".format, functools.partial(quantity, unit="J")
    cells = {
        key: "" if pd.isna(row[key]) else method_figures.value_text(row[key])
        for key in comparison.keys
    }
    lost = [f"{row[name]} {name}" for name in ("diverged", "failed", "unfinished") if row[name]]
    cells["Seeds"] = " + ".join([str(row["seeds"]), *lost])
    means: dict[str, Any] = {
        "Validation accuracy": ("validation_accuracy", "{:.1%}".format),
        "Test accuracy": ("test_accuracy", "{:.1%}".format),
        "Time": ("time_s", seconds),
        "Energy": ("energy_j", joules),
    }
    for heading, (name, text) in means.items():
        if known[name]:
            cells[heading] = " ± ".join(
                text(x) for x in (row[name], row[f"{name}_ci95"]) if pd.notna(x)
            )
    if known["epsilon"]:
        cells["Epsilon"] = (
            "" if pd.isna(row["epsilon"]) else f"{math.ceil(row['epsilon'] * 100) / 100:g}"
        )
    if comparison.target is not None:
        judged = row["seeds"] + row["diverged"]
        cells["Reached"] = f"{row['reached']:.0f} of {judged}" if judged else ""
        for heading, name, text in (("Time", "time_s", seconds), ("Energy", "energy_j", joules)):
            cost = row[f"target_{name}"]
            cells[f"{heading} to target"] = (
                "not reached" if cost == math.inf else text(cost) if judged else ""
            )
    return cells
