"""From overrides to checked points. Nothing here uses a device."""

import collections
import contextlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from jswarm.core.errors import InputError
from jswarm.core.settings import Settings, flatten
from jswarm.data import Data, Dataset, Partition
from jswarm.report.wording import describe
from jswarm.runs import hosts
from jswarm.runs.config import schema
from jswarm.runs.config.plan import Plan
from jswarm.runs.storage.identity import Identity, identify, locate
from jswarm.simulation.sizing import Device, Fit, fit
from jswarm.sweeps.manifest import point_folder


class Point(NamedTuple):
    """One run of a sweep."""

    name: str  # of its folder: a hash of its identity
    values: Settings  # of the keys swept
    plan: Plan
    program: int  # points with the same number share one compiled program
    peers: int  # how many of the sweep's points do
    fit: Fit
    identity: Identity


class DatasetCache:
    """Loads data sets, and keeps the last."""

    def __init__(self) -> None:
        self._held: dict[str, tuple[Dataset, str]] = {}

    def load(self, plan: Plan) -> tuple[Dataset, str]:
        """A plan's data set, and its fingerprint."""
        key = source_key(plan)
        if key not in self._held:
            self._held.clear()
            dataset = plan.setup.data.load()
            self._held[key] = dataset, dataset.fingerprint()
        return self._held[key]


def point_name(folder: Path, plan: Plan, identity: Identity, keep_length: bool) -> str:
    """The name of a run's folder within a sweep's."""
    return locate(plan, identity, lambda name: point_folder(folder, name[:16]), keep_length).name


def source_key(plan: Plan) -> str:
    """Equal for plans that read the same data in the same way."""
    return _component_key(plan.setup.data)


def resolve(
    base: Plan, overrides: Mapping[str, Any], sweep: list[Settings]
) -> list[tuple[Settings, Plan]]:
    """Each point's values and plan. A `paired` private point brings its non-private one.

    A key that only some of the points have, such as one component's, is left out of the others.
    """
    fixed, swept = flatten(overrides), dict.fromkeys(key for point in sweep for key in point)
    if twice := sorted(fixed.keys() & swept):
        raise InputError(f"{twice[0]} is both set and swept.")
    unknown: dict[str, InputError] = {}
    used: set[str] = set()
    resolved = []
    for point in sweep:
        settings = fixed | point
        with _naming(point):
            plan = _without_unknown_keys(base, settings, unknown)
            plan.with_horizon(plan.setup.rounds)
        used |= settings.keys()
        plans = [plan]
        if plan.setup.paired and plan.experiment.private:
            plans.append(plan.without_privacy())
        for each in plans:
            flat = flatten(each.settings())
            keys = [*swept, "privacy.name"] if plan.setup.paired else swept
            keys = [key if key in flat else f"{key}.name" for key in keys]
            resolved.append(({key: flat[key] for key in keys if key in flat}, each))
    for key, error in unknown.items():
        if key not in used:
            raise error
    return resolved


def _without_unknown_keys(base: Plan, settings: Settings, unknown: dict[str, InputError]) -> Plan:
    """Moves the keys that this point does not have from `settings` to `unknown`."""
    while True:
        try:
            return base.overridden(settings)
        except schema.UnknownKeyError as error:
            keys = [key for key in settings if f"{key}.".startswith(f"{error.key}.")]
            if not keys:
                raise
            for key in keys:
                unknown.setdefault(key, error)
                del settings[key]


class PointValidator:
    """Checks points against their data and a device. What they share is checked once."""

    def __init__(self, datasets: DatasetCache, device: Device) -> None:
        self.datasets, self.device = datasets, device
        self._dealt: dict[Any, Partition] = {}
        self._programs: dict[Any, tuple[int, Fit]] = {}

    def validate(self, values: Settings, plan: Plan) -> Point:
        """The point, not yet named."""
        dataset, fingerprint = self.datasets.load(plan)
        plan = plan.fitted_to(dataset)
        experiment = plan.with_horizon(plan.setup.rounds).experiment
        # One seed stands for all, since a seed changes no shape.
        holders = experiment.uavs, experiment.ground.devices, experiment.personalization.holdout
        dealing = fingerprint, _component_key(plan.setup.partition), holders
        if dealing not in self._dealt:
            self._dealt = {dealing: plan.deal(dataset)}
        partition, training = self._dealt[dealing], experiment.training
        length = training.batch_size, training.epochs, experiment.planned_rounds or 0
        experiment.privacy.check_length(np.asarray(partition.size), *length)
        shape = signature((experiment, dataset, partition.held_out))
        if shape not in self._programs:
            fitted = fit(experiment, Data(dataset, partition), self.device)
            self._programs[shape] = len(self._programs), fitted
        program, fitted = self._programs[shape]
        return Point("", values, plan, program, 1, fitted, identify(plan, dataset, fingerprint))

    def validate_all(self, resolved: list[tuple[Settings, Plan]], folder: Path) -> list[Point]:
        """Each distinct point of a sweep in that folder, with those that share data together."""
        examined = []
        for values, plan in sorted(resolved, key=lambda pair: source_key(pair[1])):
            with _naming(values):
                examined.append(self.validate(values, plan))
        # `rounds` is no part of a run's identity, but each length that is swept is its own run.
        lengths = any("rounds" in point.values for point in examined)
        names = hosts.from_writer(
            lambda: [point_name(folder, p.plan, p.identity, lengths) for p in examined]
        )
        points: dict[str, Point] = {}
        for name, point in zip(names, examined, strict=True):
            points.setdefault(name, point._replace(name=name))
        peers = collections.Counter(point.program for point in points.values())
        return [point._replace(peers=peers[point.program]) for point in points.values()]


def signature(tree: Any) -> Any:
    """Equal for trees that one compiled program can take."""
    leaves, structure = jax.tree.flatten(tree)
    return structure, *((np.shape(leaf), getattr(leaf, "dtype", None)) for leaf in leaves)


def _component_key(instance: Any) -> str:
    return json.dumps([schema.name_of(type(instance), {}), schema.describe(instance)])


@contextlib.contextmanager
def _naming(values: Settings) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"At the point {describe(values)}: {error}") from None
