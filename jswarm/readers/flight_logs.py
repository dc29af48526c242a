"""A flight log's files, as tracks on one clock and one origin. What can't be right is refused."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from jswarm.core.errors import InputError
from jswarm.core.names import in_natural_order
from jswarm.readers import clocks
from jswarm.readers.geodesy import east_north_m
from jswarm.readers.log_file import SINCE_1970_S, LogFile, find_log, read_file
from jswarm.readers.log_settings import LogSettings

MAX_BYTES = 2**30
MAX_SAMPLES = 20_000_000
"""Of all tracks together, once each is padded to the longest."""

_HOUR_S = 3600
_MAX_DURATION_S = 30 * 24 * _HOUR_S
_MAX_SPEED_MPS, _MAX_GLITCH_M = 340.0, 50.0
_MAX_DIP_M, _USUAL_CEILING_M, _MAX_HEIGHT_M = 15.0, 150.0, 30_000.0
# A map's coordinates, such as UTM's, are never this close to their zero.
_FAR_M = 100_000.0
_log = logging.getLogger(__name__)


def read_tracks(
    source: str, paths: Sequence[Path], settings: LogSettings, altitude_m: float
) -> list[np.ndarray]:
    """Times `[K, M]`, positions `[K, M, 3]` and the distances flown `[K, M]`.

    Tracks are in the natural order of their names, and a shorter one repeats its last sample.
    `source` is what messages call the log, and `altitude_m` stands in for a missing height.
    """
    log = _Log(source, _read_files(source, paths, settings), settings)
    position_m = np.column_stack([log.plane_m(), log.heights_m(altitude_m)])
    time_s = log.seconds()
    rows = np.split(np.lexsort((time_s, log.uav)), np.cumsum(np.bincount(log.uav))[:-1])
    if len(rows) * max(map(len, rows)) > MAX_SAMPLES:
        raise InputError(
            f"{source} is past the limit of {MAX_SAMPLES:,} samples: thin its longest track."
        )
    tracks = [log.track(own, time_s, position_m) for own in rows]
    log.check_pace(time_s.max(), max(track[2][-1] for track in tracks))
    low, high = position_m[:, 2].min(), position_m[:, 2].max()
    _log.info(
        f"Read {source} as {log.files[0].form.name}: {len(rows):,} UAV{'s' * (len(rows) > 1)} for "
        f"{time_s.max():,.0f} s, at {low:z,.1f} to {high:z,.1f} m above the ground{log.note}."
    )
    samples = np.arange(max(2, *(len(track[0]) for track in tracks)))
    return [
        np.stack([x.take(samples, 0, mode="clip") for x in column], dtype=np.float32)
        for column in zip(*tracks, strict=True)
    ]


def _read_files(source: str, paths: Sequence[Path], settings: LogSettings) -> list[LogFile]:
    if sum(path.stat().st_size for path in paths) > MAX_BYTES:
        raise InputError(f"{source} is past the limit of {MAX_BYTES // 2**30} GiB.")
    advice = f" To take only some files, give a pattern such as {source}/*_position_0.csv."
    advice *= len(paths) > 1
    files: list[LogFile] = []
    for path in paths:
        if table := find_log(path, settings):
            files.append(read_file(table, settings))
        elif path.stem.lower() not in ("readme", "notes", "license", "licence") or len(paths) == 1:
            raise InputError(
                f"{path} has no header that names a time and a position. Is it text in UTF-8? Name "
                "its columns as in mobility.columns=time=A,x=B,y=C,z=D, or with lat and lon."
                + advice
            )
    kinds = {
        (file.form.name, file.datum, *file.fixes, file.fixes["time"].dtype.kind) for file in files
    }
    if len(kinds) != 1:
        forms = " and ".join(sorted({file.form.name for file in files})) or "nothing"
        raise InputError(f"{source} needs files with the same columns, and has {forms}.{advice}")
    return files


class _Log:
    """The fixes of all files, a row for each."""

    def __init__(self, source: str, files: list[LogFile], settings: LogSettings) -> None:
        self.source, self.files, self.settings, self.note = source, files, settings, ""
        self.fixes = pd.concat([file.fixes.drop(columns="uav") for file in files])
        self.file = np.repeat(range(len(files)), [len(file.fixes) for file in files])
        numbers, count = [], 0
        for file in files:
            codes, names = file.fixes["uav"].factorize()
            numbers.append(count + in_natural_order(names, codes)[1])
            count += len(names)
        self.uav = np.concatenate(numbers)
        self.time_s = self._logged_s()
        self.firsts = pd.Series(self.time_s).groupby(self.uav).idxmin().to_numpy()

    def error(self, row: int | np.integer, reason: str) -> InputError:
        return self.files[self.file[row]].table.error(self.fixes.index[int(row)], reason)

    def _logged_s(self) -> np.ndarray:
        times = self.fixes["time"]
        seconds = times.to_numpy(float) if times.dtype.kind in "iuf" else clocks.to_seconds(times)
        if (unclear := np.isnan(seconds)).any():
            row = unclear.argmax()
            advice = "Write seconds, or as 2026-03-01 14:05:09"
            raise self.error(row, f"the time {times.iloc[row]!r} is unclear. {advice}")
        return seconds

    def seconds(self) -> np.ndarray:
        """From the log's start."""
        starts_s, clock = self.time_s[self.firsts], self.settings.clock
        from_boot = self.files[0].form.own_clock and starts_s.min() < SINCE_1970_S
        own = clock == "own" or (clock == "auto" and from_boot)
        time_s = self.time_s - (starts_s[self.uav] if own else starts_s.min())
        if not own and clock == "auto" and len(self.files) > 1:
            ends_s = pd.Series(self.time_s).groupby(self.uav).max().to_numpy()
            order = starts_s.argsort()
            if (starts_s[order][1:] > np.maximum.accumulate(ends_s[order])[:-1] + 60).any():
                raise InputError(
                    f"{self.source} has flights that were not in the air together. Set "
                    "mobility.clock=own to start them together, or shared to keep their times."
                )
        return time_s

    def check_pace(self, duration_s: float, flown_m: float) -> None:
        """Times in too large a unit make a flight long and slow."""
        crawls = duration_s > 2 * _HOUR_S and flown_m < 0.2 * duration_s
        doubtful = self.files[0].guessed_seconds and (crawls or duration_s > 24 * _HOUR_S)
        if doubtful or duration_s > _MAX_DURATION_S:
            raise InputError(
                f"{self.source} would last {duration_s / _HOUR_S:,.1f} hours. Set "
                "mobility.time_unit, such as ms or us; or mobility.clock=own, if its tracks were "
                "flown at different times."
            )

    def plane_m(self) -> np.ndarray:
        """East and north of the area's centre, `[N, 2]`."""
        origin, origins = self.settings.origin, [file.origin for file in self.files]
        if "lat" in self.fixes:
            plane_m = self._from_degrees(*self.fixes[["lon", "lat"]].to_numpy().T)
        else:
            plane_m = self.fixes[["x", "y"]].to_numpy(float, copy=True)
            self._check_not_degrees(plane_m)
            if len(origins) > 1 and all(origins) and origin not in ("file", "start"):
                plane_m += east_north_m(*np.transpose(origins))[self.file]  # type: ignore[arg-type]
        middle_m = (plane_m.min(0) + plane_m.max(0)) / 2
        if origin == "start":
            plane_m -= plane_m[self.firsts][self.uav]
        elif origin == "middle" or (origin == "auto" and np.hypot(*middle_m) > _FAR_M):
            plane_m -= middle_m
            self.note += ", centred on the area"
        if origin == "auto" and np.hypot(*np.ptp(plane_m[self.firsts], axis=0)) > 2 * _FAR_M:
            raise self._apart()
        return plane_m

    def _from_degrees(self, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
        if self.settings.origin != "start":
            starts = lon[self.firsts], lat[self.firsts]
            if np.ptp(starts[1]) > 10 or np.ptp((starts[0] - lon[0] + 180) % 360) > 45:
                raise self._apart()  # A plane would fold the far side of the Earth back in.
            return east_north_m(lon, lat)
        plane_m = np.empty((len(lon), 2))
        for rows in pd.Series(self.uav).groupby(self.uav).indices.values():
            plane_m[rows] = east_north_m(lon[rows], lat[rows])
        return plane_m

    def _apart(self) -> InputError:
        return InputError(
            f"{self.source} has tracks that start hundreds of kilometres apart. Set "
            "mobility.origin=start to move each to the centre, or middle if that is right."
        )

    def _check_not_degrees(self, plane_m: np.ndarray) -> None:
        stated = self.files[0].form.columns or self.settings.length_unit != "auto"
        in_range = 1 < abs(plane_m).max() <= 180 and abs(plane_m).max(0).min() <= 90
        if not stated and in_range and 0 < np.ptp(plane_m, axis=0).max() < 0.1:
            raise InputError(
                f"{self.source} stays within 10 cm, so its x and y may be degrees. Set "
                "mobility.columns=lon=x,lat=y; or mobility.length_unit=m, if they are metres."
            )

    def heights_m(self, altitude_m: float) -> np.ndarray:
        """Above the ground, which is level, `[N]`."""
        if "z" not in self.fixes:
            self.note += ", since it has no heights"
            return np.full(len(self.fixes), altitude_m)
        z, ground_m, datum = self.fixes["z"].to_numpy(), self.settings.ground_m, self.files[0].datum
        if ground_m is None and datum == "sea":
            start_m = z[self.firsts].min()
            ground_m = start_m if z.min() > start_m - _MAX_DIP_M else z.min()
            self.note += f", taken to be {ground_m:z,.1f} m above the sea"
        stated, z = ground_m is not None, z - (ground_m or 0)
        if abs(z).max() > _MAX_HEIGHT_M:
            reason = f"the height is {z[abs(z).argmax()]:,.0f} m. Set mobility.length_unit"
            raise self.error(abs(z).argmax(), f"{reason}, such as mm")
        mostly_below = not stated and np.median(z) < -0.5 and -z.min() > z.max()
        if z.min() < -_MAX_DIP_M or mostly_below:
            raise self.error(
                z.argmin(),
                f"a UAV is {-z.min():,.1f} m underground. Set mobility.frame=ned if z points down, "
                f"or else mobility.ground_m={np.floor(z.min() + (ground_m or 0)):.0f}",
            )
        on_a_map = "lat" in self.fixes or abs(self.fixes[["x", "y"]].iloc[0]).max() > _FAR_M
        if on_a_map and not (stated or datum) and z.min() > _USUAL_CEILING_M:
            raise InputError(
                f"{self.source} is never below {z.min():,.0f} m, so its heights may be above the "
                "sea. Set mobility.ground_m to the ground's level, or to 0 if they are above that."
            )
        return z

    def track(
        self, rows: np.ndarray, time_s: np.ndarray, position_m: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """From one UAV's rows, in order of time. Fixes that share a time are averaged."""
        times, first, counts = np.unique(time_s[rows], return_index=True, return_counts=True)
        points = np.add.reduceat(position_m[rows], first) / counts[:, None]
        legs_m, gaps_s = np.linalg.norm(np.diff(points, axis=0), axis=1), np.diff(times)

        # A clock in whole seconds gives one time to all that a UAV flies in a second.
        speeds = np.pad(legs_m / np.maximum(gaps_s, 1), 1)
        slack_m = 2 + np.maximum(speeds[1:], speeds[:-1]).repeat(counts)
        apart = np.linalg.norm(position_m[rows] - points.repeat(counts, 0), axis=1) > slack_m
        several = "If it has several UAVs, name their column with mobility.columns=uav=NAME"
        if apart.any():
            raise self.error(rows[apart.argmax()], f"a UAV is in two places at one time. {several}")
        excess_m = legs_m - _MAX_SPEED_MPS * gaps_s
        if max(excess_m.max(initial=0), excess_m.sum()) > _MAX_GLITCH_M:
            raise self.error(
                rows[first[excess_m.argmax() + 1]],
                f"a UAV moves faster than {_MAX_SPEED_MPS:g} m/s. Check that fix, "
                f"mobility.time_unit and mobility.length_unit. {several}",
            )
        return times, points, np.concatenate([[0], legs_m.cumsum()])
