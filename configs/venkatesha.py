"""Venkatesha et al. (2021): a spiking VGG9 on CIFAR-10, with 2 of 10 clients in each round.

    jswarm train --config=venkatesha [--config.data.path=FOLDER]

The paper reports 76.44% after 100 rounds, and 73.94% with --config.partition.name=dirichlet and
--config.partition.alpha=0.5 (arXiv:2106.06579). The whole run needs a GPU. The network follows the
authors' code; the local optimiser's settings are not confirmed against it.
"""

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    surrogate = {"name": "triangle", "height": 0.3}
    return ConfigDict(
        {
            "rounds": 100,
            "uavs": 10,
            "data": {"name": "cifar10"},
            "network": {
                "name": "vgg",
                "norm": "per_step",
                "encoding": "poisson",
                "steps": 20,
                "neuron": {"name": "subtractive", "decay": 0.95, "surrogate": surrogate},
            },
            "loss": {"name": "cross_entropy"},
            "training": {
                "learning_rate": 0.1,
                "batch_size": 32,
                "epochs": 5,
                "optimizer": {"name": "sgd", "momentum": 0.95},
                "augmentation": {"name": "flip_and_crop", "padding": 4},
            },
            "selection": {"name": "random", "count": 2},
            "evaluation": {"every": 5},
        }
    )
