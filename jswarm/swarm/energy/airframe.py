"""The power drawn by flying."""

import jax
import jax.numpy as jnp

from jswarm.core.component import component
from jswarm.core.fields import PerUav, field
from jswarm.swarm.mobility.base import Flight, root


@component
class Airframe:
    """A rotary-wing UAV, after Zeng, Xu and Zhang (2019), whose values are the defaults.

    At a speed v it draws P0 (1 + 3 v^2 / U^2) + Pi (sqrt(1 + x^2) - x)^(1/2) + d0 rho s A v^3 / 2
    watts, where x = v^2 / (2 v0^2). Those are the blade profile, induced and parasite powers.
    arXiv:1804.02238.
    """

    weight_n: PerUav = field(20.0, "Weight", above=0, high=10**6)
    rotor_radius_m: float = field(0.4, "Rotor radius", above=0, high=100)
    disc_area_m2: float = field(0.503, "Rotor disc area", low=1e-6, high=10**5)
    angular_speed_rad_s: float = field(300.0, "Blade angular velocity", above=0, high=10**5)
    tip_speed_mps: float = field(120.0, "Speed of the blade's tip", low=1, high=10**4)
    induced_speed_mps: float = field(4.03, "Mean induced velocity in hover", low=0.01, high=1000)
    drag_ratio: float = field(0.6, "Fuselage drag ratio", low=0, high=100)
    air_density_kg_m3: float = field(1.225, "Air density", low=1e-4, high=100)
    solidity: float = field(0.05, "Rotor solidity", low=0, high=1)
    profile_drag: float = field(0.012, "Profile drag coefficient", low=0, high=1)
    induced_correction: float = field(0.1, "Correction to the induced power", low=0, high=10)
    perch_when_idle: bool = field(False, "UAVs not chosen for a round land and draw nothing")

    def blade_power_w(self) -> jax.Array:
        """P0, the blade profile power in hover."""
        tip_speed = self.angular_speed_rad_s * self.rotor_radius_m
        return self.profile_drag / 8 * self._blade_density() * tip_speed**3

    def induced_power_w(self) -> jax.Array:
        """Pi, the induced power in hover."""
        momentum = jnp.sqrt(2 * self.air_density_kg_m3 * self.disc_area_m2)
        return (1 + self.induced_correction) * self.weight_n**1.5 / momentum

    def power_w(self, speed_mps: PerUav) -> jax.Array:
        """The power of level flight: Eq. 5 of Mrad et al.

        >>> round(float(Airframe().power_w(10.0)), 2)
        126.03
        """
        x = jnp.square(speed_mps / self.induced_speed_mps) / 2
        # sqrt(1 + x^2) - x cancels at speed, so its reciprocal is used.
        induced = self.induced_power_w() * jax.lax.rsqrt(jnp.sqrt(1 + x * x) + x)
        blade = self.blade_power_w() * (1 + 3 * jnp.square(speed_mps / self.tip_speed_mps))
        return blade + induced + self.drag_ratio / 2 * self._blade_density() * speed_mps**3

    def flying_w(self, flight: Flight) -> jax.Array:
        """That of each UAV's level speed, and its weight times any climb. A descent saves none."""
        if flight.climb_mps is None:
            return self.power_w(flight.speed_mps)
        level_mps = root(flight.speed_mps**2 - flight.climb_mps**2)
        return self.power_w(level_mps) + self.weight_n * jnp.maximum(flight.climb_mps, 0)

    def _blade_density(self) -> jax.Array:
        return jnp.asarray(self.air_density_kg_m3 * self.solidity * self.disc_area_m2)
