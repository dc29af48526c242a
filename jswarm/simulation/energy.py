"""The energy of a round: who is airborne, what that costs, and where it leaves the swarm."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jswarm.core.shapes import check_shape
from jswarm.core.streams import stream
from jswarm.simulation.communication import Exchange
from jswarm.simulation.experiment import Experiment
from jswarm.simulation.state import Durations, Ledger, State
from jswarm.swarm import Charge, Flight, Timeline


class Settlement(NamedTuple):
    durations: Durations
    ledger: Ledger
    flight: Flight
    charge: Charge
    charged_j: jax.Array  # [K]
    returned: jax.Array  # [K] is back from the dock
    stayed: jax.Array  # [K] was here throughout, and still is
    velocity_mps: jax.Array  # [K, 3] the mean, while it flew


def first_charge(experiment: Experiment, key: jax.Array, flight: Flight) -> Charge:
    """The batteries before the first round."""
    battery, airframe = experiment.battery, experiment.airframe
    charge = battery.init(key, airframe, flight)
    if not _can_strand(experiment):
        return charge
    none = jnp.zeros_like(charge.charge_j)
    return battery.settle(charge, airframe, flight, none, _too_low(experiment, charge), none)[0]


def start_timeline(experiment: Experiment, state: State, busy: jax.Array) -> Timeline:
    """The timeline at a round's start."""
    airframe, flight = experiment.airframe, state.flight
    spare_j, aside_w = experiment.battery.allowance(state.charge, airframe, flight)
    drain_w = airframe.flying_w(flight) + aside_w
    drain_w = jnp.where(_airborne(experiment, busy), drain_w, 0)
    append = experiment.ground.append
    present = append(state.charge.available, True)
    return Timeline.start(present, append(spare_j, jnp.inf), append(drain_w, 0.0))


def settle_energy(
    experiment: Experiment, state: State, busy: jax.Array, exchange: Exchange
) -> Settlement:
    """Adds up a round, flies the swarm for that long, and drains and recharges its batteries."""
    timeline, training, delivery = exchange.timeline, exchange.computing.phase, exchange.delivery
    was_present = timeline.present
    phases = training, delivery.upload, delivery.aggregation, delivery.broadcast
    # Ground devices with updates in hand can do nothing until a UAV is back.
    stranded = ~state.charge.available.any() & (sum(phase.duration_s for phase in phases) == 0)
    wait_s = jnp.where(busy.any() & ~stranded, 0, _idle_s(experiment, state.charge))
    timeline, waiting = timeline.run(jnp.zeros_like(busy), 0.0, 0.0, at_least_s=wait_s)
    durations = Durations(*(phase.duration_s for phase in (*phases, waiting)))

    # Ground devices come after the UAVs, and neither fly nor leave.
    uavs, append = experiment.uavs, experiment.ground.append
    present, stayed_s = timeline.present[:uavs], timeline.stayed_s[:uavs]
    flown_s = jnp.where(_airborne(experiment, busy), stayed_s, 0)
    flight_j = append(experiment.airframe.flying_w(state.flight) * flown_s, 0.0)
    flight = experiment.mobility.fly(
        stream(state.key, "flight", state.round), state.flight, flown_s
    )
    check_shape(experiment.mobility, "position_m", flight.position_m, (uavs, 3))
    moved_m = flight.position_m - state.flight.position_m
    velocity_mps = moved_m / jnp.where(flown_s > 0, flown_s, jnp.inf)[:, None]
    work_j = [phase.energy_j for phase in phases]
    ledger = Ledger._make([*work_j, flight_j, jnp.zeros_like(flight_j)])

    was_here, drawn_j = state.charge.available, ledger.total_j[:uavs]
    absent_s = jnp.where(present, 0, jnp.maximum(durations.total_s - stayed_s, 0))
    leaving = ~present
    if _can_strand(experiment):
        drained = state.charge._replace(charge_j=state.charge.charge_j - drawn_j)
        may_carry_on = busy & ~delivery.aggregated & bool(experiment.max_age)
        leaving |= _too_low(experiment, drained) & ~may_carry_on
    charge, dock = experiment.battery.settle(
        state.charge, experiment.airframe, flight, drawn_j, leaving, absent_s
    )
    return Settlement(
        durations,
        ledger._replace(transit_j=append(dock.transit_j, 0.0)),
        flight,
        charge,
        charged_j=append(dock.charged_j, 0.0),
        returned=append(charge.available & ~(was_here & present), False),
        stayed=was_present & append(charge.available, True),
        velocity_mps=append(velocity_mps, 0.0),
    )


def _can_strand(experiment: Experiment) -> bool:
    """A perched UAV that is too low to be chosen would never drain to its reserve, and recharge."""
    return experiment.airframe.perch_when_idle and experiment.selection.lowest_battery() is not None


def _too_low(experiment: Experiment, charge: Charge) -> jax.Array:
    return jnp.asarray(experiment.battery.level(charge) < experiment.selection.lowest_battery())  # type: ignore[operator]


def _airborne(experiment: Experiment, busy: jax.Array) -> jax.Array:
    return busy[: experiment.uavs] | (not experiment.airframe.perch_when_idle)


def _idle_s(experiment: Experiment, charge: Charge) -> jax.Array:
    """How long a round with no work lasts: until the next return, or else the time limit."""
    next_return_s = jnp.where(charge.available, jnp.inf, charge.away_s).min()
    anyone_here = charge.available.any()
    wait_s = jnp.where(
        anyone_here, jnp.minimum(next_return_s, experiment.radio.time_limit_s), next_return_s
    )
    return jnp.where(jnp.isinf(wait_s), 0, wait_s)
