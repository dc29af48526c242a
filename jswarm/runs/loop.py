"""The host's loop: run a round, keep its record, and save now and then."""

import logging
import math
import re
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from jswarm.core.component import replace
from jswarm.core.errors import InputError
from jswarm.core.files import write_text
from jswarm.data import Data
from jswarm.report import write_report
from jswarm.report.reading import TWIN_FOLDER
from jswarm.runs import presets
from jswarm.runs.budget import Budget
from jswarm.runs.config import Config, Plan
from jswarm.runs.folder import RunFolder
from jswarm.runs.identity import identify, short_hash
from jswarm.runs.summary import environment, summarize
from jswarm.runs.tables import Round, Totals, partition_csv, tabulate
from jswarm.simulation import Experiment, Record, State, compile_step, disclosure, init, score
from jswarm.simulation.memory import widths_of

_log = logging.getLogger(__name__)

# Quick rounds are saved in groups, so that saving takes about a twentieth of the time.
_RUNNING_PER_SAVING = 20
_MAX_UNSAVED_ROWS = 100_000


class Progress(NamedTuple):
    """What `train` tells its callback before the first round, and after each one."""

    totals: Totals
    rounds: int  # asked for
    accuracy: float | None  # as last scored
    seconds_left: float | None  # on the wall clock


class Result(NamedTuple):
    folder: Path
    summary: dict[str, Any]  # as in summary.json


def train(
    config: Config = presets.DEFAULT,
    overrides: Mapping[str, Any] | None = None,
    workdir: str | Path | None = None,
    on_progress: Callable[[Progress], None] = lambda progress: None,
) -> Result:
    """Does what `jswarm train` does: runs a config into a folder, or resumes it there.

    A run that diverges returns too, with that status in its summary.
    """
    plan = Plan.resolve(config, overrides)
    plan.with_horizon(plan.setup.rounds)  # Refuses too many rounds before any folder is made.
    label = Path(config).stem if isinstance(config, str | Path) else "run"
    return _train(plan, workdir, label, on_progress)


def _train(
    plan: Plan, workdir: str | Path | None, label: str, on_progress: Callable[[Progress], None]
) -> Result:
    experiment, data = plan.load()
    identity = identify(plan, data)
    path = Path(workdir or Path("runs") / f"{label}-{short_hash(identity)}").expanduser()
    with RunFolder.open(path, plan.settings(), identity) as folder:
        run = _Run(plan, experiment, data, folder)
        summary = run.finish(on_progress)
        if plan.setup.paired and experiment.private:
            _log.info("Now the same without privacy.")
            _train(run.plan.without_privacy(), path / TWIN_FOLDER, label, on_progress)
        if summary["rounds"]:
            write_report(path)
    return Result(path, summary)


class _Run:
    """A run under way: its state, and the rounds that are not yet on disk."""

    def __init__(self, plan: Plan, experiment: Experiment, data: Data, folder: RunFolder) -> None:
        header = folder.checkpoint.header if folder.checkpoint else {}
        self.totals = Totals(**header.get("totals", {}))
        self.rounds = plan.setup.rounds
        if self.totals.rounds > self.rounds:
            raise InputError(
                f"rounds is {self.rounds}, but {folder.path} already holds {self.totals.rounds}. "
                "Ask for at least as many, or choose another --workdir."
            )
        self.plan = plan = plan.with_horizon(header.get("planned_rounds", self.rounds))
        planned_rounds = plan.experiment.planned_rounds
        if header.get("planned_rounds", planned_rounds) != planned_rounds:
            raise InputError(f"planned_rounds was {header['planned_rounds']} in {folder.path}.")
        # Other widths would round differently, so a resumed run keeps those it began with.
        self.widths = header.get("widths") or widths_of(experiment)
        experiment = replace(experiment, self.widths | {"planned_rounds": planned_rounds})
        self.budget = Budget(experiment, data, header.get("schedule"))
        self.experiment = jax.device_put(self.budget.experiment)
        folder.write_json("config.json", plan.settings())
        write_text(
            folder.path / "partition.csv", partition_csv(data.partition, self.budget.columns())
        )
        self.data, self.folder = data, folder
        self.accuracy: float | None = header.get("accuracy")
        self.ending: str | None = header.get("ending")
        self.began = time.monotonic() - header.get("wall_s", 0.0)
        self.compile_s: float = header.get("compile_s", 0.0)
        self.environment = environment()
        self.unsaved: list[Round] = []
        self.save_after = 0.0

        examples = int(np.sum(data.partition.size))
        _log.info(f"{experiment.uavs:,} UAVs hold {examples:,} examples. Writing to {folder.path}")
        if experiment.private and disclosure.probes_in_public(experiment):
            _log.info("The validation split is treated as public: epsilon does not protect it.")
        key = jax.random.key(plan.setup.seed)
        self.state: State
        if folder.checkpoint:
            _log.info(f"Resuming after round {self.totals.rounds}.")
            self.state = folder.checkpoint.restore(init.eval_shape(key, self.experiment, data))
        else:
            self.state = init(key, self.experiment, data)
            folder.commit(self.state, {}, self._header())

    def finish(self, on_progress: Callable[[Progress], None]) -> dict[str, Any]:
        """Runs the remaining rounds, and returns the summary."""
        on_progress(Progress(self.totals, self.rounds, self.accuracy, None))
        finite = self._run_rounds(on_progress) if self._unfinished() else True
        self._save()
        if not finite:
            return self._summarize("diverged")
        scored = self.totals.rounds % self.experiment.evaluation.every == 0
        if not scored and self.state.model is not None:
            # Only for the summary: a row with a score would differ from a longer run's.
            self._note_accuracy(score(self.experiment, self.data, self.state.model)[0].accuracy)
        ended_early = self.ending == "spent" or self.totals.rounds < self.rounds
        return self._summarize(str(self.ending) if ended_early else "finished")

    def _unfinished(self) -> bool:
        return self.totals.rounds < self.rounds and not self.ending

    def _run_rounds(self, on_progress: Callable[[Progress], None]) -> bool:
        """False if a round diverged. That round is not kept."""
        began = time.monotonic()
        compiled = compile_step(self.experiment, self.data, self.state)
        self.compile_s += time.monotonic() - began
        began, first = time.monotonic(), self.totals.rounds
        while self._unfinished():
            state, record = self._step(compiled)
            if not record.finite:
                return False
            self.state, self.totals = state, self.totals.add(record)
            self.ending = "spent" if record.spent else "exhausted" if record.exhausted else None
            epsilons = self.budget.spent(record.uavs.rounds_trained)
            self.unsaved.append(Round(record, self.totals, epsilons))
            if record.test:
                self._note_accuracy(record.test.accuracy)
            rows = len(self.unsaved) * self.experiment.uavs
            if time.monotonic() >= self.save_after or rows >= _MAX_UNSAVED_ROWS:
                self._save()
            pace_s = (time.monotonic() - began) / (self.totals.rounds - first)
            left_s = pace_s * (self.rounds - self.totals.rounds)
            on_progress(Progress(self.totals, self.rounds, self.accuracy, left_s))
        return True

    def _step(self, compiled: jax.stages.Compiled) -> tuple[State, Record]:
        try:
            state, record = jax.block_until_ready(compiled(self.experiment, self.data, self.state))
        except (jax.errors.JaxRuntimeError, ValueError) as error:
            self._save()
            # An error in a rule that runs on the host comes back from XLA only as text.
            if found := re.search(rf"\b{InputError.__name__}: (.*)", str(error)):
                raise InputError(f"In round {self.totals.rounds + 1}: {found[1]}") from error
            raise
        return state, jax.device_get(record)

    def _note_accuracy(self, accuracy: jax.Array) -> None:
        if not math.isnan(accuracy):
            self.accuracy = float(str(np.float32(accuracy)))  # The digits that the table shows.

    def _save(self) -> None:
        if not self.unsaved:
            return
        began = time.monotonic()
        self.folder.commit(self.state, tabulate(self.unsaved), self._header())
        self.unsaved.clear()
        self._summarize("running")
        self.save_after = time.monotonic() + _RUNNING_PER_SAVING * (time.monotonic() - began)

    def _header(self) -> dict[str, Any]:
        return self._execution() | {
            "totals": self.totals._asdict(),
            "accuracy": self.accuracy,
            "ending": self.ending,
            "planned_rounds": self.experiment.planned_rounds,
            "schedule": self.budget.stored,
        }

    def _execution(self) -> dict[str, Any]:
        wall_s = round(time.monotonic() - self.began, 3)
        return {"widths": self.widths, "wall_s": wall_s, "compile_s": round(self.compile_s, 3)}

    def _summarize(self, status: str) -> dict[str, Any]:
        budget = self.budget.summary(self.state.rounds_trained)
        summary = summarize(status, self.totals, self.accuracy, budget) | self.environment
        summary |= self._execution()
        self.folder.write_json("summary.json", summary)
        return summary
