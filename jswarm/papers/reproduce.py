"""`reproduce`: runs a paper's studies as resumable sweeps, and writes what they show."""

import logging
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from jswarm.core.errors import InputError, suggest
from jswarm.core.files import make_folder
from jswarm.core.settings import flatten
from jswarm.papers import beyond, mrad, pereira, personal, protocols, shang
from jswarm.papers.page import write_page
from jswarm.papers.runs import StudyRuns
from jswarm.papers.study import Claim, Method
from jswarm.runs.execution.compilation import in_32_bits

_log = logging.getLogger(__name__)

PAPERS = {
    "shang": shang.STUDIES,
    "mrad": mrad.STUDIES,
    "pereira": pereira.STUDIES,
    "beyond": beyond.STUDIES,
    "protocols": protocols.STUDIES | personal.STUDIES,
}
DATA_SETS = "fashion_mnist", "mnist", "speech_commands"
_QUICK_SEEDS = 2


class Page(NamedTuple):
    path: Path
    title: str
    claims: list[Claim]


def reproduce(
    paper: str,
    overrides: Mapping[str, Any] | None = None,
    workdir: str | Path = "runs/papers",
    *,
    output: str | Path | None = None,
    only: Sequence[str] = (),
    quick: bool = False,
    folders: Mapping[str, str] | None = None,
    **options: Any,
) -> Iterator[Page]:
    """Does what `jswarm reproduce` does, and yields each study's page once it is written.

    Args:
        paper: `shang`, `mrad` or `pereira`; `beyond`, for the presets that set out to beat them; or
            `protocols`, for relays, gossip, asynchrony and personalisation.
        overrides: Settings for every run.
        workdir: Where the runs are kept. Studies share those that they have in common.
        output: Where the pages go; a folder inside `workdir` unless set.
        only: The studies to run; all unless set.
        quick: Few rounds, examples and seeds. That shows the form of the results, and no more.
        folders: Where each data set is, by its name; downloaded unless set.
        **options: As for `sweep`.
    """
    if paper not in PAPERS:
        raise InputError(f"{paper!r} is not a paper. {suggest(paper, PAPERS)}")
    studies, overrides = PAPERS[paper], flatten(overrides or {})
    for name in only:
        if name not in studies:
            raise InputError(f"{name!r} is not a study of {paper}. {suggest(name, studies)}")
    if "seed" in overrides:
        raise InputError("seed is swept by each study, and cannot be set.")
    workdir = Path(workdir).expanduser()
    output = Path(output or workdir / (paper + "-quick" * quick)).expanduser()
    for name in only or studies:
        study, runs = studies[name], StudyRuns(workdir / "runs", folders or {})
        _log.info(study.title)
        for key, (preset, settings, seeds) in study.methods.items():
            settings = settings | (study.quick if quick else {}) | overrides
            runs.add(key, Method(preset, settings, _QUICK_SEEDS if quick else seeds))
        if not runs.finish(options):
            _log.info("Its runs are not all done. Once they are, the same command writes its page.")
            continue
        with in_32_bits():
            findings = list(study.findings(runs.load(study.reads_uavs)))
        words = ["jswarm", "reproduce", paper, f"--only={name}", *["--quick"] * quick]
        words += [f"--config.{key}={value}" for key, value in overrides.items()]
        facts = {"Command": f"`{shlex.join(words)}`"} | runs.facts()
        if quick or overrides:
            facts["Warning"] = "these are not the paper's settings, so the columns do not compare"
        make_folder(output)
        write_page(output / f"{name}.md", study.title, facts, findings)
        claims = [item for item in findings if isinstance(item, Claim)]
        yield Page(output / f"{name}.md", study.title, claims)
