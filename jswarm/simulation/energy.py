"""The energy of a round: who is airborne, what that costs, and where it leaves the swarm."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jswarm.core.shapes import check_shape
from jswarm.core.streams import stream
from jswarm.federated import Delivery
from jswarm.simulation.experiment import Experiment
from jswarm.simulation.state import Durations, Ledger, State
from jswarm.swarm import Charge, Flight, Phase, Timeline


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
    return Timeline.start(state.charge.available, spare_j, drain_w)


def settle_energy(
    experiment: Experiment,
    state: State,
    timeline: Timeline,
    busy: jax.Array,
    training: Phase,
    delivery: Delivery,
) -> Settlement:
    """Adds up a round, flies the swarm for that long, and drains and recharges its batteries."""
    was_present = timeline.present
    wait_s = jnp.where(busy.any(), 0, _idle_s(experiment, state.charge))
    timeline, waiting = timeline.run(jnp.zeros_like(busy), 0.0, 0.0, at_least_s=wait_s)
    phases = training, delivery.upload, delivery.aggregation, delivery.broadcast
    durations = Durations(*(phase.duration_s for phase in (*phases, waiting)))

    flown_s = jnp.where(_airborne(experiment, busy), timeline.stayed_s, 0)
    flight_j = experiment.airframe.flying_w(state.flight) * flown_s
    flight = experiment.mobility.fly(
        stream(state.key, "flight", state.round), state.flight, flown_s
    )
    check_shape(experiment.mobility, "position_m", flight.position_m, (experiment.uavs, 3))
    moved_m = flight.position_m - state.flight.position_m
    velocity_mps = moved_m / jnp.where(flown_s > 0, flown_s, jnp.inf)[:, None]
    work_j = [phase.energy_j for phase in phases]
    ledger = Ledger._make([*work_j, flight_j, jnp.zeros_like(flight_j)])

    was_here = state.charge.available
    absent_s = jnp.where(timeline.present, 0, jnp.maximum(durations.total_s - timeline.stayed_s, 0))
    leaving = ~timeline.present
    if _can_strand(experiment):
        drained = state.charge._replace(charge_j=state.charge.charge_j - ledger.total_j)
        may_carry_on = busy & ~delivery.aggregated & bool(experiment.max_age)
        leaving |= _too_low(experiment, drained) & ~may_carry_on
    charge, dock = experiment.battery.settle(
        state.charge, experiment.airframe, flight, ledger.total_j, leaving, absent_s
    )
    ledger = ledger._replace(transit_j=dock.transit_j)
    returned = charge.available & ~(was_here & timeline.present)
    stayed = was_present & charge.available
    return Settlement(
        durations, ledger, flight, charge, dock.charged_j, returned, stayed, velocity_mps
    )


def _can_strand(experiment: Experiment) -> bool:
    """A perched UAV that is too low to be chosen would never drain to its reserve, and recharge."""
    return experiment.airframe.perch_when_idle and experiment.selection.lowest_battery() is not None


def _too_low(experiment: Experiment, charge: Charge) -> jax.Array:
    return jnp.asarray(experiment.battery.level(charge) < experiment.selection.lowest_battery())  # type: ignore[operator]


def _airborne(experiment: Experiment, busy: jax.Array) -> jax.Array:
    return busy | (not experiment.airframe.perch_when_idle)


def _idle_s(experiment: Experiment, charge: Charge) -> jax.Array:
    """How long a round with no work lasts: until the next return, or else the time limit."""
    next_return_s = jnp.where(charge.available, jnp.inf, charge.away_s).min()
    anyone_here = charge.available.any()
    wait_s = jnp.where(
        anyone_here, jnp.minimum(next_return_s, experiment.radio.time_limit_s), next_return_s
    )
    return jnp.where(jnp.isinf(wait_s), 0, wait_s)
