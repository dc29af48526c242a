"""A CSV file as a spreadsheet saves it: any separator or decimal mark, a title, and blank rows."""

import csv
import itertools
import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jswarm.core.errors import InputError

MAX_BYTES = 2**28

_HEADER_WITHIN = 100  # lines
_GROUPED = {mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+") for mark in ",."}
# Spaces and apostrophes that group thousands, and the typographic minus.
_PLAIN = str.maketrans({" ": "", "\xa0": "", "\u202f": "", "'": "", "\u2019": "", "\u2212": "-"})


class Sheet(NamedTuple):
    path: Path
    separator: str
    header: list[str]
    rows: list[list[str]]
    lines: list[int]  # where each row is in the file, from 1

    def cells(self, column: int) -> list[str]:
        return [row[column].strip() if column < len(row) else "" for row in self.rows]

    def keep(self, mask: np.ndarray) -> Sheet:
        rows, lines = itertools.compress(self.rows, mask), itertools.compress(self.lines, mask)
        return self._replace(rows=list(rows), lines=list(lines))

    def error(self, row: int, reason: str) -> InputError:
        return InputError(f"{self.path}, line {self.lines[row]}: {reason}.")

    def numbers(self, columns: list[int]) -> np.ndarray:
        """Those columns' finite values, `[rows, columns]`."""
        cells = [self.cells(column) for column in columns]
        mark = (
            self._decimal_mark()
            if any("," in "".join(x) for x in cells) or self.separator == ";"
            else "."
        )
        values = np.column_stack([[_number(cell, mark) for cell in column] for column in cells])
        if not np.isfinite(values).all():
            row, i = np.argwhere(~np.isfinite(values))[0].tolist()
            raise self.error(
                row, f"{self.header[columns[i]]} must be a number; got {cells[i][row]!r}"
            )
        return values

    def _decimal_mark(self) -> str:
        """By the first cell in the file that can be read only one way."""
        doubt = None
        for i, row in enumerate(self.rows):
            for cell in row:
                cell = cell.translate(_PLAIN)
                if re.fullmatch(r"[+-]?[\d.,]*[.,]\d+", cell):
                    mark = max(",.", key=cell.rfind)
                    if not _GROUPED[mark].fullmatch(cell) and cell.count(mark) == 1:
                        return mark
                    if mark == "," or doubt is None:
                        doubt = i, cell, mark
        if doubt is None or doubt[2] == ".":
            return "."
        if self.separator == ";":  # Which is used because the comma is taken.
            return ","
        raise self.error(
            doubt[0], f"the comma in {doubt[1]} may mark decimals or thousands: use a point"
        )


def read_sheet(path: Path, is_header: Callable[[list[str]], bool], needed: str) -> Sheet:
    """The rows below the first line that `is_header` accepts. `needed` says what that takes."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is past the limit of {MAX_BYTES // 2**20} MiB.")
        with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            top = list(itertools.islice(file, _HEADER_WITHIN))
            for (start, line), separator in itertools.product(enumerate(top), ",;\t|"):
                options = {"delimiter": separator, "skipinitialspace": True}
                if is_header(header := next(csv.reader([line], **options), [])):  # type: ignore[arg-type]
                    reader = csv.reader(itertools.chain(top[start + 1 :], file), **options)  # type: ignore[arg-type]
                    break
            else:
                raise InputError(f"{path} has no header that names {needed}. Is it CSV in UTF-8?")
            sheet = Sheet(path, separator, header, [], [])
            for row in reader:
                if any(map(str.strip, row)) and row != header and not row[0].startswith("#"):
                    sheet.rows.append(row)
                    sheet.lines.append(start + 1 + reader.line_num)
                    if any(map(str.strip, row[len(header) :])):
                        raise sheet.error(-1, "it has more cells than the header")
    except (OSError, csv.Error) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', error)}.") from error
    return sheet


def natural_order(name: str) -> list[int | str]:
    """A key by which `2` sorts before `10`, and letter case does not matter."""
    return [int(part) if i % 2 else part.lower() for i, part in enumerate(re.split(r"(\d+)", name))]


def _number(cell: str, mark: str) -> float:
    """NaN if it is none."""
    if mark == "," or not cell.replace(".", "", 1).lstrip("-").isdigit():
        grouping = "." if mark == "," else ","
        whole, point, fraction = cell.translate(_PLAIN).partition(mark)
        if grouping in whole and not _GROUPED[grouping].fullmatch(whole):
            return math.nan
        cell = whole.replace(grouping, "") + "." * len(point) + fraction
    try:
        return float(cell)
    except ValueError:
        return math.nan
