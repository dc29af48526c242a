"""Compares the selection rules of Mrad et al. over five seeds of the preset `mrad`.

    python -m benchmarks.mrad_rules [--data_path=DIR] [--charger_w=W] [--workdir=runs/mrad_rules]

The runs are kept, and the same command resumes them.
"""

from pathlib import Path

import pandas as pd
from absl import app, flags

import jswarm

_DATA_PATH = flags.DEFINE_string("data_path", None, "MNIST's folder.")
_CHARGER_W = flags.DEFINE_float("charger_w", None, "Charging power, if not the preset's.")
_WORKDIR = flags.DEFINE_string("workdir", "runs/mrad_rules", "Where the runs are written.")

RULES = {
    "class_coverage": {},
    "all": {},
    "random_cover": {},
    "least_power_matched": {},
    "least_power": {},
    "worst_coverage": {"selection.count": 4},
}


def measure(rule: str, seed: int) -> dict[str, float]:
    settings = RULES[rule] | {"selection.name": rule, "seed": seed, "data.path": _DATA_PATH.value}
    if _CHARGER_W.value:
        settings["battery.charger_w"] = _CHARGER_W.value
    folder, summary = jswarm.train("mrad", settings, Path(_WORKDIR.value) / f"{rule}-{seed}")
    rounds = pd.read_csv(folder / "rounds.csv")
    return {
        "accuracy": 100 * summary["test_accuracy"],
        "availability": summary["availability"],
        "energy_kj": summary["energy_j"] / 1e3,
        **rounds[["selected", "classes_covered", "selected_power_w"]].mean(),
    }


def main(argv: list[str]) -> None:
    print("| Rule | Accuracy | UAVs | Classes | Power | Energy | Availability |")
    print("|---|---|---|---|---|---|---|")
    for rule in RULES:
        seeds = pd.DataFrame([measure(rule, seed) for seed in range(5)])
        mean = seeds.mean()
        cells = [
            f"`{rule}`",
            f"{mean.accuracy:.1f}% ± {seeds.accuracy.std():.1f}",
            f"{mean.selected:.1f}",
            f"{mean.classes_covered:.1f}",
            f"{mean.selected_power_w:,.0f} W",
            f"{mean.energy_kj:,.0f} kJ",
            f"{mean.availability:.0%}",
        ]
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    app.run(main)
