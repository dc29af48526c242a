"""Compares methods over seeds. A method is all the runs that differ only in their seed."""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from jswarm.report.collection import Results

MEASURES = ["test_accuracy", "validation_accuracy", "time_s", "energy_j"]
_ENDED = ["finished", "spent", "exhausted"]


class Comparison(NamedTuple):
    keys: list[str]  # the settings that tell the methods apart
    target: float | None  # an accuracy; None if nothing was scored
    table: pd.DataFrame  # a row for each method
    curves: pd.DataFrame  # a row for each method and round: each measure's mean, and its `_ci95`


def half_width(deviation: Any, count: Any) -> Any:
    """Half of Student's 95% confidence interval for a mean. It is NaN for one seed."""
    return stats.t.ppf(0.975, count - 1) * deviation / np.sqrt(count)


def compare(results: Results, keys: list[str], target: float | None = None) -> Comparison:
    """Means are over the runs that ended well. One that diverged has not reached the target.

    Unless given, the target is 95% of the best method's mean, rounded down to a whole percent.
    """
    runs = results.runs.set_index("run")
    keys = _telling(runs, [key for key in keys if key not in ("seed", "paired", "data.url")])
    runs["method"] = runs.groupby(keys, dropna=False, sort=False).ngroup() if keys else 0
    rounds = results.rounds.reindex(columns=["run", "round", *MEASURES]).astype({"run": str})
    rounds = rounds.astype(dict.fromkeys(MEASURES, float))
    runs["validation_accuracy"] = rounds.groupby("run")["validation_accuracy"].last()
    ended = runs[runs["status"].isin(_ENDED)]

    table = runs.drop_duplicates("method").set_index("method")[keys]
    states = {
        "seeds": _ENDED,
        "diverged": ["diverged"],
        "failed": ["failed"],
        "unfinished": ["running"],
    }
    for column, statuses in states.items():
        table[column] = runs["status"].isin(statuses).groupby(runs["method"]).sum()
    table = table.join(_means(ended.groupby("method")))
    table["epsilon"] = ended.groupby("method")["epsilon"].max()
    if target is None and table["test_accuracy"].notna().any():
        target = math.floor(95 * table["test_accuracy"].max()) / 100
    if target is not None:
        table = table.join(_to_target(runs, rounds, target))

    rounds["method"] = rounds["run"].map(ended["method"])
    by_round = rounds.groupby(["method", "round"])
    curves = _means(by_round).assign(seeds=by_round.size()).reset_index().astype({"method": int})
    # A mean over only the seeds that lasted would be biased.
    curves = curves[curves["seeds"] == curves["method"].map(table["seeds"])]
    return Comparison(keys, target, table, curves)


def _telling(runs: pd.DataFrame, keys: list[str]) -> list[str]:
    """Leaves out keys that follow from others, as a component's defaults do from its name."""

    def methods(keys: list[str]) -> int:
        return len(runs[keys].drop_duplicates()) if keys else 1

    kept: list[str] = []
    for key in sorted(keys, key=lambda key: not key.endswith(".name")):
        if methods([*kept, key]) > methods(kept) or _is_drawn(runs, kept, key):
            kept.append(key)
    return kept


def _is_drawn(runs: pd.DataFrame, kept: list[str], key: str) -> bool:
    """A number that changes along with another number was zipped or drawn, and is worth showing."""
    numbers = [name for name in kept if runs[name].dtype.kind == "f" and runs[name].notna().all()]
    return bool(numbers) and runs[key].dtype.kind == "f"


def _means(groups: Any) -> pd.DataFrame:
    values = groups[MEASURES]
    widths = half_width(values.std(), values.count()).add_suffix("_ci95")
    columns = [name + suffix for name in MEASURES for suffix in ("", "_ci95")]
    return pd.concat([values.mean(), widths], axis=1)[columns]


def _to_target(runs: pd.DataFrame, rounds: pd.DataFrame, target: float) -> pd.DataFrame:
    """Medians, in which a seed that never reached the target counts as infinite."""
    judged = runs[runs["status"].isin([*_ENDED, "diverged"])]
    costs = ["round", "time_s", "energy_j"]
    first = rounds[rounds["test_accuracy"] >= target].groupby("run")[costs].first()
    first = first.reindex(judged.index).astype(float).where(judged["status"] != "diverged", axis=0)
    medians = first.fillna(np.inf).groupby(judged["method"]).agg(np.median).add_prefix("target_")
    return medians.assign(reached=first["round"].notna().groupby(judged["method"]).sum())
