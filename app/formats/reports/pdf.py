"""Lay an account out on A4."""

import io
from pathlib import Path

from fpdf import FPDF
from matplotlib.ft2font import FT2Font
from PIL import Image

from ...common.writing import replacing
from . import page
from .account import Account, Section, Table

LINE_MM, TILE_MM, GAP_MM, NUMBER_MM = 4.6, 13.0, 2.0, 16.0


class _Document(FPDF):
    def __init__(self, account: Account) -> None:
        super().__init__()
        self._simulated = account.simulated
        self._letters = {ord("\n"), *FT2Font(str(page.FONTS / "DejaVuSans.ttf")).get_charmap()}
        self.add_font("DejaVu", "", page.FONTS / "DejaVuSans.ttf")
        self.add_font("DejaVu", "B", page.FONTS / "DejaVuSans-Bold.ttf")
        self.set_margins(15, 16)
        self.set_auto_page_break(True, 18)
        self.alias_nb_pages("")  # or "{nb}" in a note would become the page count
        self.set_title("SIMULATION: " * account.simulated + account.title)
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
        self.set_font("DejaVu", "B" * bold, size)
        self.set_text_color(colour)

    def words(
        self, text: str, width_mm: float = 0, height_mm: float = LINE_MM, *, fill: bool = False
    ) -> None:
        """A letter that the font lacks is spelt by its code point, so that it is not lost."""
        text = "".join(
            letter if ord(letter) in self._letters else f"[U+{ord(letter):04X}]" for letter in text
        )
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
            self.text(left + 2.5, top + 10.2, value)
        self.set_y(top + TILE_MM + GAP_MM)

    def rows(self, table: Table) -> None:
        """Only the last column wraps, and it may run over pages."""
        width_mm, align = (NUMBER_MM, "R") if table.head else (1.6 * NUMBER_MM, "L")
        for row in [table.head] * (len(table.head) > 2) + list(table.rows):
            self.keep_together(2 * LINE_MM)
            self.pen(*((6.8, page.MUTED) if row is table.head else (8.5, page.INK)))
            for cell in row[:-1]:
                self.cell(width_mm + 1.5, LINE_MM, cell, align=align)
            self.x += 2
            self.words(row[-1])
            self.rule()

    def section(self, section: Section) -> None:
        picture_mm = 0.0
        if section.jpeg:
            width, height = Image.open(io.BytesIO(section.jpeg)).size
            picture_mm = self.epw * height / width
        self.ln(5)
        self.keep_together(30 + picture_mm + TILE_MM * bool(section.tiles))
        self.pen(12, bold=True)
        self.words(section.title, height_mm=6)
        self.rule()
        if section.text:
            self.pen(8.5)
            self.words(section.text)
            self.ln(1)
        if section.tiles:
            self.tiles(section.tiles)
        if section.jpeg:
            self.image(section.jpeg, w=self.epw)
            self.pen(7.2, page.MUTED)
            self.words(section.caption, height_mm=3.8)
        if section.table:
            self.rows(section.table)


def write_pdf(account: Account, out: Path) -> None:
    document = _Document(account)
    document.pen(18, bold=True)
    document.words(account.title, height_mm=9)
    document.pen(9, page.MUTED)
    document.words(account.subtitle)
    for warning in account.warnings:
        document.ln(2)
        document.set_fill_color("#fdf0e7")
        document.pen(8.5)
        document.words(warning, height_mm=7, fill=True)
    document.ln(2)
    document.tiles(account.tiles)
    for section in account.sections:
        document.section(section)
    with replacing(out) as scratch:
        scratch.write_bytes(document.output())
