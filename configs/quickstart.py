"""A small spiking network on the embedded sample of Fashion-MNIST. Offline, in under a minute.

    jswarm train

It is the system of Shang et al., shrunk: 8 UAVs with 500 images each.
"""

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    return ConfigDict(
        {
            "rounds": 10,
            "uavs": 8,
            "data": {"name": "fashion_mnist_sample"},
            "network": {
                "channels": (16, 16),
                "hidden": (128,),
                "dropout": 0.1,
                "steps": 4,
                # At the paper's threshold of 1, so short a round leaves the output silent.
                "neuron": {"threshold": 0.5},
            },
            "training": {"learning_rate": 0.01, "batch_size": 32},
        }
    )
