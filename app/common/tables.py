"""Read tables as people save them: from Excel, Notepad or PowerShell, in any locale."""

import csv
import io
import math
import re
import unicodedata
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import charset_normalizer

from .extras import require_extra

MAX_BYTES = 2**24
MAX_CELLS = 2_000_000
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]
DELIMITERS = ";\t,|"
NUMBER = re.compile(r"[+-]?(\d*[.,])?\d+(e[+-]?\d+)?", re.IGNORECASE | re.ASCII)
# Marks that can only group thousands: a space, or the first of two different marks.
GROUPING = re.compile(r"(?<=\d)( (?=\d{3}\b)|,(?=\d{3}\.\d)|\.(?=\d{3},\d))")
MAYBE_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")

Cells = list[list[str]]  # (row, column)


class Heading(NamedTuple):
    names: list[str]
    first_row: int  # the index of the first row under it


FindHeading = Callable[[Cells], Heading | None]


class SheetRow(NamedTuple):
    number: int  # from 1, as a spreadsheet shows it
    cells: list[str]

    @property
    def is_comment(self) -> bool:
        return self.cells[0].startswith("#")

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


class Spreadsheet(NamedTuple):
    titles: Cells  # the rows down to the heading's last
    names: list[str]
    rows: list[SheetRow]
    delimiter: str  # empty for a workbook

    def column(self, name: re.Pattern[str]) -> int | None:
        """The index of the one column whose name holds this pattern."""
        matches = [index for index, cell in enumerate(self.names) if name.search(cell)]
        if len(matches) > 1:
            first, second = (self.names[index] for index in matches[:2])
            raise ValueError(f"both {first!r} and {second!r} could be the column to read")
        return matches[0] if matches else None

    def positive_numbers(self, column: int) -> tuple[float, ...]:
        """A column's values, with either decimal mark."""
        cells = [GROUPING.sub("", row.cell(column)) for row in self.rows]
        # 1,064 may be a thousand or one. Only a cell that cannot be thousands shows the decimal mark.
        plain = [cell for cell in cells if not MAYBE_THOUSANDS.fullmatch(cell)]
        decimal_marks = {mark for cell in plain for mark in ".," if mark in cell}
        if not decimal_marks and self.delimiter != ";":
            decimal_marks = {"."}
        values = []
        for row, cell in zip(self.rows, cells, strict=True):
            if MAYBE_THOUSANDS.fullmatch(cell) and decimal_marks != {cell[-4]}:
                raise ValueError(
                    f"row {row.number}: {cell} is ambiguous: "
                    f"write {cell[:-4]}{cell[-3:]} for thousands, or {cell}0"
                )
            value = float(cell.replace(",", ".")) if NUMBER.fullmatch(cell) else math.nan
            if not 0 < value < math.inf:
                raise ValueError(f"row {row.number}: {cell!r} is not a plain positive number")
            values.append(value)
        return tuple(values)


def is_number(cell: str) -> bool:
    return bool(NUMBER.fullmatch(GROUPING.sub("", cell)))


def tidy(cell: object) -> str:
    """A cell's text, with one kind of micro sign, and plain characters for wide ones and hard spaces."""
    return unicodedata.normalize("NFKC", str(cell)).strip()


def read_table(path: Path, find_heading: FindHeading) -> Spreadsheet | None:
    """The table under the heading that `find_heading` finds, without its empty rows.

    It is None if there is no such heading. Errors do not name the file: that is the caller's part.
    """
    _check_size(path)
    if path.suffix.lower() in WORKBOOKS:
        candidates = [(cells, "") for cells in _read_sheets(path)]
    else:
        candidates = _split_text(path)
    tables = [
        _cut_out(cells, heading, delimiter)
        for cells, delimiter in candidates
        if (heading := find_heading(cells))
    ]
    if not tables:
        return None
    if len(tables) > 1 and path.suffix.lower() in WORKBOOKS:
        raise ValueError("several of its sheets hold such a table: save the right one by itself")
    # The right delimiter gives the most columns. In a single column, a comma is thus a decimal mark.
    table = max(tables, key=lambda each: len(each.names))
    for row in table.rows:
        if any(row.cells[len(table.names) :]) and not row.is_comment:
            raise ValueError(
                f"row {row.number} has more cells than the heading: is a comma also its decimal mark?"
            )
    return table


def _cut_out(cells: Cells, heading: Heading, delimiter: str) -> Spreadsheet:
    titles = cells[: heading.first_row]
    rows = [
        SheetRow(number, row)
        for number, row in enumerate(cells[heading.first_row :], heading.first_row + 1)
        if any(row) and row != heading.names
    ]
    return Spreadsheet(titles, heading.names, rows, delimiter)


def _check_size(path: Path) -> None:
    size = path.stat().st_size
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as packed:
            size = max(size, sum(member.file_size for member in packed.infolist()) // 8)
    if size > MAX_BYTES:
        raise ValueError(f"a table may take {MAX_BYTES >> 20} MB at most")


def _split_text(path: Path) -> list[tuple[Cells, str]]:
    """The file's cells as each delimiter would split them."""
    decoded = charset_normalizer.from_bytes(
        path.read_bytes(), cp_isolation=ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    ).best()
    splits = []
    for delimiter in DELIMITERS:
        lines = io.StringIO(str(decoded), newline=None)
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        try:
            splits.append(([[tidy(cell) for cell in row] for row in reader], delimiter))
        except csv.Error as error:
            raise ValueError(f"not a text table: {error}") from error
    return splits


def _check_extent(path: Path) -> None:
    """A sheet is read as a full rectangle, which one stray cell can make too large for any memory."""
    with zipfile.ZipFile(path) as packed:
        for name in packed.namelist():
            addresses = re.findall(rb""" r=["']([A-Z]+)(\d+)""", packed.read(name), re.IGNORECASE)
            letters = (column.upper() for column, _ in addresses)
            last_column = max(letters, key=lambda column: (len(column), column), default=b"")
            columns = sum((letter - 64) * 26**place for place, letter in enumerate(last_column[::-1][:9]))
            rows = max((int(row) for _, row in addresses), default=0)
            if columns * rows > MAX_CELLS:
                raise ValueError(f"a sheet reaches over more than {MAX_CELLS:,} cells: is one stray?")


def _read_sheets(path: Path) -> list[Cells]:
    require_extra("formats", "python_calamine")
    from python_calamine import CalamineError, CalamineWorkbook

    if zipfile.is_zipfile(path):
        _check_extent(path)
    try:
        with CalamineWorkbook.from_path(path) as book:
            sheets = [
                book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
                for name in book.sheet_names
            ]
    except CalamineError as error:
        raise ValueError(f"not a readable workbook: {error}") from error
    return [[[tidy(cell) for cell in row] for row in sheet] for sheet in sheets]
