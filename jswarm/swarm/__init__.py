"""The physics of the swarm: flight, radio links, power, batteries and the choice of a leader."""

from jswarm.swarm.battery import Battery, Charge, Finite, Unlimited
from jswarm.swarm.channel import Channel, LogDistance, path_loss_db
from jswarm.swarm.election import (
    Ballot,
    Bayes,
    Election,
    FixedLeader,
    Minimax,
    RandomLeader,
    Station,
    log_likelihood,
    log_posterior,
)
from jswarm.swarm.flight_log import FlightLog
from jswarm.swarm.mobility import Flight, Hover, Mobility, RandomHeading, distance_m
from jswarm.swarm.power import Airframe, Processor
from jswarm.swarm.radio import Links, Radio, shannon_rate_bps, watts
from jswarm.swarm.timeline import Phase, Timeline

__all__ = [
    "Airframe",
    "Ballot",
    "Battery",
    "Bayes",
    "Channel",
    "Charge",
    "Election",
    "Finite",
    "FixedLeader",
    "Flight",
    "FlightLog",
    "Hover",
    "Links",
    "LogDistance",
    "Minimax",
    "Mobility",
    "Phase",
    "Processor",
    "Radio",
    "RandomHeading",
    "RandomLeader",
    "Station",
    "Timeline",
    "Unlimited",
    "distance_m",
    "log_likelihood",
    "log_posterior",
    "path_loss_db",
    "shannon_rate_bps",
    "watts",
]
