"""The two images: the lesion map over B-mode, and the photoacoustic image."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PyQt6.QtCore import Qt, pyqtSignal
from PyQt6.QtWidgets import QCheckBox

from ...imaging.grid import Grid
from ...imaging.records import THERMOMETRY_LIMIT_C, LesionMap, Setup, Thermometry
from ...recording.curves import View
from ...recording.shading import OUTLINE, Levels, log_compress
from .. import theme
from ..pictures import crop, outline_mm, surface_line_mm
from ..widgets import Panel, choice, key, label, row, set_tip
from . import overlays
from .canvas import BLUES, GREYS, HEAT, Canvas, ColourBar, Picture, curve

SURFACE_COLOUR = "#009e73"
MODEL_OVERLAY = "Lesion map"


class _Drawn(NamedTuple):
    envelope: NDArray[np.float32]  # (z, x)
    grid: Grid
    stage_mm: float


class EnvelopeView(Panel):
    """An envelope in decibels, at levels that only the operator changes."""

    def __init__(self, canvas: Canvas, bar: ColourBar) -> None:
        super().__init__()
        self.canvas = canvas
        self.bar = bar
        self._levels = Levels(0, 1)
        self._drawn: _Drawn | None = None

    def set_levels(self, levels: Levels) -> None:
        self._levels = levels
        self.bar.set_ends(f"{levels.top_db - levels.range_db:.0f}", f"{levels.top_db:.0f} dB")
        if self._drawn:
            self._draw(*self._drawn)

    def peak_db(self) -> float | None:
        """The level of the brightest part of the image, but for a few glints."""
        if self._drawn and (peak := float(np.percentile(self._drawn.envelope, 99.95))) > 0:
            return 20 * float(np.log10(peak))
        return None

    def _draw(self, envelope: NDArray[np.float32], grid: Grid, stage_mm: float) -> None:
        self._drawn = _Drawn(envelope, grid, stage_mm)
        self.canvas.picture.draw(log_compress(envelope, self._levels), grid, stage_mm)


class LesionView(EnvelopeView):
    """B-mode, tinted by the model's probability or by a view that needs no model, under the outline."""

    overlay_changed = pyqtSignal()

    def __init__(self) -> None:
        super().__init__(Canvas(GREYS), ColourBar("Scale", GREYS))
        self.overlay = Picture(HEAT)
        self.hatching = overlays.Hatching()
        self.outline = curve(OUTLINE, 1.5)
        self.true_outline = curve(theme.YELLOW, 1.5)
        self.surface = curve(SURFACE_COLOUR, 1, Qt.PenStyle.DashLine)
        self.canvas.add(self.hatching, self.overlay, self.surface, self.true_outline, self.outline)
        self._thermometry = Thermometry()
        self._operator_chose = False

        self.chooser = choice("Overlay", {MODEL_OVERLAY: None} | {each.value.title: each for each in View})
        self.chooser.setObjectName("title")
        self.chooser.currentIndexChanged.connect(self._change_overlay)
        self.chooser.activated.connect(lambda: setattr(self, "_operator_chose", True))
        self.scale = ColourBar("", HEAT)
        self.caveat = label(squeeze=True)
        self.show_truth = QCheckBox("True outline")
        self.show_truth.setStyleSheet(f"color: {theme.YELLOW}")
        self.show_truth.toggled.connect(lambda: self.true_outline.setData([], []))
        self.tools = row(spacing=2)
        hatch_key = key("▨ unseen", overlays.HATCH_COLOUR)
        set_tip(hatch_key, "hatched tissue gives too little signal to judge: a lesion there would not show")
        keys = hatch_key, key("━ gap", theme.PURPLE), self.show_truth
        self.fill(
            row(self.chooser, None, self.tools),
            self.canvas,
            row(self.scale, self.caveat, *keys, grow=self.caveat, spacing=12),
            grow=self.canvas,
        )
        self.show_truth.hide()
        self._change_overlay()

    @property
    def shown_view(self) -> View | None:
        """The view that tints B-mode, or None for the model's probability."""
        return self.chooser.currentData()

    def adapt(self, setup: Setup) -> None:
        """Until the operator chooses, show the model's map or, where there is no model, the temperature."""
        self._thermometry = setup.thermometry
        if not self._operator_chose:
            self.chooser.setCurrentText(MODEL_OVERLAY if setup.model else View.TEMPERATURE.value.title)
        self._change_overlay()

    def choose_temperature(self) -> None:
        self._operator_chose = True
        self.chooser.setCurrentText(View.TEMPERATURE.value.title)

    def draw(self, lesion_map: LesionMap, grid: Grid) -> None:
        stage_mm = lesion_map.summary.stage_mm
        self._draw_bmode(lesion_map, grid)
        lesion = None if lesion_map.probability is None else crop(lesion_map.probability, grid, stage_mm)
        self.outline.setVisible(lesion is not None)
        if lesion:
            self.outline.setData(*outline_mm(*lesion).T)
        if view := self.shown_view:
            values = view.of(lesion_map.views)
            self.overlay.setVisible(values is not None)
            if lesion_map.views and values is not None:
                pixels = overlays.to_bytes(view, values, self._thermometry)
                self.overlay.draw(pixels, lesion_map.views.grid, stage_mm)
        else:
            self.overlay.setVisible(lesion is not None)
            if lesion:
                probability, its_grid = lesion
                self.overlay.draw((255 * probability).astype(np.uint8), its_grid)

    def draw_truth(self, truth: NDArray[np.bool_], grid: Grid, stage_mm: float) -> None:
        """The simulator's own lesion, as (z, x) on `grid`."""
        part = crop(truth, grid, stage_mm)
        self.true_outline.setData(*(outline_mm(*part).T if part else ([], [])))

    def _draw_bmode(self, lesion_map: LesionMap, grid: Grid) -> None:
        """B-mode comes with only some shots, and what changes as slowly is drawn with it."""
        bmode = lesion_map.bmode
        stage_mm = lesion_map.summary.stage_mm
        drawn = self._drawn
        if (
            bmode is not None
            and drawn
            and drawn.stage_mm == stage_mm
            and np.array_equal(bmode, drawn.envelope)
        ):
            return
        if not lesion_map.summary.problem:
            self.hatching.draw(lesion_map.views, stage_mm, grid)
        if bmode is None:
            return
        self._draw(bmode, grid, stage_mm)
        if lesion_map.surface_mm is not None:
            x_mm, z_mm = surface_line_mm(bmode, lesion_map.surface_mm, grid)
            self.surface.setData(x_mm + stage_mm, z_mm)

    def _change_overlay(self) -> None:
        view = self.shown_view
        if view:
            look = view.value
            top = overlays.strongest(view, self._thermometry)
            self.overlay.set_colours(overlays.colour_table(view))
            self.scale.set_scale("", overlays.scale_colours(view))
            self.scale.set_ends(f"+{look.faintest:g}", f"+{top:g} {look.unit}")
        else:
            self.overlay.set_colours(HEAT)
            self.scale.set_scale("Probability", HEAT)
            self.scale.set_ends("0", "1")
        hotter = f"■ hotter: valid only to about {THERMOMETRY_LIMIT_C:g} °C"
        self.caveat.setText(hotter if view is View.TEMPERATURE else "")
        self.overlay_changed.emit()


class PhotoacousticView(EnvelopeView):
    """The image at one of the wavelengths."""

    def __init__(self) -> None:
        super().__init__(Canvas(BLUES), ColourBar("Signal per mJ", BLUES))
        self.wavelength = choice("Wavelength shown", {})
        self.wavelength.setPlaceholderText("nm")
        self._wavelengths_nm: tuple[float, ...] = ()
        heading = row(label("Photoacoustic", "title"), None, self.wavelength)
        self.fill(heading, self.canvas, row(self.bar, None), grow=self.canvas)

    def draw(self, lesion_map: LesionMap, setup: Setup) -> None:
        if setup.wavelengths_nm != self._wavelengths_nm:
            self._wavelengths_nm = setup.wavelengths_nm
            self.wavelength.blockSignals(True)
            self.wavelength.clear()
            self.wavelength.addItems(f"{nm:g} nm" for nm in setup.wavelengths_nm)
            self.wavelength.setCurrentIndex(0)
            self.wavelength.blockSignals(False)
        images = lesion_map.images
        if images is not None and images.shape == (len(setup.wavelengths_nm), *setup.grid.shape):
            self._draw(images[self.wavelength.currentIndex()], setup.grid, lesion_map.summary.stage_mm)
