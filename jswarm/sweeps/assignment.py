"""Points handed to another process, as plain settings: editing the config later changes none."""

import dataclasses
import logging
import sys
from pathlib import Path
from typing import Any

from jswarm.core.errors import InputError
from jswarm.core.settings import Settings
from jswarm.runs.config import schema
from jswarm.runs.config.plan import Plan
from jswarm.runs.execution.compilation import in_32_bits
from jswarm.runs.storage.identity import Identity
from jswarm.simulation.sizing import Device
from jswarm.sweeps import manifest
from jswarm.sweeps.options import Options
from jswarm.sweeps.points import DatasetCache, Point, PointValidator
from jswarm.sweeps.worker import run_points


@dataclasses.dataclass(frozen=True)
class Assignment:
    """A worker's share of a sweep. Calling it runs whatever of that is not yet done."""

    folder: Path
    points: list[tuple[str, Settings, Settings, int, Identity]]  # as in `Point`
    options: Options
    import_path: list[str]

    @classmethod
    def of(cls, points: list[Point], folder: Path, options: Options) -> Assignment:
        rows = [(p.name, p.values, p.plan.settings(), p.peers, p.identity) for p in points]
        return cls(folder.resolve(), rows, options, [str(Path(p).resolve()) for p in sys.path])

    @in_32_bits()
    def __call__(self) -> None:
        sys.path += [path for path in self.import_path if path not in sys.path]
        logger = logging.getLogger("jswarm")
        logger.setLevel(logging.INFO)
        logger.addHandler(logging.StreamHandler())
        validator, points = PointValidator(DatasetCache(), Device.default()), []
        for name, values, settings, peers, identity in self.points:
            if manifest.standing(self.folder, name, settings["rounds"]).state in manifest.ENDED:
                continue
            try:
                point = validator.validate(values, Plan.resolve(settings))
                if changed := point.identity.differences(identity.facts):
                    raise InputError(f"After the launch, {changed[0]} changed.")
                points.append(point._replace(name=name, peers=peers))
            except Exception as error:
                manifest.record_failure(self.folder, name, values, settings, error)
        run_points(points, self.folder, validator.datasets, self.options)

    def checkpoint(self) -> Any:
        """What submitit runs after a preemption or a time limit: the same again."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)


def check_portable(points: list[Point]) -> None:
    """Refuses components that another process could not import."""
    parts = [part for point in points for part in point.plan.parts]
    for cls in {cls for part in parts for _, cls in schema.outside_classes(part)}:
        if cls.__module__ in ("__main__", "<run_path>") or "<locals>" in cls.__qualname__:
            raise InputError(
                f"Workers cannot import {cls.__qualname__}. Define it at the top of a module of "
                "its own, and not in a config file, a script or a notebook."
            )
    for key, foreign in (pair for part in parts for pair in schema.foreign_objects(part)):
        if not foreign.is_portable:
            raise InputError(
                f"Workers cannot make {foreign}. Put it in a module, and set {key}=module:name."
            )
