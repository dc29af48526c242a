"""Points handed to another process, as plain settings: editing the config later changes none."""

import dataclasses
import logging
import sys
from pathlib import Path
from typing import Any

from jswarm.core.errors import InputError
from jswarm.core.keys import Settings
from jswarm.runs import schema
from jswarm.runs.config import Plan
from jswarm.simulation.memory import Device
from jswarm.sweeps import ledger
from jswarm.sweeps.options import Options
from jswarm.sweeps.points import Examiner, Point, Shelf
from jswarm.sweeps.worker import run_points


@dataclasses.dataclass(frozen=True)
class Assignment:
    """A worker's share of a sweep. Calling it runs whatever of that is not yet done."""

    folder: Path
    points: list[tuple[str, Settings, Settings, int]]  # name, values, settings and peers
    options: Options
    import_path: list[str]

    @classmethod
    def of(cls, points: list[Point], folder: Path, options: Options) -> "Assignment":
        rows = [(p.name, p.values, p.plan.settings(), p.peers) for p in points]
        return cls(folder.resolve(), rows, options, [str(Path(p).resolve()) for p in sys.path])

    def __call__(self) -> None:
        sys.path += [path for path in self.import_path if path not in sys.path]
        logger = logging.getLogger("jswarm")
        logger.setLevel(logging.INFO)
        logger.addHandler(logging.StreamHandler())
        examiner, points = Examiner(Shelf(), Device.default()), []
        for name, values, settings, peers in self.points:
            if ledger.standing(self.folder, name, settings["rounds"]).state in ledger.ENDED:
                continue
            try:
                point = examiner.examine(values, Plan.resolve(settings))
                if point.name != name:
                    raise InputError("The data, or a component's source, changed after the launch.")
                points.append(point._replace(peers=peers))
            except Exception as error:
                ledger.record_failure(self.folder, name, values, settings, error)
        run_points(points, self.folder, examiner.shelf, self.options)

    def checkpoint(self) -> Any:
        """What submitit runs after a preemption or a time limit: the same again."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)


def check_portable(points: list[Point]) -> None:
    """Refuses components that another process could not import."""
    for cls in {cls for p in points for part in p.plan for cls in schema.outside_classes(part)}:
        if cls.__module__ in ("__main__", "<run_path>") or "<locals>" in cls.__qualname__:
            raise InputError(
                f"Workers cannot import {cls.__qualname__}. Define it at the top of a module of "
                "its own, and not in a config file, a script or a notebook."
            )
