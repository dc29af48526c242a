"""A table of text as a logger or a spreadsheet saves it. pandas does the parsing.

It may have any separator or decimal mark, a title, a row of units, comments and blank rows.
"""

import contextlib
import csv
import io
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np
import pandas as pd

from jswarm.core.errors import InputError

_SEPARATORS = ",;\t| "
_HEADER_WITHIN = 100  # lines
_BLOCK_CHARS = 2**21
_MISSING = ["-", "na", "Na", "NAN", "Null"]  # beside those that pandas knows
# Spaces and apostrophes that group thousands, and the typographic minus.
_PLAIN = str.maketrans(dict.fromkeys(" \xa0\u202f'\u2019") | {"\u2212": "-"})
_ERROR = re.compile(r"#[A-Z/0]+[!?]")  # A spreadsheet's, which is no comment.
_OTHER_MARK = {".": ",", ",": "."}
_GROUPED = {mark: rf"[+-]?[1-9]\d{{0,2}}(?:\{mark}\d{{3}})+" for mark in ".,"}


class Table(NamedTuple):
    """Where a file's rows are, and how they are split."""

    path: Path
    separator: str
    header: list[str]
    header_line: str  # as it stands, since files that were joined repeat it
    lines_above: int  # the first row
    top_rows: list[list[str]]
    units: Sequence[str] = ()  # if a row of them stands below the header

    def read(
        self, numbers: Sequence[int], texts: Sequence[int] = (), decimal_mark: str | None = None
    ) -> pd.DataFrame:
        """Those columns, by their places, for each line that has any of the numbers.

        The index is the line's number. `section` counts the repeats of the header above it.
        """
        mark, blocks = decimal_mark or self._decimal_mark(numbers), []
        for block in self._blocks([*numbers, *texts], texts, decimal=mark):
            worded = [i for i in numbers if block[i].dtype.kind not in "iuf"]
            if worded:
                block = self._with_numbers(block, numbers, worded, mark)
            blocks.append(block.dropna(how="all", subset=numbers))
        return pd.concat(blocks)

    def top_cells(self, place: int) -> str:
        """A column's first cells, joined, which show what kind of values it has."""
        rows = (row for row in self.top_rows if row and not row[0].startswith("#"))
        return " ".join(cell for row in rows for cell in row[place : place + 1])

    def error(self, line: Any, reason: str) -> InputError:
        return InputError(f"{self.path}, line {line}: {reason}.")

    def _blocks(
        self, columns: Sequence[int], texts: Sequence[int], **options: Any
    ) -> Iterator[pd.DataFrame]:
        """A few megabytes at a time, so that only the columns wanted are ever held."""
        spare, done, sections = len(self.header), self.lines_above, 0
        names = self.separator.join(map(str, range(spare + 1))) + "\n"
        with _opened(self.path) as file:
            lines = list(itertools.islice(file, done))[done:] + file.readlines(_BLOCK_CHARS)
            while lines or done == self.lines_above:
                is_header = [line.strip("\ufeff \n") == self.header_line for line in lines]
                kept = (
                    "\n" if repeats or (line[0] == "#" and not _ERROR.match(line)) else line
                    for line, repeats in zip(lines, is_header, strict=True)
                )
                block = pd.read_csv(
                    io.BytesIO("".join([names, *kept]).encode()),
                    sep=r"\s+" if self.separator == " " else self.separator,
                    header=0,
                    names=range(spare + 1),
                    usecols=[*columns, spare],
                    dtype=dict.fromkeys(texts, str),
                    index_col=False,
                    na_values=_MISSING,
                    skip_blank_lines=False,
                    skipinitialspace=True,
                    low_memory=False,
                    **options,
                )
                block.index += done + 1
                if (line := block.pop(spare).first_valid_index()) is not None:
                    raise self.error(line, "it has more cells than the header")
                yield block.assign(section=sections + np.cumsum(is_header[: len(block)], dtype=int))
                done, sections = done + max(len(lines), 1), sections + sum(is_header)
                lines = file.readlines(_BLOCK_CHARS)

    def _decimal_mark(self, columns: Sequence[int]) -> str:
        """By the first number that can be read in only one way."""
        doubts: dict[str, InputError] = {}
        for block in self._blocks(columns, columns):
            cells = block[list(columns)].stack().dropna().astype(str)
            for (line, _), cell in cells[cells.str.contains("[.,]")].items():  # type: ignore[misc]
                plain = cell.translate(_PLAIN)
                mark = max(".,", key=plain.rfind)
                if re.fullmatch(r"[+-]?[\d.,]+(,\d+[eE][+-]?\d+)?", plain):
                    if plain.count(mark) > 1 or not re.fullmatch(_GROUPED[mark], plain):
                        return mark if plain.count(mark) == 1 else _OTHER_MARK[mark]
                    reason = f"the {mark!r} in {cell} may mark decimals or thousands"
                    doubts.setdefault(mark, AmbiguousError(self.error(line, reason)))
        # Semicolons are chosen where the comma marks decimals.
        usual = "," if self.separator == ";" else "."
        if _OTHER_MARK[usual] in doubts:
            raise doubts[_OTHER_MARK[usual]]
        return usual

    def _with_numbers(
        self, block: pd.DataFrame, numbers: Sequence[int], worded: list[int], mark: str
    ) -> pd.DataFrame:
        """Converts the columns that the parser left as text."""
        other = _OTHER_MARK[mark]
        cells = block[worded].apply(lambda x: x.astype(str).str.translate(_PLAIN).replace("", None))
        for i, text in cells.items():
            grouped = text.str.fullmatch(rf"{_GROUPED[other]}(?:\{mark}\d*)?")
            scientific = text.str.fullmatch(r"[+-]?\d\.\d+[eE][+-]?\d+")
            plain = text.str.replace(other, "?").mask(scientific, text)
            text = plain.mask(grouped, text.str.replace(other, ""))
            text = text.str.replace(mark, ".").str.lower().replace({"true": "1", "false": "0"})
            block[i] = pd.to_numeric(text, errors="coerce")
        bad = cells.notna() & block[worded].isna()
        # A few words beside no number at all are a note, such as a footer.
        is_note = block[list(numbers)].isna().all(axis=1) & (bad.sum(axis=1) < len(numbers))
        for line, row in bad[bad.any(axis=1) & ~is_note].iterrows():
            i = row.idxmax()
            raise self.error(line, f"{self.header[i]} must be a number; got {cells[i][line]!r}")  # type: ignore[call-overload]
        return block


class AmbiguousError(InputError):
    """The file does not show which its decimal mark is."""


def find_table(
    path: Path, starts_table: Callable[[list[str]], bool], has_header: bool = True
) -> Table | None:
    """The table that begins at the first line whose cells `starts_table` accepts, if one does.

    With no header, that line is the first row, and the columns are named 1, 2 and so on.
    """
    with _opened(path) as file:
        lines = [file.readline(2**20) for _ in range(_HEADER_WITHIN)]
        for (start, line), separator in itertools.product(enumerate(lines), _SEPARATORS):
            header = _cells(line.lstrip("#%") if has_header else line, separator)
            if len(header) > 1 and starts_table(header):
                below = [_cells(row, separator) for row in lines[start + has_header :]]
                if not has_header:
                    names = [str(i + 1) for i in range(len(header))]
                    return Table(path, separator, names, "#", start, below)
                units = below.pop(0) if below and _is_units(below[0], header) else []
                above = start + 1 + bool(units)
                return Table(path, separator, header, line.strip("\ufeff \n"), above, below, units)
    return None


def _cells(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line.strip(" \n")], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _is_units(row: list[str], header: list[str]) -> bool:
    text = "".join(row)
    return sum(map(bool, row)) > 1 and row != header and not re.search(r"\d|^#", text)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[TextIO]:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            yield file
    except (OSError, csv.Error, pd.errors.ParserError) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', error)}.") from error
