"""The mobility models that a config can name."""

from jswarm.swarm.mobility.base import Hover, RandomHeading
from jswarm.swarm.mobility.flight_log import FlightLog
from jswarm.swarm.mobility.three_dimensional import GaussMarkov, Group, RandomWaypoint

MOBILITIES = {
    "random_heading": RandomHeading,
    "hover": Hover,
    "random_waypoint": RandomWaypoint,
    "gauss_markov": GaussMarkov,
    "group": Group,
    "flight_log": FlightLog,
}
