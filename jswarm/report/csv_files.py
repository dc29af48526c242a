"""Reads the tables of many runs as one, also after a spreadsheet has saved some its own way."""

import io
import re
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from jswarm.core.errors import InputError

# pandas takes longer to start than to read a small table, so files are joined up to this size.
_JOINED_BYTES = 2**26


def read_tables(
    rows: Mapping[Path, int], columns: list[str], wanted: Callable[[str], bool] = bool
) -> pd.DataFrame:
    """The first so many rows of each file, in the order given.

    Each must have `columns`, and be sorted by the first of those, with which its header starts.
    """
    header = re.compile(rf'^[ \t]*"?{columns[0]}"? *([,;\t]).*\n'.encode(), re.I | re.M)
    starts = dict(zip(rows, np.cumsum([0, *rows.values()]).tolist(), strict=False))
    waiting: dict[tuple[bytes, str], dict[Path, bytes]] = {}
    frames, held = [], 0

    def parse_waiting() -> None:
        for (line, separator), bodies in waiting.items():
            frame = _parse(line, separator, bodies, rows, columns, wanted)
            frames.append(
                frame.set_axis(np.concatenate([starts[p] + np.arange(rows[p]) for p in bodies]))
            )
        waiting.clear()

    for path in rows:
        try:
            text = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from error
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text
        if not (found := header.search(text)):
            raise InputError(f"Cannot read {path}: it has no column {columns[0]}.")
        body = text[found.end() :].removesuffix(b"\n") + b"\n"
        waiting.setdefault((found[0], found[1].decode()), {})[path] = body
        if (held := held + len(body)) > _JOINED_BYTES:
            parse_waiting()
            held = 0
    parse_waiting()
    return pd.concat(frames).sort_index().reset_index(drop=True)


def _parse(
    header: bytes,
    separator: str,
    bodies: dict[Path, bytes],
    rows: Mapping[Path, int],
    columns: list[str],
    wanted: Callable[[str], bool],
) -> pd.DataFrame:
    """The rows of files that have one header."""
    try:
        frame = pd.read_csv(
            io.BytesIO(b"".join([header, *bodies.values()])),
            sep=separator,
            skipinitialspace=True,
            skip_blank_lines=False,  # So that line breaks tell where each file's rows are.
            index_col=False,
            usecols=lambda name: wanted(_plain(name)),
            low_memory=False,
        ).rename(columns=_plain)
        if missing := [name for name in columns if name not in frame]:
            raise ValueError(f"it has no column {missing[0]}")
        filled, kept, start = frame.notna().any(axis=1).to_numpy(), [], 0
        for path, body in bodies.items():
            lines = body.count(b"\n")
            kept.append(start + np.flatnonzero(filled[start : start + lines])[: rows[path]])
            start += lines
        order, frame = frame[columns[0]].to_numpy(), frame.take(np.concatenate(kept))
        frame = frame.astype(
            {name: float for name in columns if frame[name].dtype.kind not in "if"}
        )
        for path, own in zip(bodies, kept, strict=True):
            if len(own) < rows[path] or not np.all(np.diff(order[own].astype(float)) >= 0):
                raise ValueError(f"it should have {rows[path]:,} rows, in order of {columns[0]}")
    except ValueError as error:
        if len(bodies) == 1:
            raise InputError(f"Cannot read {next(iter(bodies))}: {error}.") from error
        alone = [
            _parse(header, separator, {p: b}, rows, columns, wanted) for p, b in bodies.items()
        ]
        return pd.concat(alone)
    return frame


def _plain(column: object) -> str:
    return str(column).strip().lower()
