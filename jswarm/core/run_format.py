"""The format of a run's folder, which both its writer and its readers take from here."""

import json
from pathlib import Path
from typing import Any

from jswarm.core.errors import InputError

NON_PRIVATE_FOLDER = "non_private"
"""Where, inside a private run's folder, its paired run is kept."""

ERROR_FILE = "error.txt"
"""Why a point of a sweep failed. It goes when the point is next run."""

ENDED_WELL = ["finished", "spent", "exhausted"]
"""The statuses of a run whose final model counts."""

_PATHS = "data.path", "data.url", "mobility.path", "start.path"
FREE_KEYS = ("rounds", "paired", "data.private", *_PATHS)
"""Keys that may change when a run is resumed. A file is known by its contents instead."""

WIDTH_KEYS = ("training.clients_per_chunk", "training.examples_per_chunk", "evaluation.batch_size")
"""How much goes through the device at once. A run may be resumed with others."""

# The facts of an identity that are no settings. All but the first are followed by a key or a name.
DATA = "the data's contents"
CONTENTS = "the contents of "
CODE = "the code of "
SOURCE = "the source of "
CORRECTION = "the correction of "


def read_error(folder: Path) -> str | None:
    """The first line of why a point failed, if it did."""
    try:
        return (folder / ERROR_FILE).read_text("utf-8").partition("\n")[0]
    except FileNotFoundError:
        return None


def read_json(path: Path, keys: list[str]) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', error)}.") from error
    if not isinstance(content, dict) or not all(key in content for key in keys):
        raise InputError(f"{path} is not as a run writes it: it needs {', '.join(keys)}.")
    return content
