"""What a stored run was made from, as its folder records it."""

import contextlib
import json
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jswarm.core.run_format import CODE, SOURCE
from jswarm.core.settings import Settings, flatten


class Provenance(NamedTuple):
    config: Settings  # by dotted key, with tuples for lists
    identity: dict[str, Any]  # empty for a point that failed before it began
    sources: dict[str, str]  # its classes' modules, as format 1 knew them
    horizon: int | None  # `planned_rounds`, if anything depends on that
    started: tuple[str, float]  # sorts by age
    release: str | None

    @classmethod
    def of(cls, folder: Path, config: Settings, summary: dict[str, Any]) -> Provenance:
        """From a run's `config.json` and `summary.json`, as they were read."""
        config = _hashable(flatten(config))
        noted = summary if "identity" in summary else _from_format_1(folder, config)
        return cls(
            config,
            _hashable(noted["identity"]),
            noted["sources"],
            noted["horizon"],
            (noted.get("started") or "", (folder / "config.json").stat().st_mtime),
            summary.get("versions", {}).get("jswarm"),
        )


def with_one_form_of_code(runs: list[Provenance]) -> list[Provenance]:
    """Gives runs of format 1 the digests of code that later runs noted for the same source."""
    digests = {
        _source(run, key): run.identity[CODE + key]
        for run in runs
        for key in _own(run)
        if CODE + key in run.identity and run.sources
    }

    def upgraded(run: Provenance) -> Provenance:
        missing = [key for key in _own(run) if run.identity and CODE + key not in run.identity]
        code = {CODE + key: digests.get(_source(run, key), _source(run, key)) for key in missing}
        return run._replace(identity=run.identity | code)

    return list(map(upgraded, runs))


def _own(run: Provenance) -> list[str]:
    """The keys that hold a class of the user's."""
    names = (
        key for key, value in run.config.items() if key.endswith(".name") and ":" in str(value)
    )
    return [key.removesuffix(".name") for key in names]


def _source(run: Provenance, key: str) -> tuple[str, str | None]:
    name = run.config[f"{key}.name"]
    return name, run.sources.get(SOURCE + name.partition(":")[2])


def stored_header(folder: Path) -> dict[str, Any]:
    """A checkpoint's header, read without its arrays; empty if there is none."""
    unusable = OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile
    path = folder / "checkpoint.npz"
    with contextlib.suppress(*unusable), path.open("rb") as file, np.load(file) as arrays:
        return json.loads(str(arrays["header"]))
    return {}


def _from_format_1(folder: Path, config: Settings) -> dict[str, Any]:
    """Only the checkpoint held a run's identity then."""
    facts = stored_header(folder).get("identity", {})
    sources = {key: facts.pop(key) for key in list(facts) if key.startswith(SOURCE)}
    steady = config.get("training.schedule.name", "constant") in ("constant", "exponential")
    unused = steady and config.get("privacy.name", "none") == "none"
    horizon = None if unused else config.get("planned_rounds") or config.get("rounds")
    return {"identity": facts, "sources": sources, "horizon": horizon}


def _hashable(flat: dict[str, Any]) -> dict[str, Any]:
    def frozen(value: Any) -> Any:
        return tuple(map(frozen, value)) if isinstance(value, list) else value

    return {key: frozen(value) for key, value in flat.items()}
