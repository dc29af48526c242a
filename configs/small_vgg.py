"""A small spiking VGG on CIFAR-10, shared unevenly among 10 UAVs.

    jswarm train --config=small_vgg [--config.data.path=FOLDER]

It is sized to learn from 10,000 images in under half an hour on two cores. Its settings are common
ones, and were not searched.
"""

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    return ConfigDict(
        {
            "rounds": 70,
            "uavs": 10,
            "data": {"name": "cifar10"},
            "partition": {"name": "dirichlet", "alpha": 0.5, "examples_per_uav": 1000},
            "network": {
                "name": "vgg",
                "channels": (32, 64, 128),
                "depths": (1, 2, 1),
                "hidden": (),
                "steps": 2,
                "neuron": {"name": "lif", "threshold": 0.5, "surrogate": {"slope": 2.0}},
            },
            "loss": {"name": "cross_entropy"},
            "training": {
                "learning_rate": 0.05,
                "batch_size": 32,
                "optimizer": {"name": "sgd", "momentum": 0.9},
                "schedule": {"name": "cosine"},
                "augmentation": {"name": "flip_and_crop", "padding": 2},
            },
            "server": {"name": "fedavgm", "momentum": 0.5},
            "evaluation": {"every": 35},
        }
    )
