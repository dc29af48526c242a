"""Dispatches a command, and turns its faults into a message and an exit code."""

import contextlib
import gc
import os
import sys
from pathlib import Path

from jswarm.cli import interrupts
from jswarm.cli.arguments import Arguments, parse
from jswarm.cli.restart import restart_tuned
from jswarm.core.errors import InputError, suggest

USAGE = """\
Federated learning with spiking networks on UAV swarms.

  jswarm train [--config=PRESET|FILE.py] [--config.KEY=VALUE ...] [--workdir=DIR]
      Runs an experiment: the preset quickstart, unless told otherwise. The same command again
      resumes it, and more rounds extend it. Without --workdir, it writes under ./runs/.
        --on_round=MODULE:FUNCTION   Call it with the folder and each new row of rounds.csv
        --devices=N       Deal the clients over N devices, and not all
        --distributed[=HOST:PORT,PROCESSES,INDEX]   Be one of several hosts

  jswarm sweep --over=KEY=A,B,C [--over=seed=0..4 ...] [the flags of train]
      Runs every combination, and any points from the config file's get_sweep(). The same command
      again, or a wider one, runs only what is not done.
        --dry_run         Show the points, compilations and memory, and run nothing
        --batch=N         Points in one vmap; sized to the device unless set
        --shard=clients   Deal each point's clients over the devices, and not the points
        --workers=N       Start N processes, each with a GPU of its own
        --slurm[=KEY=VALUE,...] [--jobs=N]   Submit a job array, with these options of sbatch

  jswarm reproduce shang|mrad|pereira|beyond|protocols [--config.KEY=VALUE ...] [--workdir=DIR]
      Runs a paper's experiments as sweeps, and writes its figures and its values beside ours.
      It takes hours on a CPU, and the same command resumes it. It has the flags of sweep from
      --batch on, and:
        --quick           A few rounds and seeds, in minutes
        --only=STUDY,...  Some of its studies
        --output=DIR      Where the pages go
        --mnist=DIR, --fashion_mnist=DIR, --speech_commands=DIR   Data that is already here

  jswarm status DIR [--all]
      Shows a sweep's points: done, diverged, running, failed and pending.

  jswarm report DIR [--reference=DIR] [--target=ACCURACY]
      Writes DIR/report.html. A private run is compared with the reference, the same run without
      privacy. A sweep's methods are compared over seeds, with their cost to reach the target.

  jswarm predict DIR FILE...
      Names the class of each image or sound file, by a run's model.

  jswarm export DIR [--output=FILE]
      Writes that model as a NIR graph: DIR/model.nir, unless told otherwise.

  jswarm list [KEY | --markdown]
      Shows the presets, and every component with its settings; or only those under KEY.

Flags may also come from --flagfile=FILE. Exit codes: 1 for a sweep with failed points, 2 for input
that cannot be used, 3 for a run that diverged, and 130 for Ctrl-C."""

FAILED, BAD_INPUT, DIVERGED, INTERRUPTED = 1, 2, 3, 130


def _train(arguments: Arguments) -> int:
    _at_most(0, arguments, "Choose a preset or a file with --config=...")
    from jswarm.cli.training import train_with_progress

    return 0 if train_with_progress(arguments) else DIVERGED


def _sweep(arguments: Arguments) -> int:
    _at_most(0, arguments, "Give each axis as --over=KEY=A,B, with no spaces.")
    from jswarm.cli.sweeping import run_sweep

    return 0 if run_sweep(arguments) else FAILED


def _reproduce(arguments: Arguments) -> int:
    _at_most(1, arguments, "Give one paper.")
    if not arguments.positional:
        raise InputError(
            "Give a paper: jswarm reproduce shang, mrad, pereira, beyond or protocols."
        )
    from jswarm.cli.reproducing import reproduce_and_print

    reproduce_and_print(arguments)
    return 0


def _status(arguments: Arguments) -> int:
    folder = _folder(arguments, "status")
    from jswarm.cli.standings import counts, listed, overview
    from jswarm.sweeps.manifest import status

    points = status(folder)
    lines = [*listed(points), counts(points)] if arguments.switch("all") else overview(points)
    print(*lines, sep="\n")
    return 0


def _report(arguments: Arguments) -> int:
    folder, target = _folder(arguments, "report"), arguments.number("target", float)
    reference = arguments.text("reference")
    is_run = any((folder / name).exists() for name in ("config.json", "rounds.csv"))
    if (target is not None and is_run) or (reference and not is_run):
        raise InputError("--reference is for one run, and --target for a sweep.")
    if is_run:
        from jswarm.report.page import write_report

        print(write_report(folder, Path(reference).expanduser() if reference else None))
    else:
        from jswarm.report.comparison import write_comparison

        print(write_comparison(folder, target))
    return 0


def _predict(arguments: Arguments) -> int:
    if len(arguments.positional) < 2:
        raise InputError("Give a run's folder and some files: jswarm predict DIR FILE...")
    from jswarm.data.npz import read_inputs
    from jswarm.runs.model.trained import load_model

    folder, *files = arguments.positional
    model, arrays = load_model(folder), [x for x in files if x.lower().endswith((".npy", ".npz"))]
    for file in arrays:
        for i, label in enumerate(model.predict(read_inputs(Path(file)))):
            print(f"{file}[{i}]", model.class_names[label], sep="\t")
    files = [file for file in files if file not in arrays]
    for file, name in zip(files, files and model.predict_files(files), strict=True):
        print(file, name, sep="\t")
    return 0


def _export(arguments: Arguments) -> int:
    folder = _folder(arguments, "export")
    from jswarm.runs.model.trained import load_model

    output = arguments.text("output") or folder / "model.nir"
    load_model(folder).export_nir(output)
    print(output)
    return 0


def _folder(arguments: Arguments, command: str) -> Path:
    _at_most(1, arguments, "Give one folder.")
    folder = arguments.positional[0] if arguments.positional else arguments.text("workdir")
    if not folder:
        raise InputError(f"Give a folder: jswarm {command} DIR")
    return Path(folder).expanduser()


def _list(arguments: Arguments) -> int:
    _at_most(1 - arguments.switch("markdown"), arguments, "Give one key, or --markdown for all.")
    from jswarm.cli.listing import listing, reference

    print(reference() if arguments.switch("markdown") else listing(*arguments.positional))
    return 0


def _at_most(count: int, arguments: Arguments, advice: str) -> None:
    if len(arguments.positional) > count:
        raise InputError(f"Did not expect {arguments.positional[count]!r}. {advice}")


_RUNNING = "train", "sweep", "reproduce"
_RUN_FLAGS = ["config", "workdir", "on_round", "devices", "distributed"]
_SWEEP_FLAGS = ["batch", "shard", "workers", "slurm", "jobs"]
_PAPER_FLAGS = ["quick", "only", "output", "mnist", "fashion_mnist", "speech_commands"]
_COMMANDS = {
    "train": (_train, _RUN_FLAGS),
    "sweep": (_sweep, [*_RUN_FLAGS, "over", "dry_run", *_SWEEP_FLAGS]),
    "reproduce": (_reproduce, ["workdir", "devices", *_SWEEP_FLAGS, *_PAPER_FLAGS]),
    "status": (_status, ["workdir", "all"]),
    "report": (_report, ["workdir", "reference", "target"]),
    "predict": (_predict, []),
    "export": (_export, ["workdir", "output"]),
    "list": (_list, ["markdown"]),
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
        # As with `python -m`, so that `module:Class` finds a file in the current folder.
        sys.path.append(str(Path.cwd()))
        return command(parse(argv[1:], names, argv[0] in _RUNNING))
    except InputError as error:
        print(f"jswarm: {error}", file=sys.stderr)
        return BAD_INPUT


def main(command: str | None = None) -> None:
    """Runs the process's command line, as the given command if there is one, and exits."""
    argv = [command, *sys.argv[1:]] if command else sys.argv[1:]
    if argv and argv[0] in _RUNNING:
        restart_tuned()
        gc.set_threshold(100_000)  # Tracing makes many objects, and little garbage.
    interrupts.exit_at_once(INTERRUPTED)
    try:
        code = execute(argv)
        sys.stdout.flush()
    except BrokenPipeError:  # As under `jswarm list | head`.
        os._exit(1)
    except OSError as error:  # As when the output goes to a file on a full disk.
        with contextlib.suppress(OSError):
            print(f"jswarm: {error}", file=sys.stderr, flush=True)
        os._exit(BAD_INPUT)
    sys.exit(code)
