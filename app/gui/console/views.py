"""The two images: the lesion map over B-mode, and the photoacoustic image."""

import numpy as np
from numpy.typing import NDArray
from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QCheckBox, QComboBox

from ...imaging.grid import Grid
from ...imaging.records import LesionMap
from ...recording.shading import Levels, log_compress
from .. import theme
from ..pictures import crop, outline_mm, surface_line_mm
from ..widgets import Card, key, label, row
from .canvas import BLUES, GREYS, HEAT, Canvas, ColourBar, Picture, curve


class View(Card):
    def __init__(self, canvas: Canvas, bar: ColourBar) -> None:
        super().__init__()
        self.canvas, self._bar = canvas, bar
        self._levels = Levels(0, 1)
        self._drawn: tuple[NDArray[np.float32], Grid, float] | None = None

    def set_levels(self, levels: Levels) -> None:
        self._levels = levels
        self._bar.low.setText(f"{levels.top_db - levels.range_db:.0f}")
        self._bar.high.setText(f"{levels.top_db:.0f} dB")
        if self._drawn:
            self._draw(*self._drawn)

    def peak_db(self) -> float | None:
        if self._drawn and (peak := float(np.percentile(self._drawn[0], 99.95))) > 0:
            return 20 * float(np.log10(peak))
        return None

    def _draw(self, envelope: NDArray[np.float32], grid: Grid, stage_mm: float) -> None:
        self._drawn = envelope, grid, stage_mm
        self.canvas.picture.draw(log_compress(envelope, self._levels), grid, stage_mm)


class LesionView(View):
    def __init__(self) -> None:
        super().__init__(Canvas(GREYS), bar := ColourBar("B-mode", GREYS))
        self.overlay, self.outline = Picture(HEAT), curve(theme.YELLOW, 1.5)
        self.true_outline = curve(theme.ACCENT, 1.5)
        self.surface = curve("#009e73", 1, Qt.PenStyle.DashLine)
        self.canvas.add(self.overlay, self.surface, self.true_outline, self.outline)
        self.show_truth = QCheckBox("True outline")
        self.show_truth.setStyleSheet(f"color: {theme.ACCENT}")
        self.show_truth.toggled.connect(lambda: self.true_outline.setData([], []))
        self.tools = row(spacing=2)
        self.fill(
            row(label("Lesion map", "title"), None, self.tools),
            self.canvas,
            row(
                bar,
                ColourBar("Probability", HEAT, "0", "1"),
                key("━ gap", theme.PURPLE),
                None,
                self.show_truth,
                spacing=18,
            ),
            grow=self.canvas,
        )
        self.show_truth.hide()

    def draw(self, lesion_map: LesionMap, grid: Grid) -> None:
        stage_mm, bmode, drawn = lesion_map.summary.stage_mm, lesion_map.bmode, self._drawn
        if bmode is not None and not (drawn and drawn[2] == stage_mm and np.array_equal(bmode, drawn[0])):
            self._draw(bmode, grid, stage_mm)
            if lesion_map.surface_mm is not None:
                x_mm, z_mm = surface_line_mm(bmode, lesion_map.surface_mm, grid)
                self.surface.setData(x_mm + stage_mm, z_mm)
        part = None if lesion_map.probability is None else crop(lesion_map.probability, grid, stage_mm)
        for item in (self.overlay, self.outline):
            item.setVisible(part is not None)
        if part:
            self.overlay.draw((255 * part[0]).astype(np.uint8), part[1])
            self.outline.setData(*outline_mm(*part).T)

    def draw_truth(self, truth: NDArray[np.bool_], grid: Grid, stage_mm: float) -> None:
        part = crop(truth, grid, stage_mm)
        self.true_outline.setData(*(outline_mm(*part).T if part else ([], [])))


class PhotoacousticView(View):
    def __init__(self) -> None:
        super().__init__(Canvas(BLUES), bar := ColourBar("Signal per mJ", BLUES))
        self.wavelength = QComboBox()
        self.wavelength.setPlaceholderText("nm")
        self.wavelength.setAccessibleName("Wavelength shown")
        self.wavelength.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        self._wavelengths_nm: tuple[float, ...] = ()
        heading = row(label("Photoacoustic", "title"), None, self.wavelength)
        self.fill(heading, self.canvas, row(bar, None), grow=self.canvas)

    def draw(self, lesion_map: LesionMap, grid: Grid, wavelengths_nm: tuple[float, ...]) -> None:
        if wavelengths_nm != self._wavelengths_nm:
            self._wavelengths_nm = wavelengths_nm
            self.wavelength.blockSignals(True)
            self.wavelength.clear()
            self.wavelength.addItems(f"{nm:g} nm" for nm in wavelengths_nm)
            self.wavelength.setCurrentIndex(0)
            self.wavelength.blockSignals(False)
        if lesion_map.images is not None and len(lesion_map.images) == len(wavelengths_nm):
            self._draw(lesion_map.images[self.wavelength.currentIndex()], grid, lesion_map.summary.stage_mm)
