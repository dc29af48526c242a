"""Pereira et al. (2026): Fig. 1, the grid of Fig. 2, and the study of selection."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
import pandas as pd

from jswarm import snn
from jswarm.core.settings import Settings
from jswarm.papers.study import Claim, Method, MethodTables, Plot, Runs, Study, against, spread
from jswarm.report import statistics
from jswarm.snn.weight_noise import DEVIATIONS, WEIGHT

_QUICK = {"rounds": 2, "partition.examples_per_uav": 48}
_EPSILONS, _CLIPS = (0.5, 1.0, 2.0, 5.0), (0.2, 1.0)
_PAPERS_SYSTEM = {"partition.name": "dirichlet", "aggregation.name": "rate_weighted"}
_SELECTION = {
    "partition.name": "dirichlet",
    "selection.name": "rate_change",
    "aggregation.name": "fedavg",
}
_FASHION = {
    "data.name": "fashion_mnist",
    "partition.examples_per_uav": 1000,
    "network.hidden": (64,),
    "network.readout": "linear",
    "loss.name": "cross_entropy",
    "training.learning_rate": 0.03,
    "training.batch_size": 128,
}


def _weight_noise(runs: Runs) -> Iterator[Claim | Plot]:
    keys = jax.random.split(jax.random.key(0), 100)
    voltages, weights = {}, {}
    for deviation in DEVIATIONS:
        trace = functools.partial(snn.weight_noise_trace, weight=WEIGHT, deviation=deviation)
        traces = jax.device_get(jax.vmap(functools.partial(trace, duration_s=1.0))(keys))
        paper = "Varies with the noise" if deviation else f"{snn.lif_rate_hz(WEIGHT):.1f} Hz"
        rate_hz = spread(pd.Series(traces.spikes.sum(1)), "{:.1f}")
        yield Claim(f"Whole spikes in a second, at a deviation of {deviation:g}", paper, rate_hz)
        index = pd.MultiIndex.from_product([1e3 * traces.time_s[0, :1000], [0]])
        label = f"Deviation {deviation:g}"
        voltages[label] = pd.Series(np.maximum(traces.voltage, traces.spikes)[0, :1000], index)
        weights[label] = pd.Series(traces.weight[0, :1000], index)[::10]
    yield Plot("fig1_voltage", "Fig. 1, left", "Milliseconds", "Voltage", voltages)
    yield Plot("fig1_weight", "Fig. 1, right", "Milliseconds", "Weight", weights)


def _with_non_private(
    preset: str, settings: Settings, epsilons: tuple[float, ...], seeds: int = 5
) -> dict:
    """Private methods by their epsilon and clip norm, and under None the same without privacy."""
    changes: dict = {None: {"privacy.name": "none"}}
    for epsilon, clip in itertools.product(epsilons, _CLIPS):
        changes[epsilon, clip] = {"privacy.epsilon": epsilon, "privacy.clip_norm": clip}
    return {key: Method(preset, settings | change, seeds) for key, change in changes.items()}


def _beside_non_private[T](
    runs: Runs, measure: Callable[[pd.DataFrame, pd.DataFrame], T]
) -> dict[Any, T]:
    """A measure of each private run against its seed's without privacy, by epsilon, clip, seed."""
    non_private = dict(list(runs[None].uavs.groupby("seed")))
    return {
        (*key, seed): measure(rows, non_private[seed])
        for key, tables in runs.items()
        if key
        for seed, rows in tables.uavs.groupby("seed")
    }


def _mean_rate(tables: MethodTables) -> pd.Series:
    return tables.uavs.groupby(["round", "seed"])["firing_rate"].mean()


def _grid(name: str, runs: Runs) -> Iterator[Claim | Plot]:
    for key, tables in runs.items():
        rates = _mean_rate(tables).groupby("seed").last()
        what = "At epsilon {:g} and clip {:g}".format(*key) if key else "Without privacy"
        ours = f"{spread(tables.last('test_accuracy'))}, at a rate of {rates.mean():.3f}"
        yield Claim(what, "Lower in both" if key else "", ours)
    network, by_layer = np.mean(
        list(_beside_non_private(runs, statistics.overall_rmse).values()), 0
    )
    yield Claim("RMSE of clients' network rates", "0.015", f"{network:.3f}")
    yield Claim("RMSE of their layer rates", "0.05", f"{by_layer:.3f}")
    for clip in _CLIPS:
        shown = {f"Epsilon {epsilon:g}": runs[epsilon, clip] for epsilon in _EPSILONS}
        shown["No privacy"] = runs[None]
        stem, caption = f"fig2_{name}_clip_{clip:g}", f"Fig. 2, at a clip norm of {clip:g}"
        lines = {label: _mean_rate(tables) for label, tables in shown.items()}
        yield Plot(f"{stem}_rate", caption, "round", "Clients' mean firing rate", lines)
        lines = {label: tables.curve("test_accuracy") for label, tables in shown.items()}
        yield Plot(f"{stem}_accuracy", caption, "round", "test_accuracy", lines)


def _selection(name: str, runs: Runs) -> Iterator[Claim | Plot]:
    rounds, lines = pd.concat(_beside_non_private(runs, statistics.compare)), {}
    for (epsilon, clip), rows in rounds.groupby(level=[0, 1]):  # type: ignore[misc]
        where, low = f"at epsilon {epsilon:g} and clip {clip:g}", clip == _CLIPS[0]
        lost = runs[None].last("test_accuracy") - runs[epsilon, clip].last("test_accuracy")
        yield Claim(f"Accuracy lost {where}", "6%" * low, spread(lost))
        yield Claim("Lowest Kendall tau", "-0.468" * low, f"{rows['kendall_tau'].min():.3f}")
        yield Claim("Its mean", "", f"{rows['kendall_tau'].mean():.3f}")
        yield Claim("Largest move in rank", "9", f"{rows['max_displacement'].max():g}")
        lines[f"Clip {clip:g}"] = against(dict(list(rows["kendall_tau"].groupby("round"))))
    caption = "The ranking of clients by rate change, against that without privacy"
    yield Plot(name, caption, "round", "Kendall tau", lines)


def _grid_study(name: str, title: str, preset: str, settings: Settings) -> dict[str, Study]:
    methods, findings = (
        _with_non_private(preset, settings, _EPSILONS),
        functools.partial(_grid, name),
    )
    return {name: Study(f"Budgets and clip norms: {title}", methods, findings, _QUICK, True)}


def _selection_study(name: str, title: str, preset: str, seeds: int) -> dict[str, Study]:
    methods = _with_non_private(preset, _SELECTION, (5.0,), seeds)
    title = f"Choosing five of ten clients by their change in firing rates: {title}"
    return {name: Study(title, methods, functools.partial(_selection, name), _QUICK, True)}


STUDIES = {
    "weight_noise": Study("One neuron whose weight is noisy", {}, _weight_noise, {}),
    **_grid_study("speech", "the paper's network", "pereira", {}),
    **_grid_study(
        "small_speech", "the network of private_speech", "private_speech", _PAPERS_SYSTEM
    ),
    **_grid_study("fashion_mnist", "a spiking MLP on Fashion-MNIST", "pereira", _FASHION),
    **_selection_study("selection", "the paper's network", "pereira", 3),
    **_selection_study("small_selection", "the network of private_speech", "private_speech", 5),
}
