"""Presets that set out to beat the papers, each beside the system that it is held equal to."""

import math
from collections.abc import Iterator

from jswarm.papers import shang
from jswarm.papers.study import Claim, Method, Plot, Runs, Study, by_time, spread

_SHANGS_ACCURACY = 0.9028
_COSTS = {"time_s": ("time", 1.0, "s"), "energy_j": ("energy", 1e3, "kJ")}
_SCAFFOLD = {
    "server.name": "none",
    "training.rule.name": "scaffold",
    "training.learning_rate": 0.06,
}
_UNEVEN = "private_speech, Dirichlet"


def _accuracy(name: str, runs: Runs) -> Plot:
    lines = {preset: tables.curve("test_accuracy") for preset, tables in runs.items()}
    return Plot(name, "Accuracy by round", "round", "test_accuracy", lines)


def _fast(runs: Runs) -> Iterator[Claim | Plot]:
    fast, baseline = runs["fast_swarm"], runs["Random"]
    for preset, paper in {"shang": "90.28%", "fast_swarm": "Target: 91.5%"}.items():
        ours = spread(runs[preset].last("test_accuracy"), "{:.2%}")
        yield Claim(f"Accuracy of {preset}", paper, ours)
    rounds = fast.on_reaching(_SHANGS_ACCURACY, "round")
    ours = ", ".join("never" if math.isnan(first) else f"{first:.0f}" for first in rounds)
    yield Claim("The round in which each of its seeds reaches 90.28%", "", ours)
    for column, (cost, scale, unit) in _COSTS.items():
        whole = baseline.last(column)
        ours = f"{spread(whole / scale, '{:,.0f}')} {unit}"
        yield Claim(f"The {cost} of all rounds of shang, with a random leader", "", ours)
        # Seed by seed, so that both fly the same swarm.
        share = fast.on_reaching(_SHANGS_ACCURACY, column).div(whole[rounds.index])
        ours = spread(share) if share.notna().all() else "Not reached"
        yield Claim("The share of it in which fast_swarm reaches 90.28%", "Target: 33.3%", ours)
        ours = spread(runs["Flights"].last(column) / whole)
        yield Claim("The share that all its rounds take, over all the swarms", "", ours)
    by_round = _accuracy("fast_swarm", {"shang": runs["shang"], "fast_swarm": fast})
    yield by_round
    lines = {
        "shang, random leader": by_time(by_round.lines["shang"], baseline),
        "fast_swarm": by_time(by_round.lines["fast_swarm"], runs["Flights"]),
    }
    caption = "Accuracy, at the mean time of each round over the swarms"
    yield Plot("fast_swarm_time", caption, "time_s", "test_accuracy", lines)


def _lasting(runs: Runs) -> Iterator[Claim | Plot]:
    for preset, tables in runs.items():
        target, bound = (
            ("About 83%", "") if preset == "mrad" else ("Target: 90%", "Target: no more")
        )
        yield Claim(f"Accuracy of {preset}", target, spread(tables.last("test_accuracy")))
        power = spread(tables.mean("selected_power_w"), "{:,.0f}")
        yield Claim("Power of its chosen UAVs, mean over rounds", bound, f"{power} W")
        yield Claim(
            "Its energy in all", "", f"{spread(tables.last('energy_j') / 1e3, '{:,.0f}')} kJ"
        )
    yield _accuracy("lasting_swarm", runs)


def _private(runs: Runs) -> Iterator[Claim | Plot]:
    for preset, target in {
        "pereira": "",
        "private_speech": "Target: 50%",
        _UNEVEN: "Target: 50%",
    }.items():
        yield Claim(f"Accuracy of {preset}", target, spread(runs[preset].last("test_accuracy")))
        yield Claim("Its highest epsilon", "5", f"{runs[preset].last('epsilon').max():.3f}")
    yield _accuracy("private_speech", runs)


def _beside(*presets: str, seeds: int = 5) -> dict[str, Method]:
    return {preset: Method(preset, {}, seeds) for preset in presets}


STUDIES = {
    "fast_swarm": Study(
        "fast_swarm beside Shang et al., on Fashion-MNIST",
        _beside("shang", "fast_swarm", seeds=2)
        | {
            "Random": shang.flights("Random"),
            "Flights": Method("fast_swarm", {"training.skip": True}, shang.SWARMS),
        },
        _fast,
        shang.QUICK,
    ),
    "lasting_swarm": Study(
        "lasting_swarm beside Mrad et al., at mu 0.7",
        _beside("mrad", "lasting_swarm") | {"SCAFFOLD": Method("lasting_swarm", _SCAFFOLD, 5)},
        _lasting,
        {"rounds": 5},
    ),
    "private_speech": Study(
        "private_speech beside Pereira et al., at an epsilon of 5",
        # On the paper's shards, as well as on the even ones for which it was tuned.
        _beside("pereira", "private_speech")
        | {_UNEVEN: Method("private_speech", {"partition.name": "dirichlet"}, 5)},
        _private,
        {"rounds": 2, "partition.examples_per_uav": 48},
    ),
}
