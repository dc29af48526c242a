"""The user's function that sees each round, as for TensorBoard or any other tracker."""

import pkgutil
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from jswarm.core.errors import InputError

OnRound = Callable[[Path, dict[str, float]], object]
"""Gets a run's folder, and a row of its rounds.csv with the empty cells left out."""

# A sweep's threads take turns, so that the function need not be safe for threads.
_LOCK = threading.Lock()


def resolve(on_round: OnRound | str | None) -> OnRound | None:
    """The function itself, if it was named as `module:function`."""
    found: Any = on_round
    if isinstance(on_round, str):
        try:
            found = pkgutil.resolve_name(on_round)
        except Exception as error:
            raise InputError(f"on_round: cannot load {on_round}: {error!r}.") from error
    if found is not None and not callable(found):
        raise InputError(
            f"on_round must be a function, or name one as module:function; got {on_round!r}."
        )
    return found


def call(on_round: OnRound, folder: Path, rows: pd.DataFrame) -> None:
    with _LOCK:
        for row in rows.to_dict("records"):
            on_round(folder, {str(name): value for name, value in row.items() if pd.notna(value)})
