"""An experiment, its state, and the order of a round."""

from jswarm.simulation.disclosure import calibrate
from jswarm.simulation.experiment import Experiment
from jswarm.simulation.parallel import compile_step
from jswarm.simulation.round import init, run, step
from jswarm.simulation.scoring import score
from jswarm.simulation.sizing import fit_to_device
from jswarm.simulation.start import Start
from jswarm.simulation.state import Durations, History, Ledger, Record, State, UavRecord

__all__ = [
    "Durations",
    "Experiment",
    "History",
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
