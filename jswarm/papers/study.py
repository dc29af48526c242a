"""A study: some sweeps, and a function from their tables to claims and plots."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import pandas as pd

from jswarm.core.settings import Settings
from jswarm.report.methods import half_width


class Method(NamedTuple):
    """A preset and its changes, run once for each seed."""

    preset: str
    settings: Settings
    seeds: int


class MethodTables(NamedTuple):
    """Of one method's runs. Each row has its `seed`."""

    rounds: pd.DataFrame
    uavs: pd.DataFrame  # empty unless the study asks for it

    def last(self, column: str) -> pd.Series:
        """Each seed's last value."""
        return self.rounds.groupby("seed")[column].last()

    def mean(self, column: str) -> pd.Series:
        """Each seed's mean over its rounds."""
        return self.rounds.groupby("seed")[column].mean()

    def on_reaching(self, accuracy: float | pd.Series, column: str) -> pd.Series:
        """Each seed's value in its first round at that test accuracy, or at its own; else NaN."""
        seeds = self.rounds["seed"]
        wanted = seeds.map(accuracy) if isinstance(accuracy, pd.Series) else accuracy
        values = self.rounds[column].where(self.rounds["test_accuracy"] >= wanted)
        return values.groupby(seeds).first()

    def curve(self, column: str) -> pd.Series:
        """By round and seed."""
        return self.rounds.set_index(["round", "seed"])[column]


class Claim(NamedTuple):
    what: str
    paper: str  # or the target; empty if there is neither
    ours: str


class Plot(NamedTuple):
    name: str  # of its files
    caption: str
    x: str
    y: str
    lines: Mapping[str, pd.Series]  # by label; each indexed by x and seed
    bars: bool = False  # x is a category


Runs = Mapping[Any, MethodTables]


class Study(NamedTuple):
    title: str
    methods: Mapping[Any, Method]
    findings: Callable[[Runs], Iterator[Claim | Plot]]  # gets the tables under the same keys
    quick: Settings  # what the quick form changes
    reads_uavs: bool = False


def spread(values: pd.Series, form: str = "{:.1%}") -> str:
    """A mean over seeds, and their standard deviation."""
    text = form.format(values.mean())
    return f"{text} ± {form.format(values.std())}" if values.count() > 1 else text


def against(values: Mapping[Any, pd.Series]) -> pd.Series:
    """A line for a plot, from each x's values by seed."""
    return pd.concat(values)


def over_seeds(line: pd.Series) -> pd.DataFrame:
    """A line's mean, half of its 95% confidence interval, and its seeds, for each x."""
    groups = line.dropna().groupby(level=0)
    ci95 = half_width(groups.std(), groups.count())
    return pd.DataFrame({"mean": groups.mean(), "ci95": ci95, "seeds": groups.count()})


def by_time(line: pd.Series, flights: MethodTables) -> pd.Series:
    """A line by round, at the mean time at which those runs end each round."""
    return line.rename(flights.rounds.groupby("round")["time_s"].mean().to_dict(), level=0)
