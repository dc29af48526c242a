"""Batteries: when a UAV must leave, and when it is back.

A UAV leaves while it can still reach the dock with its reserve intact. It flies there, charges to
full, and flies back to the point that it left. All arrays are `[K]`.
"""

from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp

from jswarm.core.component import component
from jswarm.core.errors import InputError
from jswarm.core.fields import PerUav, field
from jswarm.swarm.energy.airframe import Airframe
from jswarm.swarm.mobility.base import Flight, distance_m

JOULES_PER_WH = 3600.0


class Charge(NamedTuple):
    """Each UAV's battery, and any trip to the dock that it is on. All are `[K]`.

    Attributes:
        charge_j: Infinite without a battery.
        away_s: Until it is back: 0 if it is here, and infinite if it is spent.
        trip_s: One way, on its current trip to the dock.
        docked_s: At the dock, on that trip.
    """

    charge_j: jax.Array
    away_s: jax.Array
    trip_s: jax.Array
    docked_s: jax.Array

    @property
    def available(self) -> jax.Array:
        return self.away_s == 0

    @property
    def spent(self) -> jax.Array:
        return jnp.isinf(self.away_s)


class DockEnergy(NamedTuple):
    """What the absent did during a round."""

    transit_j: jax.Array  # drawn in flying to and from the dock
    charged_j: jax.Array  # put back at the dock


class Battery(Protocol):
    """What the UAVs run on, and what they do when it is low.

    Write all four methods. A round asks for each UAV's `allowance`, stops any that uses it up, and
    then calls `settle`. All arrays are `[K]`.
    """

    def init(self, key: jax.Array, airframe: Airframe, flight: Flight) -> Charge:
        """The starting charges."""

    def level(self, charge: Charge) -> jax.Array:
        """The charge as a share of the capacity."""

    def allowance(
        self, charge: Charge, airframe: Airframe, flight: Flight
    ) -> tuple[jax.Array, jax.Array]:
        """The joules each UAV may use before it must leave, and the watts that it must set aside
        while it flies, since it may be flying away from the dock."""

    def settle(
        self,
        charge: Charge,
        airframe: Airframe,
        flight: Flight,
        drawn_j: jax.Array,
        left: jax.Array,
        absent_s: jax.Array,
    ) -> tuple[Charge, DockEnergy]:
        """Ends a round: takes `drawn_j`, sends off those who `left` during it from where they now
        are, and advances each trip by the time that its UAV was absent."""


@component
class Unlimited(Battery):
    """Batteries that outlast the run.

    Energy is still counted, but no UAV ever leaves.
    """

    def init(self, key: jax.Array, airframe: Airframe, flight: Flight) -> Charge:
        zeros = jnp.zeros_like(flight.speed_mps)
        return Charge(zeros + jnp.inf, zeros, zeros, zeros)

    def level(self, charge: Charge) -> jax.Array:
        return jnp.ones_like(charge.charge_j)

    def allowance(
        self, charge: Charge, airframe: Airframe, flight: Flight
    ) -> tuple[jax.Array, jax.Array]:
        return charge.charge_j, jnp.zeros_like(charge.charge_j)

    def settle(
        self,
        charge: Charge,
        airframe: Airframe,
        flight: Flight,
        drawn_j: jax.Array,
        left: jax.Array,
        absent_s: jax.Array,
    ) -> tuple[Charge, DockEnergy]:
        return charge, DockEnergy(jnp.zeros_like(drawn_j), jnp.zeros_like(drawn_j))


@component
class Finite(Battery):
    """Batteries that run down, and a dock at the centre of the area that recharges them.

    A UAV leaves when it can just reach the dock with its `reserve`. It charges to full at
    `charger_w`, flies back to where it left, and returns with the current model.
    """

    capacity_wh: PerUav = field(100.0, "Capacity", low=1e-6, high=10**7)
    min_start: float = field(0.3, "Starting levels are drawn uniformly from here", low=0, high=1)
    max_start: float = field(1.0, "... to here", low=0, high=1)
    reserve: float = field(0.2, "Level that is left on reaching the dock", low=0, below=1)
    dock: bool = field(True, "Without a dock, a UAV lands for good at its reserve")
    dock_speed_mps: float = field(18.46, "Speed to and from the dock", low=0.1, high=340)
    charger_w: float = field(200.0, "Charging power for each UAV", low=0.001, high=10**12)

    def validate(self) -> None:
        if self.min_start > self.max_start:
            raise InputError(f"min_start must be at most max_start, {self.max_start}.")

    @property
    def capacity_j(self) -> PerUav:
        return self.capacity_wh * JOULES_PER_WH

    def init(self, key: jax.Array, airframe: Airframe, flight: Flight) -> Charge:
        zeros = jnp.zeros_like(flight.speed_mps)
        level = jax.random.uniform(key, zeros.shape, minval=self.min_start, maxval=self.max_start)
        charge = Charge(level * self.capacity_j, zeros, zeros, zeros)
        return self._send_off(charge, airframe, flight, jnp.zeros(zeros.shape, bool))

    def level(self, charge: Charge) -> jax.Array:
        return charge.charge_j / self.capacity_j

    def allowance(
        self, charge: Charge, airframe: Airframe, flight: Flight
    ) -> tuple[jax.Array, jax.Array]:
        transit_w = airframe.power_w(self.dock_speed_mps) * self.dock
        spare_j = (
            charge.charge_j - self.reserve * self.capacity_j - transit_w * self._trip_s(flight)
        )
        return jnp.maximum(spare_j, 0), transit_w * flight.speed_mps / self.dock_speed_mps

    def settle(
        self,
        charge: Charge,
        airframe: Airframe,
        flight: Flight,
        drawn_j: jax.Array,
        left: jax.Array,
        absent_s: jax.Array,
    ) -> tuple[Charge, DockEnergy]:
        charge = charge._replace(charge_j=jnp.maximum(charge.charge_j - drawn_j, 0))
        charge = self._send_off(charge, airframe, flight, left)
        before_s, after_s = charge.away_s, jnp.maximum(charge.away_s - absent_s, 0)

        def passed_s(start_s: jax.Array, length_s: jax.Array) -> jax.Array:
            """Time spent on the leg that ends when `start_s` of the trip remains."""
            return jnp.clip(before_s - start_s, 0, length_s) - jnp.clip(
                after_s - start_s, 0, length_s
            )

        trip_s, docked_s = charge.trip_s, charge.docked_s
        transit_w = airframe.power_w(self.dock_speed_mps)
        # The limits only absorb rounding: a trip is planned so that neither binds.
        out_j = jnp.minimum(transit_w * passed_s(trip_s + docked_s, trip_s), charge.charge_j)
        room_j = self.capacity_j - (charge.charge_j - out_j)
        charged_j = jnp.clip(self.charger_w * passed_s(trip_s, docked_s), 0, room_j)
        transit_j = out_j + transit_w * passed_s(jnp.zeros_like(trip_s), trip_s)
        charge_j = jnp.maximum(charge.charge_j + (charged_j - transit_j), 0)
        return charge._replace(charge_j=charge_j, away_s=after_s), DockEnergy(transit_j, charged_j)

    def _trip_s(self, flight: Flight) -> jax.Array:
        return distance_m(flight.position_m, jnp.zeros(3)) / self.dock_speed_mps

    def _send_off(
        self, charge: Charge, airframe: Airframe, flight: Flight, left: jax.Array
    ) -> Charge:
        """Plans the trips of those who have left, or have nothing to spare."""
        spare_j, _ = self.allowance(charge, airframe, flight)
        leaving = charge.available & (left | (spare_j <= 0))
        trip_s = self._trip_s(flight)
        trip_j = trip_s * airframe.power_w(self.dock_speed_mps)
        docked_s = (self.capacity_j - (charge.charge_j - trip_j)) / self.charger_w
        # It lands for good if it can't reach the dock, or would come back with nothing to spare.
        worthwhile = (1 - self.reserve) * self.capacity_j > 2 * trip_j
        returns = self.dock & (charge.charge_j >= trip_j * (1 - 1e-5)) & worthwhile
        return Charge(
            charge.charge_j,
            jnp.where(leaving, jnp.where(returns, 2 * trip_s + docked_s, jnp.inf), charge.away_s),
            jnp.where(leaving, trip_s, charge.trip_s),
            jnp.where(leaving, docked_s, charge.docked_s),
        )


BATTERIES = {"unlimited": Unlimited, "finite": Finite}
