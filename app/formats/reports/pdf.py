"""Lay a report out on A4."""

import io
from collections.abc import Collection
from pathlib import Path

from fpdf import FPDF, FontFace
from PIL import Image

from ...common.writing import replacing
from . import page
from .document import CaptionedPicture, Document, ReportTable, Section

LINE_MM = 4.6
TILE_MM = 13.0
GAP_MM = 2.0
NAME_MM = 27.0
CAPTION_MM = 12.0
MIN_TEXT_MM = 15.0
MAX_TEXT_MM = 70.0


class _Pdf(FPDF):
    def __init__(self, document: Document) -> None:
        super().__init__()
        self._simulated = document.simulated
        self.add_font("DejaVu", "", page.FONTS / "DejaVuSans.ttf")
        self.add_font("DejaVu", "B", page.FONTS / "DejaVuSans-Bold.ttf")
        self.set_margins(15, 16)
        self.set_auto_page_break(True, 18)
        self.alias_nb_pages("")  # or "{nb}" in a note would become the page count
        self.set_title(f"SIMULATION: {document.title}" if document.simulated else document.title)
        self.add_page()

    def header(self) -> None:
        if self._simulated:
            self.set_fill_color("#f0c24b")
            self.pen(8.5, bold=True)
            self.set_xy(0, 0)
            text = "SIMULATION: these results test the software and show nothing about real tissue"
            self.cell(self.w, 9, text, align="C", fill=True)
            self.set_y(self.t_margin)

    def footer(self) -> None:
        self.set_y(-13)
        self.pen(7, page.MUTED)
        self.cell(self.epw / 2, LINE_MM, "LesionScope. Research software, not for clinical use.")
        self.cell(self.epw / 2, LINE_MM, str(self.page_no()), align="R")

    def pen(self, size: float, colour: str = page.INK, *, bold: bool = False) -> None:
        self.set_font("DejaVu", "B" if bold else "", size)
        self.set_text_color(colour)

    def words(
        self, text: str, width_mm: float = 0, height_mm: float = LINE_MM, *, fill: bool = False
    ) -> None:
        text = page.spelt(text)
        self.multi_cell(width_mm, height_mm, text, align="L", fill=fill, new_x="LMARGIN", new_y="NEXT")

    def keep_together(self, height_mm: float) -> None:
        if self.will_page_break(height_mm):
            self.add_page()

    def rule(self) -> None:
        self.set_draw_color(page.RULE)
        self.line(self.l_margin, self.y + 0.8, self.l_margin + self.epw, self.y + 0.8)
        self.ln(1.6)

    def tiles(self, values: dict[str, str]) -> None:
        top, step = self.y + GAP_MM, (self.epw + GAP_MM) / len(values)
        self.set_fill_color("#f4f6f9")
        for index, (name, value) in enumerate(values.items()):
            left = self.l_margin + index * step
            self.rect(left, top, step - GAP_MM, TILE_MM, "F", round_corners=True, corner_radius=1.5)
            self.pen(7, page.MUTED)
            self.text(left + 2.5, top + 4.8, name)
            self.pen(10.5, bold=True)
            room = (step - GAP_MM - 5) / self.get_string_width(value)
            self.pen(10.5 * min(room, 1), bold=True)
            self.text(left + 2.5, top + 10.2, value)
        self.set_y(top + TILE_MM + GAP_MM)

    def entries(self, table: ReportTable) -> None:
        """A table with no head. A text may run over pages."""
        for name, text in table.rows:
            self.keep_together(2 * LINE_MM)
            self.pen(8.5, page.MUTED)
            self.cell(NAME_MM, LINE_MM, name)
            self.pen(8.5)
            self.words(text)
            self.rule()

    def rows(self, table: ReportTable) -> None:
        """Its head is repeated on each page."""
        self.pen(7.5)
        self.set_fill_color("#ffffff")
        self.set_draw_color(page.RULE)
        rows = [[page.spelt(cell) for cell in row] for row in (table.head, *table.rows)]
        columns = range(len(table.head))
        with self.table(
            rows,
            col_widths=self._widths_mm(rows, table.text_columns),
            text_align=["L" if column in table.text_columns else "R" for column in columns],
            v_align="T",
            line_height=3.8,
            padding=(0.8, 1.1),
            borders_layout="HORIZONTAL_LINES",
            headings_style=FontFace(color=page.MUTED, size_pt=6.8),
        ):
            pass

    def _widths_mm(self, rows: list[list[str]], text_columns: Collection[int]) -> list[float]:
        """Numbers get the room that they need, and texts share the rest."""
        head, *body = rows
        needed_mm = [
            max(map(self.get_string_width, (*name.split(), *cells))) + 2.5
            for name, cells in zip(head, zip(*body, strict=True), strict=True)
        ]
        widths_mm = [min(mm, MAX_TEXT_MM) for mm in needed_mm]
        while sum(widths_mm) > self.epw:
            widest = max(text_columns, key=widths_mm.__getitem__)
            if widths_mm[widest] < MIN_TEXT_MM:
                break
            widths_mm[widest] -= 1
        return widths_mm

    def height_mm(self, picture: CaptionedPicture) -> float:
        width, height = Image.open(io.BytesIO(picture.jpeg)).size
        return self.epw * height / width + CAPTION_MM

    def section(self, section: Section) -> None:
        self.ln(5)
        first_picture_mm = self.height_mm(section.pictures[0]) if section.pictures else 10
        self.keep_together(25 + first_picture_mm + (TILE_MM if section.tiles else 0))
        self.pen(12, bold=True)
        self.words(section.title, height_mm=6)
        self.rule()
        if section.text:
            self.pen(8.5)
            self.words(section.text)
            self.ln(1)
        if section.tiles:
            self.tiles(section.tiles)
        for picture in section.pictures:
            self.keep_together(self.height_mm(picture))
            self.image(picture.jpeg, w=self.epw)
            self.pen(7.2, page.MUTED)
            self.words(picture.caption, height_mm=3.8)
            self.ln(2)
        if section.table and section.table.head:
            self.rows(section.table)
        elif section.table:
            self.entries(section.table)


def write_pdf(document: Document, out: Path) -> None:
    pdf = _Pdf(document)
    pdf.pen(18, bold=True)
    pdf.words(document.title, height_mm=9)
    pdf.pen(9, page.MUTED)
    pdf.words(document.subtitle)
    for warning in document.warnings:
        pdf.ln(2)
        pdf.set_fill_color("#fdf0e7")
        pdf.pen(8.5)
        pdf.words(warning, height_mm=7, fill=True)
    pdf.ln(2)
    pdf.tiles(document.tiles)
    for section in document.sections:
        pdf.section(section)
    with replacing(out) as scratch:
        scratch.write_bytes(pdf.output())
