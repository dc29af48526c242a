"""Dispatches a command, and turns its faults into a message and an exit code."""

import contextlib
import os
import sys
from pathlib import Path

from jswarm.cli import interrupts
from jswarm.cli.arguments import Arguments, parse
from jswarm.core.errors import InputError, suggest

USAGE = """\
Federated learning with spiking networks on UAV swarms.

  jswarm train [--config=PRESET|FILE.py] [--config.KEY=VALUE ...] [--workdir=DIR]
      Runs an experiment: the preset quickstart, unless told otherwise. The same command again
      resumes it, and more rounds extend it. Without --workdir, it writes under ./runs/.

  jswarm report DIR [--reference=DIR]
      Writes DIR/report.html from a run's tables. A private run is compared with the reference,
      which is the same run without privacy.

  jswarm list [KEY]
      Shows the presets, and every component with its settings; or only those under KEY.

Flags may also come from --flagfile=FILE. Exit codes: 2 for input that cannot be used, 3 for a run
that diverged, and 130 for Ctrl-C."""

BAD_INPUT, DIVERGED, INTERRUPTED = 2, 3, 130


def _train(arguments: Arguments) -> int:
    _at_most(0, arguments, "Choose a preset or a file with --config=...")
    from jswarm.cli.training import train_with_progress

    # As with `python -m`, so that `module:Class` finds a file in the current folder.
    sys.path.append(str(Path.cwd()))
    return 0 if train_with_progress(arguments) else DIVERGED


def _report(arguments: Arguments) -> int:
    _at_most(1, arguments, "Give one run's folder.")
    folder = arguments.positional[0] if arguments.positional else arguments.flags["workdir"]
    if not folder:
        raise InputError("Give a run's folder: jswarm report DIR")
    from jswarm.report import write_report

    folders = filter(None, [folder, arguments.flags["reference"]])
    print(write_report(*(Path(name).expanduser() for name in folders)))
    return 0


def _list(arguments: Arguments) -> int:
    _at_most(1, arguments, "Give one key, such as election.")
    from jswarm.cli.listing import listing

    print(listing(*arguments.positional))
    return 0


def _at_most(count: int, arguments: Arguments, advice: str) -> None:
    if len(arguments.positional) > count:
        raise InputError(f"Did not expect {arguments.positional[count]!r}. {advice}")


_COMMANDS = {
    "train": (_train, ["config", "workdir"]),
    "report": (_report, ["workdir", "reference"]),
    "list": (_list, []),
}


def execute(argv: list[str]) -> int:
    """Runs a command line, and returns its exit code."""
    if not argv or argv[0] == "help" or {"-h", "--help", "--helpfull"} & set(argv):
        print(USAGE)
        return 0
    try:
        if argv[0] not in _COMMANDS:
            raise InputError(f"{argv[0]!r} is not a command. {suggest(argv[0], _COMMANDS)}")
        command, names = _COMMANDS[argv[0]]
        return command(parse(argv[1:], names))
    except InputError as error:
        print(f"jswarm: {error}", file=sys.stderr)
        return BAD_INPUT


def main(command: str | None = None) -> None:
    """Runs the process's command line, as the given command if there is one, and exits."""
    interrupts.exit_at_once(INTERRUPTED)
    try:
        code = execute([command, *sys.argv[1:]] if command else sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:  # As under `jswarm list | head`.
        os._exit(1)
    except OSError as error:  # As when the output goes to a file on a full disk.
        with contextlib.suppress(OSError):
            print(f"jswarm: {error}", file=sys.stderr, flush=True)
        os._exit(BAD_INPUT)
    sys.exit(code)
