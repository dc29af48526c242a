"""The spike function, and the smooth derivatives that stand in for its own."""

import functools
from typing import Protocol

import jax
import jax.numpy as jnp

from jswarm.core.component import component
from jswarm.core.fields import field


class Surrogate(Protocol):
    """The slope that stands in for a spike's, which is zero almost everywhere.

    Write `derivative`. See Neftci, Mostafa and Zenke (2019, arXiv:1901.09948).
    """

    def derivative(self, x: jax.Array) -> jax.Array:
        """The slope used for a spike at `x`, the voltage less the threshold."""


@component
class Arctan(Surrogate):
    """(slope / 2) / (1 + (pi slope x / 2)^2): Eq. 15 of Shang et al.

    It is SpikingJelly's `ATan`, after Fang et al. (2021, arXiv:2007.05785).
    """

    slope: float = field(3.0, "Sharpness, eta in the paper", above=0)

    def derivative(self, x: jax.Array) -> jax.Array:
        return self.slope / 2 / (1 + jnp.square(jnp.pi / 2 * self.slope * x))


@component
class FastSigmoid(Surrogate):
    """1 / (1 + slope |x|)^2, as Pereira et al. use.

    It is SuperSpike's (Zenke and Ganguli 2018, arXiv:1705.11146), and snnTorch's `fast_sigmoid`.
    """

    slope: float = field(25.0, "Sharpness", above=0)

    def derivative(self, x: jax.Array) -> jax.Array:
        return 1 / jnp.square(1 + self.slope * jnp.abs(x))


@component
class Triangle(Surrogate):
    """height max(0, 1 - |x| / width), as Venkatesha et al. use.

    It is the dampened pseudo-derivative of Bellec et al. (2018, arXiv:1803.09574).
    """

    height: float = field(0.3, "The slope at the threshold", above=0)
    width: float = field(1.0, "How far from the threshold the slope ends", above=0)

    def derivative(self, x: jax.Array) -> jax.Array:
        return self.height * jnp.maximum(1 - jnp.abs(x) / self.width, 0)


SURROGATES = {"arctan": Arctan, "fast_sigmoid": FastSigmoid, "triangle": Triangle}


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def spike(x: jax.Array, surrogate: Surrogate, strict: bool = False) -> jax.Array:
    """1 where x >= 0 (x > 0 if `strict`) and 0 elsewhere, with the surrogate's derivative.

    >>> float(jax.grad(spike)(0.0, Arctan(slope=3)))
    1.5
    """
    return jnp.asarray(x > 0 if strict else x >= 0, jnp.result_type(x))


def _forward(
    x: jax.Array, surrogate: Surrogate, strict: bool
) -> tuple[jax.Array, tuple[jax.Array, Surrogate]]:
    return spike(x, surrogate, strict), (x, surrogate)


def _backward(
    strict: bool, saved: tuple[jax.Array, Surrogate], cotangent: jax.Array
) -> tuple[jax.Array, None]:
    x, surrogate = saved
    return jnp.asarray(cotangent * surrogate.derivative(x), cotangent.dtype), None


spike.defvjp(_forward, _backward)
