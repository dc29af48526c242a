"""Neuron models. Each is one elementwise time step; `dynamics` runs it over time."""

from typing import ClassVar, NamedTuple, Protocol

import jax
import jax.numpy as jnp

from jswarm.core.component import component, replace
from jswarm.core.errors import InputError
from jswarm.core.fields import field
from jswarm.core.trees import PyTree
from jswarm.snn.surrogates import SURROGATES, Arctan, FastSigmoid, Surrogate, spike


class Parameter(Protocol):
    """What a layer has learnt for a name."""

    def __call__(self, name: str, first: jax.Array | float, last: float | None = None) -> jax.Array:
        """One value that starts at `first`; or one a channel, drawn uniformly up to `last`."""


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
class Subtractive(Leaky):
    """`leaky`, but the threshold is taken off before the leak, as Venkatesha et al. do.

    u' = decay (u - threshold s) + I, where s is the last step's spike, and a spike if
    u' > threshold. The reset passes no gradient. arXiv:2106.06579.
    """

    def step(self, state: jax.Array, current: jax.Array) -> tuple[jax.Array, jax.Array]:
        voltage = self.decay * (state - self.threshold * (state > self.threshold)) + current
        return voltage, spike(voltage - self.threshold, self.surrogate, True)


class _Adaptation(NamedTuple):
    """What each neuron of `adlif` learns: a, b, p and q."""

    voltage_decay: jax.Array
    current_decay: jax.Array
    from_voltage: jax.Array
    from_spikes: jax.Array


@component
class AdLif(Neuron):
    """Adaptive leaky integrate-and-fire, whose four settings each neuron learns (SE-adLIF).

    After Baronig et al. (2024, arXiv:2408.07517): u = a u + (1 - a)(I - w); it fires and resets to
    0 if u >= threshold; then w = b w + (1 - b) coupling (p u + q s). Here a = exp(-1 / tau), and b
    likewise. Each neuron's two time constants, its p from 0 to 1 and its q from 0 to 2 start at
    random, and a sigmoid keeps them in range. Outside a layer they are in the middle of it.
    """

    threshold: float = field(1.0, "Voltage at which it fires", above=0)
    min_tau: float = field(5.0, "The voltage's time constant, in steps, is from here", above=0)
    max_tau: float = field(25.0, "... to here", above=0)
    min_adaptation_tau: float = field(60.0, "That of the adaptation is from here", above=0)
    max_adaptation_tau: float = field(300.0, "... to here", above=0)
    coupling: float = field(120.0, "Scales the adaptation", low=0)
    surrogate: Surrogate = field(Arctan(), "The spike's derivative", choices=SURROGATES)
    learnt: _Adaptation | None = field(None, "Set by its layer", derived=True)

    def validate(self) -> None:
        for name in ("tau", "adaptation_tau"):
            if getattr(self, f"min_{name}") > (most := getattr(self, f"max_{name}")):
                raise InputError(f"min_{name} must be at most max_{name}, {most}.")

    def in_layer(self, parameter: Parameter) -> AdLif:
        names = "tau", "adaptation_tau", "from_voltage", "from_spikes"
        shares = (jax.nn.sigmoid(parameter(name, -2.0, 2.0)) for name in names)
        return replace(self, {"learnt": self._within_ranges(*shares)})

    def init(self, current: jax.Array) -> PyTree:
        return jnp.zeros_like(current), jnp.zeros_like(current)

    def step(self, state: PyTree, current: jax.Array) -> tuple[PyTree, jax.Array]:
        a, b, p, q = self.learnt or self._within_ranges(*jnp.full(4, 0.5))
        voltage, adaptation = state
        voltage = a * voltage + (1 - a) * (current - adaptation)
        spikes = spike(voltage - self.threshold, self.surrogate, False)
        voltage = jnp.where(voltage >= self.threshold, 0, voltage)
        drive = self.coupling * (p * voltage + q * spikes)
        return (voltage, b * adaptation + (1 - b) * drive), spikes

    def _within_ranges(self, *shares: jax.Array) -> _Adaptation:
        fast, slow, p, q = shares
        tau = self.min_tau + fast * (self.max_tau - self.min_tau)
        low, high = self.min_adaptation_tau, self.max_adaptation_tau
        return _Adaptation(jnp.exp(-1 / tau), jnp.exp(-1 / (low + slow * (high - low))), p, 2 * q)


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


NEURONS = {
    "lif": Lif,
    "plif": Plif,
    "leaky": Leaky,
    "subtractive": Subtractive,
    "adlif": AdLif,
    "refractory": Refractory,
    "relu": Relu,
}
