"""The swarm of `mrad`, with its data, rounds and selection rule, learning by SCAFFOLD.

    jswarm train --config=lasting_swarm

Its settings were chosen on a validation split, and on other seeds than those of the results.
"""

from ml_collections import ConfigDict

import jswarm


def get_config() -> ConfigDict:
    return jswarm.configure(
        "mrad",
        {
            "training.rule.name": "scaffold",
            "training.learning_rate": 0.06,
            "training.schedule.name": "cosine",
        },
    )
