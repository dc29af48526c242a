"""The swarm of `mrad`, with its data, rounds and selection rule, and momentum at the leader.

    jswarm train --config=lasting_swarm

Each round draws exactly the power and energy that it does in `mrad`. The settings were chosen on a
validation split, and on other seeds than those of the results.
"""

from ml_collections import ConfigDict

import jswarm


def get_config() -> ConfigDict:
    return jswarm.configure(
        "mrad",
        {
            "server.name": "fedavgm",
            "server.momentum": 0.7,
            "training.learning_rate": 0.08,
            "training.schedule.name": "cosine",
        },
    )
