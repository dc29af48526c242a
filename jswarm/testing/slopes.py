"""Holds the derivatives of the physics to finite differences.

Each probe takes a component and its inputs, as a round would pass them, and returns one array.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from jswarm import swarm
from jswarm.core.component import replace
from jswarm.core.fields import settings_of
from jswarm.testing.expectations import expect

# Each number moves by about this share. Rounding, and bisections to 4e-6, need the slack.
_STEP = 3e-3
_RELATIVE_SLACK, _SLACK_IN_VALUES = 0.02, 4e-3


class Probe(NamedTuple):
    function: Callable[..., jax.Array]
    inputs: Callable[[int], dict[str, np.ndarray]]  # for that many UAVs


def check_slopes(component: Any, probe: Probe, uavs: int) -> None:
    """`grad` in each float field and each input must lie between the one-sided differences.

    Those two part at a kink or a jump, and then any slope between them will do.
    """
    settings = {name: getattr(component, name) for name in settings_of(type(component))}
    settings = {name: x for name, x in settings.items() if isinstance(x, float | np.ndarray)}
    inputs = {f"the round's {name}": x for name, x in probe.inputs(uavs).items()}
    if not (arguments := settings | inputs):
        return
    point, unravel = ravel_pytree(jax.tree.map(jnp.float32, arguments))
    leaves = sorted(arguments.items())
    owners = np.repeat(range(len(leaves)), [np.size(leaf) for _, leaf in leaves])
    # A direction for each leaf, in which its numbers move unevenly.
    scales = np.asarray(point) * np.random.default_rng(0).uniform(0.5, 1.5, len(point))
    directions = np.float32(scales * (owners == np.arange(len(leaves))[:, None]))

    def along(shares: jax.Array) -> jax.Array:
        moved = unravel(point + shares @ directions)
        changed = replace(component, {name: moved[name] for name in settings})
        return probe.function(changed, *(moved[name] for name in inputs)).ravel()

    none, steps = np.zeros(len(leaves), np.float32), _STEP * np.eye(len(leaves), dtype=np.float32)
    values = np.asarray(jax.jit(jax.vmap(along))(np.vstack([none, steps, -steps])))
    above, below = np.split((values[1:] - values[0]) / _STEP, 2)
    slopes = np.asarray(jax.jit(jax.jacrev(along))(none)).T
    slack = _RELATIVE_SLACK * abs(slopes) + _SLACK_IN_VALUES * abs(values[0]).max()
    sound = (np.minimum(above, -below) - slack <= slopes) & (
        slopes <= np.maximum(above, -below) + slack
    )
    for (name, _), agrees in zip(leaves, sound.all(1), strict=True):
        expect(
            agrees,
            f"Its gradient in {name} is not what finite differences give. Wrap a search in "
            "jax.lax.custom_root, and keep sqrt and norm away from zero",
        )


def _points_m(uavs: int) -> np.ndarray:
    return np.random.default_rng(1).uniform([-600, -600, 50], [600, 600, 150], (uavs, 3))


def _upload_s(radio: swarm.Radio, position_m: jax.Array, bits: jax.Array) -> jax.Array:
    """The first UAV leads, and so sends nothing."""
    links = swarm.Links.between(jax.random.key(7), swarm.LogDistance(), radio, position_m)
    rates_bps, bits = links.paths(jnp.arange(len(bits)), 0).rates_bps, bits.at[0].set(0)
    rate_bps = rates_bps(radio.upload_hz(bits, rates_bps, jnp.float32(300)))
    return bits / jnp.maximum(rate_bps, 1e-9)


def _loss_db(channel: swarm.Channel, position_m: jax.Array) -> jax.Array:
    """The first link has no length."""
    return jax.vmap(channel.loss_db, (None, 0, None))(jax.random.key(7), position_m, position_m[0])


def _mean_gain(fading: swarm.Fading) -> jax.Array:
    gain_db, share = fading.fades(jax.random.key(7))
    return (share * jnp.log2(1 + 10 ** (gain_db / 10))).sum()


def _after_flight(mobility: swarm.Mobility, seconds: jax.Array) -> jax.Array:
    """Each UAV's position and power, after two flights. The first UAV perches."""
    first, *keys = jax.random.split(jax.random.key(7), 3)
    flight = mobility.init(first, len(seconds))
    for key in keys:
        flight = mobility.fly(key, flight, seconds.at[0].set(0))
    return jnp.column_stack([flight.position_m, swarm.Airframe().flying_w(flight)])


PROBES: dict[type, Probe] = {
    swarm.Radio: Probe(
        _upload_s, lambda uavs: {"position_m": _points_m(uavs), "bits": np.linspace(5e6, 1e7, uavs)}
    ),
    swarm.Channel: Probe(_loss_db, lambda uavs: {"position_m": _points_m(uavs)}),
    swarm.Fading: Probe(_mean_gain, lambda uavs: {}),
    swarm.Mobility: Probe(_after_flight, lambda uavs: {"seconds": np.linspace(20, 70, uavs)}),
}
