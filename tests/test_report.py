import re
import shutil

import pandas as pd
import pytest

import jswarm
from jswarm.report.flight_map import flight_map
from jswarm.report.page import write_report
from jswarm.report.reading import read_run
from jswarm.report.wording import quantity
from tests import helpers

pytestmark = pytest.mark.renders


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "<img src=x> & {{ 6 * 7 }}"
    return jswarm.train("quickstart", helpers.QUICK | {"election.name": "random"}, path).folder


def test_the_page_shows_the_run_and_needs_nothing_else(folder):
    page = (folder / "report.html").read_text(encoding="utf-8")
    for text in ("Simulated seconds", "Joules drawn", "Broadcast", "layer2", "Table I"):
        assert text in page
    rounds = pd.read_csv(folder / "rounds.csv")
    leaders = re.findall(r'data-caption="Round \d+: UAV (\d+) leads', page)
    assert leaders == [str(leader) for leader in rounds["leader"]]
    assert page.count('<path class="link"') == 3 * 3
    assert not re.findall(r'(?:src|href)="(?!#|data:)', page)


@pytest.mark.parametrize("name", ["station", "ground_station"])
def test_the_map_shows_a_station_that_leads(folder, name):
    run = read_run(folder)
    election = jswarm.configure("quickstart", {"election.name": name}).election.to_dict()
    layout = flight_map(
        run._replace(config=run.config | {"election": election}, uavs=run.uavs.assign(leader=0))
    )
    assert layout["station"] == {"x": layout["size"] / 2, "y": layout["size"] / 2}
    assert "the station leads" in layout["frames"][0]["caption"]


def test_a_users_text_stays_text(folder):
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert "<h1>&lt;img src=x&gt; &amp; {{ 6 * 7 }}</h1>" in page


def test_the_page_is_rebuilt_from_the_tables_alone(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / folder.name, ignore=shutil.ignore_patterns("*.npz"))
    assert write_report(copy).read_bytes() == (folder / "report.html").read_bytes()


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace(",", ";").upper(),
        lambda text: "\ufeffMy run\r\n\r\n" + text.replace(",", "\t").replace("\n", "\r\n\r\n"),
        lambda text: text.replace(",", ", ").replace("\n", ", checked\n"),
    ],
)
def test_tables_saved_by_a_spreadsheet_give_the_same_page(folder, tmp_path, resave):
    copy = shutil.copytree(folder, tmp_path / folder.name)
    for path in copy.glob("*.csv"):
        path.write_bytes(resave(path.read_text()).encode())
    assert write_report(copy).read_bytes() == (folder / "report.html").read_bytes()


@pytest.mark.parametrize("name", ["rounds.csv", "uavs.csv", "summary.json", "config.json"])
@pytest.mark.parametrize("damage", [lambda text: "", lambda text: text[: len(text) // 3]])
def test_a_damaged_table_is_named(folder, tmp_path, name, damage):
    path = shutil.copytree(folder, tmp_path / "copy") / name
    path.write_text(damage(path.read_text()))
    with pytest.raises(jswarm.InputError, match=name):
        write_report(path.parent)


@pytest.mark.parametrize(("uavs", "rounds"), [(1, 1), (1000, 40)])
def test_the_page_stays_small_at_any_size(tmp_path, uavs, rounds):
    settings = {"uavs": uavs, "rounds": rounds, "training.skip": True, "election.name": "random"}
    page = (jswarm.train("quickstart", settings, tmp_path).folder / "report.html").read_bytes()
    assert len(page) < 2e6
    assert b"nobody leads" not in page


@pytest.mark.parametrize(
    ("value", "text"), [(0, "0 J"), (999.7, "1 kJ"), (0.15072, "151 mJ"), (9.16e-7, "916 nJ")]
)
def test_quantities(value, text):
    assert quantity(value, "J") == text
