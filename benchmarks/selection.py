"""Times the exact choice of UAVs, and measures how far the greedy rule falls short of it.

    python -m benchmarks.selection [--uavs=200] [--swarms=20]

Swarms hold ten classes of 6,000 examples, as MNIST about does, with batteries from 30% to 100%.
"""

import time

import jax
import numpy as np
from absl import app, flags

from jswarm import federated
from jswarm.data import ClassImbalance, Dirichlet, Partitioner

_UAVS = flags.DEFINE_integer("uavs", 200, "Size of each swarm.")
_SWARMS = flags.DEFINE_integer("swarms", 20, "Swarms for each row.")

CASES = {
    "mu 0.5, hovering": (ClassImbalance(mu=0.5), 0),
    "mu 0.7, hovering": (ClassImbalance(mu=0.7), 0),
    "mu 0.8, hovering": (ClassImbalance(mu=0.8), 0),
    "mu 0.9, hovering": (ClassImbalance(mu=0.9), 0),
    "Dirichlet 0.03, hovering": (Dirichlet(alpha=0.03), 0),
    "Dirichlet 0.1, hovering": (Dirichlet(alpha=0.1), 0),
    "Dirichlet 1, hovering": (Dirichlet(alpha=1), 0),
    "mu 0.7, powers within 10%": (ClassImbalance(mu=0.7), 0.1),
    "mu 0.8, powers within 10%": (ClassImbalance(mu=0.8), 0.1),
    "Dirichlet 0.1, powers within 10%": (Dirichlet(alpha=0.1), 0.1),
}


def swarm(partitioner: Partitioner, spread: float, uavs: int, seed: int) -> federated.Roster:
    rng, labels = np.random.default_rng(seed), np.arange(60_000) % 10
    counts = np.zeros((uavs + 1, 10), np.int32)
    np.add.at(counts, (partitioner.assign(rng, labels, 10, uavs), labels), 1)
    power_w = 578.8 * rng.uniform(1, 1 + spread, uavs)
    return federated.Roster(counts[:-1].any(1), counts[:-1], rng.uniform(0.3, 1, uavs), power_w)


@jax.jit
def choose(rule: federated.Selection, roster: federated.Roster) -> federated.Cohort:
    return rule.invite(jax.random.key(0), None, roster)[0]


def measure(rule: federated.Selection, rosters: list[federated.Roster]) -> np.ndarray:
    """For each swarm: seconds, power, the lowest battery, and whether the rule fell back."""
    jax.block_until_ready(choose(rule, rosters[0]))
    rows = []
    for roster in rosters:
        began = time.perf_counter()
        cohort = jax.device_get(choose(rule, roster))
        seconds, uavs = time.perf_counter() - began, cohort.uavs[cohort.mask]
        fallback = cohort.metrics["coverage_fallback"]
        rows.append([seconds, roster.power_w[uavs].sum(), roster.battery[uavs].min(), fallback])
    return np.array(rows).T


def main(argv: list[str]) -> None:
    print(
        "| Swarm | Exact, median | Exact, slowest | Greedy | Greedy's extra power "
        "| Its lowest battery | Its extra fallbacks |\n|---|---|---|---|---|---|---|"
    )
    for name, case in CASES.items():
        rosters = [swarm(*case, _UAVS.value, seed) for seed in range(_SWARMS.value)]
        exact = measure(federated.ClassCoverage(), rosters)
        greedy = measure(federated.GreedyCoverage(), rosters)
        cells = [
            name,
            f"{np.median(exact[0]) * 1e3:,.0f} ms",
            f"{exact[0].max() * 1e3:,.0f} ms",
            f"{np.median(greedy[0]) * 1e3:.1f} ms",
            f"{np.mean(greedy[1] / exact[1]) - 1:.1%}",
            f"{np.mean(greedy[2] - exact[2]) * 100:+.0f} points",
            f"{np.sum(greedy[3] - exact[3]):.0f}",
        ]
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    app.run(main)
