"""`jswarm sweep`: its flags, and what a dry run prints."""

import re
from typing import Any

import jax

from jswarm.cli.arguments import Arguments
from jswarm.cli.process import running
from jswarm.cli.standings import counts, listed, overview
from jswarm.report.wording import quantity
from jswarm.runs import hosts
from jswarm.runs.config import presets
from jswarm.sweeps.axes import grid, parse_axis
from jswarm.sweeps.launch import Sweep, sweep
from jswarm.sweeps.manifest import ENDED

# The options of sbatch that need no value. Any other word after a comma continues a list.
_SWITCHES = (
    "contiguous|exclusive|hold|nice|no[-_]kill|no[-_]requeue|overcommit|oversubscribe|reboot|"
    "requeue|spread[-_]job|use[-_]min[-_]nodes"
)


def sweep_options(arguments: Arguments) -> dict[str, Any]:
    """How and where the points run."""
    numbers = "batch", "devices", "workers", "jobs"
    options: dict[str, Any] = {name: arguments.number(name) for name in numbers}
    options["shard"] = arguments.text("shard") or "points"
    slurm = _sbatch_options(arguments.flags["slurm"]) if arguments.flags["slurm"] else None
    if slurm is not None or options["workers"]:
        # Not even a component's own import may then take a GPU. Workers do not inherit this.
        jax.config.update("jax_platforms", "cpu")
    return options | {"slurm": slurm}


def run_sweep(arguments: Arguments) -> bool:
    """False if a point failed, or was left unfinished by a worker."""
    options = sweep_options(arguments)
    submitted = options["slurm"] is not None
    axes = [parse_axis(text) for text in arguments.flags["over"]]
    dry_run = arguments.switch("dry_run")
    with running(arguments):
        result = sweep(
            arguments.text("config") or presets.DEFAULT,
            grid(*axes) if axes else None,
            arguments.overrides,
            arguments.text("workdir"),
            dry_run=dry_run,
            on_round=arguments.text("on_round"),
            **options,
        )
    if dry_run:
        lines = _preview(result)
    elif submitted:
        lines = [counts(result.points), f"To follow it: jswarm status {result.folder}"]
    else:
        lines = [*overview(result.points), f"To compare them: jswarm report {result.folder}"]
    if hosts.is_writer():
        print(*lines, sep="\n")
    return dry_run or submitted or not result.points.state.isin(["failed", "pending"]).any()


def _sbatch_options(texts: list[str]) -> dict[str, Any]:
    """Reads `KEY=VALUE,KEY=VALUE`. A value may hold commas, and a key alone is a switch."""
    next_option = rf",(?=[\w-]+=|-*(?:{_SWITCHES})(?:,|$))"
    pairs = [pair for text in texts if text != "default" for pair in re.split(next_option, text)]
    return {key: value or True for key, _, value in (pair.partition("=") for pair in pairs)}


def _preview(result: Sweep) -> list[str]:
    points = result.points
    todo = points[~points.state.isin(ENDED)]
    programs = todo.groupby("program")
    lines = [*listed(points), "", counts(points), f"Compilations: {programs.ngroups:,}"]
    for program, rows in programs:
        each, width = rows["bytes"].max(), rows["batch"].max()
        line = f"  Program {program}: {len(rows):,} to run, "
        if rows["batch"].isna().all():
            line += f"from {quantity(each, 'B')} of memory each; workers size their own batches"
        else:
            line += (
                f"{width:,} in a batch, which takes about {quantity(each * width, 'B')} of memory"
            )
        lines.append(line)
    return [*lines, f"The data takes {quantity(result.data_bytes, 'B')} more on each device."]
