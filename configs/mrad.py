"""Mrad et al. (2021): choosing UAVs by class coverage and battery, on imbalanced MNIST.

    jswarm train --config=mrad

Ten UAVs see three digits each. The paper reports about 83% for its rule. For its baselines, set
--config.selection.name to all (SA), random_cover (BL1), least_power_matched (BL2), least_power
(BL3) or worst_coverage.
"""

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    return ConfigDict(
        {
            "rounds": 50,
            "uavs": 10,
            "data": {"name": "mnist"},
            "partition": {"name": "class_imbalance", "mu": 0.7, "examples_per_uav": 600},
            "network": {"name": "mlp", "hidden": (200, 200), "neuron": {"name": "relu"}},
            "loss": {"name": "cross_entropy"},
            "training": {
                "learning_rate": 0.01,
                "batch_size": 10,
                "epochs": 5,
                "optimizer": {"name": "sgd", "momentum": 0.5},
            },
            "selection": {"name": "class_coverage"},
            "election": {"name": "station"},
            "mobility": {"name": "hover", "radius_m": 1000.0, "altitude_m": 100.0},
            # The dock swaps a battery in about 30 s. A charger would outlast the whole mission.
            "battery": {"name": "finite", "capacity_wh": 100.0, "charger_w": 10_000.0},
            # Table I. The paper counts only the chosen UAVs' power, so the others perch.
            "airframe": {
                "weight_n": 50.0,
                "rotor_radius_m": 0.25,
                "disc_area_m2": 0.1963,
                "angular_speed_rad_s": 400.0,
                "tip_speed_mps": 100.0,
                "induced_speed_mps": 10.2,
                "drag_ratio": 0.3,
                "perch_when_idle": True,
            },
        }
    )
