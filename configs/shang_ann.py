"""The ANN twin of `shang`: the same layers with ReLU, and one pass.

    jswarm train --config=shang_ann

It trains on cross-entropy, at a learning rate chosen for it on a validation split.
"""

from ml_collections import ConfigDict

import jswarm


def get_config() -> ConfigDict:
    return jswarm.configure(
        "shang",
        {
            "network.neuron.name": "relu",
            "loss.name": "cross_entropy",
            "training.learning_rate": 0.003,
        },
    )
