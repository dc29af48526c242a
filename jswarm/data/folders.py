"""Finds the examples in a folder that has a subfolder for each class."""

import collections
import logging
import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jswarm.core.errors import InputError
from jswarm.data.splitting import SPLITS

MAX_FILES = 1_000_000

_log = logging.getLogger(__name__)


class Listing(NamedTuple):
    """A row for each example."""

    paths: list[str]
    labels: np.ndarray
    splits: np.ndarray
    keys: list[str]  # its path from its class, with no extension


def list_examples(root: Path, suffixes: Collection[str]) -> Listing:
    """The files at any depth below `CLASS/`, or below `train/CLASS/` and `test/CLASS/`.

    A folder that only wraps those, as an unpacked archive leaves, is looked into.
    """
    rows: list[tuple[str, ...]] = []
    skipped: collections.Counter[str] = collections.Counter()
    try:
        for count, parts in enumerate(_walk(str(root), (), set())):
            if count == MAX_FILES:
                raise InputError(f"{root} holds more than the limit of {MAX_FILES:,} files.")
            suffix = os.path.splitext(parts[-1])[1].lower()  # noqa: PTH122
            if suffix in suffixes:
                rows.append(parts)
            else:
                skipped[suffix or "no extension"] += 1
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or root}: {error.strerror}.") from error

    depth = 0
    while len(names := {row[depth].lower() for row in rows if len(row) > depth + 1}) == 1:
        if names <= SPLITS.keys():
            break
        depth += 1
    has_splits = "train" in {SPLITS.get(name) for name in names}
    start = depth + has_splits
    kept = sorted(
        r for r in rows if len(r) > start + 1 and (not has_splits or r[depth].lower() in SPLITS)
    )
    if not kept:
        kinds = ", ".join(sorted(suffixes))
        raise InputError(
            f"{root} needs a subfolder for each of two or more classes, with {kinds} files."
        )
    skipped["outside any class"] = len(rows) - len(kept)
    if skipped := +skipped:
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in skipped.most_common(6))
        _log.info(f"Skipped {skipped.total():,} files in {root}: {kinds}.")

    # `train/Cat` and `test/cat` are one class; but `A` and `a` side by side are two.
    spellings = {row[start] for row in kept if SPLITS.get(row[depth].lower()) == "train"}
    known = {name.lower(): name for name in spellings} | {name: name for name in spellings}
    return Listing(
        ["/".join((str(root), *row)) for row in kept],
        np.array(
            [known.get(row[start]) or known.get(row[start].lower(), row[start]) for row in kept]
        ),
        np.array([SPLITS[row[depth].lower()] if has_splits else "train" for row in kept]),
        ["/".join(row[start:]).rpartition(".")[0] for row in kept],
    )


def _walk(folder: str, parts: tuple[str, ...], above: set[str]) -> Iterator[tuple[str, ...]]:
    """Each visible file's path, in parts. Links are followed, but not round in a circle."""
    if (real := os.path.realpath(folder)) in above:
        return
    with os.scandir(folder) as entries:
        visible = [entry for entry in entries if not entry.name.startswith(".")]
    for entry in visible:
        if not entry.is_dir():
            yield *parts, entry.name
        elif entry.name not in ("__MACOSX", "@eaDir", "_background_noise_"):
            yield from _walk(entry.path, (*parts, entry.name), above | {real})
