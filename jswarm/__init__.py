"""Federated learning with spiking networks on UAV swarms, simulated in JAX.

Names are loaded on first use, so importing this package costs nothing.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jswarm.core.component import component as component
    from jswarm.core.component import replace as replace
    from jswarm.core.errors import InputError as InputError
    from jswarm.core.fields import field as field
    from jswarm.report.collection import load as load
    from jswarm.runs.config.plan import configure as configure
    from jswarm.runs.config.plan import prepare as prepare
    from jswarm.runs.execution.train import train as train
    from jswarm.runs.model.trained import load_model as load_model
    from jswarm.simulation import Experiment as Experiment
    from jswarm.simulation import calibrate as calibrate
    from jswarm.simulation import init as init
    from jswarm.simulation import run as run
    from jswarm.simulation import score as score
    from jswarm.simulation import step as step
    from jswarm.sweeps.axes import draws as draws
    from jswarm.sweeps.axes import grid as grid
    from jswarm.sweeps.axes import zipped as zipped
    from jswarm.sweeps.launch import sweep as sweep
    from jswarm.sweeps.manifest import status as status

_HOMES = {
    "Experiment": "simulation",
    "InputError": "core.errors",
    "calibrate": "simulation",
    "component": "core.component",
    "configure": "runs.config.plan",
    "draws": "sweeps.axes",
    "field": "core.fields",
    "grid": "sweeps.axes",
    "init": "simulation",
    "load": "report.collection",
    "load_model": "runs.model.trained",
    "prepare": "runs.config.plan",
    "replace": "core.component",
    "run": "simulation",
    "score": "simulation",
    "status": "sweeps.manifest",
    "step": "simulation",
    "sweep": "sweeps.launch",
    "train": "runs.execution.train",
    "zipped": "sweeps.axes",
}
_PACKAGES = ("data", "federated", "privacy", "simulation", "snn", "swarm", "testing")

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return importlib.import_module(f"jswarm.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"jswarm.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'jswarm' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*_HOMES, *_PACKAGES]
