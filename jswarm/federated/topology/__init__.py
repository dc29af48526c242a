"""Who sends to whom in a round, and which models come of it."""

from jswarm.federated.topology.base import Delivery, Merge, ServerState, Topology, Traffic
from jswarm.federated.topology.star import Star

TOPOLOGIES = {"star": Star}

__all__ = ["TOPOLOGIES", "Delivery", "Merge", "ServerState", "Star", "Topology", "Traffic"]
