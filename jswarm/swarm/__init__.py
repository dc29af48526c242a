"""The physics of the swarm: flight, radio links, power, batteries and the choice of a leader."""

from jswarm.swarm.airframe import Airframe
from jswarm.swarm.battery import Battery, Charge, Finite, Unlimited
from jswarm.swarm.channel import (
    AirToGround,
    Channel,
    FreeSpace,
    LogDistance,
    free_space_loss_db,
    line_of_sight,
    path_loss_db,
)
from jswarm.swarm.election import (
    Ballot,
    Bayes,
    Election,
    FixedLeader,
    GroundStation,
    Minimax,
    RandomLeader,
    Station,
    log_likelihood,
    log_posterior,
)
from jswarm.swarm.fading import Fades, Fading, NoFading, Rician
from jswarm.swarm.flight_log import FlightLog
from jswarm.swarm.links import Links, Paths
from jswarm.swarm.mobility import Flight, Hover, Mobility, RandomHeading, distance_m
from jswarm.swarm.processor import Example, PerOperation, Processor
from jswarm.swarm.radio import (
    Dedicated,
    Radio,
    SharedEqually,
    SharedToFinish,
    shannon_rate_bps,
    watts,
)
from jswarm.swarm.spatial import GaussMarkov, Group, RandomWaypoint
from jswarm.swarm.timeline import Deadline, Phase, Timeline

__all__ = [
    "AirToGround",
    "Airframe",
    "Ballot",
    "Battery",
    "Bayes",
    "Channel",
    "Charge",
    "Deadline",
    "Dedicated",
    "Election",
    "Example",
    "Fades",
    "Fading",
    "Finite",
    "FixedLeader",
    "Flight",
    "FlightLog",
    "FreeSpace",
    "GaussMarkov",
    "GroundStation",
    "Group",
    "Hover",
    "Links",
    "LogDistance",
    "Minimax",
    "Mobility",
    "NoFading",
    "Paths",
    "PerOperation",
    "Phase",
    "Processor",
    "Radio",
    "RandomHeading",
    "RandomLeader",
    "RandomWaypoint",
    "Rician",
    "SharedEqually",
    "SharedToFinish",
    "Station",
    "Timeline",
    "Unlimited",
    "distance_m",
    "free_space_loss_db",
    "line_of_sight",
    "log_likelihood",
    "log_posterior",
    "path_loss_db",
    "shannon_rate_bps",
    "watts",
]
