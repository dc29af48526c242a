"""An experiment, its state, and the order of a round."""

from jswarm.simulation.disclosure import calibrate
from jswarm.simulation.experiment import Experiment
from jswarm.simulation.memory import fit_to_device
from jswarm.simulation.parallel import compile_step
from jswarm.simulation.round import init, run, score, step
from jswarm.simulation.start import Start
from jswarm.simulation.state import Durations, Ledger, Record, State, UavRecord

__all__ = [
    "Durations",
    "Experiment",
    "Ledger",
    "Record",
    "Start",
    "State",
    "UavRecord",
    "calibrate",
    "compile_step",
    "fit_to_device",
    "init",
    "run",
    "score",
    "step",
]
