"""Pulse-energy tables: which columns to read, and in what unit."""

import itertools
import re
from pathlib import Path
from typing import NamedTuple

from ...common.tables import Cells, Heading, Spreadsheet, is_number, read_table
from .source import Notes, errors_naming

ENERGY = re.compile(r"energ|^e?[\W_]*[mμun]?j\W*$", re.IGNORECASE)
WAVELENGTH = re.compile(r"wave[\W_]*length|lambda|λ|^(wl)?[\W_]*nm\W*$|^wl$", re.IGNORECASE)
ENERGY_WORD = re.compile(r"energ(?:y|ies|ie|ia|ía|i)?|^e(?=[mμun]?j)")
WORD = re.compile(r"[^\W\d_]+|[%?\ufffd]")  # a question mark may be a lost micro sign
JOULES = re.compile(r"(milli|micro|nano|[mμun]?)j(?:oules?)?")
MILLIJOULES = {"": 1e3, "m": 1.0, "milli": 1.0, "u": 1e-3, "μ": 1e-3, "micro": 1e-3, "n": 1e-6, "nano": 1e-6}
PARTED_PREFIX = re.compile(r"(?<![^\W_])(milli|micro|nano|\w)[\s_.-]+(?=j(?:oules?)?(?![a-z]))")
FACTOR = re.compile(r"(?<![a-z])[x×*/]\s*\d|\d\s*[x×*]|\de[+\-−]?\d|(?<![a-z\d])10|\d\.\d")
# These may stand beside the unit. Any other word there might change its meaning.
PLAIN_WORDS = frozenset(
    "e in per pulse shot at on of the sample tissue laser opo output meter "  # noqa: SIM905
    "mean average avg measured reading value total ch channel".split()
)


class Energies(NamedTuple):
    energies_mj: tuple[float, ...]
    wavelengths_nm: tuple[float, ...] | None


def read_energies(path: Path, notes: Notes) -> Energies:
    """A column headed "energy", with its unit, and optionally one headed "wavelength". Others are ignored."""
    path.stat()  # a missing file is not a damaged one
    with errors_naming(path):
        table = read_table(path, _find_heading)
        if table is None:
            raise ValueError('found no numbers under a heading such as "energy_mJ"')
        table = table._replace(rows=[row for row in table.rows if not row.is_comment])
        energy_column = table.column(ENERGY)
        wavelength_column = table.column(WAVELENGTH)
        if energy_column is None or energy_column == wavelength_column:
            raise ValueError("its columns must be separated by commas, semicolons or tabs")
        unit_mj = _unit_mj(table.names[energy_column])
        if unit_mj is None:
            _check_no_unit_elsewhere(table)
            notes.assume(f"the energies in {path.name} are in mJ")
            unit_mj = 1.0
        energies_mj = tuple(unit_mj * value for value in table.positive_numbers(energy_column))
        if wavelength_column is None:
            return Energies(energies_mj, None)
        return Energies(energies_mj, table.positive_numbers(wavelength_column))


def _words(text: str) -> list[str]:
    """In lower case, with a prefix joined to its joules."""
    return WORD.findall(PARTED_PREFIX.sub(r"\1", text.lower()))


def _unit_mj(name: str) -> float | None:
    """The unit that the energy column's name gives, in mJ, or None if it gives none at all."""
    before, *after = ENERGY_WORD.split(name.lower(), maxsplit=1)
    described, stated = (before, after[0]) if after else ("", before)
    words = [word for word in _words(described) if JOULES.fullmatch(word)]
    words += [word for word in _words(stated) if word not in PLAIN_WORDS]
    if not FACTOR.search(name.lower()):
        if not words:
            return None
        *others, last = words
        # Before the unit, a longer word describes the energy; a short one may be a garbled prefix.
        harmless = all(len(word) > 2 and not JOULES.fullmatch(word) for word in others)
        if harmless and (unit := JOULES.fullmatch(last)):
            return MILLIJOULES[unit[1]]
    raise ValueError(f'the unit of {name!r} is not understood: use J, mJ, uJ or nJ, as in "energy_mJ"')


def _check_no_unit_elsewhere(table: Spreadsheet) -> None:
    """A title or another column may give a unit, and then mJ must not be assumed."""
    for row in (*table.titles, *(row.cells for row in table.rows)):
        for word in _words(" , ".join(row)):
            unit = JOULES.fullmatch(word)
            if unit and MILLIJOULES[unit[1]] != 1 and (unit[1] or word != "j" or "J" in row):
                raise ValueError(
                    f'{", ".join(row)!r} names a unit: put it in the energy\'s heading, as in "energy_uJ"'
                )


def _find_heading(cells: Cells) -> Heading | None:
    """The row that names an energy column and has numbers beneath, so is not a title.

    A row of units under it is joined to it, and a rule of dashes is passed over.
    """
    filled = [index for index, row in enumerate(cells) if "".join(row).strip("-")]
    for place, index in enumerate(filled):
        names = cells[index]
        if not any(map(ENERGY.search, names)):
            continue
        below = filled[place + 1 : place + 3]
        if below and _gives_units(names, cells[below[0]]):
            pairs = itertools.zip_longest(names, cells[below.pop(0)], fillvalue="")
            names = [f"{name} {unit}".strip() for name, unit in pairs]
        if below and any(map(is_number, cells[below[0]])):
            return Heading(names, below[0])
    return None


def _gives_units(names: list[str], row: list[str]) -> bool:
    return any(
        "energ" in name.lower() and re.fullmatch(r"\W*\w{0,5}[ _]?j(oules?)?\W*", cell.lower())
        for name, cell in zip(names, row, strict=False)
    )
