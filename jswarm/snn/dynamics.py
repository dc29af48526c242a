"""Runs a neuron over time: plainly, and by a faster route built from the same step."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_derivatives import SymbolicZero

from jswarm.core.errors import InputError
from jswarm.core.trees import PyTree
from jswarm.snn.neurons import Neuron

# Past this many steps, unrolling costs more in compiling than it saves in running.
_MAX_UNROLLED = 12
_IN_RANGE: dict[str, Any] = {"allow_negative_indices": False}


def simulate(
    neuron: Neuron, currents: jax.Array, steps: int | None = None
) -> tuple[jax.Array, PyTree]:
    """The spikes and the states after each step, of neurons that start at rest.

    Args:
        neuron: The model.
        currents: `[T, ...]`; or `[1, ...]`, for a current that is held for `steps`.
        steps: How long a held current lasts. For a varying one, it may only be T.

    >>> from jswarm.snn import Lif
    >>> simulate(Lif(), jnp.array([1.1]), steps=6)[0].tolist()
    [0.0, 0.0, 0.0, 1.0, 0.0, 0.0]
    """

    def advance(state: PyTree, current: jax.Array | None) -> tuple[PyTree, PyTree]:
        state, spikes = neuron.step(state, currents[0] if current is None else current)
        return state, (spikes, state)

    varying = currents if len(currents) > 1 else None
    return lax.scan(advance, _at_rest(neuron, currents[0]), varying, _length(currents, steps))[1]


def fire(
    neuron: Neuron, currents: jax.Array, steps: int | None = None, pool: bool = False
) -> jax.Array:
    """The spikes that `simulate` gives, with the same gradients, but faster.

    With `pool`, currents are `[T, H, W, B, C]` and the spikes are averaged over 2x2 windows, so
    that they are never stored at full size. An odd last row or column is dropped.
    """
    steps = _length(currents, steps)
    if pool:
        image = currents.shape[1:3]
        neuron = jax.tree.map(lambda x: _windows(x, image) if jnp.ndim(x) > 2 else x, neuron)
        currents = _windows(currents, image)
    if not neuron.spiking:
        spikes, _ = simulate(neuron, currents, steps)
    elif steps <= _MAX_UNROLLED:
        return _fire_unrolled(neuron, currents, steps, pool)
    elif pool:
        return _fire_and_pool(neuron, currents, steps)
    else:
        spikes = _fire_scanned(neuron, jnp.broadcast_to(currents, (steps, *currents.shape[1:])))
    return _average_windows(spikes) if pool else spikes


def average_pool(x: jax.Array) -> jax.Array:
    """The means of the 2x2 windows of `[T, H, W, B, C]`. An odd last row or column is dropped."""
    return _average_windows(_windows(x, x.shape[1:3]))


def _windows(x: jax.Array, image: tuple[int, ...]) -> jax.Array:
    """`[..., H, W, B, C]` as `[..., H / 2, 2, W / 2, 2, B, C]`."""
    (h, w), outer, inner = image, x.shape[:-4], x.shape[-2:]
    x = jnp.broadcast_to(x, (*outer, h, w, *inner))[..., : h // 2 * 2, : w // 2 * 2, :, :]
    return x.reshape(*outer, h // 2, 2, w // 2, 2, *inner)


def _at_rest(neuron: Neuron, current: jax.Array) -> PyTree:
    return neuron.init(jnp.zeros_like(current))


def _length(currents: jax.Array, steps: int | None) -> int:
    if len(currents) > 1 and steps not in (None, len(currents)):
        raise InputError(
            f"steps is {steps}, but currents of shape {currents.shape} have {len(currents)}, since "
            "time comes first. To hold a current for that long, pass currents[None]."
        )
    return len(currents) if steps is None else steps


@jax.custom_vjp
def _average_windows(x: jax.Array) -> jax.Array:
    # On the CPU, four slices fuse with the neuron where a reduction would not...
    return jnp.asarray(sum(x[..., i, :, j, :, :] for i in (0, 1) for j in (0, 1))) / 4


def _spread_windows(_: None, cotangent: jax.Array) -> tuple[jax.Array]:
    # ...but their own transposes would be four padded copies.
    *outer, w, b, c = cotangent.shape
    return (jnp.broadcast_to(cotangent[..., None, :, None, :, :] / 4, (*outer, 2, w, 2, b, c)),)


_average_windows.defvjp(lambda x: (_average_windows(x), None), _spread_windows)


@functools.partial(jax.jit, static_argnames="pool")  # Traced once for all steps.
def _step(
    neuron: Neuron, state: PyTree, current: jax.Array, pool: bool
) -> tuple[PyTree, jax.Array]:
    state, spikes = neuron.step(state, current)
    return state, _average_windows(spikes) if pool else spikes


def _unroll(
    neuron: Neuron, currents: list[jax.Array], steps: int, pool: bool, keep_states: bool = True
) -> list[jax.Array]:
    state, outputs = _at_rest(neuron, currents[0]), []
    for t in range(steps):
        state, output = _step(neuron, state, currents[t % len(currents)], pool)
        if keep_states and len(currents) > 1:  # Else each step would read all earlier currents.
            state = lax.optimization_barrier(state)
        outputs.append(output)
    return outputs


def _stack(steps: list[jax.Array]) -> jax.Array:
    # Without the barriers, XLA repeats the neuron's arithmetic inside each consumer.
    return lax.optimization_barrier(jnp.stack(lax.optimization_barrier(steps)))


@functools.partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def _fire_unrolled(neuron: Neuron, currents: jax.Array, steps: int, pool: bool) -> jax.Array:
    return _stack(_unroll(neuron, list(currents), steps, pool))


def _forward(neuron: PyTree, currents: Any, steps: int, pool: bool) -> tuple[jax.Array, PyTree]:
    learns = any(leaf.perturbed for leaf in jax.tree.leaves(neuron))
    neuron, currents = jax.tree.map(lambda leaf: leaf.value, (neuron, currents))
    saved = neuron, currents, neuron if learns else None
    return _fire_unrolled(neuron, currents, steps, pool), saved


def _backward(
    steps: int, pool: bool, saved: PyTree, cotangent: Any
) -> tuple[Neuron | None, jax.Array | None]:
    if isinstance(cotangent, SymbolicZero):
        return None, None
    # Recomputing a held current's voltages is cheaper than reading them back from memory.
    neuron, currents, learning = saved
    _, pull = jax.vjp(lambda x: _unroll(neuron, x, steps, pool), list(currents))
    d_currents = _stack(*pull(list(lax.optimization_barrier(cotangent))))
    if learning is None:
        return None, d_currents

    # A pass of its own, with a copy of each setting for each neuron, fuses into one loop.
    learning, currents, cotangent = lax.optimization_barrier((learning, currents, cotangent))
    copies, gather = jax.vjp(functools.partial(_for_each, currents.shape[1:]), learning)
    _, pull = jax.vjp(lambda x: _unroll(x, list(currents), steps, pool, keep_states=False), copies)
    each = jax.tree.map(lax.optimization_barrier, *pull(list(cotangent)))
    return gather(each)[0], d_currents


def _for_each(shape: tuple[int, ...], neuron: Neuron) -> Neuron:
    return jax.tree.map(lambda x: jnp.broadcast_to(x, shape), neuron)


_fire_unrolled.defvjp(_forward, _backward, symbolic_zeros=True)


def _fire_and_pool(neuron: Neuron, currents: jax.Array, steps: int) -> jax.Array:
    """A loop that keeps only the states at full size, and a held current only once."""

    @functools.partial(jax.checkpoint, prevent_cse=False)
    def advance(state: PyTree, current: jax.Array | None) -> tuple[PyTree, jax.Array]:
        return _step(neuron, state, currents[0] if current is None else current, pool=True)

    varying = currents if len(currents) > 1 else None
    return lax.scan(advance, _at_rest(neuron, currents[0]), varying, steps)[1]


@jax.custom_vjp
def _fire_scanned(neuron: Neuron, currents: jax.Array) -> jax.Array:
    return simulate(neuron, currents)[0]


def _scan_forward(neuron: Neuron, currents: jax.Array) -> tuple[jax.Array, PyTree]:
    # The loop stores only the state before each step; the spikes follow for all steps at once.
    def advance(state: PyTree, current: jax.Array) -> tuple[PyTree, PyTree]:
        return neuron.step(state, current)[0], state

    _, states = lax.scan(advance, _at_rest(neuron, currents[0]), currents)
    return jax.vmap(neuron.step)(states, currents)[1], (neuron, states, currents)


def _scan_backward(saved: PyTree, cotangent: jax.Array) -> tuple[Neuron, jax.Array]:
    neuron, states, currents = saved

    # Each step's gradient overwrites its cotangent, which is in the cache, and needs no clearing.
    def retreat(done: jax.Array, carry: PyTree) -> PyTree:
        (total, d_state, gradients), t = carry, len(currents) - 1 - done
        row = functools.partial(lax.dynamic_index_in_dim, index=t, keepdims=False, **_IN_RANGE)
        state, current, d_spikes = jax.tree.map(row, (states, currents, gradients))
        _, pull = jax.vjp(type(neuron).step, neuron, state, current)
        d_neuron, d_state, d_current = pull((d_state, d_spikes.astype(cotangent.dtype)))
        gradients = lax.dynamic_update_index_in_dim(gradients, d_current, t, 0, **_IN_RANGE)
        return jax.tree.map(jnp.add, total, d_neuron), d_state, gradients

    rest, pull_init = jax.vjp(lambda neuron: _at_rest(neuron, currents[0]), neuron)
    start = *jax.tree.map(jnp.zeros_like, (neuron, rest)), cotangent.astype(currents.dtype)
    d_neuron, d_rest, d_currents = lax.fori_loop(0, len(currents), retreat, start)
    return jax.tree.map(jnp.add, d_neuron, *pull_init(d_rest)), d_currents


_fire_scanned.defvjp(_scan_forward, _scan_backward)
