"""The formats of flight logs, and which of a header's columns holds what."""

import re
import unicodedata
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from jswarm.core.errors import InputError

SECONDS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "hours": 3600.0}
SECONDS |= {"days": 86400.0}
METRES = {"mm": 1e-3, "cm": 0.01, "m": 1.0, "km": 1e3, "ft": 0.3048}
_SPELLINGS = {
    "ns": "ns|nsec|nanoseconds?",
    "us": "us|\u03bcs|usec|microseconds?",
    "ms": "ms|msec|millis|milliseconds?",
    "s": "s|secs?|seconds?",
    "min": "mins?|minutes?",
    "hours": "hours?",
    "days": "days?",
    "mm": "mm",
    "cm": "cm",
    "m": "m|meters?|metres?",
    "km": "km",
    "ft": "ft|feet",
    "": "|utc|local|deg|degrees?|e7|dege7|wgs84",
}

# In a role's names, a space parts those that are preferred from those that follow.
_ABOVE_GROUND = (
    "(alt|altitude|height|z|h)?(agl|rel|relative|above(takeoff|home|ground(level)?))"
    "|(rel|relative|relhome|agl)(alt|altitude|height)|ascent"
)
_ABOVE_SEA = "(alt|altitude|height)?(a?msl|asl|abovesealevel)|(a?msl|abs|gps)(alt|altitude)|ele"
_AXIS = "((field)?(pose)*(pos|position|local)|p)?{}"


class Format(NamedTuple):
    """Names are regular expressions, for headers in lower case and without punctuation."""

    name: str
    columns: Mapping[str, str]  # by role; all must be there
    known_by: str = ""  # a further column that must be there
    optional: Mapping[str, str] = {}
    fix: Mapping[str, tuple[float, float]] = {}  # a row counts if these columns are in range
    time_unit: str | None = None
    length_unit: str = "m"
    frame: Literal["enu", "ned"] = "enu"
    datum: Literal["ground", "sea"] | None = "ground"
    own_clock: bool = False  # counts from its own start, unless it has a `utc` column


_VALID, _FIX_3D, _FIRST = (1, 1), (3, 8), (0, 0)
_PX4: dict[str, Any] = {"time_unit": "us", "own_clock": True}
_PX4_GPS: dict[str, Any] = {
    "optional": {"utc": "timeutcusec"},
    "fix": {"fixtype": _FIX_3D},
    "datum": "sea",
} | _PX4
_ARDUPILOT: dict[str, Any] = {
    "optional": {"utc": "timestamp"},
    "time_unit": "us",
    "own_clock": True,
}

FORMATS = [
    # msg/VehicleLocalPosition.msg, VehicleGlobalPosition.msg and SensorGps.msg of PX4-Autopilot.
    Format(
        "PX4 local position",
        {"time": "timestamp", "x": "x", "y": "y", "z": "z"},
        known_by="xyvalid|reflat",
        optional={"origin_lat": "reflat", "origin_lon": "reflon"},
        fix={"xyvalid": _VALID, "zvalid": _VALID},
        frame="ned",
        **_PX4,
    ),
    Format(
        "PX4 global position",
        {"time": "timestamp", "lat": "lat", "lon": "lon", "z": "alt"},
        known_by="terrainalt",
        optional={"terrain": "terrainalt", "terrain_valid": "terrainaltvalid"},
        fix={"latlonvalid": _VALID, "altvalid": _VALID},
        datum="sea",
        **_PX4,
    ),
    Format(
        "PX4 GPS",
        {"time": "timestamp", "lat": "latitudedeg", "lon": "longitudedeg", "z": "altitudemslm"},
        known_by="timeutcusec",
        **_PX4_GPS,
    ),
    Format(
        "PX4 GPS in whole numbers",
        {"time": "timestamp", "lat": "lat", "lon": "lon", "z": "alt"},
        known_by="timeutcusec",
        length_unit="mm",
        **_PX4_GPS,
    ),
    # The LogStructure.h files of ArduPilot. mavlogdump adds `timestamp`.
    Format(
        "ArduPilot POS",
        {"time": "timeus", "lat": "lat", "lon": "lng", "z": "relhomealt"},
        **_ARDUPILOT,
    ),
    Format(
        "ArduPilot GPS",
        {"time": "timeus", "lat": "lat", "lon": "lng", "z": "alt"},
        known_by="nsats",
        fix={"status": _FIX_3D, "i": _FIRST},
        datum="sea",
        **_ARDUPILOT,
    ),
    # common.xml of MAVLink.
    Format(
        "MAVLink GLOBAL_POSITION_INT",
        {"time": "timebootms", "lat": "lat", "lon": "lon", "z": "relativealt"},
        optional={"utc": "timestamp"},
        time_unit="ms",
        length_unit="mm",
        own_clock=True,
    ),
    # These two state their units in the header.
    Format(
        "DJI through Airdata",
        {"time": "timemillisecond", "lat": "latitude", "lon": "longitude"}
        | {"z": "heightabovetakeoff ascent"},
        optional={"utc": "datetimeutc"},
        time_unit="ms",
        own_clock=True,
    ),
    Format(
        "DJI flight record",
        {"time": "osdflytimes", "lat": "osdlatitude", "lon": "osdlongitude", "z": "osdheight"},
        time_unit="s",
        own_clock=True,
    ),
    # PawnSimApi::getRecordFileLine of AirSim.
    Format(
        "AirSim",
        {"time": "timestamp", "x": "posx", "y": "posy", "z": "posz"},
        known_by="qw|imagefile",
        optional={"uav": "vehiclename"},
        time_unit="ms",
        frame="ned",
    ),
    Format(
        "EuRoC", {"time": "timestamp", "x": "prsrx", "y": "prsry", "z": "prsrz"}, time_unit="ns"
    ),
    Format(
        "TUM",
        {"time": "timestamp|time|t", "x": "tx", "y": "ty", "z": "tz"},
        optional={"uav": "uav|drone"},
        time_unit="s",
    ),
]

_ANY = {
    "time": "t|time|timestamp|stamp|elapsed|(elapsed|flight)time datetime|utc|(gps|unix)time|date",
    "uav": "(uav|drone|vehicle|aircraft)(id|name|no|number)?|sysid id|name",
    "x": f"{_AXIS.format('x')}|(utm)?east(ing)?|utmx",
    "y": f"{_AXIS.format('y')}|(utm)?north(ing)?|utmy",
    "z": f"{_ABOVE_GROUND} {_AXIS.format('z')}|up|down|alt|altitude|height|elevation {_ABOVE_SEA}",
    "lat": "(field|gps)?(lat|latitude)",
    "lon": "(field|gps)?(lon|lng|long|longitude)",
}
PLAIN = Format("a plain table", {}, optional=_ANY, fix={"fixtype": (2, 8)}, datum=None)


class Column(NamedTuple):
    place: int
    name: str  # in lower case, without punctuation or unit
    unit: str  # a key of SECONDS or METRES; or empty, if the header gives none

    @property
    def datum(self) -> str | None:
        """What a height is measured from, if its name says."""
        known = {"ground": f"{_ABOVE_GROUND}|height|up|down", "sea": _ABOVE_SEA}
        return next((x for x, names in known.items() if re.fullmatch(names, self.name)), None)


def recognise(header: list[str], named: Mapping[str, str]) -> tuple[Format, dict[str, Column]]:
    """A header's format, and its columns by role. Those that the user has `named` come first."""
    for form in [*FORMATS, PLAIN]:
        needed = [*form.columns.values(), *filter(None, [form.known_by])]
        if all(find(header, names) for names in needed):
            break
    found: dict[str, Column] = {}
    for role, names in {**form.optional, **form.columns}.items():
        columns = [] if role in named else find(header, names, _units_of(role))
        if len(columns) > 1:
            first, second = (header[column.place] for column in columns[:2])
            raise InputError(
                f"it has both {first!r} and {second!r} for {role}. Choose one, as with "
                f"mobility.columns={role}={first}"
            )
        found |= dict(zip([role], columns, strict=False))
    for role, name in named.items():
        found |= dict(zip([role], _named(header, name, role), strict=False))
    local = {"x", "y"} <= found.keys() and not named.keys() & {"lat", "lon"}
    unused = ("lat", "lon") if local else ("x", "y")
    return form, {role: column for role, column in found.items() if role not in unused}


def is_header(cells: list[str], named: Mapping[str, str]) -> bool:
    """Whether a line names a time and a position."""
    try:
        found = recognise(cells, named)[1].keys()
    except InputError:  # Raised again once the line is known to be the header.
        return len(find(cells, " ".join(_ANY.values()).replace(" ", "|"))) + len(named) > 3
    return found >= {"time", "x", "y"} or found >= {"time", "lat", "lon"}


def find(header: list[str], names: str, units: Mapping[str, str] = _SPELLINGS) -> list[Column]:
    """The columns with the most preferred of those names that any has."""
    for tier in names.split():
        found = []
        for place, cell in enumerate(map(_letters, header)):
            if match := re.fullmatch(f"(?P<name>{tier})(?P<unit>{'|'.join(units.values())})", cell):
                unit = next(x for x in units if re.fullmatch(units[x], match["unit"]))
                found.append(Column(place, match["name"], unit))
        if found:
            return found
    return []


def unit_of(text: str, role: str) -> str | None:
    """The unit that a word spells, if it is one that the role can have."""
    units = _units_of(role)
    return next((unit for unit in units if re.fullmatch(units[unit], _letters(text))), None)


def _named(header: list[str], name: str, role: str) -> list[Column]:
    """By its whole name, by that without its unit, or by its number from 1."""
    if not name:
        return []
    for place, cell in enumerate(header):
        if _letters(cell) == _letters(name) or name == str(place + 1):
            *words, last = re.findall(r"[^\W_]+", cell) or [""]
            unit = (words and unit_of(last, role)) or ""
            return [Column(place, _letters("".join(words) if unit else cell), unit)]
    return find(header, _letters(name), _units_of(role))


def _units_of(role: str) -> dict[str, str]:
    kinds = SECONDS if role in ("time", "utc") else METRES if role in ("x", "y", "z") else {}
    return {unit: _SPELLINGS[unit] for unit in ["", *kinds]}


def _letters(cell: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", cell).lower())
