import numpy as np
import pytest
from numpy.testing import assert_allclose

import jswarm
from jswarm import swarm, testing
from tests import helpers

CLEAN = """time_s,uav,x_m,y_m,z_m
0,2,0,0,100.5
0,10,1200.5,0,50
100,2,1000,0,100.5
50,10,1200.5,600,50
"""


def log(tmp_path, text, **settings):
    (tmp_path / "log.csv").write_bytes(text.encode())
    return swarm.FlightLog(str(tmp_path / "log.csv"), **settings)


def after(model, seconds):
    return model.fly(helpers.key(), model.init(helpers.key(), 2), np.float32(seconds))


def test_uavs_follow_their_tracks_and_then_turn_back_or_hover(tmp_path):
    model = log(tmp_path, CLEAN)
    testing.check(model, uavs=2)
    flight = after(model, [30, 25])
    assert_allclose(flight.position_m, [[300, 0, 100.5], [1200.5, 300, 50]], atol=1e-3)
    assert_allclose(flight.speed_mps, [10, 12], rtol=1e-5)
    assert_allclose(after(model, [130, 70]).position_m[:, :2], [[700, 0], [1200.5, 600]], atol=1e-3)
    ended = after(log(tmp_path, CLEAN, ending="hover"), [102, 102])
    assert_allclose(ended.position_m[0, 0], 1000)
    assert not ended.speed_mps.any()


def test_a_logged_climb_costs_its_weight_times_its_rate_and_the_way_back_down_nothing(tmp_path):
    model = log(tmp_path, "t,uav,x,y,z\n0,a,0,0,0\n100,a,400,0,300\n0,b,0,0,9\n100,b,400,0,9\n")
    airframe = swarm.Airframe(weight_n=20.0)
    level_w = airframe.power_w(4.0)
    assert_allclose(airframe.flying_w(after(model, [50, 50])), [level_w + 20 * 3, level_w], 1e-4)
    assert_allclose(airframe.flying_w(after(model, [150, 150])), [level_w, level_w], 1e-4)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("time_s,uav,x_m,y_m,z_m", "time,uav,x,y,z\ns,,m,m,m\n9,2,NaN,NaN,n/a"),
        "\ufeffFlights, May\r\n\r\nDrone ID;Time (s);X [m];Y [m];Altitude;Note\r\n;;;;;\r\n"
        "d2;0;0;0;100,5;a\r\n;100;1.000;0;100,5\r\nD10;0;1.200,5;0;50\r\nd10;50;1.200,5;600;50\r\n",
        'sep=,\nt,id,x,y,z\n0,2,0,0,100.5\n100,2.0,"1,000",0,100.5\n7,2,,,\n0,10,"1,200.5",0,50\n'
        "t,id,x,y,z\n50,10,1200.5,600,50",
        "timestamp\tname\teast_km\tnorth_km\theight\n1800000000000\ta\t0\t0\t100.5\n"
        "1800000100000\ta\t1\t0\t100.5\n1800000000000\tb\t1.2005\t0\t50\n1800000050000\tb\t1.2005\t.6\t50\n",
        CLEAN.replace("\n0,", "\n2026-12-31T23:59:10Z,")
        .replace("\n100,", "\n2027-01-01 00:00:50,")
        .replace("\n50,", "\n2027-01-01T01:00:00+01:00,"),
        CLEAN.replace("\n0,", "\n1/2/27 11:59:10 AM,")
        .replace("\n100,", "\n1/2/27 12:00:50 PM,")
        .replace("\n50,", "\n1/2/27 12:00:00 PM,"),
    ],
)
def test_a_log_saved_another_way_gives_the_same_tracks(tmp_path, text):
    for theirs, ours in zip(log(tmp_path, text).tracks, log(tmp_path, CLEAN).tracks, strict=True):
        assert_allclose(theirs, ours, atol=1e-3)


def test_degrees_become_metres_even_across_the_date_line(tmp_path):
    tracks = log(
        tmp_path, "time,lat,lon,alt (ft)\n0,60,179.995,100\n90,60.01,-179.995,100\n"
    ).tracks
    # A degree is 111.19 km on a sphere of 6,371 km, and half of that eastwards at 60 degrees.
    assert_allclose(tracks.position_m[0], [[-278, -556, 30.48], [278, 556, 30.48]], rtol=1e-3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n", "no header that names time"),
        ("time,x,y\n", "no row with a time"),
        ("time,x,y\n0,1,2\n\n1,one,2\n", "line 4: x must be a number; got 'one'"),
        ("time,x,y\n0,1,5,2\n", "line 2: it has more cells"),
        ('time,x,y\n0,"1,200",2\n', "line 2: the comma in 1,200 may mark"),
        ("time,x,y,craft\n0,0,0,a\n0,900,0,b\n", "two places at one time"),
        ("time,x,y\n0,0,0\n1,9000,0\n", "line 3: a UAV moves faster"),
        ("time,x,y\n1/2/27 10:00:00,0,0\n2/2/27 10:00:00,0,0\n", "line 3: the time .* is unclear"),
        ("time,lat,lon\n0,473977420,85455940\n", "not in decimal degrees"),
        ("time,x,y,alt (yd)\n0,0,0,1\n", "unit is unknown"),
        ("time,x,y,alt,height\n0,0,0,1,2\n", "both 'alt' and 'height'"),
    ],
)
def test_a_log_that_cannot_serve_is_explained(tmp_path, text, message):
    with pytest.raises(jswarm.InputError, match=f"log.csv.*{message}"):
        log(tmp_path, text)


def test_a_run_flies_the_log_and_knows_it_by_its_contents(tmp_path):
    settings = {"uavs": 2, "training.skip": True, "mobility": log(tmp_path, CLEAN), "rounds": 3}
    _, rounds, uavs = jswarm.load(jswarm.train("quickstart", settings, tmp_path / "run").folder)
    assert_allclose(uavs.query("uav == 0").x_m[1:], 10 * rounds.time_s[:-1], rtol=1e-4)
    moved = {
        "mobility": swarm.FlightLog(str((tmp_path / "log.csv").rename(tmp_path / "moved.csv")))
    }
    jswarm.train("quickstart", settings | moved, tmp_path / "run")
    with pytest.raises(jswarm.InputError, match=r"the contents of mobility\.tracks"):
        jswarm.train(
            "quickstart",
            settings | {"mobility": log(tmp_path, CLEAN.replace("600", "60"))},
            tmp_path / "run",
        )
    with pytest.raises(jswarm.InputError, match="tracks of 2 UAVs, but uavs is 8"):
        jswarm.configure("quickstart", moved)
