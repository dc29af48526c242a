"""The physics of the swarm: flight, radio links, power, batteries and the choice of a leader."""

from jswarm.swarm.election import (
    Ballot,
    Bayes,
    Election,
    Electorate,
    FixedLeader,
    GroundStation,
    Minimax,
    RandomLeader,
    Station,
    log_likelihood,
    log_posterior,
)
from jswarm.swarm.energy.airframe import Airframe
from jswarm.swarm.energy.battery import Battery, Charge, Finite, Unlimited
from jswarm.swarm.energy.processor import Example, PerOperation, Processor
from jswarm.swarm.energy.timeline import Phase, Timeline
from jswarm.swarm.ground import Ground
from jswarm.swarm.medium import Edges, Medium, Uploads
from jswarm.swarm.mobility.base import Flight, Hover, Mobility, RandomHeading, distance_m
from jswarm.swarm.mobility.flight_log import FlightLog
from jswarm.swarm.mobility.three_dimensional import GaussMarkov, Group, RandomWaypoint
from jswarm.swarm.nodes import Nodes, Role
from jswarm.swarm.radio.bandwidth import (
    CoChannel,
    Dedicated,
    Radio,
    SharedEqually,
    SharedToFinish,
    shannon_rate_bps,
    watts,
)
from jswarm.swarm.radio.channel import (
    AirToGround,
    Channel,
    FreeSpace,
    LogDistance,
    UrbanMacro,
    free_space_loss_db,
    line_of_sight,
    path_loss_db,
)
from jswarm.swarm.radio.fading import Fades, Fading, NoFading, Rician
from jswarm.swarm.radio.interference import Interference, Jammer, NoInterference
from jswarm.swarm.radio.links import Links, Paths
from jswarm.swarm.radio.over_the_air import OverTheAir
from jswarm.swarm.timing import Buffered, Deadline, Synchronous, Timing
from jswarm.swarm.view import SwarmView

__all__ = [
    "AirToGround",
    "Airframe",
    "Ballot",
    "Battery",
    "Bayes",
    "Buffered",
    "Channel",
    "Charge",
    "CoChannel",
    "Deadline",
    "Dedicated",
    "Edges",
    "Election",
    "Electorate",
    "Example",
    "Fades",
    "Fading",
    "Finite",
    "FixedLeader",
    "Flight",
    "FlightLog",
    "FreeSpace",
    "GaussMarkov",
    "Ground",
    "GroundStation",
    "Group",
    "Hover",
    "Interference",
    "Jammer",
    "Links",
    "LogDistance",
    "Medium",
    "Minimax",
    "Mobility",
    "NoFading",
    "NoInterference",
    "Nodes",
    "OverTheAir",
    "Paths",
    "PerOperation",
    "Phase",
    "Processor",
    "Radio",
    "RandomHeading",
    "RandomLeader",
    "RandomWaypoint",
    "Rician",
    "Role",
    "SharedEqually",
    "SharedToFinish",
    "Station",
    "SwarmView",
    "Synchronous",
    "Timeline",
    "Timing",
    "Unlimited",
    "Uploads",
    "UrbanMacro",
    "distance_m",
    "free_space_loss_db",
    "line_of_sight",
    "log_likelihood",
    "log_posterior",
    "path_loss_db",
    "shannon_rate_bps",
    "watts",
]
