"""The host's loop: advances a batch of runs round by round, and saves them now and then."""

import logging
import re
import time
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh

from jswarm.core import trees
from jswarm.core.errors import InputError
from jswarm.data import Dataset
from jswarm.report.wording import silence
from jswarm.runs import allocator, hosts
from jswarm.runs.execution.compilation import compile_points
from jswarm.runs.execution.run import Run
from jswarm.runs.storage.summary import silent_layers
from jswarm.simulation import Record
from jswarm.simulation.parallel import POINTS, Points

_log = logging.getLogger(__name__)

# Quick rounds are saved in groups, so that saving takes about a twentieth of the time.
_RUNNING_PER_SAVING = 20
_MAX_UNSAVED_ROWS = 200_000


class Layout(NamedTuple):
    """Where a batch runs."""

    mesh: Mesh
    dataset: Dataset  # whole on each device
    width: int = 1  # runs in the program; a smaller batch is padded


def drive(runs: list[Run], layout: Layout, on_round: Callable[[Record], None]) -> None:
    """Takes runs that differ only in numbers to their ends. Each may be at a round of its own.

    `on_round` gets each round's records, with a row for each run.
    """
    began = time.monotonic()
    for run in runs:
        run.layout = {"devices": layout.mesh.size, "batch": layout.width}
        run.begin()
    writing_s = time.monotonic() - began
    for run in runs:
        if not run.rounds_left:
            run.finish()
    if unfinished := [run for run in runs if run.rounds_left]:
        _Batch(unfinished, layout).finish(on_round, writing_s)


class _Batch:
    """Runs on the device, and their rounds that are not yet on disk."""

    def __init__(self, runs: list[Run], layout: Layout) -> None:
        self.runs, self.layout = runs, layout
        padding = layout.width - len(runs)
        rows = [(Points(run.experiment, run.data.partition), run.state) for run in runs]
        stacked = trees.stack(rows + rows[:1] * padding)
        self.points, self.states = hosts.place(stacked, layout.mesh, POINTS)
        self.left = np.array([run.rounds_left for run in runs] + [0] * padding)
        self.compiled, seconds = compile_points(*self._arguments(), layout.mesh)
        for run in runs:
            run.compile_s += seconds
        self.open = self.left > 0  # has no last summary yet
        self.diverged = np.zeros_like(self.open)
        self.warned, self.trimmer = False, allocator.Trimmer()
        self.unsaved: list[Record] = []
        self.kept = np.zeros_like(self.left)  # how many of those rounds count, for each run

    def finish(self, on_round: Callable[[Record], None], writing_s: float) -> None:
        rows = self.layout.width * self.runs[0].experiment.participants
        saved_at = time.monotonic()
        while self.left.any():
            record = self._step()
            due = hosts.anywhere(
                hosts.is_writer() and time.monotonic() - saved_at >= _RUNNING_PER_SAVING * writing_s
            )
            if due or not self.left.any() or len(self.unsaved) * rows >= _MAX_UNSAVED_ROWS:
                began = time.monotonic()
                self._save()
                saved_at = time.monotonic()
                writing_s = saved_at - began
            on_round(record)

    def _arguments(self) -> tuple[object, ...]:
        live = hosts.place(self.left > 0, self.layout.mesh, POINTS)
        return self.points, self.layout.dataset, self.states, live

    def _step(self) -> Record:
        failure: Exception | None = None
        try:
            results = self.compiled(*self._arguments())
            self.trimmer.wait_for(results[1].round)
            states, record = jax.block_until_ready(results)
        except (jax.errors.JaxRuntimeError, ValueError) as error:
            failure = _explained(error, self.runs[0].totals.rounds + len(self.unsaved) + 1)
        if hosts.anywhere(failure is not None):
            self._save()
            raise failure or RuntimeError("A round failed in another process.")
        self.states, record, live = states, hosts.fetch(record), self.left > 0
        self.unsaved.append(record)
        self.kept += live & record.finite  # The round that diverged is not kept.
        self.diverged |= live & ~record.finite
        self._warn_of_silence(record, live & record.finite)
        goes_on = live & record.finite & ~record.spent & ~record.exhausted
        self.left = np.where(goes_on, self.left - 1, 0)
        return record

    def _warn_of_silence(self, record: Record, counted: np.ndarray) -> None:
        """Once for the batch. Each run's summary has its own silent layers."""
        for i in np.flatnonzero(counted).tolist():
            if record.test and not self.warned and (layers := silent_layers(record.test, i)):
                _log.warning(f"{self.runs[i].path}, round {record.round[i]}: {silence(layers)}")
                self.warned = True

    def _save(self) -> None:
        if not self.unsaved:
            return
        records, states = trees.stack(self.unsaved), hosts.fetch(self.states)
        for i in np.flatnonzero(self.open):
            if self.kept[i]:
                own = trees.index(records, np.s_[: self.kept[i], i])
                self.runs[i].extend(own, trees.index(states, i))
            if not self.left[i]:
                self.runs[i].finish(bool(self.diverged[i]))
        self.open, self.unsaved = self.left > 0, []
        self.kept[:] = 0


def _explained(error: Exception, round_: int) -> Exception:
    """An error in a rule that runs on the host comes back from XLA only as text."""
    found = re.search(r"Traceback .*\n(?:\s.*\n)*(\S+): (.*)", str(error))
    if not found:
        return error
    explained: Exception = RuntimeError(f"In round {round_}, a rule raised {found[1]}: {found[2]}")
    if found[1].endswith(InputError.__name__):
        explained = InputError(f"In round {round_}: {found[2]}")
    explained.__cause__ = error
    return explained
