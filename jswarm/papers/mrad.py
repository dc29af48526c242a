"""Mrad et al. (2021): Figs. 2 to 6."""

import itertools
from collections.abc import Iterator

import pandas as pd

from jswarm.papers.study import Claim, Method, Plot, Runs, Study, against, spread

_QUICK = {"rounds": 5}
_COUNTS, _MUS = (2, 4, 6, 8, 10), (0.0, 0.2, 0.5, 0.8)
_FIG_2 = list(itertools.product((0.2, 0.8), (3, 8)))
_RULES = {
    "Proposed": "class_coverage",
    "SA": "all",
    "BL1": "random_cover",
    "BL2": "least_power_matched",
    "BL3": "least_power",
}
_PRINTED = {("Proposed", 0.7): "About 83%", ("BL3", 0.7): "About 67%"}


def _of_size(rule: str, mu: float, count: int) -> Method:
    # The paper's accuracies from few UAVs need classes that complement each other.
    partition = {"partition.mu": mu, "partition.classes": "cyclic"}
    return Method("mrad", partition | {"selection.name": rule, "selection.count": count}, 5)


def _sizes(runs: Runs) -> Iterator[Claim | Plot]:
    def final(rule: str, mu: float, count: int) -> pd.Series:
        return runs[rule, mu, count].last("test_accuracy")

    def by_count(rule: str, mu: float) -> pd.Series:
        return against({count: final(rule, mu, count) for count in _COUNTS})

    for mu, count, paper in [(0.8, 3, "Low"), (0.8, 8, "About 89%"), (0.5, 2, "About 90%")]:
        yield Claim(f"{count} UAVs at mu {mu}", paper, spread(final("class_coverage", mu, count)))
    gain = final("class_coverage", 0.2, 8) - final("class_coverage", 0.2, 3)
    yield Claim("8 UAVs less 3, at mu 0.2", "Negligible", spread(gain))
    yield Claim("The worst 2 UAVs at mu 0.5", "Far lower", spread(final("worst_coverage", 0.5, 2)))
    for count in _COUNTS[:-1]:
        gain = final("class_coverage", 0.5, count) - final("class_coverage", 0.2, count)
        yield Claim(f"mu 0.5 less mu 0.2, with {count} UAVs", "Above 0", spread(gain))

    lines = {
        f"mu {mu}, {count} UAVs": runs["class_coverage", mu, count].curve("test_accuracy")
        for mu, count in _FIG_2
    }
    yield Plot("fig2", "Fig. 2", "round", "test_accuracy", lines)
    lines = {"Proposed": by_count("class_coverage", 0.5), "Worst": by_count("worst_coverage", 0.5)}
    yield Plot("fig3", "Fig. 3, at mu 0.5", "UAVs chosen", "test_accuracy", lines)
    lines = {f"mu {mu}": by_count("class_coverage", mu) for mu in _MUS}
    yield Plot("fig4", "Fig. 4", "UAVs chosen", "test_accuracy", lines)


def _baselines(runs: Runs) -> Iterator[Claim | Plot]:
    for (rule, mu), tables in runs.items():
        power_w = tables.mean("selected_power_w").mean()
        ours = f"{spread(tables.last('test_accuracy'))}, on {power_w:,.0f} W"
        yield Claim(f"{rule} at mu {mu}", _PRINTED.get((rule, mu), ""), ours)
    for mu in (0.2, 0.7):
        lines = {rule: runs[rule, mu].curve("test_accuracy") for rule in _RULES}
        yield Plot(f"fig5_mu_{mu}", f"Fig. 5, at mu {mu}", "round", "test_accuracy", lines)
    lines = {
        rule: against({mu: runs[rule, mu].mean("selected_power_w") for mu in (0.2, 0.7)})
        for rule in _RULES
    }
    yield Plot("fig6", "Fig. 6", "mu", "Power of the chosen UAVs (W)", lines, bars=True)


_SIZES = [("class_coverage", *key) for key in (*_FIG_2, *itertools.product(_MUS, _COUNTS))]
_SIZES += [("worst_coverage", 0.5, count) for count in _COUNTS]

STUDIES = {
    "baselines": Study(
        "The rule beside its baselines",
        {
            (rule, mu): Method("mrad", {"selection.name": name, "partition.mu": mu}, 5)
            for mu in (0.2, 0.7)
            for rule, name in _RULES.items()
        },
        _baselines,
        _QUICK,
    ),
    "sizes": Study(
        "Accuracy by the number of UAVs chosen, with cyclic classes",
        {key: _of_size(*key) for key in _SIZES},
        _sizes,
        _QUICK,
    ),
}
