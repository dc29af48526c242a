"""Times what each optional component adds to a round, at 20 UAVs and at 2,000.

    python -m benchmarks.components [--only=NAME]

A component and its baseline take turns, and each one's fastest round counts. To see past the noise,
the rounds are cut down to the part that the component touches. The last column scales the time
added at 20 UAVs up to a whole round of `shang`.
"""

from jswarm.cli.restart import restart_tuned

restart_tuned()  # As the command does, and before JAX is imported.

# ruff: noqa: E402
import functools
import json
import time
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from absl import app, flags

import jswarm
from jswarm.runs.execution import devices
from jswarm.simulation import compile_step

_ONLY = flags.DEFINE_multi_string("only", None, "Components to time, by a part of their row.")
_STEPS = 47  # of each UAV in `shang`
_SECONDS = 4


class Rig(NamedTuple):
    small: dict  # at 20 UAVs
    large: dict  # at 2,000
    scale: float = 1  # how often its work recurs in a round of `shang`

    def plus(self, settings: dict) -> Rig:
        return Rig(self.small | settings, self.large | settings, self.scale)


_UNSCORED = {"evaluation.every": 1000}
_SMALL_MLP = {"uavs": 2000, "network.name": "mlp", "network.hidden": 32} | _UNSCORED
_ROUND = Rig({"partition.examples_per_uav": 64} | _UNSCORED, _SMALL_MLP)
_STEP = Rig({"partition.examples_per_uav": 256} | _UNSCORED, _SMALL_MLP, _STEPS / 4)
_COHORT = _STEP.plus({"selection.name": "random"})._replace(scale=1)
_FLIGHT = Rig({}, {"uavs": 2000}).plus({"training.skip": True})
_STATION = _FLIGHT.plus({"election.name": "ground_station"})


def _named(rig: Rig, key: str, *names: str) -> list[tuple[Rig, dict]]:
    return [(rig, {f"{key}.name": name}) for name in names]


COMPONENTS = [
    *_named(_STEP, "training.rule", "fedprox", "scaffold"),
    *_named(_STEP, "training.augmentation", "flip_and_crop"),
    *_named(_STEP, "network.neuron", "plif"),
    *_named(_ROUND, "training.schedule", "cosine"),
    *_named(_ROUND, "server", "fedavgm", "fedadam"),
    *_named(_ROUND, "aggregation", "median", "trimmed_mean"),
    *_named(_ROUND, "faults", "reversed", "noisy"),
    *_named(_ROUND, "compression", "quantized", "top_k"),
    (_ROUND, {"deadline.upload_s": 5.0, "deadline.max_age": 2}),
    *_named(_COHORT, "selection", "round_robin", "power_of_choice", "power_of_choice_stale"),
    *_named(_FLIGHT, "channel", "free_space"),
    (_FLIGHT, {"channel.shadowing_db": 8.0}),
    *_named(_STATION, "channel", "air_to_ground"),
    *_named(_FLIGHT, "fading", "rician"),
    (_FLIGHT, {"fading.name": "rician", "fading.rate": "block"}),
    *_named(_FLIGHT, "radio", "shared_equally", "shared_to_finish"),
    (_FLIGHT, {"deadline.upload_s": 5.0}),
    *_named(_FLIGHT, "mobility", "random_waypoint", "gauss_markov", "group"),
    (_FLIGHT, {"processor.spread": 0.5}),
    *_named(_FLIGHT, "processor", "per_operation"),
]


@functools.lru_cache(4)
def timer(settings_json: str) -> Callable[[], float]:
    experiment, data = jswarm.prepare(jswarm.configure("shang", json.loads(settings_json)))
    arguments = experiment, data, jswarm.init(jax.random.key(0), experiment, data)
    step = compile_step(*arguments, None if experiment.training.skip else devices.available())
    arguments = jax.device_put(arguments, step.input_shardings[0][1].partition.size)

    def round_s() -> float:
        began = time.perf_counter()
        jax.block_until_ready(step(*arguments))
        return time.perf_counter() - began

    return round_s


def added_s(base: dict, changes: dict) -> tuple[float, float]:
    """The baseline's time, and what the changes add to it."""
    timers, rows = [timer(json.dumps(x)) for x in (base, base | changes)], []
    while len(rows) < 3 or (np.sum(rows) < _SECONDS and len(rows) < 50):
        rows.append([round_s() for round_s in timers])
    base_s, changed_s = np.min(rows, axis=0)
    return base_s, changed_s - base_s


def main(argv: list[str]) -> None:
    whole_s = _STEP.scale * min(timer(json.dumps(_STEP.small))() for _ in range(3))
    print(
        f"| Component | At 20 UAVs | At 2,000 | Of a round of {whole_s:.0f} s |\n|---|---|---|---|"
    )
    for rig, changes in COMPONENTS:
        name = " ".join(f"{key}={value}" for key, value in changes.items())
        if not _ONLY.value or any(part in name for part in _ONLY.value):
            small, large = added_s(rig.small, changes), added_s(rig.large, changes)
            cells = [f"{1e3 * more:+,.1f} on {1e3 * base:,.1f} ms" for base, more in (small, large)]
            print(
                f"| `{name}` |",
                " | ".join(cells),
                f"| {small[1] * rig.scale / whole_s:.1%} |",
                flush=True,
            )


if __name__ == "__main__":
    app.run(main)
