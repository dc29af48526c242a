"""The first stage of a round: what the rules may know of the swarm."""

import jax.numpy as jnp

from jswarm.core.streams import stream
from jswarm.data import Data
from jswarm.federated import Roster
from jswarm.simulation import computing, disclosure
from jswarm.simulation.experiment import Experiment
from jswarm.simulation.state import State
from jswarm.swarm import Electorate, Links, Nodes, SwarmView
from jswarm.swarm.radio.links import GroundLinks


def observe(experiment: Experiment, data: Data, state: State) -> SwarmView:
    """The swarm as the round begins."""
    ground, nodes, links = experiment.ground, *_nodes_and_links(experiment, state)
    return SwarmView(
        round=state.round,
        clock_s=state.history.clock_s,
        nodes=nodes,
        links=links,
        present=ground.append(state.charge.available, True),
        velocity_mps=state.history.velocity_mps,
        battery=ground.append(experiment.battery.level(state.charge), 1.0),
        flight_w=ground.append(experiment.airframe.flying_w(state.flight), 0.0),
        size=jnp.asarray(data.partition.size),
        training_s=computing.training_s(experiment, data),
        model_bits=float(experiment.model_bits(data)),
        last_energy_j=state.last_energy_j,
        last_upload_s=state.history.upload_s,
        last_arrived=state.history.arrived,
    )


def _nodes_and_links(experiment: Experiment, state: State) -> tuple[Nodes, Links]:
    ground, channel, election = experiment.ground, experiment.channel, experiment.election
    key = stream(state.key, "fading", state.round)
    devices_m = ground.position_m(stream(state.key, "ground devices"))
    position_m = ground.append(state.flight.position_m, devices_m)
    nodes, links = election.add_stations(
        Nodes.of_swarm(position_m, experiment.processor.frequency_hz, ground.devices),
        Links.between(key, channel.in_the_air(), experiment.radio, position_m, experiment.fading),
    )
    if ground.devices or channel.needs_ground_end:
        on_ground = nodes.is_device | nodes.is_station & election.on_the_ground
        to_air = ground.channel if ground.devices else channel
        links = links._replace(ground=GroundLinks(on_ground, to_air, ground.terrestrial))
    noise = experiment.interference.noise_dbm_per_hz(state.history.clock_s, links)
    return nodes, links._replace(noise_dbm_per_hz=noise)


def electorate(experiment: Experiment, state: State, swarm: SwarmView) -> Electorate:
    """The round's election."""
    key = stream(state.key, "election", state.round)
    return Electorate(experiment.election, key, state.election, swarm, experiment.uavs)


def roster(experiment: Experiment, data: Data, state: State, swarm: SwarmView) -> Roster:
    """What the selection sees: the swarm, and what privacy lets through of the data."""
    ready = (
        swarm.present & (swarm.size > 0) & experiment.privacy.within_budget(state.rounds_trained)
    )
    if state.backlog is not None:
        ready &= ~state.backlog.busy
    eligible, nodes = ready & state.in_sync, jnp.arange(experiment.participants)
    voters = electorate(experiment, state, swarm)
    if state.buffer is None:
        receiver = experiment.topology.expected_receiver(state.topology, voters, eligible)
    else:  # A client fetches the model once it is invited, if it is within reach.
        receiver = state.buffer.elect(voters, ready)[0]
        slowest_bps = experiment.broadcast_bits(data) / experiment.radio.time_limit_s
        eligible |= ready & (swarm.links.rates(receiver, nodes) >= slowest_bps)
    if experiment.ground.devices:  # With no UAV to serve it, a device would train for nothing.
        eligible &= swarm.nodes.is_on(swarm.present, receiver)
    return Roster(
        eligible=eligible,
        class_counts=disclosure.class_counts(state.key, experiment, data),  # type: ignore[arg-type]
        battery=swarm.battery,
        power_w=swarm.flight_w,
        size=swarm.size,
        swarm=swarm,
        uplink_bps=swarm.links.rates(nodes, receiver),
    )
