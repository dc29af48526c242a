"""Radio links: what a channel loses, how it fades, and how the spectrum is shared."""

from jswarm.swarm.radio.bandwidth import CoChannel, Dedicated, SharedEqually, SharedToFinish
from jswarm.swarm.radio.over_the_air import OverTheAir

RADIOS = {
    "dedicated": Dedicated,
    "shared_equally": SharedEqually,
    "shared_to_finish": SharedToFinish,
    "co_channel": CoChannel,
    "over_the_air": OverTheAir,
}
