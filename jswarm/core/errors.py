"""The error for faults that a user can mend."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """A setting, file or folder cannot be used. The message names it and says why.

    The commands print it as one line, and exit with code 2.
    """


class WriteError(InputError):
    """A file cannot be written, as on a full disk. That ends a whole sweep, and not one point."""


class InUseError(WriteError):
    """A file cannot be replaced while another program has it open, as Excel on Windows does."""


def suggest(name: object, valid: Iterable[str]) -> str:
    """The end of a message about a misspelt name: the nearest valid one, then all of them."""
    names = sorted(valid)
    nearest = difflib.get_close_matches(str(name).lower(), names, n=1)
    guess = f"Did you mean {nearest[0]}? " if nearest else ""
    return f"{guess}Choose from: {', '.join(names)}."
