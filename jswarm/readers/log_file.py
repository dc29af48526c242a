"""One file of a flight log, as its fixes: seconds, metres or degrees, east, north and up."""

import logging
import re
import unicodedata
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from jswarm.core.errors import InputError
from jswarm.readers import clocks
from jswarm.readers.log_formats import (
    METRES,
    SECONDS,
    Column,
    Format,
    find,
    is_header,
    recognise,
    unit_of,
)
from jswarm.readers.log_settings import LogSettings
from jswarm.readers.table import AmbiguousError, Table, find_table

SINCE_1970_S = 1e9
"""A time past this is a date, and not a count from some start."""

_TUM = ["timestamp", "tx", "ty", "tz", "qx", "qy", "qz", "qw"]
_log = logging.getLogger(__name__)


class LogFile(NamedTuple):
    table: Table
    form: Format
    fixes: pd.DataFrame  # by line: `uav`; `time` in s, or as text; `x`, `y` or `lon`, `lat`; `z`
    datum: str | None  # of `z`: ground or sea, if that is known
    guessed_seconds: bool  # nothing says what unit its times have
    origin: tuple[float, float] | None  # the longitude and latitude of its x and y, if known


def find_log(path: Path, settings: LogSettings) -> Table | None:
    """The table in a file, if that is a flight log."""
    named = settings.named_columns()
    if table := find_table(path, lambda cells: is_header(cells, named) and not _is_row(cells)):
        return table
    if named:
        return find_table(path, lambda x: is_header(x, named) and _is_row(x), has_header=False)
    table = find_table(path, _is_pose, has_header=False)
    return table and table._replace(header=_TUM)


def read_file(table: Table, settings: LogSettings) -> LogFile:
    """The rows that have a fix."""
    form, columns = _columns(table, settings)
    rows = _with_a_fix(table, _read(table, form, columns, settings), columns)
    fixes = _position(table, rows, form, columns, settings)
    fixes["time"], guessed = _times(rows, form, columns, settings)
    fixes["uav"] = _owners(rows, fixes["time"], "uav" in settings.named_columns())

    is_forms_own = "z" not in settings.named_columns()
    datum = columns["z"].datum if "z" in columns else None
    datum = datum or (form.datum if is_forms_own else None)
    if "terrain" in rows and is_forms_own and settings.ground_m is None:
        terrain = rows["terrain"][rows.get("terrain_valid", rows["terrain"].notna()) == 1]
        if terrain.notna().any():
            fixes["z"], datum = fixes["z"] - terrain.median(), "ground"
    origins = rows.reindex(columns=["origin_lon", "origin_lat"]).replace(0, np.nan).dropna()
    origin = tuple(origins.iloc[-1]) if len(origins) else None
    return LogFile(table, form, fixes, datum, guessed, origin)


def _is_row(cells: list[str]) -> bool:
    return sum(bool(re.fullmatch(r"[+-]?[\d.,]+([eE][+-]?\d+)?", cell)) for cell in cells) > 1


def _is_pose(cells: list[str]) -> bool:
    """TUM's files often lack a header, but each line ends in a unit quaternion."""
    numbers = pd.to_numeric(np.array(cells, object), errors="coerce")
    return len(cells) == len(_TUM) and bool(abs(np.linalg.norm(numbers[4:]) - 1) < 0.01)


def _columns(table: Table, settings: LogSettings) -> tuple[Format, dict[str, Column]]:
    named, where = settings.named_columns(), f"{table.path}, line {table.lines_above}"
    try:
        form, columns = recognise(table.header, named)
    except InputError as error:
        raise InputError(f"{where}: {error}.") from None
    if absent := [name for role, name in named.items() if name and role not in columns]:
        raise InputError(f"{where}: it has no column {absent[0]!r} to use with the others.")
    # A height under an unknown name must not pass for one that is absent.
    heights = [x for x in table.header if re.search(r"(?i)alt|height|elev|(\b|_)z(\b|_)", x)]
    if heights and "z" not in columns.keys() | named.keys():
        raise InputError(
            f"{where}: {heights[0]!r} may be the height. If so, set mobility.columns=z={heights[0]}"
            ", and mobility.length_unit unless it is in metres. If not, set mobility.columns=z=."
        )
    for role in {"time", "x", "y", "z"} & columns.keys():
        column = columns[role]
        if not column.unit and (stated := "".join(table.units[column.place : column.place + 1])):
            setting = "time_unit" if role == "time" else "length_unit"
            unit = unit_of(stated, role)
            if (
                unit is None
                and getattr(settings, setting) == "auto"
                and ":" not in table.top_cells(column.place)
            ):
                raise InputError(
                    f"{where}: the unit {stated!r} is unknown. Set mobility.{setting}."
                )
            columns[role] = column._replace(unit=unit or "")
    return form, columns


def _read(
    table: Table, form: Format, columns: dict[str, Column], settings: LogSettings
) -> pd.DataFrame:
    """A column for each role, and `valid` for what the logger says of its fix."""
    flags = {x.place: limits for name, limits in form.fix.items() for x in find(table.header, name)}
    texts = [
        x.place
        for role, x in columns.items()
        if role == "uav" or (role in ("time", "utc") and ":" in table.top_cells(x.place))
    ]
    numbers = sorted({x.place for x in columns.values()}.union(flags) - {*texts})
    try:
        rows = table.read(numbers, texts, {"point": ".", "comma": ","}.get(settings.decimal_mark))
    except AmbiguousError as error:
        raise InputError(f"{error} Set mobility.decimal_mark to point or comma.") from None
    valid = np.all([rows[place].between(*limits) for place, limits in flags.items()], axis=0)
    by_role = {role: rows[column.place] for role, column in columns.items()}
    if "uav" in by_role:  # Merged cells are saved as one value and then blanks.
        by_role["uav"] = by_role["uav"].ffill().fillna("")
    return pd.DataFrame(by_role | {"section": rows["section"], "valid": valid}, copy=False)


def _with_a_fix(table: Table, rows: pd.DataFrame, columns: dict[str, Column]) -> pd.DataFrame:
    axes = [role for role in ("x", "y", "z", "lon", "lat") if role in columns]
    kept = rows["valid"] & rows["time"].notna() & (rows[axes].abs() < np.inf).all(axis=1)
    # Until a receiver has a fix, loggers write zeros.
    if "lat" in columns:
        kept &= (rows["lat"] != 0) | (rows["lon"] != 0)
    if rows["time"].dtype.kind in "iuf":
        kept &= np.isfinite(rows["time"])
        if rows["time"].median() > SINCE_1970_S:
            kept &= rows["time"] > 0
    if not kept.any():
        raise InputError(f"{table.path} has no row with a time and a whole position.")
    if not kept.all():
        _log.info(f"Skipped {(~kept).sum():,} rows of {table.path} that lack a time or a fix.")
    return rows if kept.all() else rows[kept]


def _position(
    table: Table,
    rows: pd.DataFrame,
    form: Format,
    columns: dict[str, Column],
    settings: LogSettings,
) -> pd.DataFrame:
    units = {role: columns[role].unit for role in "xyz" if role in columns}
    usual = settings.length_unit.replace("auto", form.length_unit)
    # The setting is for the columns that state no unit. If all do, it overrules them.
    overrules = all(units.values()) and settings.length_unit != "auto"
    position = rows[list(units)] * [
        METRES[usual if overrules else x or usual] for x in units.values()
    ]
    is_ned = settings.frame.replace("auto", form.frame) == "ned"
    if "z" in columns and (is_ned or columns["z"].name == "down"):
        position["z"] = -position["z"]
    if "x" in columns:
        swaps = is_ned and "east" not in columns["x"].name
        return position.rename(columns={"x": "y", "y": "x"}) if swaps else position

    degrees = rows[["lon", "lat"]].astype(float)
    if (degrees % 1 == 0).all(axis=None) and degrees.abs().max(axis=None) > 360:  # type: ignore[operator]
        degrees /= 1e7  # As autopilots store them.
    if (wild := (degrees.abs() > [360, 90]).any(axis=1)).any():
        reason = "a latitude or longitude is not in decimal degrees. Check mobility.columns"
        raise table.error(wild.idxmax(), reason)
    return degrees.join(position)


def _times(
    rows: pd.DataFrame, form: Format, columns: dict[str, Column], settings: LogSettings
) -> tuple[pd.Series, bool]:
    """In seconds since 1970 if the file can tell; and whether the unit was a guess."""
    times = rows["time"]
    if times.dtype.kind not in "iuf":
        return times, False
    if settings.time_unit != "auto":
        times, guessed = times * SECONDS[settings.time_unit], False
    else:
        unit = columns["time"].unit or form.time_unit
        times = times * SECONDS[unit] if unit and unit != "s" else _in_any_unit(times)
        guessed = not unit and times.min() < SINCE_1970_S
    if "utc" in rows and times.min() < SINCE_1970_S:
        known = rows["utc"].dropna()[-1000:]  # A receiver learns the time late.
        utc_s = _in_any_unit(known) if known.dtype.kind in "iuf" else clocks.to_seconds(known)
        if (offset_s := (utc_s - times[known.index])[utc_s > SINCE_1970_S].max()) > 0:
            times = times + offset_s
    return times, guessed


def _in_any_unit(times: pd.Series) -> pd.Series:
    """Seconds, unless they are so many that they must count since 1970 in a finer unit."""
    return times / 1000.0 ** np.searchsorted([1e11, 1e14, 1e17], np.nan_to_num(times.max()))


def _owners(rows: pd.DataFrame, times: pd.Series, is_named: bool) -> pd.Series:
    """The name of each row's UAV within the file."""
    if "uav" in rows:
        codes, names = rows["uav"].factorize()
        is_row_number = len(names) == len(rows) > 1 and times.nunique() > 1
        if is_named or not is_row_number:
            plain = pd.Index([_plain_name(name) for name in names], dtype="category")
            return pd.Series(plain.take(codes), rows.index)
    # Joined files are one UAV's if each goes on where the last ended, and several UAVs' if not.
    spans = times.groupby(rows["section"]).agg(["min", "max"]).sort_values("min").to_numpy()
    overlap = (spans[1:, 0] < spans[:-1, 1]).any()
    return (rows["section"] * overlap).astype("category").cat.rename_categories(str)


def _plain_name(name: str) -> str:
    """Letter case, and 1 or 1.0, are alike."""
    printable = "".join(filter(str.isprintable, unicodedata.normalize("NFKC", name)))
    return re.sub(r"[.,]0*$", "", printable.lower().strip())
