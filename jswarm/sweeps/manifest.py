"""A sweep's folder: which points were asked for, and where each stands."""

import contextlib
import json
import logging
import traceback
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from jswarm.core.errors import InputError
from jswarm.core.files import PARTIAL, write_text
from jswarm.core.run_format import ERROR_FILE, read_error, read_json
from jswarm.core.settings import Settings
from jswarm.report.grouping import group
from jswarm.report.provenance import Provenance
from jswarm.report.wording import describe
from jswarm.runs.storage.locks import is_locked, locked

_log = logging.getLogger(__name__)

FORMAT_VERSION = 1
STATES = ("done", "diverged", "running", "failed", "pending")
ENDED = STATES[:2]

Entries = dict[str, dict[str, Any]]
"""For each point's name: its `values`, its `rounds`, and the Slurm `job` that has it, if any."""


class Standing(NamedTuple):
    state: str  # one of STATES
    rounds_done: int = 0
    error: str | None = None


def point_folder(folder: Path, name: str) -> Path:
    return folder / "points" / name


def read(folder: Path) -> Entries:
    path = folder / "sweep.json"
    if not path.exists():
        return {}
    content = read_json(path, ["format", "points"])
    if content["format"] > FORMAT_VERSION:
        raise InputError(f"{path} has format {content['format']}, and needs a newer jswarm.")
    return content["points"]


@contextlib.contextmanager
def editing(folder: Path) -> Iterator[Entries]:
    """The entries of `sweep.json`, to be changed in place by one process at a time."""
    with locked(folder, wait_s=300):
        for leftover in folder.glob(PARTIAL):
            leftover.unlink(missing_ok=True)
        entries = read(folder)
        yield entries
        write_text(folder / "sweep.json", json.dumps({"format": FORMAT_VERSION, "points": entries}))


def standing(folder: Path, name: str, rounds: int) -> Standing:
    """Where a point stands, if it is to reach `rounds`. One that was cut short is pending."""
    path = point_folder(folder, name)
    if not path.is_dir():
        return Standing("pending")
    status, done = "running", 0
    with contextlib.suppress(InputError):  # Running it writes the summary anew.
        summary = read_json(path / "summary.json", ["status", "rounds"])
        status, done = summary["status"], summary["rounds"]
    if status == "diverged":
        return Standing("diverged", done)
    if status != "running" and (status != "finished" or done >= rounds):
        return Standing("done", done)
    if is_locked(path):
        return Standing("running", done)
    error = read_error(path)
    return Standing("pending" if error is None else "failed", done, error)


def status(folder: str | Path) -> pd.DataFrame:
    """A row for each point of a sweep, with its `state`, its rounds, and the values swept.

    `state` is done, diverged, running, failed or pending. It may be called while the sweep runs.
    """
    folder = Path(folder).expanduser()
    if not (folder / "sweep.json").is_file():
        raise InputError(f"{folder} holds no sweep.json: give the --workdir of a sweep.")
    return tabulate(folder, read(folder))


def tabulate(folder: Path, entries: Entries) -> pd.DataFrame:
    """The values of a point that has begun include whatever else tells it from the others."""
    begun = provenances(folder, read(folder) | entries)
    labels = dict(zip(begun, group(list(begun.values())).labels, strict=True))
    rows = [
        {"run": point_folder(Path(), name).as_posix()}
        | standing(folder, name, entry["rounds"])._asdict()
        | {"rounds": entry["rounds"], "job": entry.get("job")}
        | {"values": entry["values"] | labels.get(name, {}) | entry["values"]}
        for name, entry in entries.items()
    ]
    return pd.DataFrame(rows)


def provenances(folder: Path, names: Iterable[str]) -> dict[str, Provenance]:
    """Of those points that have begun."""
    found = {}
    for name in names:
        with contextlib.suppress(InputError):
            path = point_folder(folder, name)
            files = (read_json(path / file, []) for file in ("config.json", "summary.json"))
            found[name] = Provenance.of(path, *files)
    return found


def record_failure(
    folder: Path, name: str, values: Settings, config: Settings, error: Exception
) -> None:
    """Writes an error beside a point's files, which stay as they are."""
    kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
    message, path = kind + str(error).strip().partition("\n")[0], point_folder(folder, name)
    _log.warning(f"The point {describe(values)} failed: {message}")
    path.mkdir(parents=True, exist_ok=True)
    if not (path / "config.json").exists():
        write_text(path / "config.json", json.dumps(config, indent=2) + "\n")
    write_text(path / ERROR_FILE, f"{message}\n\n{''.join(traceback.format_exception(error))}")
