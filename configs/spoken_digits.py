"""A spiking network on the Heidelberg Digits' audio, with one speaker on each UAV.

    jswarm train --config=spoken_digits --config.data.path=FOLDER

The folder has a subfolder for each of the 20 words, with files such as speaker04_17.ogg. Speakers 4
and 5 are the test split. This is not SHD, whose spikes come from another encoder. The settings were
chosen with speakers 2 and 9 held out. For privacy, use private_digits.
"""

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    return ConfigDict(
        {
            "rounds": 60,
            "uavs": 10,
            "data": {
                "name": "audio_folder",
                "path": "heidelberg_digits",
                "pattern": "speaker{group}_*",
                "test_groups": "4,5",
                "seconds": 1,
            },
            "partition": {"name": "by_group"},
            "network": {
                "name": "mlp",
                "hidden": (256, 256),
                "frames_per_step": 8,
                "context": 4,
                "readout": "centred",
                "neuron": {"name": "leaky", "decay": 0.7, "surrogate": {"slope": 2.0}},
            },
            "loss": {"name": "cross_entropy", "scale": 8.0},
            "training": {
                "learning_rate": 0.005,
                "batch_size": 32,
                "schedule": {"name": "cosine"},
                "augmentation": {"name": "crop", "padding": 20, "channel_padding": 2},
            },
            "server": {"name": "fedavgm", "momentum": 0.7},
            "evaluation": {"every": 5},
        }
    )
