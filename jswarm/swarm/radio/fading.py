"""Fast fading: the gains that a link passes through during one transfer."""

from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import i0e

from jswarm.core.component import component
from jswarm.core.fields import field

# Gauss-Legendre nodes over four deviations each way give the ergodic rate to 1e-4.
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(20)
_DEVIATIONS = 4


class Fades(NamedTuple):
    """The gains that one link passes through during a transfer.

    Attributes:
        gain_db: `[n]`.
        share: `[n]` of the transfer's time, which add up to 1.
    """

    gain_db: jax.Array
    share: jax.Array


class Fading(Protocol):
    """How a link's gain varies within a round.

    Write `fades`. A link's rate is the mean of Shannon's over them, by their shares.
    """

    def fades(self, key: jax.Array) -> Fades:
        """Those of one link. A pair of nodes has one key a round, in both directions."""


@component
class NoFading(Fading):
    """A steady signal.

    The gain is 0 dB throughout.
    """

    def fades(self, key: jax.Array) -> Fades:
        return Fades(jnp.zeros(1), jnp.ones(1))


@component
class Rician(Fading):
    """A direct path beside scattered ones, with a mean power of 1.

    The gain is |sqrt(K) + z|^2 / (K + 1), for a standard complex normal z and K = 10^(k_db / 10).
    """

    k_db: float = field(10.0, "Direct over scattered power; -40 is Rayleigh", low=-60, high=60)
    rate: str = field(
        "ergodic",
        "The mean over many fades, as in a transfer of seconds; or one fade for the whole round",
        options=("ergodic", "block"),
    )

    def fades(self, key: jax.Array) -> Fades:
        # Amplitudes are in units of the scattered paths' root mean square.
        k = jnp.power(10.0, self.k_db / 10)
        direct = jnp.sqrt(k)
        if self.rate == "block":
            x, y = jax.random.normal(key, (2, 1)) * 0.5**0.5
            amplitude, density = jnp.maximum(jnp.hypot(direct + x, y), 1e-15), jnp.ones(1)
        else:
            low, high = jnp.maximum(direct - _DEVIATIONS, 0), direct + _DEVIATIONS
            amplitude = low + (high - low) * (_NODES + 1) / 2
            density = jnp.exp(-jnp.square(amplitude - direct)) * i0e(2 * amplitude * direct)
            density *= amplitude * _WEIGHTS
        return Fades(10 * jnp.log10(jnp.square(amplitude) / (k + 1)), density / density.sum())


FADINGS = {"none": NoFading, "rician": Rician}
