"""Submits a sweep as a Slurm job array, through submitit."""

import getpass
import logging
import re
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jswarm.core.errors import InputError
from jswarm.sweeps import manifest
from jswarm.sweeps.assignment import Assignment
from jswarm.sweeps.options import Options
from jswarm.sweeps.points import Point

_log = logging.getLogger(__name__)

_JOBS, _MINUTES = 16, 60
# submitit counts most preemptions as time limits, and gives up after three unless told.
_MAX_REQUEUES = 100
# Requeueing is all that the warning must leave time for, since a folder survives any exit.
_WARNING_S = 20


def sbatch_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """Checks that jobs can be submitted, and returns the options of `sbatch` for each."""
    try:
        import submitit  # noqa: F401
    except ImportError:
        raise InputError('Slurm needs submitit: install jswarm with ".[slurm]".') from None
    if missing := [name for name in ("sbatch", "squeue", "srun") if not shutil.which(name)]:
        raise InputError(f"There is no {missing[0]} here. Submit from a node that has Slurm.")
    options = {key.lstrip("-").replace("-", "_"): value for key, value in given.items()}
    for key, value in options.items():
        if not key.isidentifier() or not str(value).isprintable():
            raise InputError(f"{key}={value!r} is no option of sbatch.")
        if re.fullmatch("array|output|error|signal|chdir|nodes|ntasks.*", key):
            raise InputError(f"jswarm sets sbatch's {key} itself. Each job is one process.")
    return {"job_name": "jswarm", "time": _MINUTES, "requeue": True} | options


def submit(points: list[Point], folder: Path, options: Options, sbatch: dict[str, Any]) -> None:
    """Submits the points that no queued or running job has, and does not wait."""
    import submitit

    with manifest.editing(folder) as entries:
        alive = _jobs_alive()
        free = [point for point in points if entries[point.name].get("job") not in alive]
        if len(free) < len(points):
            _log.info(f"{len(points) - len(free):,} points are already with jobs in the queue.")
        # Neighbours share a program, so a job has few to compile and large batches.
        free.sort(key=lambda point: point.program)
        count = min(options.jobs or _JOBS, len(free))
        shares = [free[len(free) * i // count : len(free) * (i + 1) // count] for i in range(count)]
        if not shares:
            return
        executor = submitit.SlurmExecutor(folder / "slurm", max_num_timeout=_MAX_REQUEUES)
        cores = sbatch.get("cpus_per_task")  # Some versions of srun do not inherit it.
        executor.update_parameters(
            additional_parameters=sbatch,
            srun_args=[f"--cpus-per-task={cores}"] if cores else [],
            signal_delay_s=_WARNING_S,
            array_parallelism=count,
            stderr_to_stdout=True,
            wckey=None,
        )
        try:
            jobs = executor.submit_array([Assignment.of(s, folder, options) for s in shares])
        except submitit.core.utils.FailedJobError as error:
            raise InputError(f"Slurm refused the jobs: {str(error).strip()}") from None
        for job, share in zip(jobs, shares, strict=True):
            for point in share:
                entries[point.name]["job"] = job.job_id
    array = jobs[0].job_id.partition("_")[0]
    _log.info(f"Submitted {len(free):,} points as {count:,} jobs of Slurm's job {array}.")


def _jobs_alive() -> set[str]:
    command = ["squeue", "--noheader", "--array", "--format=%i", f"--user={getpass.getuser()}"]
    answer = subprocess.run(command, capture_output=True, text=True)
    if answer.returncode:
        raise InputError(f"squeue failed: {answer.stderr.strip()}")
    return set(answer.stdout.split())
