"""The first stage of a round: what the rules may know of the swarm."""

import jax.numpy as jnp

from jswarm.core.streams import stream
from jswarm.data import Data
from jswarm.federated import Roster
from jswarm.simulation import computing, disclosure
from jswarm.simulation.experiment import Experiment
from jswarm.simulation.state import State
from jswarm.swarm import Electorate, Links, Nodes, SwarmView


def observe(experiment: Experiment, data: Data, state: State) -> SwarmView:
    """The swarm as the round begins."""
    key, position_m = stream(state.key, "fading", state.round), state.flight.position_m
    nodes, links = experiment.election.add_stations(
        Nodes.of_uavs(position_m, experiment.processor.frequency_hz),
        Links.between(key, experiment.channel, experiment.radio, position_m, experiment.fading),
    )
    return SwarmView(
        round=state.round,
        clock_s=state.history.clock_s,
        nodes=nodes,
        links=links,
        present=state.charge.available,
        velocity_mps=state.history.velocity_mps,
        battery=experiment.battery.level(state.charge),
        flight_w=experiment.airframe.flying_w(state.flight),
        size=jnp.asarray(data.partition.size),
        training_s=computing.training_s(experiment, data),
        model_bits=float(experiment.model_bits(data)),
        last_energy_j=state.last_energy_j,
        last_upload_s=state.history.upload_s,
        last_arrived=state.history.arrived,
    )


def electorate(experiment: Experiment, state: State, swarm: SwarmView) -> Electorate:
    """The round's election."""
    key = stream(state.key, "election", state.round)
    return Electorate(experiment.election, key, state.election, swarm)


def roster(experiment: Experiment, data: Data, state: State, swarm: SwarmView) -> Roster:
    """What the selection sees: the swarm, and what privacy lets through of the data."""
    eligible = swarm.present & state.in_sync & (swarm.size > 0)
    eligible &= experiment.privacy.within_budget(state.rounds_trained)
    if state.backlog is not None:
        eligible &= ~state.backlog.busy
    voters = electorate(experiment, state, swarm)
    receiver = experiment.topology.expected_receiver(state.topology, voters, eligible)
    return Roster(
        eligible=eligible,
        class_counts=disclosure.class_counts(state.key, experiment, data),  # type: ignore[arg-type]
        battery=swarm.battery,
        power_w=swarm.flight_w,
        size=swarm.size,
        swarm=swarm,
        uplink_bps=swarm.links.rates_to(receiver)[: experiment.uavs],
    )
