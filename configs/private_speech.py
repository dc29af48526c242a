"""A small spiking network that does learn spoken words at an epsilon of 5.

    jswarm train --config=private_speech [--config.data.path=FOLDER]

Each client sends one noisy gradient of all its clips, so the leader's Adam sees ten noises
averaged. The settings were chosen on the validation split of 7,997 clips of 8 words.
"""

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    return ConfigDict(
        {
            "rounds": 40,
            "uavs": 10,
            "data": {"name": "speech_commands"},
            "network": {
                "name": "mlp",
                "hidden": (64,),
                "frames_per_step": 8,
                "context": 4,
                "readout": "centred",
                "neuron": {"name": "leaky", "decay": 0.7, "surrogate": {"slope": 2.0}},
            },
            "loss": {"name": "cross_entropy", "scale": 8.0},
            "training": {"learning_rate": 1.0, "batch_size": 1024, "optimizer": {"name": "sgd"}},
            "server": {
                "name": "fedadam",
                "learning_rate": 0.04,
                "eps": 1e-6,
                "bias_correction": True,
            },
            "privacy": {"name": "dp_sgd", "epsilon": 5.0, "delta": 1e-5, "clip_norm": 1.0},
            # Public with privacy or without, so that such runs can be compared.
            "rates": {"source": "public"},
        }
    )
