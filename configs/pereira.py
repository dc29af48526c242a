"""Pereira et al. (2026): private spiking training on Speech Commands, weighted by firing rates.

    jswarm train --config=pereira [--config.data.path=FOLDER]

Add --config.paired to run the same without privacy too, and get the paper's statistics in the
report; --config.privacy.name=none to run only that; or --config.selection.name=rate_change for its
selection study. On a few thousand clips this network learns nothing under privacy: see
`private_speech`.
"""

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    return ConfigDict(
        {
            "rounds": 10,
            "uavs": 10,
            "data": {"name": "speech_commands"},
            "partition": {"name": "dirichlet", "alpha": 1.0},
            # NeuroBench's network and loss.
            "network": {"name": "mlp", "hidden": (256, 256, 256), "neuron": {"name": "leaky"}},
            "loss": {"name": "count_mse"},
            "training": {"learning_rate": 0.001, "batch_size": 16, "epochs": 1},
            "privacy": {"name": "dp_sgd", "epsilon": 5.0, "delta": 1e-5, "clip_norm": 1.0},
            # Public with privacy or without, so that such runs can be compared.
            "rates": {"record": True, "source": "public"},
            "aggregation": {"name": "rate_weighted"},
        }
    )
