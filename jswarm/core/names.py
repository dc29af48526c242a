"""Names as people order them."""

import re


def natural_order(name: str) -> list[int | str]:
    """A key by which `2` sorts before `10`, and letter case does not matter."""
    return [int(part) if i % 2 else part.lower() for i, part in enumerate(re.split(r"(\d+)", name))]
