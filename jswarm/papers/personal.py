"""What clients gain from models of their own, on very uneven data."""

from collections.abc import Iterator

from jswarm.papers.protocols import QUICK, SEEDS, TASK
from jswarm.papers.study import Claim, Method, Plot, Runs, Study, spread

_SKEWED = TASK | {"partition.name": "dirichlet", "partition.alpha": 0.1, "evaluation.every": 10}
_SKEWED |= {"personalization.holdout": 0.2}
_METHODS = {"Shared model": "none", "FedPer": "fedper", "Ditto": "ditto"}


def _personal(runs: Runs) -> Iterator[Claim | Plot]:
    shared = runs["Shared model"]
    for name, tables in runs.items():
        accuracy = tables.last("personal_accuracy")
        yield Claim(f"{name}: accuracy on the clients' own held-out data", "", spread(accuracy))
        if tables is not shared:
            gain = 100 * (accuracy - shared.last("personal_accuracy"))
            yield Claim("Points above the shared model", "Target: 5", spread(gain, "{:.1f}"))
    lines = {name: tables.curve("personal_accuracy") for name, tables in runs.items()}
    yield Plot("personal", "Accuracy on the clients' own data", "round", "personal_accuracy", lines)


STUDIES = {
    "personalization": Study(
        "Personalisation beside the shared model, at Dirichlet 0.1",
        {
            label: Method("shang", _SKEWED | {"personalization.name": name}, SEEDS)
            for label, name in _METHODS.items()
        },
        _personal,
        QUICK,
    )
}
