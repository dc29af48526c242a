"""Names as people order them."""

import re
from collections.abc import Iterable

import numpy as np


def natural_order(name: str) -> list[int | str]:
    """A key by which `2` sorts before `10`, and letter case does not matter."""
    return [int(part) if i % 2 else part.lower() for i, part in enumerate(re.split(r"(\d+)", name))]


def in_natural_order(names: Iterable[object], codes: np.ndarray) -> tuple[list[str], np.ndarray]:
    """Distinct names, sorted; and `codes`, which index them, renumbered to match."""
    texts = list(map(str, names))
    order = sorted(range(len(texts)), key=lambda i: natural_order(texts[i]))
    return [texts[i] for i in order], np.argsort(order)[codes]
