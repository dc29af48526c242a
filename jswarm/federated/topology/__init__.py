"""Who sends to whom in a round, and which models come of it."""

from jswarm.federated.topology.base import Delivery, LocalModels, Topology, Traffic, Transfers
from jswarm.federated.topology.clusters import Clusters
from jswarm.federated.topology.gossip import Gossip
from jswarm.federated.topology.merge import Merge, ServerState
from jswarm.federated.topology.relay import Relay
from jswarm.federated.topology.star import Star

TOPOLOGIES = {"star": Star, "relay": Relay, "clusters": Clusters, "gossip": Gossip}

__all__ = [
    "TOPOLOGIES",
    "Clusters",
    "Delivery",
    "Gossip",
    "LocalModels",
    "Merge",
    "Relay",
    "ServerState",
    "Star",
    "Topology",
    "Traffic",
    "Transfers",
]
