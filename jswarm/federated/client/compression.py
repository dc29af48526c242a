"""What a client puts on the air in place of its whole update."""

import abc
import math
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree

from jswarm.core.component import component
from jswarm.core.errors import InputError
from jswarm.core.fields import field
from jswarm.core.metrics import Stateful
from jswarm.core.top_k import kth_smallest
from jswarm.core.trees import PyTree, count_bytes

_FLOAT_BITS = 32


class Compressed(NamedTuple):
    """An update as it goes on the air.

    Attributes:
        change: As the leader decodes it.
        bits: Which set the upload's time and energy.
        memory: Kept if the update is aggregated.
    """

    change: PyTree
    bits: jax.Array | float
    memory: PyTree = None


class Compression(Stateful, Protocol):
    """Shrinks each update before it is sent.

    Write `compress`. It returns the change as the leader will decode it, and its size in bits.
    `init` gives one UAV's memory, such as an error to feed back, and jswarm keeps a row of it for
    each UAV.
    """

    def init(self, params: PyTree) -> PyTree:
        """One UAV's memory before its first round, such as an error to feed back."""
        return None

    def compress(self, key: jax.Array, memory: PyTree, change: PyTree) -> Compressed:
        """Encodes what one client's training did to the parameters. Statistics are sent whole."""

    def usual_bits(self, key: jax.Array, change: PyTree) -> jax.Array | float:
        """The size of an upload under `training.skip`, given a random change."""
        return self.compress(key, self.init(change), change).bits


@component
class Uncompressed(Compression):
    """Every parameter in full.

    An update then takes 32 bits for each parameter.
    """

    def compress(self, key: jax.Array, memory: None, change: PyTree) -> Compressed:
        return Compressed(change, 8.0 * count_bytes(change))


@component
class _Lossy(Compression):
    error_feedback: bool = field(True, "What was left out is added to the UAV's next update")

    @abc.abstractmethod
    def encode(self, key: jax.Array, change: PyTree) -> Compressed:
        """The change as decoded, and its bits."""

    def init(self, params: PyTree) -> PyTree:
        return optax.tree.zeros_like(params) if self.error_feedback else None

    def compress(self, key: jax.Array, memory: PyTree, change: PyTree) -> Compressed:
        if not self.error_feedback:
            return self.encode(key, change)
        wanted = optax.tree.add(change, memory)
        sent = self.encode(key, wanted)
        return sent._replace(memory=optax.tree.sub(wanted, sent.change))


@component
class Quantized(_Lossy):
    """A few bits for each parameter, on even levels up to its array's largest magnitude.

    With error feedback a value goes to the nearest level, so that the error cannot grow. Without,
    it goes up or down at random, so that it is right on average. One bit is the sign, times the
    array's mean magnitude.
    """

    bits: int = field(8, "For each parameter", low=1, high=24)

    def encode(self, key: jax.Array, change: PyTree) -> Compressed:
        def quantize(key: jax.Array, x: jax.Array) -> jax.Array:
            if self.bits == 1:
                return jnp.where(x < 0, -1, 1) * jnp.abs(x).mean()
            levels = 2 ** (self.bits - 1) - 1
            step = jnp.abs(x).max() / levels
            offset = 0.5 if self.error_feedback else jax.random.uniform(key, x.shape)
            level = jnp.floor(x / jnp.where(step > 0, step, 1) + offset)
            return step * jnp.clip(level, -levels, levels)

        bits = sum(x.size * self.bits + _FLOAT_BITS for x in jax.tree.leaves(change))
        keys = optax.tree.split_key_like(key, change)
        return Compressed(jax.tree.map(quantize, keys, change), float(bits))


@component
class TopK(_Lossy):
    """Only the largest changes, with their indices or a bitmap, whichever is shorter.

    Of n parameters it keeps k = share n, for 32 k + min(k ceil(log2 n), n) bits. With error
    feedback it is the method of Stich et al. (2018, arXiv:1809.07599).
    """

    share: float = field(0.1, "Of the parameters sent, and at least one", above=0, high=1)

    def encode(self, key: jax.Array, change: PyTree) -> Compressed:
        values, unravel = ravel_pytree(change)
        size, magnitudes = len(values), jnp.abs(values)
        if size >= 2**31:
            raise InputError(f"compression top_k ranks under 2^31 parameters; got {size:,}.")
        count = self._count(size)
        least = kth_smallest(magnitudes, size - count.astype(int))
        above, tied = ~(magnitudes <= least), magnitudes == least
        kept = above | tied & (tied.cumsum() <= count - above.sum())
        return Compressed(unravel(jnp.where(kept, values, 0)), self.usual_bits(key, change))

    def usual_bits(self, key: jax.Array, change: PyTree) -> jax.Array:
        size = sum(leaf.size for leaf in jax.tree.leaves(change))
        count = self._count(size)
        return count * _FLOAT_BITS + jnp.minimum(count * math.ceil(math.log2(size)), float(size))

    def _count(self, size: int) -> jax.Array:
        return jnp.clip(jnp.round(self.share * float(size)), 1, float(size))


COMPRESSIONS = {"none": Uncompressed, "quantized": Quantized, "top_k": TopK}
