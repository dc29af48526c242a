"""From a config to an experiment and its data."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
from ml_collections import ConfigDict

from jswarm.core.component import component, replace
from jswarm.core.errors import InputError
from jswarm.core.fields import field, settings_of
from jswarm.core.settings import Settings, flatten, nest
from jswarm.data import Data, Dataset, FashionMnistSample, Partition, Source
from jswarm.data.dataset import ShapedByContents
from jswarm.data.partitions import PARTITIONS, Iid, Partitioner, deal
from jswarm.data.sources import SOURCES
from jswarm.runs.config import presets, schema
from jswarm.runs.config.filled import FilledConfig
from jswarm.simulation import Experiment, calibrate, disclosure, fit_to_device
from jswarm.simulation.sizing import Device, staged
from jswarm.snn.networks import for_input

type Config = str | Path | ConfigDict | Mapping[str, Any]
"""A preset's name, a config file, or settings: nested, or with dotted keys."""

_IN_EVERY_CONFIG_JSON = {"seed", "paired", "precision", "start", "rates", "airframe", "evaluation"}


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
    chosen: frozenset[str] = frozenset()  # the keys that were set, even if to their defaults

    @property
    def parts(self) -> tuple[Setup, Experiment]:
        return self.setup, self.experiment

    @property
    def uses_horizon(self) -> bool:
        """Whether `planned_rounds` has any effect."""
        return self.experiment.private or self.experiment.training.schedule.spans_the_run

    @classmethod
    def resolve(cls, config: Config, overrides: Mapping[str, Any] | None = None) -> Plan:
        """Applies a config to the defaults, and then the overrides."""
        return cls.read(config).overridden(overrides or {})

    @classmethod
    def read(cls, config: Config) -> Plan:
        """The first half of `resolve`, which the points of a sweep share."""
        given = presets.read(config) if isinstance(config, str | Path) else config
        plan = cls(Setup(), Experiment())
        if isinstance(given, FilledConfig) and given.origin:
            chosen, edits = given.choices_and_edits()
            return plan._update(nest(chosen))._update(nest(edits))
        settings = nest(given)
        for part in (Setup, Experiment):
            settings = schema.drop_leftovers(part, settings)
        plan = plan._update(settings)
        # A config that lists everything, as config.json does, has chosen none of its defaults.
        lists_all = settings.keys() >= _IN_EVERY_CONFIG_JSON
        return plan._replace(chosen=frozenset()) if lists_all else plan

    def overridden(self, overrides: Mapping[str, Any]) -> Plan:
        return self._update(nest(overrides))._with_public_split()._with_private_data()

    def fitted_to(self, dataset: Dataset) -> Plan:
        """The plan with what the data decides: whether the network's input is spikes."""
        network = for_input(self.experiment.network, dataset.spikes)
        if network is self.experiment.network:
            return self
        return self._replace(experiment=replace(self.experiment, {"network": network}))

    def with_horizon(self, planned_rounds: int) -> Plan:
        """The plan with `planned_rounds` filled in, unless it is set."""
        planned_rounds = self.experiment.planned_rounds or planned_rounds
        if self.experiment.private and self.setup.rounds > planned_rounds:
            raise InputError(
                f"rounds is {self.setup.rounds}, but the privacy budget was shared out over "
                f"{planned_rounds}. Start a new run with a larger planned_rounds."
            )
        return self._update({"planned_rounds": planned_rounds})

    def resumed(self, rounds_done: int, planned_rounds: int | None, folder: Path) -> Plan:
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
        if self.uses_horizon and planned_rounds not in (None, plan.experiment.planned_rounds):
            raise InputError(f"planned_rounds was {planned_rounds} in {folder}.")
        return plan

    def without_privacy(self) -> Plan:
        """A private run's pair: the same in all else, down to where rates are measured."""
        source = "raw" if self.experiment.rates.source == "raw" else "public"
        return self._update({"privacy": "none", "paired": False, "rates": {"source": source}})

    def settings(self, defaults: bool = True) -> Settings:
        """The config as nested JSON values; without `defaults`, only those that differ."""
        return schema.describe(self.setup, defaults) | schema.describe(self.experiment, defaults)

    def deal(self, dataset: Dataset) -> Partition:
        """Who holds which of the examples."""
        uavs, devices = self.experiment.uavs, self.experiment.ground.devices
        holdout = self.experiment.personalization.holdout
        return deal(dataset, self.setup.partition, uavs, self.setup.seed, devices, holdout)

    def _with_public_split(self) -> Plan:
        """Sets training examples aside as public, if some are needed and the data has none."""
        source = self.setup.data
        if (
            disclosure.probes_in_public(self.experiment)
            and getattr(source, "validation", None) == 0
        ):
            examples = self.experiment.rates.examples
            return self._replace(setup=replace(self.setup, {"data.validation": examples}))
        return self

    def _with_private_data(self) -> Plan:
        """Under privacy, keeps a reader from taking shapes and scales from training examples."""
        if self.experiment.private and isinstance(self.setup.data, ShapedByContents):
            return self._replace(setup=replace(self.setup, {"data.private": True}))
        return self

    def _update(self, settings: Settings) -> Plan:
        on_host, valid = settings_of(Setup), [*settings_of(Setup), *settings_of(Experiment)]
        for key in settings:
            if key not in valid:
                raise schema.unknown_key(key, valid)
        for_host = {key: value for key, value in settings.items() if key in on_host}
        for_device = {key: value for key, value in settings.items() if key not in on_host}
        return Plan(
            schema.update(self.setup, for_host, self.chosen),
            schema.update(self.experiment, for_device, self.chosen),
            self.chosen.union(flatten(settings)),
        )


def configure(
    config: Config = presets.DEFAULT, overrides: Mapping[str, Any] | None = None
) -> ConfigDict:
    """A checked config with every key filled in.

    >>> configure("shang", {"election.name": "fixed", "election.uav": 3}).election.uav
    3
    """
    plan = Plan.resolve(config, overrides)
    chosen = plan.chosen.union(flatten(plan.settings(defaults=False)))
    return FilledConfig.of(plan.settings(), chosen)


def prepare(config: Config = presets.DEFAULT) -> tuple[Experiment, Data]:
    """Validates a config, deals out its data and calibrates its noise, for `init` and `step`.

    It runs on the host, and returns the experiment and the data, which is then on the device.
    `config` is a preset's name, a file, or what `configure` returns.
    """
    plan = Plan.resolve(config)
    experiment, dataset = plan.with_horizon(plan.setup.rounds).experiment, plan.setup.data.load()
    data = jax.device_put(Data(staged(dataset, Device.default()), plan.deal(dataset)))
    return calibrate(fit_to_device(experiment, data), data), data
