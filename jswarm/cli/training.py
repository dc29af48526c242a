"""`jswarm train`: progress while it runs, and a few lines when it ends."""

import contextlib
import datetime
import sys
import time
from collections.abc import Callable, Iterator

import rich.console
import rich.progress

from jswarm.cli.arguments import Arguments
from jswarm.cli.process import running
from jswarm.report.wording import outcome
from jswarm.runs import hosts
from jswarm.runs.config import presets
from jswarm.runs.execution.train import Progress, train

_SECONDS_BETWEEN_LINES = 1.0


def train_with_progress(arguments: Arguments) -> bool:
    """Runs the experiment. False if it diverged."""
    config, workdir = arguments.text("config") or presets.DEFAULT, arguments.text("workdir")
    options = {"devices": arguments.number("devices"), "on_round": arguments.text("on_round")}
    with running(arguments), _bar() if sys.stderr.isatty() else _lines() as show:
        folder, summary = train(config, arguments.overrides, workdir, show, **options)
    if not hosts.is_writer():
        return summary["status"] != "diverged"
    if summary["status"] == "diverged":
        print("jswarm:", *outcome(summary), file=sys.stderr)
        return False
    print(*outcome(summary), sep="\n")
    print(f"That took {summary['wall_s']:,.1f} s on {summary['device']}.")
    print(f"Report: {folder / 'report.html'}")
    return True


def _describe(progress: Progress) -> str:
    parts = [f"round {progress.round}/{progress.rounds}"]
    if progress.accuracy is not None:
        parts.append(f"accuracy {progress.accuracy:.1%}")
    if progress.seconds_left is not None:
        parts.append(f"{datetime.timedelta(seconds=round(progress.seconds_left))} left")
    elif progress.round < progress.rounds:
        parts.append("starting")
    return ", ".join(parts)


@contextlib.contextmanager
def _bar() -> Iterator[Callable[[Progress], None]]:
    columns = rich.progress.SpinnerColumn(), rich.progress.BarColumn(), "{task.description}"
    console = rich.console.Console(stderr=True)
    with rich.progress.Progress(*columns, console=console, transient=True) as bar:
        task = bar.add_task("loading", total=None)
        yield lambda p: bar.update(
            task, description=_describe(p), completed=p.round, total=p.rounds
        )


@contextlib.contextmanager
def _lines() -> Iterator[Callable[[Progress], None]]:
    """Plain lines, for a log file."""
    next_line = 0.0

    def show(progress: Progress) -> None:
        nonlocal next_line
        if time.monotonic() >= next_line or progress.round == progress.rounds:
            print(_describe(progress), file=sys.stderr, flush=True)
            next_line = time.monotonic() + _SECONDS_BETWEEN_LINES

    yield show
