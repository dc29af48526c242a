"""The swarm, data, spectrum and layers of `shang`, set to learn more in far less time.

    jswarm train --config=fast_swarm

The election, the radio and the compression shorten each round, and the rest raises the accuracy.
The settings were chosen on a validation split, and on another seed than those of the results.
"""

from ml_collections import ConfigDict

import jswarm


def get_config() -> ConfigDict:
    return jswarm.configure(
        "shang",
        {
            "election.name": "minimax",
            "radio.name": "shared_to_finish",
            "compression": {"name": "quantized", "bits": 4},
            "network": {"steps": 2, "dropout": 0.25, "neuron.decay": 0.25},
            "training": {"learning_rate": 0.003, "batch_size": 32, "schedule.name": "cosine"},
            "server": {"name": "fedavgm", "momentum": 0.7, "nesterov": True},
        },
    )
