"""A run's results in words, for the terminal and the page alike."""

import math
from collections.abc import Mapping
from typing import Any

_PREFIXES = dict(zip(range(-5, 5), ("f", "p", "n", "µ", "m", "", "k", "M", "G", "T"), strict=True))


def quantity(value: float, unit: str) -> str:
    """A value to three digits, with an SI prefix.

    >>> quantity(2.7e6, "J")
    '2.7 MJ'
    """
    value = float(f"{value:.3g}")
    power = min(max(math.floor(math.log10(abs(value)) / 3), -5), 4) if value else 0
    return f"{value / 1000**power:.3g} {_PREFIXES[power]}{unit}"


def outcome(summary: dict[str, Any]) -> list[str]:
    """A few sentences on how a run went, from its summary."""
    status, rounds, accuracy = summary["status"], summary["rounds"], summary.get("test_accuracy")
    if status == "diverged":
        return [
            f"The run diverged in round {rounds + 1}: its weights or its books are not finite.",
            "Earlier rounds are kept. Try a lower training.learning_rate.",
        ]
    count = f"{rounds:,} round{'s' * (rounds != 1)}"
    lines = [
        {
            "finished": f"Finished {count}.",
            "spent": f"The swarm's batteries were spent after {count}, which ended the mission.",
            "exhausted": f"Every UAV had used up its privacy budget after {count}.",
        }.get(status, f"Unfinished: {count} so far.")
    ]
    if accuracy is not None:
        lines.append(f"Test accuracy: {accuracy:.2%}.")
    if layers := summary.get("silent_layers"):
        lines.append(silence(layers))
    if (epsilon := summary.get("epsilon")) is not None:
        lines.append(f"Privacy: epsilon {_rounded_up(epsilon)} at delta {summary['delta']:g}.")
    if (epsilon := summary.get("gradient_epsilon")) is not None:
        lines.append(
            "No epsilon holds for the model, since its rules read raw data or it started from "
            f"another run's weights. The gradients alone have epsilon {_rounded_up(epsilon)} at "
            f"delta {summary['delta']:g}."
        )
    energy = quantity(summary["energy_j"], "J")
    lines.append(f"The swarm took {summary['time_s']:,.1f} simulated seconds, and drew {energy}.")
    if (availability := summary.get("availability")) is not None and availability < 0.9995:
        lines.append(f"On average, {availability:.1%} of it was available.")
    if skipped := summary.get("skipped_rounds"):
        lines.append(f"No update reached the model in {skipped:,} of the rounds.")
    return lines


def silence(layers: str) -> str:
    """What it means that those layers are silent, and the cure."""
    return (
        f"No neuron of {layers} fires on the test set, so the network may never do better than "
        "chance. Lower network.neuron.threshold (try 0.2), or scale up the inputs."
    )


def _rounded_up(epsilon: float) -> str:
    return f"{math.ceil(epsilon * 1000) / 1000:g}"


def describe(values: Mapping[str, Any]) -> str:
    """A point as a user would type it."""
    return " ".join(f"{key}={value}" for key, value in values.items()) or "(the config itself)"
