"""Shang et al. (2024): Fig. 2 and Table I."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

from jswarm.papers.study import Claim, Method, Plot, Runs, Study, by_time, spread

QUICK = {"rounds": 3, "partition.examples_per_uav": 192}
SWARMS = 200

_LEADERS: dict[str, dict] = {
    "Random": {"election.name": "random"},
    "Bayes": {"election.name": "bayes"},
    "Bayes, no memory": {"election.name": "bayes", "election.memory": 0.0},
    "Minimax": {"election.name": "minimax"},
}
_CHANNELS = {"log_distance": "the paper's path loss", "free_space": "free space"}
_PAPER_S = {"Random": "1,461 s", "Bayes": "1,120 s, 23.3% less"}
_PRESETS = {"SNN": "shang", "ANN": "shang_ann"}


class _Printed(NamedTuple):
    figures: tuple[str, str]
    accuracy: dict[str, tuple[str, str]]  # after the first round and the last
    table: tuple[str, ...] = ("", "", "")  # the SNN's energy, the ANN's, and their ratio


_DATA = {
    "fashion_mnist": _Printed(
        ("2a", "2c"),
        {"SNN": ("73.38%", "90.28%"), "ANN": ("69.64%", "86.86%")},
        ("0.042 µJ", "2.763 µJ", "65.8"),
    ),
    "mnist": _Printed(("2b", "2d"), {"SNN": ("47.77%", "98.1%"), "ANN": ("57.73%", "97.52%")}),
}


def flights(leader: str, channel: str = "log_distance", radio: str = "dedicated") -> Method:
    """The books of many swarms. Who leads changes no weight, so these need no training."""
    settings = {"channel.name": channel, "radio.name": radio, "training.skip": True}
    return Method("shang", _LEADERS[leader] | settings, SWARMS)


def _elections(runs: Runs) -> Iterator[Claim | Plot]:
    for channel, words in _CHANNELS.items():
        random_s = runs["Random", channel].last("time_s").mean()
        for leader in _LEADERS:
            seconds = runs[leader, channel].last("time_s")
            saved = f", {1 - seconds.mean() / random_s:.1%} less" * (leader != "Random")
            paper = _PAPER_S.get(leader, "") if channel == "log_distance" else ""
            ours = f"{spread(seconds, '{:,.0f}')} s{saved}"
            yield Claim(f"Time of all rounds under {words}: {leader}", paper, ours)
        lines = {leader: runs[leader, channel].curve("time_s") for leader in _LEADERS}
        yield Plot(f"elections_{channel}", f"Under {words}", "round", "time_s", lines)
    ours = f"{spread(runs['Shared'].last('time_s'), '{:,.0f}')} s"
    yield Claim("Minimax under the paper's path loss, with its 20 MHz shared", "", ours)


def _learning(printed: _Printed, runs: Runs) -> Iterator[Claim | Plot]:
    curves = {name: runs[name].curve("test_accuracy") for name in _PRESETS}
    for name, (first, last) in printed.accuracy.items():
        yield Claim(f"{name} after one round", first, spread(curves[name].loc[1], "{:.2%}"))
        yield Claim(f"{name} at the end", last, spread(runs[name].last("test_accuracy"), "{:.2%}"))
    for prefix, words in (("by_weights_", "weights, as Table I does"), ("", "operations")):
        snn, ann = (1e6 * runs["SNN"].last(f"{prefix}{x}inference_j") for x in ("", "ann_"))
        paper = printed.table if prefix else ("", "", "")
        yield Claim(f"SNN inference, counting {words}", paper[0], f"{spread(snn, '{:.3f}')} µJ")
        yield Claim("The ANN's", paper[1], f"{ann.mean():.3f} µJ")
        yield Claim("Their ratio", paper[2], spread(ann / snn, "{:.1f}"))

    first, second = printed.figures
    yield Plot(f"fig{first}", f"Fig. {first}", "round", "test_accuracy", curves)
    lines = {leader: by_time(curves["SNN"], runs[leader]) for leader in _LEADERS}
    caption = f"Fig. {second}: the SNN's accuracy, at the mean time of each round over the swarms"
    yield Plot(f"fig{second}", caption, "time_s", "test_accuracy", lines)


STUDIES = {
    "elections": Study(
        "What electing a leader saves",
        {
            (leader, channel): flights(leader, channel)
            for channel in _CHANNELS
            for leader in _LEADERS
        }
        | {"Shared": flights("Minimax", radio="shared_to_finish")},
        _elections,
        QUICK,
    ),
    **{
        data: Study(
            f"A spiking network and its twin on {title}",
            {name: Method(preset, {"data.name": data}, 2) for name, preset in _PRESETS.items()}
            | {leader: flights(leader) for leader in _LEADERS},
            functools.partial(_learning, _DATA[data]),
            QUICK,
        )
        for data, title in {"fashion_mnist": "Fashion-MNIST", "mnist": "MNIST"}.items()
    },
}
