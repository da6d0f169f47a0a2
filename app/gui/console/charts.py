"""Curves: the growth of the lesion at the focus, and one pixel's spectrum and history."""

import itertools
import math
from collections import deque
from collections.abc import Sequence

import numpy as np
import pyqtgraph as pg
from PyQt6.QtCore import Qt

from ...imaging.grid import Grid
from ...imaging.records import LesionMap
from .. import theme
from ..widgets import Card, key, label, row
from .canvas import curve, pen, plot_item
from .history import KEPT_S, History

SPANS_S = (15, 30, 60)  # shown by default; the mouse reaches further back
PIXEL_S, PIXEL_STEP_S = 25.0, 0.04  # a faster laser's maps are thinned


class Chart(pg.GraphicsView):
    """Its scale starts at zero and changes in large steps, so that the axis stands still."""

    def __init__(self, up: str, across: str, top: float, *curves: pg.GraphicsObject) -> None:
        super().__init__(background=theme.PANEL)
        self.box, self._least_top, self._top = pg.ViewBox(enableMenu=False), top, top
        self.setCentralItem(plot := plot_item(self.box, up, across))
        self.across = plot.getAxis("bottom")
        self.setMinimumSize(110, 90)
        self.box.setMouseEnabled(False, False)
        self.box.setRange(xRange=(0, 1), yRange=(0, top), padding=0.02)
        for each in curves:
            self.box.addItem(each, ignoreBounds=True)

    def scale_to(self, values: np.ndarray) -> None:
        highest = float(np.max(values, initial=0, where=np.isfinite(values)))
        top = max(1.5 * highest, self._least_top)
        if highest > self._top or top < self._top / 2:
            self._top = top
            self.box.setYRange(0, top, padding=0.02)


class Growth(Card):
    def __init__(self) -> None:
        super().__init__()
        self._newest: tuple[float, ...] = ()
        self._span_s, dashed = SPANS_S[0], Qt.PenStyle.DashLine
        self.depth_mm, self.width_mm, self.area_mm2 = (
            curve(c, 2) for c in (theme.ORANGE, theme.ACCENT, theme.GREEN)
        )
        self.target_depth, self.target_width = curve(theme.ORANGE, 1, dashed), curve(theme.ACCENT, 1, dashed)
        self._hifu = pg.PlotCurveItem(pen=None, brush="#ffffff12", fillLevel=0)
        lengths = self._hifu, self.target_depth, self.target_width, self.width_mm, self.depth_mm
        self._lengths = Chart("mm", "s", 8, *lengths)
        self._areas = Chart("mm²", "s", 20, self.area_mm2)
        for chart in (self._lengths, self._areas):
            chart.box.setLimits(xMin=-KEPT_S, xMax=1)
            chart.box.setXRange(-SPANS_S[0], 0, padding=0.01)
            chart.box.setMouseEnabled(True, False)
            chart.box.sigRangeChangedManually.connect(lambda: setattr(self, "_newest", ()))
        keys = key("━ depth", theme.ORANGE), key("━ width", theme.ACCENT), key("━ area", theme.GREEN)
        charts = row(self._lengths, self._areas)
        charts.setStretch(0, 3)
        charts.setStretch(1, 2)
        legend = *keys, label("╌ target", "muted"), label("▒ HIFU", "muted")
        self.fill(row(label("Growth at the focus", "title"), None, *legend, spacing=10), charts, grow=charts)

    def draw(self, history: History) -> None:
        if not history.growth or (history.growth[-1][0], len(history.growth)) == self._newest:
            return
        self._newest = history.growth[-1][0], len(history.growth)
        age_s = history.growth[-1][0] - history.growth[0][0]
        if (span_s := next((each for each in SPANS_S if each > age_s), SPANS_S[-1])) != self._span_s:
            self._span_s = span_s
            for chart in (self._lengths, self._areas):
                chart.box.setXRange(-span_s, 0, padding=0.01)
        view_s = min(chart.box.viewRange()[0][0] for chart in (self._lengths, self._areas))
        newest_s = history.growth[-1][0]
        in_view = itertools.takewhile(
            lambda each: each[0] >= newest_s + min(view_s, 0), reversed(history.growth)
        )
        samples = np.array(list(in_view))[::-1].T
        time_s, sizes, hifu = samples[0] - newest_s, samples[1:-1], samples[-1]
        curves = self.depth_mm, self.width_mm, self.area_mm2, self.target_depth, self.target_width
        for each, values in zip(curves, sizes, strict=True):
            each.setData(time_s, values)
        self._areas.scale_to(sizes[2])
        self._lengths.scale_to(np.delete(sizes, 2, axis=0))
        edges_s = np.append(time_s, 0)[np.flatnonzero(np.diff(hifu == 1, prepend=0, append=0))]
        self._hifu.setData(np.repeat(edges_s, 2), np.resize([0, 1000, 1000, 0], 2 * len(edges_s)))


class Pixel(Card):
    """Follows a point in the tissue, wherever the stage takes the image."""

    def __init__(self) -> None:
        super().__init__()
        self.point_mm: tuple[float, float] | None = None
        # Each is a time, a signal and a probability.
        self.samples: deque[tuple[float, float, float]] = deque(maxlen=round(PIXEL_S / PIXEL_STEP_S))
        self.spectrum = pg.PlotDataItem(
            pen=pen(theme.ACCENT), symbolPen=None, symbolBrush=theme.ACCENT, symbolSize=7, antialias=True
        )
        self._signal, self._probability = curve(theme.ACCENT, 1.5), curve(theme.ORANGE, 1.5)
        self._spectrum = Chart("", "nm", 1.05, self.spectrum)
        self._history = Chart("", "s", 1.05, self._signal, self._probability)
        self._history.box.setXRange(-PIXEL_S, 0, padding=0.02)
        self._spectrum.across.setTicks([[]])
        self._wavelengths_nm: Sequence[float] = ()
        self._where = label("Click an image", "muted", squeeze=True)
        self._newest: tuple[Sequence[float], np.ndarray] = (), np.empty(0)
        charts = row(self._spectrum, self._history)
        heading = row(
            label("Pixel", "title"),
            self._where,
            key("━ signal", theme.ACCENT),
            key("━ probability", theme.ORANGE),
            grow=self._where,
        )
        self.fill(heading, charts, grow=charts)

    def pick(self, x_mm: float, z_mm: float) -> None:
        self.point_mm = x_mm, z_mm
        self.samples.clear()
        self._where.setText(f"{x_mm:.1f}, {z_mm:.1f} mm")

    def add(self, lesion_map: LesionMap, grid: Grid, wavelengths_nm: Sequence[float]) -> None:
        summary, images, probability = lesion_map.summary, lesion_map.images, lesion_map.probability
        if not self.point_mm or (self.samples and 0 <= summary.time_s - self.samples[-1][0] < PIXEL_STEP_S):
            return
        z = round((self.point_mm[1] - grid.top_mm) / grid.pixel_mm)
        x = round((self.point_mm[0] - summary.stage_mm - grid.x_mm[0]) / grid.pixel_mm)
        if (
            images is None
            or len(images) != len(wavelengths_nm)
            or not (0 <= z < grid.rows and 0 <= x < grid.columns)
        ):
            self._newest = (), np.empty(0)
            self.samples.append((summary.time_s, math.nan, math.nan))
        else:
            self._newest = wavelengths_nm, images[:, z, x].copy()
            chance = math.nan if probability is None else probability[z, x]
            self.samples.append((summary.time_s, float(images[:, z, x].max()), float(chance)))

    def draw(self) -> None:
        if not self.samples:
            return
        time_s, signal, probability = np.array(self.samples).T
        peak = np.max(signal, initial=1e-9, where=np.isfinite(signal))
        self._signal.setData(time_s - time_s[-1], signal / peak)
        self._probability.setData(time_s - time_s[-1], probability)
        wavelengths_nm, values = self._newest
        order = np.argsort(wavelengths_nm)
        self.spectrum.setData(np.array(wavelengths_nm)[order], values[order] / peak)
        if wavelengths_nm and wavelengths_nm != self._wavelengths_nm:
            self._wavelengths_nm, ends_nm = wavelengths_nm, (min(wavelengths_nm), max(wavelengths_nm))
            self._spectrum.box.setXRange(ends_nm[0] - 0.1, ends_nm[1] + 0.1, padding=0.2)
            self._spectrum.across.setTicks([[(nm, f"{nm:g} nm") for nm in set(ends_nm)]])
