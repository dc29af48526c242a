import random
import time

import pytest

import jswarm
from tests import helpers, test_resume

pytestmark = pytest.mark.long


def saved(folder):
    return sum(path.stat().st_size for path in folder.glob("points/*/rounds.csv"))


def test_a_sweep_killed_twenty_times_ends_with_the_tables_of_an_unbroken_one(tmp_path):
    # Points that train run one to a thread, and the others in vmapped batches.
    # The short ones end among the kills, and the long ones outlast them.
    flags = helpers.flags({key: x for key, x in test_resume.SETTINGS.items() if key != "rounds"})
    axes = "--over=rounds=30,4000", "--over=training.skip=true,false", "--over=seed=0..5"
    command = ["sweep", *flags, *axes, "--workdir"]
    helpers.finish(helpers.start(*command, tmp_path / "whole"))
    folder, rng, finished = tmp_path / "broken", random.Random(0), {}
    for _ in range(20):
        before, process = saved(folder), helpers.start(*command, folder)
        if rng.random() < 0.8:
            helpers.wait_until(lambda before=before: saved(folder) != before)
            time.sleep(rng.uniform(0, 0.15))
        else:  # While it starts, checks its points or opens their folders.
            time.sleep(rng.uniform(1, 4))
        process.kill()
        helpers.finish(process, -9)
        if (folder / "sweep.json").exists():
            for run in jswarm.status(folder).query("state == 'done'").run:
                finished.setdefault(run, (folder / run / "summary.json").stat().st_mtime_ns)
    assert 0 < len(finished) < 24
    helpers.finish(helpers.start(*command, folder))
    assert helpers.sweep_tables(folder) == helpers.sweep_tables(tmp_path / "whole")
    assert len(helpers.sweep_tables(folder)) == 24
    assert all((folder / r / "summary.json").stat().st_mtime_ns == t for r, t in finished.items())
    assert not list(folder.rglob("*.partial"))
