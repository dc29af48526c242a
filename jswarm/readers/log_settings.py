"""What a user can say about a flight log that the file does not say itself."""

from jswarm.core.component import component
from jswarm.core.errors import InputError, suggest
from jswarm.core.fields import field

ROLES = ("time", "uav", "x", "y", "z", "lat", "lon")


@component
class LogSettings:
    """How to read a flight log. Each `auto` goes by the file's format and header."""

    columns: str | None = field(
        None, "Its columns by name or number, such as time=stamp,x=px,y=py,z=3", by_name=True
    )
    time_unit: str = field(
        "auto",
        "Of its times, if they are numbers",
        options=("auto", "ns", "us", "ms", "s", "min", "hours", "days"),
        by_name=True,
    )
    length_unit: str = field(
        "auto", "Of x, y and z", options=("auto", "mm", "cm", "m", "km", "ft"), by_name=True
    )
    frame: str = field(
        "auto",
        "x, y and z are east, north and up; or north, east and down",
        options=("auto", "enu", "ned"),
        by_name=True,
    )
    ground_m: float | None = field(
        None, "The ground's level in its heights", low=-(10**5), high=10**5, by_name=True
    )
    origin: str = field(
        "auto",
        "The area's centre: the file's own zero, the tracks' middle, or each track's start",
        options=("auto", "file", "middle", "start"),
        by_name=True,
    )
    clock: str = field(
        "auto",
        "All tracks have one clock, or each begins at its own first fix",
        options=("auto", "shared", "own"),
        by_name=True,
    )
    decimal_mark: str = field(
        "auto", "For numbers such as 1.200", options=("auto", "point", "comma"), by_name=True
    )

    def named_columns(self) -> dict[str, str]:
        """`columns` by role. An empty name means that the file has no such column."""
        pairs = [part.partition("=") for part in (self.columns or "").split(",") if part.strip()]
        for role, equals, _ in pairs:
            if role.strip().lower() not in ROLES or not equals:
                raise InputError(f"columns takes ROLE=NAME; got {role!r}. {suggest(role, ROLES)}")
        return {role.strip().lower(): name.strip() for role, _, name in pairs}
