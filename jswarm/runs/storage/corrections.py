"""Corrections to jswarm that changed some runs' numbers.

Each is part of the identity of the runs that it touches. So a run stored before it is never
extended with other maths, or averaged with runs made after it. The changelog describes them.
"""

from jswarm.data import Dataset, Npz
from jswarm.federated import FedAdam
from jswarm.runs.config.plan import Plan
from jswarm.simulation import disclosure


def corrections(plan: Plan, dataset: Dataset) -> list[str]:
    """Those that touch a run."""
    experiment, source = plan.experiment, plan.setup.data
    network, trains = experiment.network, not experiment.training.skip
    lowest_battery = experiment.selection.lowest_battery() or 0
    spikes = getattr(getattr(network, "neuron", None), "spiking", True)
    own_network = not type(network).__module__.startswith("jswarm.")
    touched = {
        "fedadam's step": trains and isinstance(experiment.server, FedAdam),
        "the weights after a draw by size": trains and experiment.selection.draws_by_size,
        "the cost of polls and rates": (
            "poll" in experiment.reads or disclosure.passes_for_rules(experiment) > 0
        ),
        "the recharging of perched UAVs": (
            experiment.airframe.perch_when_idle
            and lowest_battery > getattr(experiment.battery, "reserve", 1)
        ),
        "the ANN twin's energy": (
            trains and spikes and (own_network or dataset.train.inputs.ndim == 3)
        ),
        "the scale of private arrays": isinstance(source, Npz) and source.private,
    }
    return [name for name, applies in touched.items() if applies]
