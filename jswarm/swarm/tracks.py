"""Reads a flight log: where each UAV was, and when."""

import datetime
import itertools
import logging
import re
import unicodedata
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jswarm.core.errors import InputError
from jswarm.core.sheets import Sheet, natural_order, read_sheet

MAX_SAMPLES = 20_000_000
"""Of all tracks together, once each is padded to the longest."""

_EARTH_RADIUS_M = 6_371_000.0
_MAX_SPEED_MPS = 340.0
_SAME_PLACE_M = 50.0
_METRES = {"": 1.0, "m": 1.0, "meters": 1.0, "metres": 1.0, "km": 1e3, "cm": 0.01, "mm": 1e-3}
_METRES |= {"ft": 0.3048, "feet": 0.3048}
_DEGREES = {"": 1.0, "deg": 1.0, "degrees": 1.0}
_SECONDS = {"": 1.0, "utc": 1.0, "s": 1.0, "sec": 1.0, "seconds": 1.0, "min": 60.0, "minutes": 60.0}
_SECONDS |= {"ms": 1e-3, "millisecond": 1e-3, "milliseconds": 1e-3, "us": 1e-6, "µs": 1e-6}
# For each column, the names that it goes by, and the units that may follow those.
_COLUMNS: dict[str, tuple[str, dict[str, float]]] = {
    "time": ("t|time|timestamp|datetime|elapsed|elapsedtime|flighttime", _SECONDS),
    "uav": ("id|name|(uav|drone|vehicle|aircraft)(id|name|no|number)?", {"": 1.0}),
    "x": ("x|east|easting|posx", _METRES),
    "y": ("y|north|northing|posy", _METRES),
    "z": ("z|up|alt|altitude|height|posz", _METRES),
    "lat": ("lat|latitude", _DEGREES),
    "lon": ("lon|lng|long|longitude", _DEGREES),
}
_MISSING = {"", "-", "nan", "na", "n/a", "#n/a", "null"}
_NEEDED = "time, and x and y or lat and lon"

_log = logging.getLogger(__name__)


class Tracks(NamedTuple):
    """A row for each UAV. A shorter track repeats its last sample."""

    time_s: Any  # [K, M] from the log's first
    position_m: Any  # [K, M, 3]
    covered_m: Any  # [K, M] along the track


def read_tracks(path: Path, altitude_m: float) -> Tracks:
    """The tracks in the natural order of their names. `altitude_m` stands in for a missing z."""
    sheet = read_sheet(path, _is_header, _NEEDED)
    if sheet.rows and not re.search(r"\d", "".join(sheet.rows[0])):  # A row of units.
        units = itertools.zip_longest(sheet.header, sheet.rows[0], fillvalue="")
        header = [f"{name} {unit}" for name, unit in units]
        sheet = sheet._replace(header=header, rows=sheet.rows[1:], lines=sheet.lines[1:])
    found = _recognise(sheet.header, path)
    axes = [*(["x", "y"] if {"x", "y"} <= found.keys() else ["lon", "lat"]), *found.keys() & {"z"}]
    names = (
        _filled_down(sheet.cells(found["uav"][0])) if "uav" in found else ["0"] * len(sheet.lines)
    )
    whole = np.all(
        [[c.lower() not in _MISSING for c in sheet.cells(found[n][0])] for n in ("time", *axes)],
        axis=0,
    )
    if not whole.any():
        raise InputError(f"{path} has no row with a time and a whole position.")
    if not whole.all():
        _log.warning(f"Skipped {(~whole).sum():,} rows of {path} that lack a time or a position.")
    sheet = sheet.keep(whole)

    position = sheet.numbers([found[name][0] for name in axes]) * [found[name][1] for name in axes]
    if axes[0] == "lon":
        position[:, :2] = _on_a_plane(position[:, :2], sheet)
    if "z" not in axes:
        _log.info(f"{path} has no altitude, so all fly at {altitude_m:g} m.")
        position = np.column_stack([position, np.full(len(position), altitude_m)])
    time_s = _seconds(sheet, *found["time"])

    labels, owner = np.unique(np.array(names)[whole], return_inverse=True)
    rows = np.split(np.lexsort((time_s, owner)), np.cumsum(np.bincount(owner))[:-1])
    if len(rows) * max(map(len, rows)) > MAX_SAMPLES:
        raise InputError(
            f"{path} is past the limit of {MAX_SAMPLES:,} samples: thin its longest track."
        )
    order = sorted(range(len(labels)), key=lambda i: natural_order(labels[i]))
    _log.info(f"{path} has {len(order):,} tracks, over {time_s.max():,.0f} s.")
    return _padded([_track(time_s, position, rows[i], sheet) for i in order])


def _matches(cell: str) -> dict[str, float]:
    """The column that a header's cell names, if any, with its unit's size."""
    plain = re.sub(r"[^a-z0-9µ]", "", cell.lower())
    for column, (names, units) in _COLUMNS.items():
        if found := re.fullmatch(f"(?:{names})(?P<unit>{'|'.join(units)})", plain):
            return {column: units[found["unit"]]}
    return {}


def _is_header(cells: list[str]) -> bool:
    found = {column for cell in cells for column in _matches(cell)}
    return {"time", "x", "y"} <= found or {"time", "lat", "lon"} <= found


def _recognise(header: list[str], path: Path) -> dict[str, tuple[int, float]]:
    found: dict[str, tuple[int, float]] = {}
    for i, cell in enumerate(header):
        for column, unit in _matches(cell).items():
            if column in found:
                first = header[found[column][0]]
                raise InputError(
                    f"{path} has both {first!r} and {cell!r} for {column}: rename one."
                )
            found[column] = i, unit
    # A column in an unknown unit must not pass for one that is absent.
    for cell in header:
        for column in (
            _matches(re.split(r"[\s(\[]", cell.strip())[0]).keys() - found.keys() - {"uav"}
        ):
            raise InputError(f"{path} has {cell!r}, whose unit is unknown: name it {column}.")
    return found


def _filled_down(cells: list[str]) -> list[str]:
    """Merged cells are saved as one value and then blanks. Letter case, and 1 or 1.0, are alike."""
    names, last = [], ""
    for cell in cells:
        last = unicodedata.normalize("NFKC", cell).lower().removesuffix(".0").rstrip(".") or last
        names.append(last)
    return names


def _on_a_plane(degrees: np.ndarray, sheet: Sheet) -> np.ndarray:
    """Longitude and latitude as metres east and north of the middle of the area flown."""
    if (wild := (np.abs(degrees) > [360, 90]).any(1)).any():
        raise sheet.error(int(wild.argmax()), "a latitude or longitude is not in decimal degrees")
    offsets = np.radians((degrees - degrees[0] + 180) % 360 - 180)
    middle = (offsets.min(0) + offsets.max(0)) / 2
    return (offsets - middle) * [np.cos(np.radians(degrees[0, 1]) + middle[1]), 1] * _EARTH_RADIUS_M


def _seconds(sheet: Sheet, column: int, unit_s: float) -> np.ndarray:
    cells = sheet.cells(column)
    if ":" in cells[0]:
        dates: set[str] = set()
        times = np.array([_clock_s(cell, dates, sheet, i) for i, cell in enumerate(cells)])
    else:
        times = sheet.numbers([column])[:, 0]
        if unit_s == 1 and times.min() > 1e11:  # Since 1970, in a finer unit.
            unit_s = 1e-3 if times.min() < 1e14 else 1e-6 if times.min() < 1e17 else 1e-9
        times = (times - times.min()) * unit_s
    return times - times.min()


def _clock_s(cell: str, dates: set[str], sheet: Sheet, row: int) -> float:
    """An ISO date and time, or a time of day on one date in any form."""
    if re.match(r"\d{4}-\d\d-\d\d", cell):
        try:
            moment = datetime.datetime.fromisoformat(cell)
            return moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp()
        except ValueError:
            pass
    found = re.fullmatch(r"(.*\s)?(\d+):(\d\d):(\d\d(?:[.,]\d+)?)\s*([ap]m)?", cell, re.IGNORECASE)
    dates.add((found[1] or "").strip() if found else "")
    if not found or len(dates) > 1:
        raise sheet.error(
            row, f"the time {cell!r} is unclear. Write seconds, or as 2026-03-01 14:05:09"
        )
    hours = int(found[2]) % 12 + 12 * (found[5].lower() == "pm") if found[5] else int(found[2])
    return 3600 * hours + 60 * int(found[3]) + float(found[4].replace(",", "."))


def _track(time_s: np.ndarray, position: np.ndarray, rows: np.ndarray, sheet: Sheet) -> Tracks:
    """One UAV's rows, in order of time. Fixes that share a time are averaged."""
    times, first, counts = np.unique(time_s[rows], return_index=True, return_counts=True)
    points = np.add.reduceat(position[rows], first) / counts[:, None]
    apart = np.linalg.norm(position[rows] - points.repeat(counts, 0), axis=1) > _SAME_PLACE_M
    if apart.any():
        reason = "a UAV is in two places at one time. Several UAVs need a column named uav"
        raise sheet.error(rows[apart.argmax()], reason)
    legs = np.linalg.norm(np.diff(points, axis=0), axis=1)
    if (jumps := legs > _MAX_SPEED_MPS * np.diff(times) + _SAME_PLACE_M).any():
        reason = f"a UAV moves faster than {_MAX_SPEED_MPS:g} m/s. Check that fix, and the units"
        raise sheet.error(rows[first[jumps.argmax() + 1]], reason)
    return Tracks(times, points, np.concatenate([[0], legs.cumsum()]))


def _padded(tracks: list[Tracks]) -> Tracks:
    samples = np.arange(max(2, *(len(track.time_s) for track in tracks)))
    return Tracks._make(
        np.stack([x.take(samples, 0, mode="clip") for x in column], dtype=np.float32)
        for column in zip(*tracks, strict=True)
    )
