"""Compares methods over seeds. `grouping` says what a method is."""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from jswarm.core.run_format import ENDED_WELL
from jswarm.report.collection import Results

MEASURES = ["test_accuracy", "validation_accuracy", "time_s", "energy_j"]


class Comparison(NamedTuple):
    keys: list[str]  # the settings that tell the methods apart
    target: float | None  # an accuracy; None if nothing was scored
    table: pd.DataFrame  # a row for each method
    curves: pd.DataFrame  # a row for each method and round: each measure's mean, and its `_ci95`
    copies: int  # runs left out, since their method has their seed already


def half_width(deviation: Any, count: Any) -> Any:
    """Half of Student's 95% confidence interval for a mean. It is NaN for one seed."""
    return stats.t.ppf(0.975, count - 1) * deviation / np.sqrt(count)


def compare(results: Results, keys: list[str], target: float | None = None) -> Comparison:
    """Means are over the runs that ended well. One that diverged has not reached the target.

    Unless given, the target is 95% of the best method's mean, rounded down to a whole percent.
    """
    runs = _each_seed_once(results.runs.set_index("run"))
    rounds = results.rounds.reindex(columns=["run", "round", *MEASURES]).astype({"run": str})
    rounds = rounds.astype(dict.fromkeys(MEASURES, float))
    ended = runs[runs["status"].isin(ENDED_WELL)]

    firsts = runs.assign(planned_rounds=runs["horizon"]).drop_duplicates("method")
    table = firsts.set_index("method")[keys]
    states = {
        "seeds": ENDED_WELL,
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
    return Comparison(keys, target, table, curves, len(results.runs) - len(runs))


def _each_seed_once(runs: pd.DataFrame) -> pd.DataFrame:
    """Of copies of one run, keeps the one that got furthest."""
    progress = runs.assign(ended=runs["status"].isin(ENDED_WELL)).sort_values(
        ["ended", "rounds_done"], ascending=False, kind="stable"
    )
    return runs[runs.index.isin(progress.drop_duplicates(["method", "seed"]).index)]


def _means(groups: Any) -> pd.DataFrame:
    values = groups[MEASURES]
    widths = half_width(values.std(), values.count()).add_suffix("_ci95")
    columns = [name + suffix for name in MEASURES for suffix in ("", "_ci95")]
    return pd.concat([values.mean(), widths], axis=1)[columns]


def _to_target(runs: pd.DataFrame, rounds: pd.DataFrame, target: float) -> pd.DataFrame:
    """Medians, in which a seed that never reached the target counts as infinite."""
    judged = runs[runs["status"].isin([*ENDED_WELL, "diverged"])]
    costs = ["round", "time_s", "energy_j"]
    first = rounds[rounds["test_accuracy"] >= target].groupby("run")[costs].first()
    first = first.reindex(judged.index).astype(float).where(judged["status"] != "diverged", axis=0)
    medians = first.fillna(np.inf).groupby(judged["method"]).agg(np.median).add_prefix("target_")
    return medians.assign(reached=first["round"].notna().groupby(judged["method"]).sum())
