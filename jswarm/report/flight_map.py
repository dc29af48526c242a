"""Lays out the map of the flight: a frame for each round, which the page draws as SVG."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from jswarm.report.reading import RunTables
from jswarm.report.wording import quantity

SIZE = 560
MAX_UAVS = 200
MAX_MARKS = 6000


def flight_map(run: RunTables) -> dict[str, Any]:
    """What the page's template needs. Large runs are thinned, but never by a round's leader."""
    election, rows = run.config["election"], run.uavs
    station = (election["x_m"], election["y_m"]) if {"x_m", "y_m"} <= election.keys() else None
    half_m = 1.08 * max(rows[["x_m", "y_m"]].abs().max().max(), *np.abs(station or (0,)), 1)

    def pixels(metres: Any) -> Any:
        return np.round(SIZE / 2 * (1 + metres / half_m), 1)

    uavs = min(run.config["uavs"], MAX_UAVS)
    shown = np.unique(np.linspace(1, len(run.rounds), min(MAX_MARKS // uavs, 200)).round())
    rows = rows[rows["round"].isin(shown) & ((rows["uav"] < uavs) | (rows["leader"] > 0))]
    rows = rows.assign(x=pixels(rows["x_m"]), y=pixels(-rows["y_m"]))
    hub = {"x": pixels(station[0]), "y": pixels(-station[1])} if station else None
    ticks = np.asarray(MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(-half_m, half_m))
    return {
        "size": SIZE,
        "ticks": [(pixels(m), pixels(-m), f"{m:,.0f}") for m in ticks if abs(m) < half_m],
        "station": hub,
        "trails": [
            " ".join(f"{x},{y}" for x, y in zip(trail["x"], trail["y"], strict=True))
            for _, trail in rows.groupby("uav")
        ],
        "frames": [_frame(frame, hub) for _, frame in rows.groupby("round")],
        "thinned": uavs < run.config["uavs"] or len(shown) < len(run.rounds),
        "uavs": uavs,
    }


def _frame(rows: pd.DataFrame, station: dict[str, float] | None) -> dict[str, Any]:
    marks = rows.to_dict("records")
    leader = next((mark for mark in marks if mark["leader"]), None)
    who = f"UAV {leader['uav']:.0f}" if leader else "the station" if station else "nobody"
    caption = f"Round {marks[0]['round']:.0f}: {who} leads"
    if rows["uplink_bps"].notna().any():
        caption += (
            f"; the slowest upload shown runs at {quantity(rows['uplink_bps'].min(), 'bit/s')}"
        )
    senders = rows.dropna(subset="uplink_bps").to_dict("records")
    return {"caption": caption, "hub": leader or station, "uavs": marks, "senders": senders}
