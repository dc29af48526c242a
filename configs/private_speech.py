"""A small spiking network that does learn spoken words at an epsilon of 5.

    jswarm train --config=private_speech [--config.data.path=FOLDER]

Its settings were chosen on the validation split of 7,997 clips of 8 words.
"""

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    return ConfigDict(
        {
            "rounds": 10,
            "uavs": 10,
            "data": {"name": "speech_commands"},
            "network": {
                "name": "mlp",
                "hidden": (64, 64),
                "frames_per_step": 4,
                "takes_spikes": True,
                "readout": "linear",
                "gain": 3.0,
                "neuron": {"name": "leaky", "surrogate": {"slope": 2.0}},
            },
            "loss": {"name": "cross_entropy", "scale": 8.0},
            "training": {"learning_rate": 0.04, "batch_size": 256, "epochs": 3},
            "privacy": {"name": "dp_sgd", "epsilon": 5.0, "delta": 1e-5, "clip_norm": 1.0},
            # Public with privacy or without, so that such runs can be compared.
            "rates": {"record": True, "source": "public"},
        }
    )
