"""Shang et al. (2024): a spiking network on Fashion-MNIST, with a leader elected by Bayes' rule.

    jswarm train --config=shang

The paper's accuracy rises from 73.38% after one round to 90.28% after 40. For its baseline without
an election, add --config.election.name=random; for its MNIST runs, --config.data.name=mnist. The
radio, processor, airframe and flight of the paper are the defaults.
"""

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    return ConfigDict(
        {
            "rounds": 40,
            "uavs": 20,
            "data": {"name": "fashion_mnist"},
            "partition": {"name": "iid"},
            "network": {"name": "conv", "steps": 6, "neuron": {"name": "lif"}},
            "loss": {"name": "rate_mse"},
            "training": {"learning_rate": 0.01, "batch_size": 64, "epochs": 1},
            "election": {"name": "bayes"},
        }
    )
