"""The report's section on a private run."""

from typing import Any

import jax
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from jswarm import snn
from jswarm.report import statistics
from jswarm.report.figures import by_round, chart, marker
from jswarm.report.reading import RunTables
from jswarm.snn.weight_noise import DEVIATIONS, WEIGHT


def section(run: RunTables, non_private: RunTables | None) -> dict[str, Any]:
    """The charts and the table of statistics, for the page's template."""
    charts, table = {"budget": budget(run)}, {}
    if non_private:
        charts["paired"] = paired(run, non_private)
        table["Accuracy lost to privacy"] = _accuracy_lost(run, non_private)
    if non_private and "firing_rate" in run.uavs and "firing_rate" in non_private.uavs:
        over = run.config["selection"].get("over", "classes")
        if len(rounds := statistics.compare(run.uavs, non_private.uavs, over)):
            charts["distortion"] = distortion(rounds)
            table |= _overall(run, non_private, rounds)
    if "firing_rate" in run.rounds:
        charts["weight_noise"] = weight_noise()
    return {"charts": charts, "table": table}


def _accuracy_lost(run: RunTables, non_private: RunTables) -> str:
    ours, theirs = (item.summary.get("test_accuracy") for item in (run, non_private))
    comparable = (
        None not in (ours, theirs) and run.summary["rounds"] == non_private.summary["rounds"]
    )
    return f"{100 * (theirs - ours):.1f} points" if comparable else "unknown"  # type: ignore[operator]


def _overall(run: RunTables, non_private: RunTables, rounds: pd.DataFrame) -> dict[str, str]:
    network, by_layer = statistics.overall_rmse(run.uavs, non_private.uavs)
    tau = rounds["kendall_tau"]
    return {
        "RMSE of clients' network rates": f"{network:.4f}",
        "RMSE of their layer rates, mean over layers": f"{by_layer:.4f}",
        "Kendall tau of their ranking by rate change": (
            f"{tau.mean():.2f}; lowest {tau.min():.2f}" if tau.notna().any() else "undefined"
        ),
        "Largest move in that ranking": f"{rounds['max_displacement'].max():g} places",
        "Examples clipped, mean over clients": f"{rounds['clipped_share'].mean():.1%}",
    }


@chart(columns=2)
def budget(run: RunTables, spent: Axes, clipped: Axes) -> None:
    column = "gradient_epsilon" if "gradient_epsilon" in run.uavs else "epsilon"
    rounds = run.uavs.groupby("round")
    spent.plot(rounds[column].max(), marker=marker(run.rounds), label="The run: the highest UAV")
    spent.plot(rounds[column].median(), "--", label="Median UAV")
    if (limit := run.config["privacy"].get("epsilon")) is not None:
        spent.axhline(limit, color="#667", linestyle=":", label="Budget")
    spent.set_ylim(bottom=0)
    spent.legend(loc="lower right")
    by_round(spent, column.replace("_", " ").capitalize())
    if "clipped_share" in run.uavs:
        clipped.plot(rounds["clipped_share"].mean(), marker=marker(run.rounds))
    clipped.set_ylim(0, 1.03)
    clipped.yaxis.set_major_formatter(PercentFormatter(1))
    by_round(clipped, "Examples clipped")


@chart(columns=2)
def paired(run: RunTables, non_private: RunTables, accuracy: Axes, rate: Axes) -> None:
    for label, tables in (("Private", run), ("Not private", non_private)):
        rows = tables.rounds.dropna(subset="test_accuracy")
        accuracy.plot(rows["round"], rows["test_accuracy"], marker=marker(rows), label=label)
        if "firing_rate" in tables.uavs:
            rate.plot(tables.uavs.groupby("round")["firing_rate"].mean(), marker=marker(rows))
    accuracy.yaxis.set_major_formatter(PercentFormatter(1))
    accuracy.legend()
    by_round(accuracy, "Test accuracy")
    by_round(rate, "Clients' mean firing rate")


@chart(columns=3)
def distortion(rounds: pd.DataFrame, errors: Axes, tau: Axes, moves: Axes) -> None:
    errors.plot(rounds["rmse"], "k--", label="network")
    for name in rounds.filter(like="rmse_").columns:
        errors.plot(rounds[name], label=name.removeprefix("rmse_"))
    errors.legend(fontsize=8)
    by_round(errors, "RMSE of firing rates")
    tau.plot(rounds["kendall_tau"], marker=marker(rounds))
    tau.set_ylim(-1.05, 1.05)
    by_round(tau, "Kendall tau")
    moves.plot(rounds["max_displacement"], marker=marker(rounds))
    moves.set_ylim(bottom=0)
    by_round(moves, "Largest move in rank")


@chart(columns=2)
def weight_noise(voltages: Axes, weights: Axes) -> None:
    for deviation in DEVIATIONS:
        trace = jax.device_get(snn.weight_noise_trace(jax.random.key(0), WEIGHT, deviation, 0.1))
        time_ms, order = 1e3 * trace.time_s, 3 - deviation
        voltages.plot(time_ms, np.maximum(trace.voltage, trace.spikes), linewidth=1, zorder=order)
        label = f"Deviation {deviation:g}: {trace.spikes.sum():.0f} spikes"
        weights.plot(time_ms, trace.weight, linewidth=1, zorder=order, label=label)
    voltages.axhline(1, color="#667", linestyle=":")
    voltages.set(xlabel="Milliseconds", ylabel="Voltage")
    weights.set(xlabel="Milliseconds", ylabel="Weight")
    title = f"Without noise: {snn.lif_rate_hz(WEIGHT):.1f} Hz"
    weights.legend(title=title, loc="center left", bbox_to_anchor=(1, 0.5))
