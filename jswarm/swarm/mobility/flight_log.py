"""Flight along recorded tracks."""

import functools
import glob
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jswarm.core import trees
from jswarm.core.component import component
from jswarm.core.errors import InputError
from jswarm.core.fields import field, settings_of
from jswarm.core.files import stamp
from jswarm.core.names import natural_order
from jswarm.readers.log_settings import LogSettings
from jswarm.swarm.mobility.base import Flight, Mobility, reflect

_SUFFIXES = {".csv", ".tsv", ".tum", ".txt"}
# A speed is the mean over this long, since single fixes jitter.
_SPEED_WINDOW_S = 10.0


class Tracks(NamedTuple):
    """A row for each UAV. A shorter track repeats its last sample."""

    time_s: Any  # [K, M] from the log's first
    position_m: Any  # [K, M, 3]
    covered_m: Any  # [K, M] along the track


@component
class FlightLog(LogSettings, Mobility):
    """Each UAV follows a recorded track, and pauses it while perched or at the dock.

    It reads the logs of PX4, ArduPilot, DJI, AirSim, EuRoC and TUM, and plain tables. Positions are
    interpolated between fixes, and speeds are means over ten seconds.
    """

    path: str | None = field(None, "A log; or a folder or pattern, with a file for each UAV")
    altitude_m: float = field(100.0, "Height, if the file has none", low=0, high=10**5)
    ending: str = field(
        "reverse", "At the log's end: fly it back and forth, or hover", options=("reverse", "hover")
    )
    tracks: Tracks | None = field(None, "Read from the file", derived=True)

    def derive(self) -> dict[str, Any]:
        if self.path is None:
            raise InputError("path must name a flight log.")
        settings = LogSettings(**{name: getattr(self, name) for name in settings_of(LogSettings)})
        settings.named_columns()
        try:
            stamps = tuple((file, stamp(file)) for file in _files(Path(self.path).expanduser()))
            return {"tracks": _read(self.path, stamps, settings, self.altitude_m)}
        except InputError as error:
            raise InputError(f"path: {error}") from None

    def validate_swarm(self, uavs: int) -> None:
        if self.tracks is not None and uavs > (logged := len(self.tracks.time_s)):
            raise InputError(f"path has the tracks of {logged:,} UAVs, but uavs is {uavs:,}.")

    def init(self, key: jax.Array, uavs: int) -> Flight:
        return self._at(jnp.zeros(uavs))

    def fly(self, key: jax.Array, flight: Flight, seconds: jax.Array) -> Flight:
        return self._at(flight.carry + seconds)

    def _at(self, flown_s: jax.Array) -> Flight:
        tracks: Any = trees.index(self.tracks, slice(len(flown_s)))
        end_s = jnp.maximum(tracks.time_s[:, -1].max(), 1e-3)
        time_s, forward = flown_s, jnp.ones_like(flown_s)
        if self.ending == "reverse":
            time_s = reflect(flown_s - end_s / 2, end_s / 2) + end_s / 2
            forward = 1 - 2 * (flown_s // end_s % 2)

        def follow(track: Tracks, time_s: jax.Array) -> tuple[jax.Array, jax.Array]:
            position = jax.vmap(jnp.interp, (None, None, 1))(time_s, track.time_s, track.position_m)
            window = jnp.clip(time_s + jnp.array([-0.5, 0.5]) * _SPEED_WINDOW_S, 0, end_s)
            logged = jnp.stack([track.covered_m, track.position_m[:, 2]])
            gained_m = jnp.diff(jax.vmap(jnp.interp, (None, None, 0))(window, track.time_s, logged))
            speeds = gained_m[:, 0] / jnp.maximum(window[1] - window[0], 1e-3)
            return position, jnp.where(time_s > end_s, 0, speeds)

        position_m, speeds = jax.vmap(follow)(tracks, time_s)
        return Flight(position_m, speeds[:, 0], flown_s, forward * speeds[:, 1])


def _files(path: Path) -> list[Path]:
    """The file itself; or those in a folder, or that a pattern matches, in their natural order."""
    if path.is_dir():
        names = glob.glob("**/*", root_dir=path, recursive=True)  # noqa: PTH207
        files = [path / name for name in names if Path(name).suffix.lower() in _SUFFIXES]
        if not files:
            raise InputError(f"{path} holds no {', '.join(sorted(_SUFFIXES))} file.")
    else:
        matches = [] if path.exists() else glob.glob(str(path), recursive=True)  # noqa: PTH207
        files = [*map(Path, matches)] or [path]
    return sorted(files, key=lambda file: natural_order(str(file)))


@functools.lru_cache(maxsize=4)
def _read(
    source: str, stamps: tuple[tuple[Path, object], ...], settings: LogSettings, altitude_m: float
) -> Tracks:
    from jswarm.readers.flight_logs import read_tracks  # Only a log should need pandas.

    return Tracks(*read_tracks(source, [file for file, _ in stamps], settings, altitude_m))
