"""The time and power that computing takes."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jswarm.core.component import component, replace
from jswarm.core.fields import PerUav, field


class Example(NamedTuple):
    """What it takes to train on one example.

    Attributes:
        operations: From a firing rate to MACs and ACs.
    """

    bits: float
    operations: Callable[[float], tuple[PerUav, PerUav]]


@component
class Processor:
    """A CPU whose work is proportional to the bits that it reads: Eq. 2-4 of Shang et al.

    It takes bits cycles_per_bit / f seconds, at capacitance_f f^3 watts. For a model of your own,
    subclass it and write `training_s`.
    """

    frequency_hz: PerUav = field(2e9, "Clock rate", low=1, high=10**13)
    spread: float | None = field(
        None, "Each UAV's clock rate is drawn uniformly within this share of it", low=0, high=0.999
    )
    cycles_per_bit: PerUav = field(20.0, "Work for each bit of data or model", low=0, high=10**9)
    capacitance_f: PerUav = field(1e-28, "Effective switched capacitance", low=0, high=1e-18)

    def drawn(self, key: jax.Array, uavs: int) -> Processor:
        """The processors of one swarm, each with its own clock rate."""
        if self.spread is None:
            return self
        factor = 1 + self.spread * jax.random.uniform(key, (uavs,), minval=-1)
        return replace(self, {"frequency_hz": self.frequency_hz * factor, "spread": None})

    def training_s(self, examples: jax.Array, example: Example) -> jax.Array:
        """How long each UAV takes over its `examples[K]`."""
        return self.time_s(examples * example.bits)

    def time_s(self, bits: PerUav) -> jax.Array:
        """bits C / f."""
        return jnp.asarray(bits * (self.cycles_per_bit / self.frequency_hz))

    def power_w(self) -> jax.Array:
        """phi f^3, multiplied in an order that stays within float32."""
        f = self.frequency_hz
        return jnp.asarray(self.capacitance_f * f * f * f)

    def energy_j(self, bits: PerUav) -> jax.Array:
        """phi f^2 bits C."""
        return self.power_w() * self.time_s(bits)


@component
class PerOperation(Processor):
    """Training costs its network's operations, forward and back. Aggregating still goes by bits.

    It takes examples (MACs cycles_per_mac + ACs cycles_per_ac) / f seconds. Spikes are counted at
    `firing_rate`, since measured ones could leak through the clock.
    """

    cycles_per_mac: PerUav = field(1 / 16, "Work for a multiply-accumulate", low=0, high=10**6)
    cycles_per_ac: PerUav = field(1 / 512, "Work for an accumulate", low=0, high=10**6)
    firing_rate: float = field(0.1, "The rate at which spikes are expected", low=0, high=1)

    def training_s(self, examples: jax.Array, example: Example) -> jax.Array:
        macs, acs = example.operations(self.firing_rate)
        cycles = macs * self.cycles_per_mac + acs * self.cycles_per_ac
        return examples * (cycles / self.frequency_hz)


PROCESSORS = {"per_bit": Processor, "per_operation": PerOperation}
