"""Components as a user would write them, which workers import by name."""

import os
import time
from pathlib import Path

import jax

import jswarm
from jswarm.federated import HostSelection


@jswarm.component
class Fussy(HostSelection):
    """Fails above a level of 1, unless the environment says otherwise."""

    level: float = 0.0

    def choose(self, rng, roster):
        if self.level > 1 and not os.environ.get("MENDED"):
            raise RuntimeError("too high")
        return [0, 1]


@jswarm.component
class Witness(HostSelection):
    """Notes the GPU that its process may use, and takes its time."""

    folder: str = "."
    pause_s: float = 0.0

    def choose(self, rng, roster):
        gpu = os.environ.get("CUDA_VISIBLE_DEVICES")
        (Path(self.folder) / f"gpu-{gpu}-{os.getpid()}").touch()
        time.sleep(float(self.pause_s))
        return rng.permutation(len(roster.eligible))[:2]


@jswarm.component
class DeviceAsLoss(jswarm.snn.Loss):
    """The index of the device on which a client trains."""

    def __call__(self, outputs, labels):
        sharded = "clients" in jax.sharding.get_abstract_mesh().manual_axes
        return 0 * outputs.sum((0, 2)) + (jax.lax.axis_index("clients") if sharded else -1)
