"""A folder of outlines that a person has checked. It is also a data set that `train-breast` takes."""

import io
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from ...models.breast.frame import Grey, Mask
from ..common.durable import write_durably
from ..common.tables import Spreadsheet
from ..formats.reports.spreadsheet import write_rows
from .cases import CASES_TABLE, CaseTable, read_named_rows, row_key
from .folders import RESULTS_TABLE
from .images import read_mask, read_scan
from .outlining import Method
from .results import COLUMNS, FORMAT_VERSION, Cells, mask_picture, measured
from .scan import Scan

CASE_COLUMNS = ("name", "split_group", "pixel_size_mm", "pixel_aspect", "review", "format_version")


class Review(StrEnum):
    ACCEPTED = "accepted"  # the network was right
    REJECTED = "rejected"  # it outlined something, but there is no lesion
    CORRECTED = "corrected"

    @classmethod
    def of(cls, mask: Mask, proposed: Mask) -> "Review":
        if np.array_equal(mask, proposed):
            return cls.ACCEPTED
        return cls.CORRECTED if mask.any() else cls.REJECTED


class Entry(NamedTuple):
    """What is kept of one image, beside its mask."""

    name: str
    file_name: str
    group: str  # the patient
    scan: Scan  # with the pixel size that holds for it


def holds_corrections(folder: Path) -> bool:
    try:
        table, _ = read_named_rows(folder / CASES_TABLE)
    except (ValueError, OSError):
        return False
    return {"review", "format_version"} <= set(table.names)


class Corrections:
    """All that it knows is in its files, which the user may edit in between."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._cases = folder / CASES_TABLE
        self._case_file = _NamedRows(self._cases)
        self._results_file = _NamedRows(folder / RESULTS_TABLE)
        if holds_corrections(folder):
            if any(row["format_version"] not in ("", str(FORMAT_VERSION)) for row in self._case_rows()):
                raise ValueError(f"{self._cases} is of another format than this release's {FORMAT_VERSION}")
        else:
            for name in ("images", "masks", CASES_TABLE, RESULTS_TABLE):
                if (folder / name).exists():
                    raise FileExistsError(
                        f"{folder} holds {name}, but no corrections: choose a new folder for them"
                    )
            folder.mkdir(parents=True, exist_ok=True)
            write_rows(self._cases, [CASE_COLUMNS])
        for name in ("images", "masks"):
            (folder / name).mkdir(exist_ok=True)

    def _case_rows(self) -> list[dict[str, str]]:
        table, _ = read_named_rows(self._cases)
        return _as_dicts(table)

    def _picture(self, kind: str, name: str) -> Path:
        return self.folder / kind / f"{name}.png"

    def reviews(self) -> dict[str, Review]:
        """Those of the images that have one, by `row_key` of their names.

        An image whose saving was cut short has none, so that it is shown again, with its mask.
        """
        saved = {row_key(path.stem) for path in (self.folder / "images").glob("*.png")}
        reviews = {row_key(row["name"]): row["review"] for row in self._case_rows()}
        return {
            name: Review(text) for name, text in reviews.items() if name in saved and text in tuple(Review)
        }

    def recall(self, entry: Entry) -> Entry:
        """With the patient and pixel size that were saved, where there are any."""
        table = CaseTable(self._cases)
        image = self._picture("images", entry.name)
        return entry._replace(group=table.group(image) or entry.group, scan=table.scaled(entry.scan, image))

    def mask(self, entry: Entry) -> Mask | None:
        """The saved mask, if there is one."""
        image = self._picture("images", entry.name)
        if image.exists() and not np.array_equal(read_scan(image).image, _panes_only(entry.scan)):
            raise ValueError(f"{image} is another image of the same name: save to another folder")
        path = self._picture("masks", entry.name)
        return read_mask(path, entry.scan.image.shape) if path.exists() else None

    def save(self, entry: Entry, mask: Mask, review: Review) -> None:
        """The mask goes first, as it cannot be made again; the image goes last, and completes the set."""
        _write_picture(self._picture("masks", entry.name), mask_picture(mask))
        self.save_entry(entry, review)
        row = dict.fromkeys(COLUMNS) | measured(mask, entry.scan)
        row |= {"file": entry.file_name, "name": entry.name, "method": Method.NETWORK, "status": "ok"}
        self._results_file.update(row | {"review": review, "format_version": FORMAT_VERSION})
        if not (image := self._picture("images", entry.name)).exists():
            _write_picture(image, Image.fromarray(_panes_only(entry.scan)))

    def save_entry(self, entry: Entry, review: Review | None = None) -> None:
        """The patient and pixel size, which may be set before the outline is judged."""
        width_mm = aspect = None
        if spacing_mm := entry.scan.spacing_mm:
            # As text, since a number would be rounded to four places.
            width_mm = f"{spacing_mm[1]:.7f}"
            aspect = f"{spacing_mm[0] / spacing_mm[1]:.5f}"
        values = (entry.name, entry.group, width_mm, aspect, review, FORMAT_VERSION)
        self._case_file.update(dict(zip(CASE_COLUMNS, values, strict=True)))


def _panes_only(scan: Scan) -> Grey:
    """Black outside the panes, where a scanner's banner names the patient."""
    image = np.zeros_like(scan.image)
    for pane in scan.panes:
        image[pane.box] = scan.image[pane.box]
    return image


def _write_picture(path: Path, picture: Image.Image) -> None:
    content = io.BytesIO()
    picture.save(content, "PNG", compress_level=3)
    write_durably(path, content.getvalue())


def _as_dicts(table: Spreadsheet) -> list[dict[str, str]]:
    return [{name: row.cell(index) for index, name in enumerate(table.names)} for row in table.rows]


class _NamedRows:
    """A table's file. A long one is slow to parse, so that is done only when someone else has changed it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._content: bytes | None = None  # that the columns and rows stand for
        self._columns: list[str] = []
        self._rows: dict[str, Cells] = {}

    def update(self, cells: Cells) -> None:
        """Change or add the row of that name, and keep all else, with any columns that the user has added."""
        self._read()
        key = row_key(str(cells["name"]))
        row = self._rows.get(key, {}) | cells
        if row == self._rows.get(key):
            return
        self._content = None  # in case the writing fails
        self._rows[key] = row
        self._columns = list(dict.fromkeys([*self._columns, *cells]))
        rows = (map(each.get, self._columns) for each in self._rows.values())
        write_rows(self._path, [self._columns, *rows])
        self._content = self._path.read_bytes()

    def _read(self) -> None:
        if not self._path.exists():
            self._columns = []
            self._rows = {}
        elif (content := self._path.read_bytes()) != self._content:
            table, _ = read_named_rows(self._path)
            self._columns = table.names
            self._rows = {row_key(row.get("name", "")): dict(row) for row in _as_dicts(table)}
            self._content = content
