"""What a rule may know of the swarm."""

from typing import NamedTuple

import jax

from jswarm.swarm.nodes import Nodes
from jswarm.swarm.radio.links import Links


class SwarmView(NamedTuple):
    """The swarm at a round's start. Selection, election and topology all get the same one.

    Nothing in it follows the contents of a client's examples, so it is the same under privacy.
    What a rule does not use of it is never computed. K counts the UAVs, and then any ground
    devices, which are always present, with a full battery and no flight.

    Attributes:
        round: `[]` rounds finished.
        clock_s: `[]` simulated time so far, summed in float32.
        nodes: Those K, and then any station.
        links: Between all N nodes, on demand.
        present: `[K]` is not at the dock, or on its way.
        velocity_mps: `[K, 3]` its mean over the last round; zero in the first.
        battery: `[K]` as a share of the capacity.
        flight_w: `[K]` the power that flying draws.
        size: `[K]` examples held.
        training_s: `[K]` how long its training is expected to take.
        model_bits: Of an update that is not compressed.
        last_energy_j: `[K]` drawn in the last round.
        last_upload_s: `[K]` on the air, when it last had an update to send; else zero.
        last_arrived: `[K]` whether that update counted.
    """

    round: jax.Array
    clock_s: jax.Array
    nodes: Nodes
    links: Links
    present: jax.Array
    velocity_mps: jax.Array
    battery: jax.Array
    flight_w: jax.Array
    size: jax.Array
    training_s: jax.Array
    model_bits: float
    last_energy_j: jax.Array
    last_upload_s: jax.Array
    last_arrived: jax.Array

    @property
    def position_m(self) -> jax.Array:
        """`[K, 3]`."""
        return self.nodes.position_m[: len(self.present)]

    @property
    def frequency_hz(self) -> jax.Array:
        """The clock rates, `[K]`."""
        return self.nodes.frequency_hz[: len(self.present)]
