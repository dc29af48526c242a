"""spoken_digits at an epsilon of 5, with a smaller network and one step a round.

    jswarm train --config=private_digits --config.data.path=FOLDER

As in private_speech, each client sends one noisy gradient of all its clips to the leader's Adam.
The settings were chosen with speakers 2 and 9 held out, and epsilon does not count that search.
"""

from ml_collections import ConfigDict

import jswarm


def get_config() -> ConfigDict:
    speakers = jswarm.configure("spoken_digits")
    changes = {"data": speakers.data, "partition": speakers.partition, "rounds": 50}
    return jswarm.configure("private_speech", changes | {"network.hidden": 256, "loss.scale": 4.0})
