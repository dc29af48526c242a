"""What a client puts on the air in place of its whole update."""

from typing import NamedTuple, Protocol

import jax

from jswarm.core.component import component
from jswarm.core.metrics import Stateful
from jswarm.core.trees import PyTree, count_bytes


class Compressed(NamedTuple):
    change: PyTree  # as the leader decodes it
    bits: jax.Array | float  # which set the upload's time and energy
    memory: PyTree = None  # kept if the update is aggregated


class Compression(Stateful, Protocol):
    """Its state is every UAV's memory, with a row for each."""

    def init(self, params: PyTree) -> PyTree:
        """One UAV's memory before its first round, such as an error to feed back."""
        return None

    def compress(self, key: jax.Array, memory: PyTree, change: PyTree) -> Compressed:
        """Encodes what one client's training did to the parameters. Statistics are sent whole."""


@component
class Uncompressed(Compression):
    """Every parameter in full."""

    def compress(self, key: jax.Array, memory: None, change: PyTree) -> Compressed:
        return Compressed(change, 8.0 * count_bytes(change))


COMPRESSIONS = {"none": Uncompressed}
