"""Analogue aggregation: updates are sent at once, and the channel adds them up."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jswarm.core import trees
from jswarm.core.component import component
from jswarm.core.fields import field
from jswarm.core.streams import stream
from jswarm.core.trees import PyTree
from jswarm.swarm.radio.bandwidth import SharedEqually
from jswarm.swarm.radio.links import Paths

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(32)


def exponential_integral(x: jax.Array | float) -> jax.Array:
    """E1(x) for x > 0, as the integral of exp(-x e^u) over u > 0.

    >>> round(float(exponential_integral(0.2)), 4)
    1.2227
    """
    end = jnp.log1p(20 / x)
    return end / 2 * (_WEIGHTS * jnp.exp(-x * jnp.exp(end * (_NODES + 1) / 2))).sum()


@component
class OverTheAir(SharedEqually):
    """Over-the-air aggregation, with truncated channel inversion.

    After Zhu, Wang and Huang (2020, arXiv:1812.11494). All clients send at once on the whole band,
    one symbol for each parameter, so q parameters take q / total_hz seconds however many send.
    Each subchannel has Rayleigh fading h. A client uses it only if |h|^2 >= `threshold`, and then
    inverts it, so that all arrive as strong as the weakest can: at an SNR of
    P G / (E1(threshold) noise total_hz), for that client's mean gain G. All else is sent in bits,
    as under `shared_equally`.
    """

    threshold: float = field(0.2, "Least fading gain on which a client sends", low=1e-6, high=10)
    subchannels: int = field(64, "Parts of the band that fade apart", low=1, high=2**16)
    min_snr_db: float = field(
        -10.0, "A client that can't reach this SNR stays silent, as an outage", low=-200, high=200
    )

    def snr_db(self, paths: Paths, bandwidth_hz: jax.Array) -> jax.Array:
        """The most at which each client's symbols can arrive, `[E]`."""
        spread_db = 10 * jnp.log10(bandwidth_hz * exponential_integral(self.threshold))
        return paths.power_dbm - paths.loss_db - paths.noise_dbm_per_hz - spread_db

    def error(self, key: jax.Array, changes: PyTree, shares: jax.Array, snr: jax.Array) -> PyTree:
        """What the receiver makes of the sum of shares_k changes_k, less the true sum.

        A common scale gives the largest term a mean square of 1. The receiver keeps the real part,
        and divides by exp(-threshold), the expected share that is sent. So the error has mean 0.

        Args:
            key: For the fades and the noise.
            changes: With a row for each client.
            shares: `[C]` zero for a row that is not sent, which may hold NaN.
            snr: `[]` linear.
        """
        leaves, structure = jax.tree.flatten(changes)
        rows = [leaf.reshape(len(shares), -1) for leaf in leaves]
        mean_square = sum(jnp.square(x).sum(1) for x in rows) / sum(x.shape[1] for x in rows)
        scale = jnp.where(shares > 0, shares * jnp.sqrt(mean_square), 0).max()
        gains = jax.random.exponential(stream(key, "fades"), (len(shares), self.subchannels))
        sent_share = jnp.exp(-self.threshold)
        excess = (gains >= self.threshold) / sent_share - 1

        def over_parameters(first: int, count: int) -> Callable[[jax.Array], jax.Array]:
            """A client's excess for each of those parameters, which take subchannels in turn."""
            return lambda client: jnp.resize(jnp.roll(excess[client], -first), (count,))

        errors, first = [], 0
        for leaf, values in zip(leaves, rows, strict=True):
            truncation = trees.weighted_sum(values, shares, over_parameters(first, values.shape[1]))
            errors.append(truncation.reshape(leaf.shape[1:]))
            first += values.shape[1]
        error = jax.tree.unflatten(structure, errors)
        noise = optax.tree.random_like(stream(key, "noise"), error)
        return optax.tree.add_scale(error, scale / sent_share * jax.lax.rsqrt(2 * snr), noise)
