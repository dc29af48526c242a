"""What relays, gossip and asynchrony gain over one synchronous star."""

from collections.abc import Iterator

import pandas as pd

from jswarm.core.settings import Settings
from jswarm.papers.study import Claim, Method, MethodTables, Plot, Runs, Study, by_time, spread

SEEDS, _UAVS, _ROUNDS, _BUFFER = 5, 20, 60, 5
TASK = {
    "uavs": _UAVS,
    "rounds": _ROUNDS,
    "data.name": "fashion_mnist",
    "partition.examples_per_uav": 600,
    "network.name": "mlp",
    "network.hidden": 128,
    "loss.name": "cross_entropy",
    "network.readout": "linear",
    "training.optimizer.name": "sgd",
    # The best of 0.03, 0.1 and 0.3 for the star, on held-out training images and another seed.
    "training.learning_rate": 0.3,
    "election.name": "minimax",
}
QUICK = {"rounds": 4, "evaluation.every": 1, "partition.examples_per_uav": 64}

_UNEVEN = TASK | {"partition.name": "dirichlet", "partition.alpha": 0.1, "evaluation.every": 5}
_UNEVEN |= {"mobility.name": "hover"}
# Found by flying without training: in this disc, the best leader reaches two thirds of the swarm.
_WIDE = _UNEVEN | {"mobility.radius_m": 6700.0}
_LOSES_NONE = "Star, all in reach"

# Microcontrollers at 20 to 380 MHz, on clear links, so that a round mostly waits for training.
_UNEQUAL = TASK | {
    "channel.name": "free_space",
    "processor.name": "per_operation",
    "processor.frequency_hz": 2e8,
    "processor.spread": 0.9,
    "processor.cycles_per_mac": 1.0,
    "processor.cycles_per_ac": 1.0,
    "processor.cycles_per_bit": 1 / 16,
}
# Scored once for each swarm's worth of updates, as the synchronous run is.
_FLUSHES = _UAVS // _BUFFER
_ASYNCHRONOUS = _UNEQUAL | {"timing.name": "buffered", "timing.size": _BUFFER}
_ASYNCHRONOUS |= {"rounds": 3 * _ROUNDS * _FLUSHES, "evaluation.every": _FLUSHES}


def _reach(runs: Runs) -> Iterator[Claim | Plot]:
    whole = runs[_LOSES_NONE]
    for name, tables in runs.items():
        accuracy = tables.last("test_accuracy")
        yield Claim(f"{name}: accuracy", "", spread(accuracy))
        if tables is whole:
            continue
        # Seed by seed, so that both have the same shards.
        gap = spread(100 * (whole.last("test_accuracy") - accuracy), "{:.1f}")
        yield Claim("Points below the star that loses none", "Target: 2" * (name != "Star"), gap)
        if "local_accuracy" in tables.rounds:
            yield Claim(
                "Accuracy of the UAVs' own models", "", spread(tables.last("local_accuracy"))
            )
        else:
            lost = 1 - tables.mean("aggregated") / whole.mean("aggregated")
            yield Claim("Share of the updates that it loses", "", spread(lost))
        yield Claim("Its simulated time", "", f"{spread(tables.last('time_s'), '{:,.0f}')} s")
    lines = {name: tables.curve("test_accuracy") for name, tables in runs.items()}
    yield Plot("reach", "Accuracy by round", "round", "test_accuracy", lines)


def _asynchrony(runs: Runs) -> Iterator[Claim | Plot]:
    synchronous = runs["Synchronous"]
    target, whole_s = synchronous.last("test_accuracy"), synchronous.last("time_s")
    first_s = synchronous.on_reaching(target, "time_s")
    yield Claim("Accuracy of the synchronous run", "", spread(target))
    yield Claim("Its simulated time", "", f"{spread(whole_s, '{:,.0f}')} s")
    for name, tables in runs.items():
        if tables is synchronous:
            continue
        reached_s = tables.on_reaching(target, "time_s")
        what = f"{name}: the share of that time in which it reaches that accuracy"
        yield Claim(what, "Target: 50%", _shares(reached_s / whole_s))
        what = "The same, against when the synchronous run first reaches it"
        yield Claim(what, "", _shares(reached_s / first_s))
        what = "The share of the whole time, by the mean of its last ten scores, which are noisy"
        yield Claim(what, "", _shares(_smoothed(tables).on_reaching(target, "time_s") / whole_s))
        yield Claim("Its mean staleness", "", spread(tables.mean("staleness"), "{:.1f}"))
    lines = {name: by_time(tables.curve("test_accuracy"), tables) for name, tables in runs.items()}
    caption = "Accuracy, at the mean time of each round over the seeds"
    yield Plot("asynchrony", caption, "time_s", "test_accuracy", lines)


def _smoothed(tables: MethodTables) -> MethodTables:
    scored = tables.rounds.dropna(subset="test_accuracy")
    means = scored.groupby("seed")["test_accuracy"].transform(lambda x: x.rolling(10).mean())
    return tables._replace(rounds=scored.assign(test_accuracy=means))


def _shares(shares: pd.Series) -> str:
    reached = shares.dropna()
    if len(reached) == len(shares):
        return spread(reached)
    some = f"Reached by {len(reached)} of {len(shares)} seeds"
    return f"{some}: {spread(reached)}" if len(reached) else some


def _methods(settings: dict[str, Settings]) -> dict[str, Method]:
    return {name: Method("shang", changes, SEEDS) for name, changes in settings.items()}


STUDIES = {
    "reach": Study(
        "Relays and gossip, where a star loses a third of its UAVs",
        _methods(
            {
                _LOSES_NONE: _UNEVEN,
                "Star": _WIDE,
                "Relay": _WIDE | {"topology.name": "relay"},
                "Gossip": _WIDE | {"topology.name": "gossip"},
                "Gossip, 5 steps": _WIDE | {"topology.name": "gossip", "topology.steps": 5},
            }
        ),
        _reach,
        QUICK,
    ),
    "asynchrony": Study(
        "Buffered timing beside synchronous rounds, with unequal processors",
        _methods({"Synchronous": _UNEQUAL, "FedBuff": _ASYNCHRONOUS}),
        _asynchrony,
        QUICK,
    ),
}
