"""A sweep on real Slurm daemons: run `tests/slurm_cluster.sh pytest -m slurm`."""

import os
import subprocess

import pytest

import jswarm
from tests import helpers

pytestmark = [
    pytest.mark.slurm,
    pytest.mark.skipif("JSWARM_TEST_CLUSTER" not in os.environ, reason="needs the test cluster"),
]


def slurm(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def test_a_sweep_survives_requeues_and_a_kill_with_every_point_exactly_once(tmp_path):
    settings = {"training.skip": True, "rounds": 150, "selection.name": "tests.components:Witness"}
    settings |= {"selection.folder": str(tmp_path), "selection.pause_s": 0.03}
    folder = tmp_path / "a sweep"
    command = ["sweep", *helpers.flags(settings), "--over=seed=0..5", f"--workdir={folder}"]
    command += ["--slurm=partition=main,time=0:30:00,oversubscribe", "--jobs=3"]

    def launch():
        # As from inside another job. Inherited, either would make these jobs fail.
        job = {"SLURM_CPU_BIND": "nonsense", "SBATCH_PARTITION": "absent"}
        helpers.finish(helpers.start(*command, cwd=helpers.ROOT, env=os.environ | job))
        return jswarm.status(folder)

    def queue():
        return slurm("squeue", "--noheader", "--array", "--format=%i %T").splitlines()

    def running(job):
        return set(jswarm.status(folder).query("job == @job").state) == {"running"}

    def release(job):
        helpers.wait_until(lambda: f"{job} PENDING" in queue())
        slurm("scontrol", "update", f"JobId={job}", "StartTime=now")

    jobs = launch().job
    requeued, killed, _ = jobs.unique()
    helpers.wait_until(lambda: running(killed))
    slurm("scancel", "--full", "--signal=KILL", killed)
    # Once as the scheduler preempts, and then as a time limit nears: more often than submitit's
    # default allows.
    for interrupt in [("scontrol", "requeue")] + 4 * [("scancel", "--signal=USR2")]:
        helpers.wait_until(lambda: running(requeued))
        slurm(*interrupt, requeued)
        release(requeued)

    # The same command submits the killed job's points, and no others.
    assert list(launch().job != jobs) == list(jobs == killed)
    helpers.wait_until(lambda: not queue())
    assert list(jswarm.status(folder).state) == ["done"] * 6
    assert "REQUEUED" in slurm("sacct", "--duplicates", "--jobs", requeued)
    launch()
    assert not queue()

    jswarm.sweep("quickstart", {"seed": range(6)}, settings, tmp_path / "here")
    assert helpers.sweep_tables(folder) == helpers.sweep_tables(tmp_path / "here")


@pytest.mark.parametrize(
    ("options", "message"),
    [({"partition": "absent"}, "(?s)Slurm refused.*partition"), ({"nodes": 2}, "one process")],
)
def test_options_that_cannot_work_are_explained(tmp_path, options, message):
    with pytest.raises(jswarm.InputError, match=message):
        jswarm.sweep("quickstart", {"seed": [0]}, workdir=tmp_path, slurm=options)
