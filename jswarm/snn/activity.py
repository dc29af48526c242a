"""Firing rates, operation counts and the energy of an inference."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

COLLECTION = "activity"
"""The Flax collection into which layers report, when it is mutable."""

MAC_J = 3.2e-12
AC_J = 0.1e-12


class Firing(NamedTuple):
    """What a layer of spiking neurons reports.

    Attributes:
        rate: `[B]` spikes per neuron and step.
        neuron_rates: `[..., B, C]` the same for each neuron.
    """

    rate: jax.Array
    neuron_rates: jax.Array
    steps: int

    @property
    def neurons(self) -> int:
        return self.neuron_rates.size // self.neuron_rates.shape[-2]


class Synapses(NamedTuple):
    """What a layer of weights reports.

    Attributes:
        connections: Multiplications in one dense pass over one example.
        passes: 1 for a still input, else T.
        input_rate: `[B]`, or None if the input is not spikes.
    """

    weights: int
    connections: int
    passes: int
    input_rate: jax.Array | None


class Operations(NamedTuple):
    """The work of one inference.

    Attributes:
        macs: Multiply-accumulates.
        acs: Accumulates: one for each spike that crosses a synapse.
    """

    macs: jax.Array | float
    acs: jax.Array | float

    def energy_j(self, mac_j: float = MAC_J, ac_j: float = AC_J) -> jax.Array:
        return jnp.asarray(self.macs * mac_j + self.acs * ac_j)


class Activity(NamedTuple):
    """The reports of a network's layers by name, in the order in which they ran.

    Attributes:
        metrics: `[B]` each, from `Metric` layers.
    """

    firing: dict[str, Firing]
    synapses: dict[str, Synapses]
    metrics: dict[str, jax.Array]

    @classmethod
    def gather(cls, collection: Mapping[str, Any]) -> Activity:
        """Reads the collection that `apply(..., mutable="activity")` returns."""
        reports = dict(_walk(collection, ()))
        return cls(
            {name: item for name, item in reports.items() if isinstance(item, Firing)},
            {name: item for name, item in reports.items() if isinstance(item, Synapses)},
            {name: item for name, item in reports.items() if isinstance(item, jax.Array)},
        )

    def counts_all(self, params: Any) -> bool:
        """Whether every matrix of weights has reported its operations."""
        weights = sum(leaf.size for leaf in jax.tree.leaves(params) if leaf.ndim > 1)
        return sum(layer.weights for layer in self.synapses.values()) >= weights

    def network_rate(self) -> jax.Array:
        """The firing rate over all neurons, `[B]`."""
        spikes = sum(layer.rate * float(layer.neurons) for layer in self.firing.values())
        return jnp.asarray(spikes) / float(sum(layer.neurons for layer in self.firing.values()))

    def operations(self, firing_rate: float | None = None) -> Operations:
        """Each layer charged at the rate of its input spikes, or in full if it takes none.

        The rates are those measured, unless one `firing_rate` is given for all layers.
        """
        macs: jax.Array | float = 0.0
        acs: jax.Array | float = 0.0
        for depth, layer in enumerate(self.synapses.values()):
            dense = float(layer.connections * layer.passes)
            # Where no neuron spikes, only the data can.
            if layer.input_rate is None or (depth and not self.firing):
                macs += dense
            else:
                acs += dense * (layer.input_rate if firing_rate is None else firing_rate)
        return Operations(macs, acs)

    def training_operations(self, firing_rate: float) -> Operations:
        """One example's, forward and back, if spikes come at that rate.

        A layer's weight gradient is as sparse as its forward pass. The gradient of its input is
        dense at every step, since silent neurons have one too; the first layer needs none.
        """
        macs, acs = self.operations(firing_rate)
        back = sum(layer.connections * layer.passes for layer in list(self.synapses.values())[1:])
        return Operations(2 * macs + float(back), 2 * acs)

    @property
    def frames(self) -> int:
        """The length of the input, as the first layer takes it: 1 if it is still."""
        return next((layer.passes for layer in self.synapses.values()), 1)

    def ann_operations(self) -> Operations:
        """A dense pass through the same layers, for each frame of the input."""
        connections = sum(layer.connections for layer in self.synapses.values())
        return Operations(float(connections * self.frames), 0.0)

    def operations_by_weights(self) -> Operations:
        """The count behind Table I of Shang et al., which understates convolutions.

        Each weight counts once however often it is used, at its own layer's output rate, and
        the first layer's count again as MACs, for each frame.
        """
        layers = list(self.synapses.values())
        pairs = zip(layers, self.firing.values(), strict=False)
        acs = sum(float(layer.weights * firing.steps) * firing.rate for layer, firing in pairs)
        return Operations(float(sum(layer.weights for layer in layers[:1]) * self.frames), acs)

    def ann_operations_by_weights(self) -> Operations:
        """That table's count for the ANN: one MAC for each weight and frame."""
        weights = sum(layer.weights for layer in self.synapses.values())
        return Operations(float(weights * self.frames), 0.0)


def _walk(node: Mapping[str, Any], path: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    for name, child in node.items():
        if isinstance(child, Mapping):
            yield from _walk(child, (*path, name))
        else:  # One report for each time that the layer was called.
            for call, report in enumerate(child):
                yield "_".join((*path, str(call)) if call else path), report


def example_rates(spikes: jax.Array) -> jax.Array:
    """The mean of `[T, ..., B, C]` for each example, `[B]`."""
    return spikes.reshape(-1, *spikes.shape[-2:]).mean(0).mean(-1)


def firing_rate(spikes: jax.Array, mask: jax.Array | None = None) -> jax.Array:
    """Spikes per neuron and step in `[T, ..., B, C]`, over the examples that `mask` keeps.

    `mask` is `[B]`. The result is a scalar, from 0 to 1.
    """
    return example_rates(spikes).mean(where=mask)
