"""The mobility models that a config can name."""

from jswarm.swarm.flight_log import FlightLog
from jswarm.swarm.mobility import Hover, RandomHeading

MOBILITIES = {"random_heading": RandomHeading, "hover": Hover, "flight_log": FlightLog}
