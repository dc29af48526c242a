"""The report's charts, as inline SVG."""

import functools
import io
from collections.abc import Callable
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from jswarm.report.reading import ENERGY_PARTS, TIME_PARTS, RunTables
from jswarm.report.wording import quantity

# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"]

STYLE: Any = {
    "axes.prop_cycle": f"cycler(color={COLOURS})",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 9,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "text.parse_math": False,
}
_RATE = "firing_rate_"


def chart(columns: int) -> Callable[[Callable[..., None]], Callable[..., str]]:
    """Turns a function that draws on a row of axes, its last arguments, into one giving SVG."""

    def decorate(draw: Callable[..., None]) -> Callable[..., str]:
        @functools.wraps(draw)
        def render(*inputs: Any) -> str:
            with matplotlib.rc_context(STYLE | {"svg.hashsalt": draw.__name__}):
                figure = Figure(figsize=(9.6, 2.9), layout="constrained")
                draw(*inputs, *figure.subplots(1, columns, squeeze=False)[0])
                return svg(figure)

        return render

    return decorate


def svg(figure: Figure) -> str:
    """A figure as an element of a page."""
    text = io.StringIO()
    figure.savefig(
        text, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
    )
    return "<svg" + text.getvalue().partition("<svg")[2]


def by_round(axes: Axes, label: str) -> None:
    axes.set(xlabel="Round", ylabel=label)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def marker(rows: pd.DataFrame) -> str:
    return "." if len(rows) <= 60 else ""


def _scored(run: RunTables) -> pd.DataFrame:
    return run.rounds.dropna(subset="test_accuracy")


@chart(columns=3)
def accuracy(run: RunTables, per_round: Axes, per_second: Axes, per_joule: Axes) -> None:
    rows = _scored(run)
    for axes, column in ((per_round, "round"), (per_second, "time_s"), (per_joule, "energy_j")):
        axes.plot(rows[column], rows["test_accuracy"], marker=marker(rows))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.set_ylim(0, 1)
        axes.grid(alpha=0.25)
    if "local_accuracy" in rows:
        per_round.plot(rows["round"], rows["local_accuracy"], marker=marker(rows))
        per_round.legend(["The mean model", "The UAVs' own, on average"])
    by_round(per_round, "Test accuracy")
    per_second.set_xlabel("Simulated seconds")
    per_joule.set_xlabel("Joules drawn by the swarm")
    per_joule.xaxis.set_major_formatter(EngFormatter(sep=""))


@chart(columns=2)
def ledger(run: RunTables, energy: Axes, time: Axes) -> None:
    totals = run.rounds[ENERGY_PARTS].sum().loc[lambda joules: joules > 0]
    bars = energy.barh([name[:-2].capitalize() for name in totals.index], totals, color="#667")
    energy.bar_label(bars, [quantity(joules, "J") for joules in totals], padding=3)
    if len(totals):
        energy.set(xscale="log", xlim=(totals.min() / 10, totals.max() * 30))
        energy.xaxis.set_major_formatter(EngFormatter(sep=""))
        energy.minorticks_off()
    energy.set_xlabel("Joules in all (log scale)")
    energy.invert_yaxis()

    # A long run is averaged over groups of rounds, to keep the page small.
    group = -(-len(run.rounds) // 500)
    seconds = run.rounds[TIME_PARTS].groupby(run.rounds.index // group).mean()
    edges = [*(seconds.index * group + 0.5), len(run.rounds) + 0.5]
    tops = seconds.cumsum(axis=1)
    for name, colour in zip(TIME_PARTS, COLOURS, strict=False):
        if seconds[name].any():
            bottom, label = tops[name] - seconds[name], name[:-2].capitalize()
            time.stairs(tops[name], edges, baseline=bottom, fill=True, color=colour, label=label)
    by_round(time, "Seconds")
    if seconds.to_numpy().any():
        time.legend(loc="center left", bbox_to_anchor=(1, 0.5), reverse=True)


@chart(columns=1)
def firing_rates(run: RunTables, axes: Axes) -> None:
    rows = _scored(run)
    for column in sorted(rows.filter(like=_RATE).columns, key=lambda name: (len(name), name)):
        axes.plot(rows["round"], rows[column], marker=marker(rows), label=column[len(_RATE) :])
    axes.plot(rows["round"], rows["firing_rate"], "k--", label="all neurons")
    by_round(axes, "Spikes per neuron and step")
    axes.set_ylim(bottom=0)
    axes.grid(alpha=0.25)
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
