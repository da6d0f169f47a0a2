"""What a report says, apart from how a page or a PDF lays it out."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ...recording.final import Estimate
from . import page

NOTHING = "–"


class ReportTable(NamedTuple):
    """With no `head`, it is a list of names or times, each with a text of any length."""

    head: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: Collection[int] = (1,)  # which wrap; the others are numbers


class CaptionedPicture(NamedTuple):
    jpeg: bytes
    caption: str


@dataclass
class Section:
    title: str
    text: str = ""
    tiles: dict[str, str] = field(default_factory=dict)
    pictures: Sequence[CaptionedPicture] = ()
    table: ReportTable | None = None


@dataclass
class Document:
    title: str
    simulated: bool
    subtitle: str
    warnings: list[str]
    tiles: dict[str, str]
    sections: list[Section]


def shown(value: float | Estimate | None, unit: str = "") -> str:
    """A number or a measured size, to one decimal."""
    if isinstance(value, Estimate):
        return value.text(unit)
    if value is None or math.isnan(value):
        return NOTHING
    return f"{value:z.1f} {unit}".rstrip()


def write_html(document: Document, out: Path) -> None:
    page.write_page(Path(__file__).with_name("run.html"), out, **vars(document))
