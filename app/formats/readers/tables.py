"""Pulse-energy tables, as text or as a spreadsheet's own file."""

import csv
import io
import itertools
import math
import re
import unicodedata
import zipfile
from pathlib import Path
from typing import NamedTuple

from ...common.extras import require_extra
from .source import Notes, blaming

MAX_BYTES = 2**24
MAX_CELLS = 2_000_000
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
ENERGY = re.compile(r"energ|^e?[\W_]*[mμun]?j\W*$", re.IGNORECASE)
WAVELENGTH = re.compile(r"wave[\W_]*length|lambda|λ|^(wl)?[\W_]*nm\W*$|^wl$", re.IGNORECASE)
JOULES = re.compile(
    r"(?:^|[\s_(\[/]|energy)(milli|micro|nano|[^\s_(\[/]?)[\s_]?j(?:oules?)?(?![a-z])", re.IGNORECASE
)
MILLIJOULES = {"": 1e3, "m": 1.0, "milli": 1.0, "u": 1e-3, "μ": 1e-3, "micro": 1e-3, "n": 1e-6, "nano": 1e-6}
NUMBER = re.compile(r"[+-]?\d*[.,]?\d+(e[+-]?\d+)?", re.IGNORECASE | re.ASCII)
# Marks that can only group thousands: a space, or the first of two different marks.
GROUPING = re.compile(r"(?<=\d)( (?=\d{3}\b)|,(?=\d{3}\.\d)|\.(?=\d{3},\d))")

Rows = list[list[str]]


class Energies(NamedTuple):
    energies_mj: tuple[float, ...]
    wavelengths_nm: tuple[float, ...] | None


def read_energies(path: Path, notes: Notes) -> Energies:
    """A column headed "energy", with its unit, and optionally one headed "wavelength". Others are ignored."""
    size = path.stat().st_size
    with blaming(path):
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as packed:
                size = max(size, sum(member.file_size for member in packed.infolist()) // 8)
        if size > MAX_BYTES:
            raise ValueError(f"a table may take {MAX_BYTES >> 20} MB at most")
        rows, delimiter = (_sheet(path), "") if path.suffix.lower() in WORKBOOKS else _text(path)
        top = _header(rows := _with_units(rows))
        if top is None:
            raise ValueError('found no numbers under a heading such as "energy_mJ" (text must be UTF-8)')
        heading = rows[top]
        body = [(n, row) for n, row in enumerate(rows[top + 1 :], top + 2) if any(row) and row != heading]
        body = [(n, row) for n, row in body if not row[0].startswith("#")]
        if long := [n for n, row in body if any(row[len(heading) :])]:
            raise ValueError(
                f"row {long[0]} has more cells than the heading: is a comma also its decimal mark?"
            )
        energy, wavelength = _column(heading, ENERGY), _column(heading, WAVELENGTH)
        if energy is None or energy == wavelength:
            raise ValueError("its columns must be separated by commas, semicolons or tabs")
        if unit := JOULES.search(heading[energy]):
            if unit[1].lower() not in MILLIJOULES:
                raise ValueError(f"the unit of {heading[energy]!r} is not J, mJ, uJ or nJ")
        else:
            notes.assume(f"the energies in {path.name} are in mJ")
        scale = MILLIJOULES[unit[1].lower()] if unit else 1.0
        energies = tuple(scale * value for value in _numbers(body, energy, delimiter))
        return Energies(energies, None if wavelength is None else _numbers(body, wavelength, delimiter))


def _check_extent(path: Path) -> None:
    """A sheet is read as a full rectangle, which one stray cell can make too large for any memory."""
    with zipfile.ZipFile(path) as packed:
        for name in packed.namelist():
            cells = re.findall(rb""" r=["']([A-Z]+)(\d+)""", packed.read(name), re.IGNORECASE)
            letters = max((column.upper() for column, _ in cells), key=lambda c: (len(c), c), default=b"")
            columns = sum((letter - 64) * 26**place for place, letter in enumerate(letters[::-1][:9]))
            if columns * max((int(row) for _, row in cells), default=0) > MAX_CELLS:
                raise ValueError(f"a sheet reaches over more than {MAX_CELLS:,} cells: is one stray?")


def _sheet(path: Path) -> Rows:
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
    texts = [[[_tidy(cell) for cell in row] for row in sheet] for sheet in sheets]
    tables = [rows for rows in texts if _header(_with_units(rows)) is not None]
    if len(tables) > 1:
        raise ValueError("several of its sheets hold energies: save the right one by itself")
    return tables[0] if tables else []


def _text(path: Path) -> tuple[Rows, str]:
    """Split by the delimiter that gives the heading most cells. In one column, a comma is a decimal mark."""
    text = path.read_text(encoding="utf-8-sig", errors="replace")

    def split(delimiter: str) -> tuple[Rows, str]:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        return [[_tidy(cell) for cell in row] for row in reader], delimiter

    def width(table: tuple[Rows, str]) -> int:
        top = _header(_with_units(table[0]))
        return 0 if top is None else len(table[0][top])

    try:
        return max(map(split, ";\t,|"), key=width)
    except csv.Error as error:
        raise ValueError(f"not a text table: {error}") from error


def _with_units(rows: Rows) -> Rows:
    """Join a row of units to the names above it. A rule of dashes under the names is an empty row."""
    rows = [
        row if "".join(row).strip("-") or not ENERGY.search("".join(above)) else []
        for above, row in itertools.pairwise([[], *rows])
    ]
    for n, (names, units) in enumerate(itertools.pairwise(rows)):
        pairs = list(itertools.zip_longest(names, units, fillvalue=""))
        if any("energ" in name.lower() and JOULES.fullmatch(unit.rstrip(")]")) for name, unit in pairs):
            return [*rows[:n], [f"{name} {unit}".strip() for name, unit in pairs], [], *rows[n + 2 :]]
    return rows


def _header(rows: Rows) -> int | None:
    """The row that names an energy column and has a number in the row beneath, so is not a title."""
    filled = [n for n, row in enumerate(rows) if any(row)]
    for n, below in itertools.pairwise(filled):
        if any(map(ENERGY.search, rows[n])) and any(
            NUMBER.fullmatch(GROUPING.sub("", c)) for c in rows[below]
        ):
            return n
    return None


def _tidy(cell: object) -> str:
    """Also makes one of the two micro signs, and plain characters of wide ones and of hard spaces."""
    return unicodedata.normalize("NFKC", str(cell)).strip()


def _column(heading: list[str], name: re.Pattern[str]) -> int | None:
    matches = [n for n, cell in enumerate(heading) if name.search(cell)]
    if len(matches) > 1:
        raise ValueError(
            f"both {heading[matches[0]]!r} and {heading[matches[1]]!r} could be the column to read"
        )
    return matches[0] if matches else None


def _numbers(body: list[tuple[int, list[str]]], column: int, delimiter: str) -> tuple[float, ...]:
    cells = [(n, GROUPING.sub("", row[column]) if column < len(row) else "") for n, row in body]
    # 1,064 may be a thousand or one. Only a cell that cannot be thousands shows the decimal mark.
    grouped = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
    marks = {mark for _, cell in cells for mark in ".," if mark in cell and not grouped.fullmatch(cell)}
    decimal = marks or ({"."} if delimiter != ";" else set())
    values = []
    for n, cell in cells:
        if grouped.fullmatch(cell) and decimal != {cell[-4]}:
            raise ValueError(
                f"row {n}: {cell} is ambiguous: write {cell[:-4]}{cell[-3:]} for thousands, or {cell}0"
            )
        value = float(cell.replace(",", ".")) if NUMBER.fullmatch(cell) else math.nan
        if not 0 < value < math.inf:
            raise ValueError(f"row {n}: {cell!r} is not a plain positive number")
        values.append(value)
    return tuple(values)
