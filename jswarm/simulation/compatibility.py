"""The mixes of components that are refused, each with its reason."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from jswarm import federated, swarm
from jswarm.core.errors import InputError
from jswarm.privacy import Privacy

if TYPE_CHECKING:
    from jswarm.simulation.experiment import Experiment

type _Conflicts = Iterator[tuple[bool, str]]
"""Whether each applies, and the rest of its message."""


def check_compatible(experiment: Experiment) -> None:
    """Raises for the first conflict among an experiment's components."""
    topology = experiment.topology
    checks = [
        (isinstance(topology, federated.Gossip), "topology gossip", _gossip),
        (isinstance(topology, federated.Clusters), "topology clusters", _clusters),
        (experiment.buffer is not None, "timing buffered", _buffered),
        (isinstance(experiment.radio, swarm.OverTheAir), "radio over_the_air", _over_the_air),
        (experiment.privacy.client_level, "privacy of whole clients", _client_level),
        (experiment.ground.devices > 0, "ground.devices", _ground),
        (experiment.channel.needs_ground_end, "channel", _channel),
    ]
    for chosen, subject, conflicts in checks:
        for applies, reason in conflicts(experiment) if chosen else ():
            if applies:
                raise InputError(f"{subject} {reason}")


def _gossip(experiment: Experiment) -> _Conflicts:
    yield (
        type(experiment.aggregation) is not federated.FedAvg,
        "averages neighbours by Metropolis weights, so the aggregation must stay fedavg.",
    )
    yield (
        type(experiment.server) is not federated.Adopt,
        "has no leader to run an optimiser, so the server must stay none.",
    )
    yield _has_station(experiment), "has no leader, so a station would have nothing to do."
    yield (
        _keeps_layers(experiment) and type(experiment.compression) is not federated.Uncompressed,
        "compresses whole models, and so cannot keep some layers local.",
    )
    yield _pools(experiment), "has no leader to pool what this training.rule remembers."
    yield (
        _overrides(experiment.privacy, Privacy, "protect_aggregate"),
        "forms no aggregate, to which this privacy could add its noise.",
    )
    yield (
        isinstance(experiment.radio, swarm.SharedToFinish),
        "multicasts, and radio shared_to_finish divides only uploads. Use shared_equally.",
    )


def _client_level(experiment: Experiment) -> _Conflicts:
    own = tuple(type(part) for part in experiment.privacy.in_place_of().values())
    yield (
        type(experiment.selection) not in (federated.All, *own),
        "samples them itself, at privacy.sampling_rate, so the selection must be all.",
    )
    yield (
        type(experiment.aggregation) not in (federated.FedAvg, *own),
        "bounds each one's effect on a plain mean, so the aggregation must be fedavg.",
    )
    yield (
        type(experiment.topology) not in (federated.Star, federated.Relay),
        "needs one trusted leader to add the noise: topology star or relay.",
    )
    yield experiment.max_age > 0, "counts on each update staying within the round that sampled it."
    yield (
        isinstance(experiment.radio, swarm.OverTheAir),
        "needs an exact sum, and over the air the error would follow the data.",
    )
    yield _pools(experiment), "does not cover what this training.rule pools."
    yield (
        _keeps_layers(experiment),
        "does not cover local layers, whose mean is in the saved model.",
    )


def _clusters(experiment: Experiment) -> _Conflicts:
    aggregation, base = experiment.aggregation, federated.Aggregation
    yield _has_station(experiment), "needs UAVs as heads, and a station would head them all."
    yield (
        _overrides(aggregation, base, "init") or _overrides(aggregation, base, "init_for_clients"),
        "changes its heads and members, so the aggregation can keep no state, as fedvarp does.",
    )
    yield (
        _pools(experiment) and getattr(experiment.topology, "every", 1) > 1,
        "needs every=1 for a training.rule that pools the whole swarm in each round.",
    )


def _buffered(experiment: Experiment) -> _Conflicts:
    radio, aggregation = experiment.radio, experiment.aggregation
    yield (
        type(experiment.topology) is not federated.Star,
        "needs topology star: the others send in phases, for which all must wait.",
    )
    yield experiment.deadline.is_set, "has no phases for a deadline to cut off."
    yield (
        isinstance(radio, swarm.SharedToFinish | swarm.OverTheAir) or radio.reused_channels() > 0,
        "starts each upload at its own time, and this radio needs them to start together. Use "
        "dedicated or shared_equally.",
    )
    yield (
        "poll" in experiment.reads,
        "never waits for a poll. Use a selection such as power_of_choice_stale.",
    )
    yield (
        isinstance(aggregation, federated.FedAvg)
        and aggregation.staleness != federated.FedAvg.staleness,
        "weighs updates by timing.staleness, and would ignore aggregation.staleness.",
    )


def _over_the_air(experiment: Experiment) -> _Conflicts:
    yield (
        not experiment.aggregation.is_weighted_mean,
        "delivers only the sum of the updates, and this aggregation needs each one. Use fedavg.",
    )
    yield (
        not isinstance(experiment.topology, federated.Star | federated.Clusters),
        "needs clients that send to their aggregator at once: topology star or clusters.",
    )
    yield _pools(experiment), "delivers only one sum, without what this training.rule pools."


def _ground(experiment: Experiment) -> _Conflicts:
    yield (
        experiment.airframe.perch_when_idle,
        "are served from the air, and under airframe.perch_when_idle no UAV would fly.",
    )
    yield (
        experiment.channel.needs_ground_end,
        "take their law from ground.channel. The key channel is then for links between UAVs.",
    )


def _channel(experiment: Experiment) -> _Conflicts:
    yield (
        not experiment.election.on_the_ground,
        "has a law that is not for links between UAVs: set election.name=ground_station.",
    )


def _has_station(experiment: Experiment) -> bool:
    return _overrides(experiment.election, swarm.Election, "add_stations")


def _keeps_layers(experiment: Experiment) -> bool:
    return _overrides(experiment.personalization, federated.Personalization, "local_layers")


def _pools(experiment: Experiment) -> bool:
    return _overrides(experiment.training.rule, federated.LocalRule, "pool")


def _overrides(part: object, base: type, method: str) -> bool:
    return getattr(type(part), method) is not getattr(base, method)
