"""Presets that set out to beat the papers, each beside the system that it is held equal to."""

from collections.abc import Iterator

from jswarm.papers.study import Claim, Method, Plot, Runs, Study, spread

_SCAFFOLD = {
    "server.name": "none",
    "training.rule.name": "scaffold",
    "training.learning_rate": 0.06,
}
_UNEVEN = "private_speech, Dirichlet"


def _accuracy(name: str, runs: Runs) -> Plot:
    lines = {preset: tables.curve("test_accuracy") for preset, tables in runs.items()}
    return Plot(name, "Accuracy by round", "round", "test_accuracy", lines)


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


def _beside(*presets: str) -> dict[str, Method]:
    return {preset: Method(preset, {}, 5) for preset in presets}


STUDIES = {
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
