"""One worker process for each of this machine's GPUs."""

import contextlib
import logging
import os
import pickle
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil

from jswarm.core.errors import InputError
from jswarm.runs import allocator
from jswarm.sweeps.assignment import Assignment
from jswarm.sweeps.options import Options
from jswarm.sweeps.points import Point

_POLL_S = 0.1
_log = logging.getLogger(__name__)


def worker_environments(count: int) -> list[dict[str, str]]:
    """An environment for each worker, in which it sees one GPU, if the machine has any."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None and shutil.which("nvidia-smi"):
        query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
        answer = subprocess.run(query, capture_output=True, text=True)
        visible = "" if answer.returncode else answer.stdout
    gpus = (visible or "").replace(",", " ").split()
    if gpus and count > len(gpus):
        raise InputError(f"workers must be at most the {len(gpus)} GPUs visible; got {count}.")
    own = [{"CUDA_VISIBLE_DEVICES": gpu} for gpu in gpus[:count]] or [{}] * count
    return [os.environ | allocator.tuning() | variables for variables in own]


def run_workers(points: list[Point], folder: Path, options: Options) -> None:
    """Deals points out in turn, so that each worker has its share of the slow ones, and waits."""
    environments = worker_environments(options.workers or 1)[: len(points)]
    command = [sys.executable, "-c", f"import {__name__} as m; m.serve()"]
    with contextlib.ExitStack() as stack:
        # In sessions of their own: Ctrl-C ends the launcher, and that ends them.
        workers = [
            stack.enter_context(
                subprocess.Popen(command, stdin=subprocess.PIPE, env=env, start_new_session=True)
            )
            for env in environments
        ]
        for i, worker in enumerate(workers):
            assert worker.stdin
            stack.callback(worker.kill)
            assignment = Assignment.of(points[i :: len(workers)], folder, options)
            pickle.dump((os.getpid(), assignment), worker.stdin)
            worker.stdin.close()
        for i, worker in enumerate(workers):
            if worker.wait():
                _log.warning(f"Worker {i} ended with code {worker.returncode}.")


def serve() -> None:
    """A worker: runs the assignment on its standard input, for as long as its launcher lives."""
    pid, assignment = pickle.load(sys.stdin.buffer)

    def exit_with_the_launcher() -> None:
        # It polls, since on Windows a thread that waits on a pipe blocks the loading of libraries.
        with contextlib.suppress(psutil.Error):
            launcher = psutil.Process(pid)
            while launcher.is_running() and launcher.status() != psutil.STATUS_ZOMBIE:
                time.sleep(_POLL_S)
        os._exit(1)

    threading.Thread(target=exit_with_the_launcher, daemon=True).start()
    try:
        assignment()
    except InputError as error:
        sys.exit(f"jswarm: {error}")
