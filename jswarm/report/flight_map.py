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
    election, rows, nodes = run.config["election"], run.uavs, len(run.partition)
    station = (election["x_m"], election["y_m"]) if {"x_m", "y_m"} <= election.keys() else None
    jammer_m = run.rounds.set_index("round").filter(["jammer_x_m", "jammer_y_m"])
    extents = rows[["x_m", "y_m"]], jammer_m, station or 0, 1
    half_m = 1.08 * max(np.abs(np.asarray(x)).max(initial=0) for x in extents)

    def pixels(metres: Any) -> Any:
        return np.round(SIZE / 2 * (1 + metres / half_m), 1)

    def point(x_m: float, y_m: float) -> dict[str, float]:
        return {"x": pixels(x_m), "y": pixels(-y_m)}

    count = min(nodes, MAX_UAVS)
    shown = np.unique(np.linspace(1, len(run.rounds), min(MAX_MARKS // count, 200)).round())
    rows = rows[rows["round"].isin(shown) & ((rows["uav"] < count) | (rows["leader"] > 0))]
    rows = rows.assign(x=pixels(rows["x_m"]), y=pixels(-rows["y_m"]))
    hub = point(*station) if station else None
    links = _star_links(rows, nodes) if run.links is None else run.links
    links = links[links["round"].isin(shown) & (links["sender"] < count)]
    ticks = np.asarray(MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(-half_m, half_m))
    return {
        "size": SIZE,
        "ticks": [(pixels(m), pixels(-m), f"{m:,.0f}") for m in ticks if abs(m) < half_m],
        "station": hub,
        "trails": [
            " ".join(f"{x},{y}" for x, y in zip(trail["x"], trail["y"], strict=True))
            for _, trail in rows[rows["uav"] < run.config["uavs"]].groupby("uav")
        ],
        "frames": [
            _frame(frame, links[links["round"] == round_], hub, nodes)
            | {"jammer": point(*jammer_m.loc[[round_]].iloc[0]) if jammer_m.size else None}
            for round_, frame in rows.groupby("round")
        ],
        "thinned": count < nodes or len(shown) < len(run.rounds),
        "uavs": count,
    }


def _star_links(rows: pd.DataFrame, station: int) -> pd.DataFrame:
    """A star writes no links.csv, since every upload goes to the leader."""
    leaders = rows[rows["leader"] > 0].set_index("round")["uav"]
    links = rows.dropna(subset="uplink_bps")
    links = links.assign(receiver=links["round"].map(leaders).fillna(station))
    return links.rename(
        columns={"uav": "sender", "aggregated": "arrived", "uplink_bps": "rate_bps"}
    )


def _frame(
    rows: pd.DataFrame, links: pd.DataFrame, station: dict[str, float] | None, nodes: int
) -> dict[str, Any]:
    marks = rows.to_dict("records")
    leader = next((mark for mark in marks if mark["leader"]), None)
    who = f"UAV {leader['uav']:.0f}" if leader else "the station" if station else "nobody"
    caption = f"Round {marks[0]['round']:.0f}: {who} leads"
    if len(links):
        caption += (
            f"; the slowest upload shown runs at {quantity(links['rate_bps'].min(), 'bit/s')}"
        )

    places: dict[int, Any] = {mark["uav"]: mark for mark in marks} | {nodes: station}
    lines = {}
    for a, b, arrived in zip(links["sender"], links["receiver"], links["arrived"], strict=True):
        if places.get(b):  # The two directions of a link share one line.
            lines[frozenset((a, b))] = {"start": places[a], "end": places[b], "arrived": arrived}
    return {"caption": caption, "uavs": marks, "links": list(lines.values())}
