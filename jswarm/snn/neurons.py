"""Neuron models. Each is one elementwise time step; `dynamics` runs it over time."""

from collections.abc import Callable
from typing import ClassVar, Protocol

import jax
import jax.numpy as jnp

from jswarm.core.component import component, replace
from jswarm.core.fields import field
from jswarm.core.trees import PyTree
from jswarm.snn.surrogates import SURROGATES, Arctan, FastSigmoid, Surrogate, spike

Parameter = Callable[[str, jax.Array], jax.Array]
"""From a name and a first value to what a layer has learnt for it."""


class Neuron(Protocol):
    """A model of a neuron, as one elementwise time step.

    Write `step`, and make its spikes with `spike`, so that they have a gradient. `simulate` and
    `fire` run it over time.
    """

    spiking: ClassVar[bool] = True
    """False for a conventional unit, which passes over a still input once."""

    def in_layer(self, parameter: Parameter) -> Neuron:
        """The neuron that one layer runs, which may have settings that the layer learns."""
        return self

    def init(self, current: jax.Array) -> PyTree:
        """The state at rest of neurons shaped like `current`."""
        return jnp.zeros_like(current)

    def step(self, state: PyTree, current: jax.Array) -> tuple[PyTree, jax.Array]:
        """The next state, and the spikes."""


@component
class Lif(Neuron):
    """Leaky integrate-and-fire with a reset to zero: Eq. 10-11 of Shang et al.

    h = u + (1 - decay) (I - u), and a spike if h >= threshold. The state is the voltage after
    the reset, which passes no gradient. This is SpikingJelly's `LIFNode` with
    `tau = 1 / (1 - decay)` and `detach_reset=True`.
    """

    decay: float = field(0.5, "Share of the voltage kept each step", low=0, below=1)
    threshold: float = field(1.0, "Voltage at which it fires", above=0)
    surrogate: Surrogate = field(Arctan(), "The spike's derivative", choices=SURROGATES)

    def charge(self, voltage: jax.Array, current: jax.Array) -> jax.Array:
        """The voltage before any reset."""
        return voltage + (1 - self.decay) * (current - voltage)

    def step(self, state: jax.Array, current: jax.Array) -> tuple[jax.Array, jax.Array]:
        voltage = self.charge(state, current)
        spikes = spike(voltage - self.threshold, self.surrogate, False)
        return jnp.where(voltage >= self.threshold, 0, voltage), spikes


@component
class Plif(Lif):
    """`lif`, whose decay each layer learns (Fang et al. 2021).

    The parameter is w, with 1 - decay = sigmoid(w), as in SpikingJelly's `ParametricLIFNode`.
    arXiv:2007.05785.
    """

    decay: float = field(0.5, "Share of the voltage kept each step, at first", above=0, below=1)

    def in_layer(self, parameter: Parameter) -> Plif:
        w = parameter("w", jnp.log((1 - self.decay) / self.decay))
        return replace(self, {"decay": jax.nn.sigmoid(-w)})


@component
class Leaky(Neuron):
    """Leaky integrate-and-fire with a reset by subtraction, as Pereira et al. use.

    u' = decay u + I - threshold s, where s is the last step's spike, and a spike if
    u' > threshold. The reset passes no gradient. This is snnTorch's `Leaky(beta=decay)`.
    """

    decay: float = field(0.9, "Share of the voltage kept each step", low=0, high=1)
    threshold: float = field(1.0, "Voltage above which it fires", above=0)
    surrogate: Surrogate = field(FastSigmoid(), "The spike's derivative", choices=SURROGATES)

    def step(self, state: jax.Array, current: jax.Array) -> tuple[jax.Array, jax.Array]:
        voltage = self.decay * state + current - self.threshold * (state > self.threshold)
        return voltage, spike(voltage - self.threshold, self.surrogate, True)


@component
class Refractory(Lif):
    """`lif`, held at rest for some steps after each spike.

    After a spike, its input counts as zero for `refractory_steps`.
    """

    refractory_steps: float = field(2.0, "Steps for which it ignores its input", low=0, high=10**6)

    def init(self, current: jax.Array) -> PyTree:
        return jnp.zeros_like(current), jnp.zeros_like(current)

    def step(self, state: PyTree, current: jax.Array) -> tuple[PyTree, jax.Array]:
        voltage, steps_left = state
        voltage, spikes = super().step(voltage, jnp.where(steps_left > 0, 0, current))
        steps_left = jnp.where(spikes > 0, self.refractory_steps, jnp.maximum(steps_left - 1, 0))
        return (voltage, steps_left), spikes


@component
class Relu(Neuron):
    """max(I, 0), with no memory. It turns a spiking network into its ANN twin.

    The twin has the same layers, and passes over a still input once.
    """

    spiking: ClassVar[bool] = False

    def step(self, state: jax.Array, current: jax.Array) -> tuple[jax.Array, jax.Array]:
        return state, jax.nn.relu(current)


NEURONS = {"lif": Lif, "plif": Plif, "leaky": Leaky, "refractory": Refractory, "relu": Relu}
