"""Clients on the ground, which the UAVs serve."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jswarm.core.component import component, replace
from jswarm.core.errors import InputError
from jswarm.core.fields import PerUav, field, fields_of
from jswarm.swarm.mobility.base import in_disc
from jswarm.swarm.radio.channel import CHANNELS, AirToGround, Channel, LogDistance

_HEIGHT_M = 1.5


@component
class Ground:
    """Devices on the ground. If there are any, they hold all the data, and the UAVs hold none.

    A device stands still, draws no flight power and has no battery, but its computing and its
    radio are in the ledger. It never leads or relays. Each is placed uniformly within `radius_m`
    of (x_m, y_m), so a list of those gives hot spots, or with a radius of 0, exact positions.
    """

    devices: int = field(0, "How many", low=0, high=100_000)
    radius_m: PerUav = field(500.0, "Of the disc in which a device stands", low=0, high=10**7)
    x_m: PerUav = field(0.0, "That disc's centre, east of the area's", low=-(10**7), high=10**7)
    y_m: PerUav = field(0.0, "... and north of it", low=-(10**7), high=10**7)
    power_dbm: PerUav = field(20.0, "A device's transmit power", low=-100, high=100)
    frequency_hz: PerUav = field(1e9, "A device's clock rate", low=1, high=10**13)
    channel: Channel = field(AirToGround(), "Between the ground and the air", choices=CHANNELS)
    terrestrial: Channel = field(LogDistance(), "Between two on the ground", choices=CHANNELS)

    def validate(self) -> None:
        if self.terrestrial.needs_ground_end:
            raise InputError("terrestrial is for two ends on the ground, and that law is for one.")

    def position_m(self, key: jax.Array) -> jax.Array:
        """Where the devices stand, `[D, 3]`."""
        east, north = in_disc(key, self.devices, 1.0).T * self.radius_m
        return jnp.stack([self.x_m + east, self.y_m + north, jnp.full_like(east, _HEIGHT_M)], 1)

    def append(self, of_uavs: jax.Array, of_devices: Any) -> jax.Array:
        """The UAVs' rows, and then one for each device."""
        if not self.devices:
            return of_uavs
        shape = self.devices, *of_uavs.shape[1:]
        return jnp.concatenate([of_uavs, jnp.broadcast_to(of_devices, shape)])

    def extend[T](self, part: T, uavs: int, name: str) -> T:
        """A radio or a processor whose values for each UAV go on to the devices.

        Those get their own value of the field `name`, and the UAVs' mean of any other. A field
        that already has a value for each of both stays as it is.
        """
        if not self.devices:
            return part
        values = {
            item.name: jnp.broadcast_to(getattr(part, item.name), uavs)
            for item in fields_of(type(part)).values()  # type: ignore[arg-type]
            if item.name == name or (item.kind == PerUav and np.ndim(getattr(part, item.name)))
            if np.shape(getattr(part, item.name)) != (uavs + self.devices,)
        }
        own = {key: getattr(self, key) if key == name else x.mean() for key, x in values.items()}
        return replace(part, {key: self.append(x, own[key]) for key, x in values.items()})  # type: ignore[return-value]
