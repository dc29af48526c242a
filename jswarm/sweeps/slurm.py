"""Submits a sweep as a Slurm job array, through submitit."""

import contextlib
import getpass
import logging
import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping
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
# How sbatch finds the cluster, and the options for which sites set it defaults.
_CLUSTER = "SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT"
_SITE_DEFAULTS = "account", "partition", "qos", "reservation", "constraint"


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
        several = re.fullmatch("nodes|ntasks.*", key) and str(value) != "1"
        if several or key in ("array", "output", "error", "signal", "chdir"):
            raise InputError(f"jswarm sets sbatch's {key} itself. Each job is one process.")
    requeue = {} if "no_requeue" in options else {"requeue": True}
    return {"job_name": "jswarm", "time": _MINUTES, "ntasks": 1} | requeue | options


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
            with _clean_environment(sbatch):
                jobs = executor.submit_array([Assignment.of(s, folder, options) for s in shares])
        except submitit.core.utils.FailedJobError as error:
            raise InputError(f"Slurm refused the jobs: {str(error).strip()}") from None
        for job, share in zip(jobs, shares, strict=True):
            for point in share:
                entries[point.name]["job"] = job.job_id
    array = jobs[0].job_id.partition("_")[0]
    _log.info(f"Submitted {len(free):,} points as {count:,} jobs of Slurm's job {array}.")


@contextlib.contextmanager
def _clean_environment(sbatch: Mapping[str, Any]) -> Iterator[None]:
    """Hides what describes the launcher's own job or machine, since a job inherits it all."""
    from submitit.helpers import clean_env

    # sbatch lets its variables override a script's options, so they stay only as defaults.
    unset = [f"SBATCH_{key.upper()}" for key in _SITE_DEFAULTS if key not in sbatch]
    kept = {name: os.environ[name] for name in [*_CLUSTER, *unset] if name in os.environ}
    wants_gpus = any(
        "gpu" in key or (key == "gres" and "gpu" in str(x)) for key, x in sbatch.items()
    )
    with clean_env(["CUDA_VISIBLE_DEVICES", *["JAX_PLATFORMS"] * wants_gpus]):
        os.environ.update(kept)
        yield


def _jobs_alive() -> set[str]:
    command = ["squeue", "--noheader", "--array", "--format=%i", f"--user={getpass.getuser()}"]
    answer = subprocess.run(command, capture_output=True, text=True)
    if answer.returncode:
        raise InputError(f"squeue failed: {answer.stderr.strip()}")
    return set(answer.stdout.split())
