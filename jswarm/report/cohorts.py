"""Charts of who took part: their classes, their roles and their batteries."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, PercentFormatter

from jswarm.report.figures import COLOURS, by_round, chart, marker
from jswarm.report.reading import RunTables

_ROLES = {
    "Away": "#9aa1b0",
    "Not chosen": "#f0f2f6",
    "Chosen, not merged": COLOURS[1],
    "Aggregated": COLOURS[0],
    "Leader": COLOURS[4],
}
_MAX_ROWS = 100
_MAX_LINES = 20


def _by_uav(run: RunTables, column: str) -> np.ndarray:
    """A column of uavs.csv as `[K, rounds]`."""
    return run.uavs[column].to_numpy().reshape(len(run.rounds), -1).T


def _uav_axis(axes: Axes, run: RunTables) -> None:
    rows, name = len(run.partition), "UAVs, then devices" if "on_ground" in run.uavs else "UAV"
    axes.set_ylabel(name if rows <= _MAX_ROWS else f"{name} (first {_MAX_ROWS} of {rows:,})")
    axes.yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


@chart(columns=3)
def coverage(run: RunTables, held: Axes, covered: Axes, distance: Axes) -> None:
    counts, rounds = run.partition.filter(like="class_"), run.rounds
    image = held.imshow(
        counts[:_MAX_ROWS], cmap="Blues", aspect="auto", interpolation="none", vmin=0
    )
    held.figure.colorbar(image, ax=held, label="Examples")
    held.set_xlabel("Class")
    held.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    _uav_axis(held, run)

    covered.axhline(counts.any().sum(), color="#667", linestyle=":", label="Held by the swarm")
    covered.plot(rounds["round"], rounds["classes_covered"], marker=marker(rounds))
    covered.set_ylim(0, counts.shape[1] * 1.05)
    covered.legend(loc="lower right")
    by_round(covered, "Classes in the cohort")

    distance.plot(rounds["round"], rounds["class_distance"], marker=marker(rounds))
    fallbacks = rounds[rounds.get("coverage_fallback", pd.Series(0, rounds.index)) > 0]
    if len(fallbacks):
        distance.plot(fallbacks["round"], fallbacks["class_distance"], "x", label="Fallback")
        distance.legend(loc="upper right")
    distance.set_ylim(-0.05, 2)
    by_round(distance, "Distance from even classes")


@chart(columns=1)
def roles(run: RunTables, axes: Axes) -> None:
    steps = sum(_by_uav(run, column) for column in ("available", "selected", "aggregated"))
    role = np.where(_by_uav(run, "leader") > 0, len(_ROLES) - 1, steps)[:_MAX_ROWS]
    axes.imshow(
        role[:, :: -(-role.shape[1] // 5000)],
        cmap=ListedColormap(list(_ROLES.values())),
        vmin=0,
        vmax=len(_ROLES) - 1,
        extent=(0.5, role.shape[1] + 0.5, len(role) - 0.5, -0.5),
        aspect="auto",
        interpolation="none",
    )
    by_round(axes, "")
    _uav_axis(axes, run)
    patches = [Patch(color=colour, label=name) for name, colour in _ROLES.items()]
    axes.legend(handles=patches[::-1], loc="center left", bbox_to_anchor=(1, 0.5))


@chart(columns=2)
def batteries(run: RunTables, levels: Axes, power: Axes) -> None:
    rounds, battery = run.rounds, _by_uav(run, "battery")[: run.config["uavs"]]
    if len(battery) <= _MAX_LINES:
        levels.plot(rounds["time_s"], battery.T, linewidth=1)
    else:
        low, median, high = np.percentile(battery, [0, 50, 100], axis=0)
        levels.plot(rounds["time_s"], median, label="Median UAV")
        levels.plot(rounds["time_s"], np.transpose([low, high]), ":", label=["Lowest", "Highest"])
        levels.legend()
    levels.set(xlabel="Simulated seconds", ylabel="Battery at each round's end", ylim=(0, 1.03))
    levels.yaxis.set_major_formatter(PercentFormatter(1))
    power.plot(rounds["round"], rounds["selected_power_w"], marker=marker(rounds))
    power.set_ylim(0, 1.1 * max(rounds["selected_power_w"].max(), 1))
    by_round(power, "Watts of flight, chosen UAVs")
