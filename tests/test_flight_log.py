import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import jswarm
from jswarm import swarm, testing
from jswarm.readers import table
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


def test_degrees_become_metres_on_wgs84_even_across_the_date_line(tmp_path):
    text = "time,lat,lon,alt (ft)\n0,59.995,179.995,100\n90,60.005,-179.995,100\n"
    # At 60 degrees, a degree is 55,800 m eastwards and 111,412 m northwards.
    expected = [[-279.0, -557.06, 30.48], [279.0, 557.06, 30.48]]
    assert_allclose(log(tmp_path, text).tracks.position_m[0], expected, rtol=2e-4)


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        ("time,x,y,alt_agl\n0,-5,0,20\n10,5,0,30", {}),
        ("time,x,y,altitude,rel_alt\n0,-5,0,520,20\n10,5,0,530,30", {}),
        ("t,x_m,y,z\nms,m,m,km\n0,-5,0,.02\n10000,5,0,.03", {}),
        ("t,north,east,down\n0,0,-5,-20\n10,0,5,-30", {}),
        ("time,x,y,z\n23:59:55,-5,0,20\n00:00:05,5,0,30", {}),
        ("time,x,y,z\n59:55.0,-5,0,20\n00:05.0,5,0,30", {}),
        ("time,x,y,z\n1/2/27 23:59:55,-5,0,20\n2/2/27 00:00:05,5,0,30", {}),
        ("time,x,y,z\n2/1/27 23:59:55,-5,0,20\n2/2/27 00:00:05,5,0,30", {}),
        ("time,x,y,z\n0,0,0,0\n1800000000,-5,0,20\n1800000010,5,0,30", {}),
        ("t,easting,northing,height\n0,465000,5247000,20\n10,465010,5247000,30", {}),
        ("id,time,x,y,z\n1,0,-5,0,20\n2,10,5,0,30", {}),
        ("time,x,y,z\n0,-5,0,20\ntime,x,y,z\n10,5,0,30\nSaved by hand", {}),
        ("t_ms;x;y;z\n0;-5;0;20\n10.000;5,0;0;30", {}),
        ("t_ms;x;y;z\n0;-5;0;20\n10.000;5;0;30", {"decimal_mark": "comma"}),
        ("time,x,y,z\n0,0,-5,-20\n10000000,0,5,-30", {"frame": "ned", "time_unit": "us"}),
        ("time,x,y,z\n0,-500,0,52000\n10,500,0,53000", {"length_unit": "cm", "ground_m": 500}),
        ("when,a,b,baro (m)\n0,-5,0,20\n10,5,0,30", {"columns": "time=When,x=a,y=b,z=baro"}),
        ("-5 0 20 0\n5 0 30 10", {"columns": "time=4,x=1,y=2,z=3"}),
        ("0 -5 0 20 0 0 0.6 0.8\n10 5 0 30 0 0 0 1", {}),
        ("time,x,y,z\n0,895,70,20\n10,905,70,30", {"origin": "middle"}),
    ],
)
def test_what_a_file_or_a_setting_says_is_followed(tmp_path, text, settings):
    tracks = log(tmp_path, text, **settings).tracks
    assert_allclose(tracks.time_s, [[0, 10]])
    assert_allclose(tracks.position_m, [[[-5, 0, 20], [5, 0, 30]]], atol=1e-4)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n", "no header that names a time.*mobility.columns"),
        ("time,x,y\n", "no row with a time"),
        ("time,x,y\n0,1,2\n\n1,one,2\n", "line 4: x must be a number; got 'one'"),
        ("time,x,y\n0,1,5,2\n", "line 2: it has more cells"),
        ("time,x,y\n0,1,2\ntime,y,x\n1,2,1\n", "line 3: time must be a number"),
        ('time,x,y\n0,"1,200",2\n', "line 2: the ',' in 1,200 may mark"),
        ("time;x;y\n0;1.200;2\n", "line 2: the '.' in 1.200 may mark.*mobility.decimal_mark"),
        ("time,x,y,craft\n0,0,0,a\n0,20,0,b\n", "two places at one time.*columns=uav="),
        ("time,x,y\ns,yd,yd\n0,0,0\n", "unit 'yd' is unknown"),
        ("time,x,y\n0,0,0\n#REF!,0,0\n", "line 3: time must be a number"),
        ("time,x,y\n0,0,0\n1,9000,0\n", "line 3: a UAV moves faster"),
        ("time,x,y\n10:00,0,0\n10:01,0,0\n", "line 2: the time '10:00' is unclear"),
        ("time,lat,lon\n0,4723.86,832.73\n", "not in decimal degrees"),
        ("time,x,y,alt (yd)\n0,0,0,1\n", "may be the height.*mobility.length_unit"),
        ("time,x,y,alt,height\n0,0,0,1,2\n", "both 'alt' and 'height'.*columns=z=alt"),
        ("time,x,y,z\n0,0,0,0\n9,5,0,-2\n", "2.0 m underground.*mobility.frame=ned"),
        ("time,x,y,z\n0,0,0,9\n60000,300,0,9\n", "16.7 hours.*mobility.time_unit"),
        ("time_s,x,y,z\n0,0,0,9\n6e7,300,0,9\n", "hours.*mobility.time_unit"),
        ("time,lat,lon,alt\n0,47,8,520\n", "above the sea.*mobility.ground_m"),
        ("time,x,y,z\n0,0,0,52000\n", "height is 52,000 m.*mobility.length_unit"),
        ("time,x,y\n0,8.54,47.39\n60,8.541,47.392\n", "may be degrees.*lon=x,lat=y"),
        ("time,uav,lat,lon\n0,a,47,8\n0,b,-33,151\n", "kilometres apart.*mobility.origin"),
    ],
)
def test_a_log_that_cannot_serve_is_explained(tmp_path, text, message):
    with pytest.raises(jswarm.InputError, match=f"log.csv.*{message}"):
        log(tmp_path, text)


@given(st.integers(0, 2**31), st.sampled_from([",.", ";,", ";.", "\t,", "\t.", " .", "|."]))
def test_rows_in_any_order_and_form_give_back_the_track(tmp_path_factory, seed, marks):
    rng = np.random.default_rng(seed)
    rows = np.column_stack([np.arange(9) * 60.5, rng.uniform(0, 2000, (9, 3)).round(3)])
    lines = [marks[0].join(f"{x:.3f}".replace(".", marks[1]) for x in row) for row in rows]
    text = "\r\n".join([marks[0].join("TXYZ"), *rng.permutation(lines)])
    tracks = log(tmp_path_factory.mktemp("log"), text).tracks
    assert_allclose(np.column_stack([tracks.time_s[0], tracks.position_m[0]]), rows, 1e-6)


def test_a_line_is_named_rightly_in_a_file_of_many_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(table, "_BLOCK_CHARS", 40)
    text = "A title\ntime,x,y\n" + "".join(f"{i},{i},0\n\n" for i in range(50))
    assert_allclose(log(tmp_path, text).tracks.position_m[0, :, 0], range(50))
    with pytest.raises(jswarm.InputError, match="line 103: y must be a number"):
        log(tmp_path, text + "50,50,?")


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
