"""The runs of one study, as one sweep."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from jswarm.core.errors import InputError
from jswarm.core.settings import Settings, flatten
from jswarm.papers.study import Method, MethodTables
from jswarm.report.collection import load_with_keys
from jswarm.runs.config.plan import Plan
from jswarm.runs.storage.identity import identify
from jswarm.sweeps.launch import sweep
from jswarm.sweeps.manifest import ENDED, point_folder
from jswarm.sweeps.points import DatasetCache, point_name


class StudyRuns:
    """Add each method, finish the runs, and then load them."""

    def __init__(self, folder: Path, data_folders: Mapping[str, str]) -> None:
        self.folder, self.data_folders, self.datasets = folder, data_folders, DatasetCache()
        self.points: list[Settings] = []
        self.paths: dict[Any, list[Path]] = {}
        self.data: set[str] = set()
        self.summaries: list[pd.DataFrame] = []

    def add(self, key: Any, method: Method) -> None:
        """Notes a method's points, and the folders that the sweep will give them."""
        plan = Plan.resolve(method.preset, method.settings)
        source = plan.settings()["data"]["name"]
        if source in self.data_folders:
            plan = plan.overridden({"data.path": self.data_folders[source]})
        dataset, fingerprint = self.datasets.load(plan)
        plan = plan.fitted_to(dataset)
        if not plan.experiment.training.skip:
            sizes = len(dataset.train.labels), len(dataset.test.labels)
            self.data.add("`{}`, with {:,} training and {:,} test examples".format(source, *sizes))
        plans = [plan.overridden({"seed": seed}) for seed in range(method.seeds)]
        # With `rounds` swept, a run of another length is another run.
        length = {"rounds": plan.setup.rounds}
        self.points += [flatten(each.settings(defaults=False)) | length for each in plans]
        names = [point_name(self.folder, x, identify(x, dataset, fingerprint), True) for x in plans]
        self.paths[key] = [point_folder(self.folder, name) for name in names]

    def finish(self, options: Mapping[str, Any]) -> bool:
        """False if some are left to Slurm, or to another process."""
        if not self.points:
            return True
        points = sweep({}, self.points, workdir=self.folder, **options).points
        if (errors := points["error"].dropna()).size:
            raise InputError(f"{len(errors):,} of the runs failed. The first: {errors.iloc[0]}")
        return bool(points["state"].isin(ENDED).all())

    def load(self, uavs: bool) -> dict[Any, MethodTables]:
        results = {key: load_with_keys(self.folder, uavs, x)[0] for key, x in self.paths.items()}
        self.summaries = [each.runs for each in results.values()]
        return {key: MethodTables(each.rounds, each.uavs) for key, each in results.items()}

    def facts(self) -> dict[str, str]:
        if not self.summaries:
            return {}
        runs = pd.concat(self.summaries)
        kinds = runs.groupby("training.skip")["seed"].max().items()
        seeds = [f"0 to {last}{' without training' * bool(skip)}" for skip, last in kinds]
        machines = "`" + runs["device"] + "`, with jax " + runs["versions.jax"]
        facts = {
            "Seeds": "; ".join(seeds),
            "Data": "; ".join(sorted(self.data)),
            "Hardware": "; ".join(machines.unique()),
            "Runs that diverged, and count by their last sound round": str(
                (runs["status"] == "diverged").sum() or ""
            ),
        }
        return {name: text for name, text in facts.items() if text}
