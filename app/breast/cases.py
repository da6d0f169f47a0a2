"""A data set's `cases.csv`: each image's patient and pixel size."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

from ..common.tables import Cells, Heading, SheetRow, Spreadsheet, read_table, tidy
from .images import read_scan
from .scan import LEAST_PIXEL_MM, MOST_PIXEL_MM, Scan, is_plausible_aspect

CASES_TABLE = "cases.csv"
NAME = re.compile(r"^name$", re.IGNORECASE)
FILE_NAME = re.compile(r"^(image[\W_]*)?file[\W_]*(name)?$|^image([\W_]*name)?$", re.IGNORECASE)
GROUP = re.compile(r"^split[\W_]*group$", re.IGNORECASE)
PIXEL_SIZE = re.compile(
    r"^pixel[\W_]*(size|spacing|width|[cmuμ]m\b)|^[cmuμ]m[\W_]*(per[\W_]*)?pixel$", re.IGNORECASE
)
PIXEL_ASPECT = re.compile(r"^pixel[\W_]*aspect", re.IGNORECASE)
UNIT = re.compile(r"(?<![a-z])[cmuμ]m(?![a-z])", re.IGNORECASE)
UNIT_MM = {"cm": 10.0, "mm": 1.0, "um": 1e-3, "μm": 1e-3}
NOT_GIVEN = ("", "-", "na", "n/a", "#n/a", "nan", "none", "null")


def fold(text: str) -> str:
    """What two spellings of one name share: `P1` and `p1` are one patient."""
    return " ".join(tidy(text).split()).casefold()


def row_key(name: str) -> str:
    """A leading apostrophe only keeps a spreadsheet from running the name."""
    return fold(name).removeprefix("'").replace("\\", "/")


def _absolute(path: Path) -> Path:
    """Without any `..`, so that its parents are those that hold it. Links are kept."""
    return Path(os.path.normpath(path.absolute()))


def _find_heading(cells: Cells) -> Heading | None:
    for index, row in enumerate(cells):
        if sum(map(bool, row)) > 1 and any(NAME.search(cell) or FILE_NAME.search(cell) for cell in row):
            return Heading(row, index + 1)
    return None


def read_named_rows(path: Path) -> tuple[Spreadsheet, int]:
    """A table with a row for each image, and the index of the column that names them."""
    try:
        table = read_table(path, _find_heading)
        if table is None:
            raise ValueError("it has no heading such as name,split_group")
        column = table.column(NAME)
        return table, (table.column(FILE_NAME) or 0) if column is None else column
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


class CaseTable:
    """A row names its image by stem, by file name, or by its path from the table."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._table, name_column = read_named_rows(path)
        self._rows: dict[str, list[SheetRow]] = defaultdict(list)
        for row in self._table.rows:
            self._rows[row_key(row.cell(name_column))].append(row)

    def _rows_of(self, image: Path) -> list[SheetRow]:
        relative = _absolute(image).relative_to(_absolute(self.path).parent)
        names = [relative.as_posix(), relative.with_suffix("").as_posix(), image.name, image.stem]
        if image.stem.isdecimal():
            names.append(str(int(image.stem)))  # Excel saves 007 as 7
        for name in names:
            if rows := self._rows.get(row_key(name)):
                return rows
        return []

    def group(self, image: Path) -> str | None:
        column = self._table.column(GROUP)
        if column is None:
            return None
        groups = [row.cell(column) for row in self._rows_of(image) if row.cell(column)]
        if len(set(map(fold, groups))) > 1:
            raise ValueError(f"{self.path} gives {image.stem} more than one split_group: {', '.join(groups)}")
        return groups[0] if groups else None

    def scaled(self, scan: Scan, image: Path) -> Scan:
        """The scan with the table's pixel size, if it has one for the image."""
        try:
            size = self._number(PIXEL_SIZE, image)
            if size is None:
                return scan
            heading = next(filter(PIXEL_SIZE.search, self._table.names))
            if not (unit := UNIT.search(heading)):
                raise ValueError(f"the heading {heading!r} needs a unit, as in pixel_size_mm")
            width_mm = size * UNIT_MM[unit[0].lower()]
            if not LEAST_PIXEL_MM <= width_mm <= MOST_PIXEL_MM:
                raise ValueError(f"it makes a pixel of {image.stem} {width_mm:g} mm wide, as no scanner does")
            aspect = self._number(PIXEL_ASPECT, image)
            if aspect and not is_plausible_aspect(aspect):
                raise ValueError(f"it gives {image.stem} a pixel aspect of {aspect:g}, as no scanner does")
            return scan.with_pixel_width(width_mm, aspect)
        except ValueError as error:
            raise ValueError(f"{self.path.name}: {error}") from error

    def _number(self, heading: re.Pattern[str], image: Path) -> float | None:
        column = self._table.column(heading)
        if column is None:
            return None
        rows = [row for row in self._rows_of(image) if row.cell(column).casefold() not in NOT_GIVEN]
        values = set(self._table._replace(rows=rows).positive_numbers(column))
        if len(values) > 1:
            raise ValueError(f"it gives {image.stem} more than one {self._table.names[column]}")
        return values.pop() if values else None


class NearbyCases:
    """Answers for any image from the nearest `cases.csv`: beside it, or a few folders up."""

    LEVELS_UP = 3

    def __init__(self) -> None:
        self._tables: dict[Path, CaseTable] = {}

    def _table(self, image: Path) -> CaseTable | None:
        for folder in _absolute(image).parents[: self.LEVELS_UP + 1]:
            if (path := folder / CASES_TABLE).is_file():
                if path not in self._tables:
                    self._tables[path] = CaseTable(path)
                return self._tables[path]
        return None

    def group(self, image: Path) -> str | None:
        table = self._table(image)
        return table.group(image) if table else None

    def read_scaled(self, image: Path, pixel_mm: float | None = None) -> Scan:
        """A scan whose pixel size is `pixel_mm`, or else the table's, or else the file's own.

        If the table is in doubt, the scan has no size, and says why.
        """
        scan = read_scan(image)
        if pixel_mm:
            return scan.with_pixel_width(pixel_mm)
        try:
            table = self._table(image)
            return table.scaled(scan, image) if table else scan
        except (ValueError, OSError) as error:
            return scan.without_size(str(error))


def usual_spellings(groups: Iterable[str]) -> dict[str, str]:
    """For each spelling of a group's name, the most common one, which decides its side of the split."""
    counts = Counter(groups)
    usual: dict[str, str] = {}
    for spelling in sorted(counts, key=lambda each: (-counts[each], each)):
        usual.setdefault(fold(spelling), spelling)
    return {spelling: usual[fold(spelling)] for spelling in counts}
