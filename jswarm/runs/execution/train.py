"""`train`: one config, run into one folder."""

import functools
import logging
import math
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from jswarm.core.run_format import NON_PRIVATE_FOLDER
from jswarm.data import Data
from jswarm.runs import hosts
from jswarm.runs.config import presets
from jswarm.runs.config.plan import Config, Plan
from jswarm.runs.execution import callbacks
from jswarm.runs.execution.batch import Layout, drive
from jswarm.runs.execution.cache import persistent_cache
from jswarm.runs.execution.callbacks import OnRound
from jswarm.runs.execution.compilation import in_32_bits
from jswarm.runs.execution.devices import for_run
from jswarm.runs.execution.run import Run
from jswarm.runs.storage.folder import RunFolder
from jswarm.runs.storage.identity import identify, locate
from jswarm.simulation import Record, disclosure
from jswarm.simulation.parallel import device_mesh
from jswarm.simulation.sizing import Device, fit, staged

_log = logging.getLogger(__name__)


class Progress(NamedTuple):
    """What `train` tells its callback before the first round, and after each one."""

    round: int  # rounds done
    rounds: int  # asked for
    accuracy: float | None  # as last scored
    seconds_left: float | None  # on the wall clock


class Result(NamedTuple):
    folder: Path
    summary: dict[str, Any]  # as in summary.json


@in_32_bits()
@persistent_cache()
def train(
    config: Config = presets.DEFAULT,
    overrides: Mapping[str, Any] | None = None,
    workdir: str | Path | None = None,
    on_progress: Callable[[Progress], None] = lambda progress: None,
    *,
    on_round: OnRound | str | None = None,
    devices: int | None = None,
) -> Result:
    """Does what `jswarm train` does: runs a config into a folder, or resumes it there.

    Its clients are dealt over all of JAX's devices, or over that many `devices`. A run that
    diverges returns too, with that status in its summary. `on_round` gets each saved round.
    """
    plan = Plan.resolve(config, overrides)
    plan.with_horizon(plan.setup.rounds)  # Refuses too many rounds before any folder is made.
    options = on_progress, callbacks.resolve(on_round), devices
    return _train(plan, workdir, presets.label(config), *options)


def _train(
    plan: Plan,
    workdir: str | Path | None,
    label: str,
    on_progress: Callable[[Progress], None],
    on_round: OnRound | None,
    devices: int | None,
) -> Result:
    dataset = plan.setup.data.load()
    plan = plan.fitted_to(dataset)
    identity, partition = identify(plan, dataset, dataset.fingerprint()), plan.deal(dataset)
    hosts.require_same((identity.facts, plan.setup.rounds, plan.setup.paired), "settings or data")
    fitted = fit(plan.experiment, Data(dataset, partition), Device.default())
    mesh = device_mesh(1, for_run(devices, fitted, plan.experiment, Data(dataset, partition)))
    dataset = hosts.place(staged(dataset, Device.default()), mesh)
    usual = functools.partial(locate, plan, identity, lambda x: Path("runs") / f"{label}-{x[:10]}")
    path = Path(workdir or hosts.from_writer(usual)).expanduser()
    with RunFolder.open(path, plan.settings(), identity) as folder:
        run = Run(plan, fitted.widths, Data(hosts.local(dataset), partition), folder, on_round)
        _announce(run)
        drive([run], Layout(mesh, dataset), _reporter(run, on_progress))
        if plan.setup.paired and plan.experiment.private:
            _log.info("Now the same without privacy.")
            paired = run.plan.without_privacy()
            _train(paired, path / NON_PRIVATE_FOLDER, label, on_progress, on_round, devices)
        if run.totals.rounds and hosts.is_writer():
            from jswarm.report.page import write_report  # Slow to import, and not needed before.

            write_report(path)
    return Result(path, run.summary)


def _announce(run: Run) -> None:
    experiment, examples = run.experiment, int(run.data.partition.size.sum())
    devices = experiment.ground.devices
    count, noun = (devices, "ground device") if devices else (experiment.uavs, "UAV")
    holders = f"1 {noun} holds" if count == 1 else f"{count:,} {noun}s hold"
    _log.info(f"{holders} {examples:,} examples. Writing to {run.path}")
    if experiment.private and disclosure.probes_in_public(experiment):
        _log.info("The validation split is treated as public: epsilon does not protect it.")
    if run.folder.checkpoint:
        _log.info(f"Resuming after round {run.totals.rounds}.")


def _reporter(run: Run, on_progress: Callable[[Progress], None]) -> Callable[[Record], None]:
    """Reports where a run stands, now and after each round."""
    progress = Progress(run.totals.rounds, run.plan.setup.rounds, run.scores.accuracy, None)
    on_progress(progress)
    first, began = progress.round, time.monotonic() - run.compile_s

    def report(record: Record) -> None:
        nonlocal progress
        if not record.finite[0]:
            return
        done, accuracy = int(record.round[0]), record.test.accuracy[0] if record.test else math.nan
        pace_s = (time.monotonic() - began - run.compile_s) / (done - first)
        progress = progress._replace(round=done, seconds_left=pace_s * (progress.rounds - done))
        if not math.isnan(accuracy):
            progress = progress._replace(accuracy=float(accuracy))
        on_progress(progress)

    return report
