"""Reads the tables of many runs as one."""

import contextlib
import io
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from jswarm.core.errors import InputError
from jswarm.readers.table import find_table

# pandas takes longer to start than to read a small table, so files are joined up to this size.
_JOINED_BYTES = 2**26


def read_tables(
    rows: Mapping[Path, int], columns: list[str], wanted: Callable[[str], bool] = bool
) -> pd.DataFrame:
    """The first so many rows of each file, in the order given.

    Each must have `columns`, and be sorted by the first of those.
    """
    frames = []
    for header, bodies in _in_batches(rows):
        counts = [rows[path] for path in bodies]
        with contextlib.suppress(ValueError):
            if [body.count(b"\n") for body in bodies.values()] == counts:
                frames.append(_as_written(header, list(bodies.values()), counts, columns, wanted))
                continue
        frames += [_as_saved(path, rows[path], columns, wanted) for path in bodies]
    return pd.concat(frames, ignore_index=True)


def _in_batches(rows: Mapping[Path, int]) -> Iterator[tuple[bytes, dict[Path, bytes]]]:
    """Neighbouring files that have one first line, and what stands below it in each."""
    shared, bodies, held = b"", dict[Path, bytes](), 0
    for path in rows:
        try:
            header, _, body = path.read_bytes().partition(b"\n")
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from error
        if bodies and (header != shared or held > _JOINED_BYTES):
            yield shared, bodies
            bodies, held = {}, 0
        shared, bodies[path], held = header, body, held + len(body)
    yield shared, bodies


def _as_written(
    header: bytes,
    bodies: list[bytes],
    counts: list[int],
    columns: list[str],
    wanted: Callable[[str], bool],
) -> pd.DataFrame:
    """The quick way, which raises a ValueError unless the files are as a run writes them."""
    if b"," not in header or header.rstrip().endswith(b","):
        raise ValueError
    text = io.BytesIO(b"".join([header, b"\n", *bodies]))
    frame = pd.read_csv(text, index_col=False, low_memory=False)
    frame = frame[[name for name in frame.columns if wanted(name)]]
    is_numeric = all(kind.kind in "if" for kind in frame.dtypes)
    if not (is_numeric and {*columns} <= {*frame} and len(frame) == sum(counts)):
        raise ValueError
    if not all(map(_ascends, np.split(frame[columns[0]].to_numpy(), np.cumsum(counts)[:-1]))):
        raise ValueError
    return frame


def _as_saved(
    path: Path, count: int, columns: list[str], wanted: Callable[[str], bool]
) -> pd.DataFrame:
    """A file that a spreadsheet has saved its own way, or that has grown since its summary."""
    table = find_table(path, lambda cells: columns[0] in map(str.lower, cells))
    names = {i: name.lower() for i, name in enumerate(table.header if table else []) if name}
    if missing := [name for name in columns if name not in names.values()]:
        raise InputError(f"Cannot read {path}: it has no column {missing[0]}.")
    assert table
    kept = [i for i, name in names.items() if wanted(name)]
    # A column of remarks, which someone has added.
    texts = [i for i in kept if re.fullmatch(r"\D*[^\W\d]\D*", table.top_cells(i))]
    texts = [i for i in texts if names[i] not in columns]
    numbers = [i for i in kept if i not in texts]
    frame = table.read(numbers, texts)[kept].rename(columns=names)[:count]
    if len(frame) < count or not _ascends(frame[columns[0]].to_numpy()):
        raise InputError(
            f"Cannot read {path}: it should have {count:,} rows, in order of {columns[0]}."
        )
    # Blank rows make floats of whole numbers.
    whole = [name for name, values in frame.select_dtypes(float).items() if (values % 1 == 0).all()]
    return frame.astype(dict.fromkeys(whole, int))


def _ascends(values: np.ndarray) -> bool:
    return bool(np.all(np.diff(values) >= 0) and not np.isnan(values).any())
