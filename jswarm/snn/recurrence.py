"""Neurons that take their own last spikes, with a backward pass that keeps its loop small."""

import functools

import jax
import jax.numpy as jnp
from jax import lax

from jswarm.core.trees import PyTree
from jswarm.snn.neurons import Neuron
from jswarm.snn.products import dense_product, spike_product


@jax.custom_vjp
def fire_recurrently(neuron: Neuron, currents: jax.Array, kernel: jax.Array) -> jax.Array:
    """The spikes of neurons whose current at step t is `currents[t]` + s_(t-1) `kernel`.

    Autodiff would add to the kernel's gradient at every step. That gradient is s_(t-1)^T times the
    currents' gradient, so here it is one product after the loop, which skips silent neurons.
    """
    return _run(neuron, currents, kernel)


def _run(neuron: Neuron, currents: jax.Array, kernel: jax.Array) -> jax.Array:
    @functools.partial(
        jax.checkpoint, prevent_cse=False
    )  # Only the state and the current are kept.
    def step(neuron: Neuron, state: PyTree, current: jax.Array) -> PyTree:
        return neuron.step(state, current)

    def advance(carry: PyTree, current: jax.Array) -> tuple[PyTree, jax.Array]:
        state, spikes = step(neuron, carry[0], current + dense_product(carry[1], kernel))
        return (state, spikes), spikes

    silent = jnp.zeros_like(currents[0])
    return lax.scan(advance, (neuron.init(silent), silent), currents)[1]


def _forward(neuron: Neuron, currents: jax.Array, kernel: jax.Array) -> tuple[jax.Array, PyTree]:
    spikes, pull = jax.vjp(lambda neuron, x: _run(neuron, x, kernel), neuron, currents)
    return spikes, (pull, spikes, kernel)


def _backward(saved: PyTree, cotangent: jax.Array) -> tuple[Neuron, jax.Array, jax.Array]:
    pull, spikes, kernel = saved
    d_neuron, d_currents = pull(cotangent)
    _, to_kernel = jax.vjp(lambda weights: spike_product(spikes[:-1], weights), kernel)
    return d_neuron, d_currents, *to_kernel(d_currents[1:])


fire_recurrently.defvjp(_forward, _backward)
