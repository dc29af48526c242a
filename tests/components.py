"""Components as a user would write them, which workers import by name."""

import json
import os
import time
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

import jswarm
from jswarm import federated, snn, swarm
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


@jswarm.component
class Drift(federated.LocalRule):
    """FedProx, which also remembers how far each UAV has moved in all."""

    mu: float = 1.0

    def init(self, params):
        return jnp.zeros(())

    def adjust(self, gradient, params, local):
        return jax.tree.map(lambda g, w, w0: g + self.mu * (w - w0), gradient, params, local.start)

    def remember(self, params, gradient, local):
        return local.memory + optax.tree.norm(optax.tree.sub(params, local.start))

    def metrics(self, state):
        return {"drift": state, "most_drift": state.max()}


@jswarm.component
class Signs(federated.Compression):
    """One bit for each parameter, with the error fed back."""

    def init(self, params):
        return jax.tree.map(jnp.zeros_like, params)

    def compress(self, key, memory, change):
        wanted = optax.tree.add(change, memory)
        sent = jax.tree.map(lambda x: jnp.sign(x) * jnp.abs(x).mean(), wanted)
        bits = sum(x.size + 32 for x in jax.tree.leaves(change))
        return federated.Compressed(sent, bits, optax.tree.sub(wanted, sent))


@jswarm.component
class Rota(swarm.Election):
    """Each UAV present leads in turn. Its state holds a key, as a user's may."""

    def init(self, uavs):
        return jnp.zeros(uavs, int), jax.random.key(0)

    def elect(self, key, state, ballot):
        leader = jnp.where(ballot.present, state[0], 2**30).argmin()
        return leader, (state[0].at[leader].add(1), key)

    def metrics(self, state):
        return {"terms": state[0]}


@jswarm.component
class TopTwo(snn.RateMse):
    """Also scores the second guess."""

    def metrics(self, outputs, labels):
        return {"top_two": (jax.lax.top_k(outputs.sum(0), 2)[1] == labels[:, None]).any(1)}


@jswarm.component
class Adaptive(snn.Neuron):
    """A threshold that rises with each spike."""

    rise: float = 0.1

    def init(self, current):
        return jnp.zeros_like(current), jnp.full_like(current, 0.2)

    def step(self, state, current):
        voltage, threshold = 0.5 * state[0] + current, state[1]
        spikes = snn.spike(voltage - threshold, snn.Arctan())
        return (voltage * (1 - spikes), threshold + self.rise * spikes), spikes


@jswarm.component
class Loopy(snn.Network):
    """A recurrent layer, a residual block, and one of Flax's own layers."""

    def forward(self, x, classes, mask, train):
        x = snn.Recurrent(Adaptive(), 3, name="loop")(snn.Dense(9)(snn.flatten(x)))
        x += snn.Neurons(Adaptive(), 3, name="block")(snn.Dense(9, takes_spikes=True)(x))
        snn.Metric(name="doubles")((x == 2).mean((0, 2)))
        return nn.Dense(classes)(x)


def note_round(folder, row):
    with (folder.parent / "seen.jsonl").open("a") as file:
        print(json.dumps({"run": folder.name} | row), file=file)
