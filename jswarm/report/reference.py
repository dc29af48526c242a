"""Finds the run without privacy that a private one is compared with, and checks that it is one."""

from pathlib import Path
from typing import Any

from jswarm.core.errors import InputError
from jswarm.core.run_format import CORRECTION, FREE_KEYS, NON_PRIVATE_FOLDER, WIDTH_KEYS
from jswarm.report.provenance import Provenance, with_one_form_of_code
from jswarm.report.reading import RunTables, read_run

# These change no more than rounding, or which columns are recorded.
_WITHOUT_EFFECT = (*WIDTH_KEYS, "evaluation.", "rates.record")


def read_reference(folder: Path, run: RunTables, reference: Path | None) -> RunTables | None:
    """The run to compare a private one with: `reference`, or else its paired run, if any."""
    path = reference or folder / NON_PRIVATE_FOLDER
    if reference is None and not all(
        (path / name).is_file() for name in ("rounds.csv", "summary.json")
    ):
        return None
    non_private = read_run(path)
    if run.config["privacy"]["name"] == "none" or non_private.config["privacy"]["name"] != "none":
        raise InputError(f"To compare them, {folder} must be private, and {path} must not.")
    pair = [
        Provenance.of(place, x.config, x.summary)
        for place, x in ((folder, run), (path, non_private))
    ]
    ours, theirs = with_one_form_of_code(pair)
    free = ["privacy.", "planned_rounds", CORRECTION, *FREE_KEYS, *_WITHOUT_EFFECT]
    if not all("firing_rate" in x.uavs for x in (run, non_private)):
        polls = theirs.identity.get(CORRECTION + "the cost of polls and rates")
        free.append("rates.source" if polls else "rates.")
    known = bool(ours.identity and theirs.identity)
    a, b = (_facts(x, known, bool(theirs.horizon)) for x in (ours, theirs))
    shared = a.keys() | b.keys() if known else a.keys() & b.keys()
    differing = [
        key for key in shared if not key.startswith(tuple(free)) and a.get(key) != b.get(key)
    ]
    if differing:
        names = ", ".join(sorted(differing))
        raise InputError(f"{path} is not {folder} without privacy: they differ in {names}.")
    return non_private


def _facts(run: Provenance, by_identity: bool, with_horizon: bool) -> dict[str, Any]:
    source = run.config.get("rates.source")
    if source == "auto":
        source = "raw" if run.config["privacy.name"] == "none" else "public"
    horizon = {"the schedule's planned_rounds": run.horizon} if with_horizon else {}
    return (run.identity if by_identity else run.config) | {"rates.source": source} | horizon
