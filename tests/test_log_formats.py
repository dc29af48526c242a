"""One flight, written as each autopilot and simulator saves it."""

import logging

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jswarm
from jswarm import swarm
from jswarm.readers.log_formats import FORMATS
from tests import helpers

T = np.arange(41.0)
EAST, NORTH, UP = 3 * T, 4 * T, np.where(T == 1, -2, T)
# The lengths of a degree at 45 degrees north, on WGS-84.
LAT, LON, GROUND = 45 + NORTH / 111_132, 7 + EAST / 78_847, 310
UNIX, BOOT = 1_800_000_000 + T, 95 + T
DATES = pd.to_datetime(UNIX, unit="s")

LOGS = {
    "PX4 local position": {"timestamp": BOOT * 1e6, "ref_lat": 45, "ref_lon": 7, "xy_valid": 1}
    | {"x": NORTH, "y": EAST, "z": -UP, "vx": 4},
    "PX4 global position": {"timestamp": BOOT * 1e6, "lat": LAT, "lon": LON, "alt": GROUND + UP}
    | {"terrain_alt": GROUND * (T < 9), "terrain_alt_valid": T < 9, "lat_lon_valid": 1},
    "PX4 GPS": {"timestamp": BOOT * 1e6, "time_utc_usec": UNIX * 1e6, "fix_type": 3}
    | {"latitude_deg": LAT, "longitude_deg": LON, "altitude_msl_m": GROUND + UP},
    "PX4 GPS in whole numbers": {"timestamp": BOOT * 1e6, "time_utc_usec": 0, "fix_type": 6}
    | {"lat": (LAT * 1e7).round(), "lon": (LON * 1e7).round(), "alt": (GROUND + UP) * 1e3},
    "ArduPilot POS": {"timestamp": UNIX, "TimeUS": BOOT * 1e6, "Lat": LAT, "Lng": LON}
    | {"Alt": GROUND + UP, "RelHomeAlt": UP, "RelOriginAlt": UP + 1},
    "ArduPilot GPS": {"TimeUS": BOOT * 1e6, "I": 0, "Status": 3, "NSats": 12}
    | {"Lat": LAT, "Lng": LON, "Alt": GROUND + UP},
    "MAVLink GLOBAL_POSITION_INT": {"time_boot_ms": BOOT * 1e3, "alt": (GROUND + UP) * 1e3}
    | {"lat": (LAT * 1e7).round(), "lon": (LON * 1e7).round(), "relative_alt": UP * 1e3},
    "DJI through Airdata": {"time(millisecond)": T * 1e3, "datetime(utc)": DATES}
    | {"latitude": LAT, "longitude": LON, "height_above_takeoff(feet)": UP / 0.3048}
    | {"altitude(feet)": 999, "ascent(feet)": UP / 0.3048, "message": "Up, and away"},
    "DJI flight record": {"OSD.flyTime": "0m 1.0s", "OSD.flyTime [s]": T, "OSD.latitude": LAT}
    | {"OSD.longitude": LON, "OSD.height [m]": UP, "OSD.heightMax [m]": 99},
    "AirSim": {"VehicleName": "A", "TimeStamp": UNIX * 1e3, "POS_X": NORTH, "POS_Y": EAST}
    | {"POS_Z": -UP, "Q_W": 1, "ImageFile": "a.png;b.png"},
    "EuRoC": {"#timestamp [ns]": BOOT * 1e9, " p_RS_R_x [m]": EAST, " p_RS_R_y [m]": NORTH}
    | {" p_RS_R_z [m]": UP, " v_RS_R_x [m s^-1]": 3},
    "TUM": {"#timestamp": UNIX, "tx": EAST, "ty": NORTH, "tz": UP, "qw": 1},
}


def write(path, name, **changes):
    frame = pd.DataFrame(LOGS[name] | changes)
    if name.startswith(("PX4", "ArduPilot", "MAVLink", "DJI")):  # Before there is a fix.
        frame = pd.concat([frame[:2].map(lambda x: 0 if isinstance(x, float | int) else x), frame])
    path.parent.mkdir(exist_ok=True)
    frame.to_csv(path, sep={"AirSim": "\t", "TUM": " "}.get(name, ","), index=False)
    return path


@pytest.mark.parametrize("name", [form.name for form in FORMATS])
def test_each_format_gives_the_same_flight_and_is_named(tmp_path, caplog, name):
    with caplog.at_level(logging.INFO):
        tracks = swarm.FlightLog(str(write(tmp_path / "log.csv", name))).tracks
    assert f"as {name}: 1 UAV for 40 s, at -2.0 to 40.0 m above the ground" in caplog.text
    assert_allclose(tracks.time_s[0], T, atol=1e-5)
    position_m = tracks.position_m[0] - tracks.position_m[0, 0] * [1, 1, 0]
    assert_allclose(position_m, np.column_stack([EAST, NORTH, UP]), atol=0.02)
    assert f"| {name} |" in (helpers.ROOT / "docs" / "flight_logs.md").read_text("utf-8")


@pytest.mark.parametrize(
    ("name", "second", "later_s"),
    [
        ("PX4 local position", {"timestamp": (BOOT + 500) * 1e6, "ref_lat": 45.001}, 0),
        ("ArduPilot POS", {"timestamp": UNIX + 7, "TimeUS": T * 1e6, "Lat": LAT + 0.001}, 7),
        (
            "DJI through Airdata",
            {"datetime(utc)": DATES + pd.Timedelta(seconds=7), "latitude": LAT + 0.001},
            7,
        ),
    ],
)
def test_a_folders_files_share_a_clock_and_an_origin(tmp_path, name, second, later_s):
    write(tmp_path / "uav9" / "log.csv", name)
    write(tmp_path / "uav10" / "log.csv", name, **second)
    (tmp_path / "README.txt").write_text("Flown in May.")
    time_s, position_m, _ = swarm.FlightLog(str(tmp_path)).tracks
    assert_allclose(time_s, [T, T + later_s], atol=1e-5)
    assert_allclose(position_m[1] - position_m[0], [[0, 111.13, 0]] * len(T), atol=0.02)


def test_flights_of_different_days_and_places_can_be_brought_together(tmp_path):
    write(tmp_path / "a.csv", "ArduPilot POS")
    write(tmp_path / "b.csv", "ArduPilot POS", timestamp=UNIX + 86400, Lng=LON + 120)
    with pytest.raises(jswarm.InputError, match=r"mobility\.origin=start"):
        swarm.FlightLog(str(tmp_path))
    with pytest.raises(jswarm.InputError, match=r"mobility\.clock=own"):
        swarm.FlightLog(str(tmp_path), origin="start")
    for first, second in swarm.FlightLog(str(tmp_path), origin="start", clock="own").tracks:
        assert_allclose(first, second, atol=1e-3)


def test_the_topics_of_one_uav_are_not_taken_for_a_swarm(tmp_path):
    write(tmp_path / "vehicle_local_position_0.csv", "PX4 local position")
    write(tmp_path / "vehicle_global_position_0.csv", "PX4 global position")
    with pytest.raises(jswarm.InputError, match="give a pattern"):
        swarm.FlightLog(str(tmp_path))
    assert len(swarm.FlightLog(f"{tmp_path}/*local*").tracks.time_s) == 1


def test_logs_joined_end_to_end_are_several_uavs(tmp_path):
    texts = [write(tmp_path / "log.txt", "TUM", tx=EAST + x).read_text() for x in (0, 20)]
    (tmp_path / "log.txt").write_text("".join(texts))
    assert_allclose(swarm.FlightLog(str(tmp_path)).tracks.position_m[..., 0], [EAST, EAST + 20])
