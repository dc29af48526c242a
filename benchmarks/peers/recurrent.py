"""A round of the network `recurrent`, with leaky neurons, in Spyx and in jaxpike.

In both, the dense layers run once over all steps, and only the recurrent one is in the loop.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax

from benchmarks.peers import jax_fedavg
from benchmarks.peers.work import ClientUpdates
from benchmarks.race import Contestant

DECAY, SLOPE = 0.9, 25.0

type Layer = Callable[[jax.Array, jax.Array], jax.Array]
"""From the recurrent weights and the currents `[T, B, C]` to the spikes."""


def spyx_layer(kernel: jax.Array, currents: jax.Array) -> jax.Array:
    """Spyx's neuron fires a step later, so it runs a step longer."""
    import spyx
    from flax import nnx

    activation = spyx.axn.superspike(SLOPE)
    layer = spyx.nn.RLIF(kernel.shape[:1], DECAY, activation=activation, rngs=nnx.Rngs(0))
    layer.recurrent_w[...] = kernel
    return spyx.nn.run(layer, jnp.pad(currents, [(0, 1), (0, 0), (0, 0)]))[0][1:]


def jaxpike_layer(kernel: jax.Array, currents: jax.Array) -> jax.Array:
    """jaxpike's own LIF scales its input and resets before the leak, so this one replaces it."""
    import equinox
    import jaxpike

    class Leaky(jaxpike.LIF):
        def __call__(self, state: Any, x: jax.Array) -> tuple[Any, jax.Array]:
            voltage = DECAY * state.v + x - (state.v > 1)
            return jaxpike.LIFState(voltage), self.surrogate(voltage - 1)

    dense = jaxpike.Dense(*kernel.shape, key=jax.random.key(0), use_bias=False)
    with jax.ensure_compile_time_eval():
        neurons = Leaky()
    nodes = {"neurons": neurons, "loop": equinox.tree_at(lambda x: x.weight, dense, kernel.T)}
    edges = [("input", "neurons"), ("neurons", "loop"), ("loop", "neurons")]
    return jaxpike.unroll(jaxpike.Graph(nodes, edges, "neurons"), currents)[0]


def contestant(work: ClientUpdates, layer: Layer) -> Contestant:
    depth = len(work.settings["network.hidden"])

    def weights(which: str) -> dict[str, jax.Array]:
        own = {k: x for k, x in work.weights.items() if k.startswith(which)}
        return {k.removeprefix(f"{which}.params."): jnp.asarray(x) for k, x in own.items()}

    def logits(params: dict[str, jax.Array], inputs: jax.Array) -> jax.Array:
        x = inputs.swapaxes(0, 1)
        for i in range(1, depth + 1):
            x = x @ params[f"dense{i}.kernel"] + params[f"dense{i}.bias"]
            x = layer(params[f"layer{i}.kernel"], x)
        return x.mean(0) @ params[f"dense{depth + 1}.kernel"] + params[f"dense{depth + 1}.bias"]

    def loss(params: dict[str, jax.Array], inputs: jax.Array, labels: jax.Array) -> jax.Array:
        return optax.softmax_cross_entropy_with_integer_labels(
            logits(params, inputs), labels
        ).mean()

    return jax_fedavg.contestant(work, weights, logits, loss)


in_spyx = functools.partial(contestant, layer=spyx_layer)
in_jaxpike = functools.partial(contestant, layer=jaxpike_layer)
