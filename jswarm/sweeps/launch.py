"""`sweep`: checks every point, notes them in the folder, and sends those not done to be run."""

import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import pandas as pd

from jswarm.core.errors import InputError
from jswarm.core.run_format import read_json
from jswarm.runs import hosts
from jswarm.runs.config import presets
from jswarm.runs.config.plan import Config, Plan
from jswarm.runs.execution.compilation import in_32_bits
from jswarm.simulation.sizing import Device
from jswarm.sweeps import local, manifest, worker
from jswarm.sweeps import slurm as cluster
from jswarm.sweeps.assignment import check_portable
from jswarm.sweeps.axes import Axes, grid
from jswarm.sweeps.options import Options
from jswarm.sweeps.points import DatasetCache, Point, PointValidator, resolve

_log = logging.getLogger(__name__)

# A launcher cannot see its workers' devices, so it sizes points at their smallest.
_UNSEEN = Device(is_cpu=True, bytes=2**60)


class Sweep(NamedTuple):
    folder: Path
    points: pd.DataFrame  # as `status` gives them, with `program`, `bytes` and `batch`
    data_bytes: int


@in_32_bits()
def sweep(
    config: Config = presets.DEFAULT,
    over: Axes | None = None,
    overrides: Mapping[str, Any] | None = None,
    workdir: str | Path | None = None,
    *,
    dry_run: bool = False,
    slurm: Mapping[str, Any] | None = None,
    **options: Any,
) -> Sweep:
    """Does what `jswarm sweep` does: runs each point that `workdir` does not yet hold.

    Args:
        config: What the points share. If it is a file with `get_sweep()`, those points are
            crossed with `over`.
        over: Keys with the values that each takes, or a list of points.
        overrides: Settings for every point.
        workdir: The sweep's folder; under `./runs/` unless set.
        dry_run: Check the points and return them, but write nothing.
        slurm: Options of `sbatch`. If given, jobs are submitted, and not waited for.
        **options: `batch`, `devices`, `shard`, `workers`, `jobs` and `on_round`, as the flags.
    """
    how, datasets = Options(**options), DatasetCache()
    sbatch = _check_destination(how, slurm)
    elsewhere = bool(sbatch or how.workers)
    folder = Path(workdir or Path("runs") / f"{presets.label(config)}-sweep").expanduser()
    resolved = _resolve(config, over, overrides or {})
    validator = PointValidator(datasets, _UNSEEN if elsewhere else Device.default())
    points = validator.validate_all(resolved, folder)
    if elsewhere:
        check_portable(points)
    hosts.require_same(
        [(p.identity.facts, p.plan.setup.rounds) for p in points], "settings or data"
    )
    unfinished = hosts.from_writer(lambda: _unfinished(points, folder))
    todo = [point for point in points if point.name in unfinished]
    batches = [] if elsewhere else worker.arrange(todo, how)
    if todo and (edits := hosts.from_writer(lambda: _edited_since(todo, folder))):
        _log.info(
            f"Since this sweep last ran, these have changed: {', '.join(edits)}. The earlier runs "
            "are kept, as another version."
        )
    if not dry_run:
        hosts.from_writer(lambda: _note(points, folder))
        _log.info(f"{len(todo):,} of {len(points):,} points are to run. Writing to {folder}")
        if sbatch:
            cluster.submit(todo, folder, how, sbatch)
        elif how.workers:
            local.run_workers(todo, folder, how)
        else:
            worker.run_points(todo, folder, datasets, how)
    widths = {point.name: width for batch, _, width in batches for point in batch}
    table = hosts.from_writer(lambda: _table(points, folder, widths))
    return Sweep(folder, table, max(point.fit.data_bytes for point in points))


def _check_destination(options: Options, slurm: Mapping[str, Any] | None) -> dict[str, Any] | None:
    if options.jobs and slurm is None:
        raise InputError("jobs counts Slurm's jobs, and needs --slurm.")
    if sum([slurm is not None, bool(options.workers), jax.distributed.is_initialized()]) > 1:
        raise InputError("Choose one of --slurm, --workers and --distributed.")
    if callable(options.on_round) and (options.workers or slurm is not None):
        raise InputError('Workers need on_round by its name, as "module:function".')
    if options.workers:
        local.worker_environments(options.workers)
    return None if slurm is None else cluster.sbatch_options(slurm)


def _resolve(config: Config, over: Axes | None, overrides: Mapping[str, Any]) -> list[Any]:
    own = None
    if isinstance(config, str | Path):
        config, own = presets.read_with_sweep(config)
    parts = [part for part in (own, over) if part is not None]
    if not parts:
        raise InputError("Nothing is swept. Give --over=KEY=A,B, or a config with get_sweep().")
    return resolve(Plan.read(config), overrides, grid(*parts))


def _unfinished(points: list[Point], folder: Path) -> set[str]:
    """The points that are not done. A folder that can't take them is refused."""
    if (folder / "config.json").exists():
        raise InputError(f"{folder} holds one run, and not a sweep. Choose another --workdir.")
    manifest.read(folder)
    names = set()
    for point in points:
        path = manifest.point_folder(folder, point.name)
        standing = manifest.standing(folder, point.name, point.plan.setup.rounds)
        if standing.rounds_done:
            horizon = read_json(path / "config.json", ["planned_rounds"])["planned_rounds"]
            point.plan.resumed(standing.rounds_done, horizon, path)
        if standing.state not in manifest.ENDED:
            names.add(point.name)
    return names


def _edited_since(points: list[Point], folder: Path) -> list[str]:
    """The code, files and maths in which new points differ from stored ones of their settings."""

    def settings(facts: Mapping[str, Any]) -> str:
        chosen = {k: x for k, x in facts.items() if not k.startswith(("the ", "planned_rounds"))}
        return json.dumps(chosen, sort_keys=True)

    new = {settings(p.identity.facts): p for p in points}
    new = {k: p for k, p in new.items() if not manifest.point_folder(folder, p.name).exists()}
    stored = manifest.provenances(folder, manifest.read(folder)).values() if new else []
    latest = {settings(run.identity): run for run in sorted(stored, key=lambda run: run.started)}
    return sorted(
        {
            fact
            for key in new.keys() & latest.keys()
            for fact, value in new[key].identity.facts.items()
            if fact.startswith("the ") and latest[key].identity.get(fact) != value
        }
    )


def _note(points: list[Point], folder: Path) -> None:
    with manifest.editing(folder) as entries:
        # An earlier command's points that never began were given up, unless Slurm has them.
        for name in [name for name, entry in entries.items() if "job" not in entry]:
            if not manifest.point_folder(folder, name).exists():
                del entries[name]
        entries |= _entries(points, entries)


def _entries(points: list[Point], earlier: manifest.Entries) -> manifest.Entries:
    return {
        p.name: earlier.get(p.name, {}) | {"values": p.values, "rounds": p.plan.setup.rounds}
        for p in points
    }


def _table(points: list[Point], folder: Path, widths: dict[str, int]) -> pd.DataFrame:
    return manifest.tabulate(folder, _entries(points, manifest.read(folder))).assign(
        program=[point.program for point in points],
        bytes=[point.fit.run_bytes for point in points],
        batch=pd.array([widths.get(point.name) for point in points], "Int64"),
    )
