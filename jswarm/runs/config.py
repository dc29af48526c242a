"""From a config to an experiment and its data."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import jax
from ml_collections import ConfigDict

from jswarm.core.component import component, replace
from jswarm.core.errors import InputError
from jswarm.core.fields import field, settings_of
from jswarm.core.keys import Settings, nest
from jswarm.data import Data, Dataset, FashionMnistSample, Partition, Source
from jswarm.data.partitions import PARTITIONS, Iid, Partitioner, deal
from jswarm.data.sources import SOURCES
from jswarm.runs import presets, schema
from jswarm.simulation import Experiment, calibrate, disclosure, fit_to_device

Config: TypeAlias = str | Path | ConfigDict | Mapping[str, Any]
"""A preset's name, a config file, or settings: nested, or with dotted keys."""


@component
class Setup:
    """The settings that only the host uses."""

    seed: int = field(0, "Seeds every random draw", low=0, high=2**32 - 1)
    rounds: int = field(40, "Rounds to run", low=1, high=1_000_000)
    paired: bool = field(False, "Also run a private config without privacy, to compare with")
    data: Source = field(FashionMnistSample(), "What is learnt", choices=SOURCES)
    partition: Partitioner = field(Iid(), "Who holds which examples", choices=PARTITIONS)


class Plan(NamedTuple):
    """A validated config."""

    setup: Setup
    experiment: Experiment

    @classmethod
    def resolve(cls, config: Config, overrides: Mapping[str, Any] | None = None) -> "Plan":
        """Applies a config to the defaults, and then the overrides."""
        return cls.read(config).overridden(overrides or {})

    @classmethod
    def read(cls, config: Config) -> "Plan":
        """The first half of `resolve`, which the points of a sweep share."""
        settings = nest(presets.read(config) if isinstance(config, str | Path) else config)
        for part in (Setup, Experiment):
            settings = schema.drop_leftovers(part, settings)
        return cls(Setup(), Experiment())._update(settings)

    def overridden(self, overrides: Mapping[str, Any]) -> "Plan":
        return self._update(nest(overrides))._with_public_split()

    def with_horizon(self, planned_rounds: int) -> "Plan":
        """The plan with `planned_rounds` filled in, unless it is set."""
        planned_rounds = self.experiment.planned_rounds or planned_rounds
        if self.experiment.private and self.setup.rounds > planned_rounds:
            raise InputError(
                f"rounds is {self.setup.rounds}, but the privacy budget was shared out over "
                f"{planned_rounds}. Start a new run with a larger planned_rounds."
            )
        return self._update({"planned_rounds": planned_rounds})

    def resumed(self, rounds_done: int, planned_rounds: int | None, folder: Path) -> "Plan":
        """The plan for a run that may have begun in `folder`, with the horizon that it had then."""
        rounds = self.setup.rounds
        if rounds_done > rounds:
            raise InputError(
                f"rounds is {rounds}, but {folder} already holds {rounds_done}. "
                "Ask for at least as many, or choose another --workdir."
            )
        plan = self.with_horizon(planned_rounds or rounds)
        implied = self.experiment.planned_rounds is None and planned_rounds not in (None, rounds)
        if implied and self.experiment.training.schedule.spans_the_run:
            raise InputError(
                f"rounds is {rounds}, but the schedule in {folder} spans {planned_rounds}. "
                "Choose another --workdir; or to go on there, name it and set "
                f"planned_rounds={planned_rounds}."
            )
        if planned_rounds not in (None, plan.experiment.planned_rounds):
            raise InputError(f"planned_rounds was {planned_rounds} in {folder}.")
        return plan

    def without_privacy(self) -> "Plan":
        """The twin of a private run: the same in all else, down to where rates are measured."""
        source = "raw" if self.experiment.rates.source == "raw" else "public"
        return self._update({"privacy": "none", "paired": False, "rates": {"source": source}})

    def settings(self, defaults: bool = True) -> Settings:
        """The config as nested JSON values; without `defaults`, only those that differ."""
        return schema.describe(self.setup, defaults) | schema.describe(self.experiment, defaults)

    def deal(self, dataset: Dataset) -> Partition:
        """Who holds which of the examples."""
        return deal(dataset, self.setup.partition, self.experiment.uavs, self.setup.seed)

    def _with_public_split(self) -> "Plan":
        """Sets training examples aside as public, if some are needed and the data has none."""
        source = self.setup.data
        if (
            disclosure.probes_in_public(self.experiment)
            and getattr(source, "validation", None) == 0
        ):
            examples = self.experiment.rates.examples
            return self._replace(setup=replace(self.setup, {"data.validation": examples}))
        return self

    def _update(self, settings: Settings) -> "Plan":
        on_host, valid = settings_of(Setup), [*settings_of(Setup), *settings_of(Experiment)]
        for key in settings:
            if key not in valid:
                raise schema.unknown_key(key, valid)
        return Plan(
            schema.update(self.setup, {k: v for k, v in settings.items() if k in on_host}),
            schema.update(self.experiment, {k: v for k, v in settings.items() if k not in on_host}),
        )


def configure(
    config: Config = presets.DEFAULT, overrides: Mapping[str, Any] | None = None
) -> ConfigDict:
    """A checked config with every key filled in.

    >>> configure("shang", {"election.name": "fixed", "election.uav": 3}).election.uav
    3
    """
    return ConfigDict(Plan.resolve(config, overrides).settings(), type_safe=False)


def prepare(config: Config = presets.DEFAULT) -> tuple[Experiment, Data]:
    """Validates a config, deals out its data and calibrates its noise, for `init` and `step`."""
    plan = Plan.resolve(config)
    experiment, dataset = plan.with_horizon(plan.setup.rounds).experiment, plan.setup.data.load()
    data = jax.device_put(Data(dataset, plan.deal(dataset)))
    return calibrate(fit_to_device(experiment, data), data), data
