"""One run on the host: where it stands, and what it keeps in its folder."""

import datetime
import logging
import time
from operator import attrgetter
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import pandas as pd

from jswarm.core import trees
from jswarm.core.component import replace
from jswarm.core.errors import InUseError
from jswarm.data import Data
from jswarm.runs import hosts
from jswarm.runs.config.plan import Plan
from jswarm.runs.execution import callbacks
from jswarm.runs.execution.budget import Budget
from jswarm.runs.execution.compilation import last_score, quick_init
from jswarm.runs.model.trained import describe_model
from jswarm.runs.storage.folder import RunFolder
from jswarm.runs.storage.summary import LastScores, device_kind, environment, summarize
from jswarm.runs.storage.tables import Totals, partition_csv, tabulate
from jswarm.simulation import History, Record, State, init

_RETRY_S = 0.5
_log = logging.getLogger(__name__)


class Run:
    """A run as of its last save. Its arrays are NumPy's, with random keys unwrapped."""

    def __init__(
        self,
        plan: Plan,
        widths: dict[str, int],
        data: Data,
        folder: RunFolder,
        on_round: callbacks.OnRound | None = None,
    ) -> None:
        """Takes up the run in `folder`, or begins it with the chunk and batch `widths` given."""
        header = folder.checkpoint.header if folder.checkpoint else {}
        self.data, self.folder, self.on_round = data, folder, on_round
        self.totals = Totals(**header.get("totals", {}))
        self.plan = plan.resumed(self.totals.rounds, header.get("planned_rounds"), folder.path)
        self.widths = _widths(plan, widths, header)
        experiment = replace(self.plan.experiment, self.widths)
        self.budget = Budget(experiment, data, header.get("schedule"))
        self.experiment = trees.to_host(self.budget.experiment)
        self.scores = LastScores(*(header.get(name) for name in LastScores._fields))
        self.started: str | None = header.get("started") if header else _now()
        self.ending: str | None = header.get("ending")
        self.began = time.monotonic() - header.get("wall_s", 0.0)
        self.compile_s: float = header.get("compile_s", 0.0)
        self.description = describe_model(plan.experiment.network, data.dataset)
        self.layout: dict[str, int] = {}
        self.summary: dict[str, Any] = {}
        self.state = self._first_state()
        self._unsaved: list[dict[str, pd.DataFrame]] = []
        self._is_held = False

    @property
    def path(self) -> Path:
        return self.folder.path

    @property
    def rounds_left(self) -> int:
        return 0 if self.ending else self.plan.setup.rounds - self.totals.rounds

    def begin(self) -> None:
        """Writes what is known before the first round."""
        self.folder.write_json("config.json", self.plan.settings())
        partition = partition_csv(self.data.partition, self.budget.privacy.columns())
        self.folder.write_text("partition.csv", partition)
        if not self.folder.checkpoint:
            self.folder.commit(self.state, {}, self._header())
        self._summarize("running")

    def extend(self, records: Record, state: State) -> None:
        """Saves further rounds, stacked on a first axis, and the state after them."""
        epsilons = self.budget.spent(records.uavs.rounds_trained)
        self.totals, rows = tabulate(records, epsilons, self.totals)
        self.state = state
        self.ending = "spent" if records.spent[-1] else None
        self.ending = self.ending or ("exhausted" if records.exhausted[-1] else None)
        self.scores = self.scores.after(records.test, records.validation)
        self._unsaved.append(rows)
        self._save()

    def _save(self) -> None:
        """While another program holds a table, the rows wait in memory and the run goes on."""
        parts = self._unsaved
        rows = {name: pd.concat([part[name] for part in parts]) for name in parts[0]}
        try:
            self.folder.commit(self.state, rows, self._header())
        except InUseError as error:
            if not self._is_held:
                _log.warning(f"{error} The run goes on, and is saved once it is closed.")
            self._is_held = True
            return
        self._unsaved, self._is_held = [], False
        if self.rounds_left or self.on_round:
            self._summarize("running")
        if self.on_round and hosts.is_writer():
            callbacks.call(self.on_round, self.path, rows["rounds.csv"])

    def finish(self, diverged: bool = False) -> None:
        """Writes the last summary."""
        if self._unsaved:
            _log.warning(
                f"The run has ended, and waits for the tables in {self.path} to be closed."
            )
        while self._unsaved:
            time.sleep(_RETRY_S)
            self._save()
        if diverged:
            return self._summarize("diverged")
        if self.totals.rounds % self.experiment.evaluation.every and self.state.model is not None:
            # Only for the summary: a row with a score would differ from a longer run's.
            final = last_score(self.experiment, self.data, self.state.model)
            self.scores = self.scores.after(*trees.stack([final]))
        ended_early = self.ending == "spent" or self.totals.rounds < self.plan.setup.rounds
        return self._summarize(str(self.ending) if ended_early else "finished")

    def _first_state(self) -> State:
        arguments = jax.random.key(self.plan.setup.seed), self.experiment, self.data
        if not self.folder.checkpoint:
            return trees.to_host(quick_init(*arguments))
        shapes = jax.eval_shape(trees.unwrap_keys, init.eval_shape(*arguments))
        return self.folder.checkpoint.restore(shapes, self._absent_from_0_1(shapes))

    def _absent_from_0_1(self, shapes: State) -> dict[str, Any]:
        """Stand-ins for what that release did not store, and what none of its rules reads."""
        clock_s = jnp.float32(self.totals.time_s)
        history = History.empty(self.experiment.participants)._replace(clock_s=clock_s)
        changes = shapes.backlog and trees.zeros_like(shapes.backlog.work.changes)
        return {"history": history, "backlog": {"work": {"changes": changes}}}

    def _header(self) -> dict[str, Any]:
        return self._execution() | {
            "totals": self.totals._asdict(),
            **self.scores._asdict(),
            "ending": self.ending,
            "planned_rounds": self.experiment.planned_rounds,
            "schedule": self.budget.saved,
            "model": self.description,
        }

    def _execution(self) -> dict[str, Any]:
        wall_s = round(time.monotonic() - self.began, 3)
        times = {"started": self.started, "wall_s": wall_s, "compile_s": round(self.compile_s, 3)}
        return {"widths": self.widths, "device": device_kind()} | times

    def _provenance(self) -> dict[str, Any]:
        horizon = self.experiment.planned_rounds if self.plan.uses_horizon else None
        facts, sources = self.folder.identity
        return {"horizon": horizon, "identity": facts, "sources": sources}

    def _summarize(self, status: str) -> None:
        budget = self.budget.summary(self.state.rounds_trained)
        summary = summarize(status, self.totals, self.scores, budget) | environment()
        self.summary = summary | self.layout | self._execution() | self._provenance()
        self.folder.write_json("summary.json", self.summary)


def _widths(plan: Plan, fitted: dict[str, int], header: dict[str, Any]) -> dict[str, int]:
    """Others would round differently, so a run keeps its own until it moves or is told."""
    if header.get("device", "cpu") != device_kind():
        return fitted
    told = {key: x for key, x in fitted.items() if attrgetter(key)(plan.experiment) is not None}
    return header.get("widths", fitted) | told


def _now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="milliseconds")
