"""Curves: the growth of the lesion at the focus, a region's view, and one pixel's spectrum and history."""

import itertools
import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyqtgraph as pg
from numpy.typing import NDArray
from PyQt6.QtCore import Qt

from ...imaging.records import THERMOMETRY_LIMIT_C, LesionMap, Setup
from ...recording.curves import View
from .. import theme
from ..widgets import Panel, decimal, key, label, row
from .canvas import curve, pen, plot_item
from .history import KEPT_S, GrowthSample, History
from .region import RegionCurve, RegionHistory

SPANS_S = (15, 30, 60)  # shown by default; the mouse reaches further back
PIXEL_S = 25.0
PIXEL_STEP_S = 0.04  # a faster laser's maps are thinned
DASHED = Qt.PenStyle.DashLine


class Chart(pg.GraphicsView):
    """Its scale starts at zero and changes in large steps, so that the axis stands still."""

    def __init__(self, y_unit: str, x_unit: str, top: float, *curves: pg.GraphicsObject) -> None:
        super().__init__(background=theme.PANEL)
        self.box = pg.ViewBox(enableMenu=False)
        self._least_top = top
        self._top = top
        plot = plot_item(self.box, y_unit, x_unit)
        self.setCentralItem(plot)
        self.x_axis = plot.getAxis("bottom")
        self.y_axis = plot.getAxis("left")
        self.setMinimumSize(110, 90)
        self.box.setMouseEnabled(False, False)
        self.box.setRange(xRange=(0, 1), yRange=(0, top), padding=0.02)
        for each in curves:
            self.box.addItem(each, ignoreBounds=True)

    def scale_to(self, values: NDArray) -> None:
        highest = float(np.max(values, initial=0, where=np.isfinite(values)))
        top = max(1.5 * highest, self._least_top)
        if highest > self._top or top < self._top / 2:
            self._top = top
            self.box.setYRange(0, top, padding=0.02)


class HifuShading(pg.PlotCurveItem):
    """A band behind a chart's curves for each time that HIFU was on."""

    def __init__(self) -> None:
        super().__init__(pen=None, brush="#ffffff12", fillLevel=0)

    def draw(self, times_s: NDArray, is_on: NDArray[np.bool_]) -> None:
        """The times count up to 0, which is now."""
        edges_s = np.append(times_s, 0)[np.flatnonzero(np.diff(is_on, prepend=0, append=0))]
        self.setData(np.repeat(edges_s, 2), np.resize([0, 1000, 1000, 0], 2 * len(edges_s)))


def _span_s(age_s: float) -> float:
    """The width of a time axis for curves that began so long ago."""
    return next((each for each in SPANS_S if each > age_s), SPANS_S[-1])


class Growth(Panel):
    """The depth, width and area of the lesion at the focus, over time."""

    def __init__(self) -> None:
        super().__init__()
        self._drawn: tuple[float, int] | None = None  # the newest sample's time, and how many there were
        self._span_s = SPANS_S[0]
        self.depth_mm = curve(theme.ORANGE, 2)
        self.width_mm = curve(theme.ACCENT, 2)
        self.area_mm2 = curve(theme.GREEN, 2)
        self.target_depth = curve(theme.ORANGE, 1, DASHED)
        self.target_width = curve(theme.ACCENT, 1, DASHED)
        self.hifu = HifuShading()
        lengths = self.hifu, self.target_depth, self.target_width, self.width_mm, self.depth_mm
        self._lengths = Chart("mm", "s", 8, *lengths)
        self._areas = Chart("mm²", "s", 20, self.area_mm2)
        for chart in (self._lengths, self._areas):
            chart.box.setLimits(xMin=-KEPT_S, xMax=1)
            chart.box.setXRange(-SPANS_S[0], 0, padding=0.01)
            chart.box.setMouseEnabled(True, False)
            chart.box.sigRangeChangedManually.connect(lambda: setattr(self, "_drawn", None))
        keys = key("━ depth", theme.ORANGE), key("━ width", theme.ACCENT), key("━ area", theme.GREEN)
        charts = row(self._lengths, self._areas)
        charts.setStretch(0, 3)
        charts.setStretch(1, 2)
        legend = *keys, label("╌ target", "muted"), label("▒ HIFU", "muted")
        self.fill(row(label("Growth at the focus", "title"), None, *legend, spacing=10), charts, grow=charts)

    def draw(self, history: History) -> None:
        growth = history.growth or [GrowthSample(0.0)]
        newest_s = growth[-1].time_s
        if (newest_s, len(growth)) == self._drawn:
            return
        self._drawn = newest_s, len(growth)
        span_s = _span_s(newest_s - growth[0].time_s)
        if span_s != self._span_s:
            self._span_s = span_s
            for chart in (self._lengths, self._areas):
                chart.box.setXRange(-span_s, 0, padding=0.01)
        back_s = min(0, *(chart.box.viewRange()[0][0] for chart in (self._lengths, self._areas)))
        in_view = itertools.takewhile(lambda each: each.time_s >= newest_s + back_s, reversed(growth))
        times_s, depth, width, area, target_depth, target_width, hifu = np.array(list(in_view))[::-1].T
        times_s -= newest_s
        self.depth_mm.setData(times_s, depth)
        self.width_mm.setData(times_s, width)
        self.area_mm2.setData(times_s, area)
        self.target_depth.setData(times_s, target_depth)
        self.target_width.setData(times_s, target_width)
        self.hifu.draw(times_s, hifu == 1)
        self._areas.scale_to(area)
        self._lengths.scale_to(np.stack([depth, width, target_depth, target_width]))


class RegionChart(Panel):
    """The mean of the view that is shown, in the chosen region or at the focus, over time."""

    def __init__(self) -> None:
        super().__init__()
        self.title = label("", "title")
        self.reading = label(squeeze=True)
        self.valid = curve(theme.ORANGE, 2)
        self.too_hot = curve(theme.MUTED, 1, DASHED)
        self._too_hot_key = label("╌ no longer valid", "muted")
        self._hifu = HifuShading()
        self._chart = Chart("°C", "s", 10, self._hifu, self.too_hot, self.valid)
        keys = self._too_hot_key, label("▒ HIFU", "muted")
        heading = row(self.title, self.reading, *keys, grow=self.reading, spacing=10)
        self.fill(heading, self._chart, grow=self._chart)

    def draw(self, history: RegionHistory, view: View, setup: Setup) -> None:
        shown = history.curve(view, setup.thermometry)
        where = "in the region" if history.chosen else "at the focus"
        self.title.setText(f"{view.value.title} {where}")
        self.reading.setText(_reading(history, shown, view, setup))
        self._too_hot_key.setVisible(bool(shown.too_hot.any()))
        times_s = shown.times_s - shown.times_s.max(initial=-math.inf)
        values = shown.values
        if view is View.TEMPERATURE:
            values = np.minimum(values, setup.thermometry.most_rise_c)
        self.valid.setData(times_s, np.where(shown.too_hot, np.nan, values))
        self.too_hot.setData(times_s, np.where(shown.too_hot, values, np.nan))
        self._hifu.draw(times_s, shown.hifu)
        self._chart.y_axis.set_unit(view.value.unit)
        self._chart.box.setXRange(-_span_s(-times_s.min(initial=0)), 0, padding=0.01)
        self._chart.scale_to(values)


def _reading(history: RegionHistory, shown: RegionCurve, view: View, setup: Setup) -> str:
    """The curve's newest value in words, or why it has none."""
    newest = history.moments[-1] if history.moments else None
    if not (newest and newest.lesion_map and newest.lesion_map.views):
        return ""
    if view is View.SPECTRUM and len(setup.wavelengths_nm) < 2:
        return "needs two wavelengths or more"
    if view.of(newest.lesion_map.views) is None:
        return "needs a reference and B-mode" if view is View.ECHO else "needs a reference"
    if not (history.chosen or newest.focus):
        return "choose Region, and drag on the map"
    if shown.too_hot[-1]:
        return f"has passed {THERMOMETRY_LIMIT_C:g} °C"
    if math.isnan(value := shown.values[-1]):
        return "cannot be judged there"
    return f"{decimal(value)} {view.value.unit}"


class PixelSample(NamedTuple):
    time_s: float
    signal: float = math.nan  # at its brightest wavelength
    probability: float = math.nan


class Pixel(Panel):
    """The spectrum and history of a point in the tissue, wherever the stage takes the image."""

    def __init__(self) -> None:
        super().__init__()
        self.point_mm: tuple[float, float] | None = None
        self.samples: deque[PixelSample] = deque(maxlen=round(PIXEL_S / PIXEL_STEP_S))
        self.spectrum = pg.PlotDataItem(
            pen=pen(theme.ACCENT), symbolPen=None, symbolBrush=theme.ACCENT, symbolSize=7, antialias=True
        )
        self._signal = curve(theme.ACCENT, 1.5)
        self._probability = curve(theme.ORANGE, 1.5)
        self._spectrum_chart = Chart("", "nm", 1.05, self.spectrum)
        self._spectrum_chart.x_axis.setTicks([[]])
        history_chart = Chart("", "s", 1.05, self._signal, self._probability)
        history_chart.box.setXRange(-PIXEL_S, 0, padding=0.02)
        self._axis_nm: Sequence[float] = ()
        self._signal_by_nm: dict[float, float] = {}  # in the newest map
        self._where = label("Click an image", "muted", squeeze=True)
        charts = row(self._spectrum_chart, history_chart)
        keys = key("━ signal", theme.ACCENT), key("━ probability", theme.ORANGE)
        self.fill(row(label("Pixel", "title"), self._where, *keys, grow=self._where), charts, grow=charts)

    def pick(self, x_mm: float, z_mm: float) -> None:
        self.point_mm = x_mm, z_mm
        self.samples.clear()
        self._where.setText(f"{decimal(x_mm)}, {decimal(z_mm)} mm")

    def add(self, lesion_map: LesionMap, setup: Setup) -> None:
        summary = lesion_map.summary
        if not self.point_mm or (
            self.samples and 0 <= summary.time_s - self.samples[-1].time_s < PIXEL_STEP_S
        ):
            return
        grid = setup.grid
        z = round((self.point_mm[1] - grid.top_mm) / grid.pixel_mm)
        x = round((self.point_mm[0] - summary.stage_mm - grid.x_mm[0]) / grid.pixel_mm)
        in_image = 0 <= z < grid.rows and 0 <= x < grid.columns
        images = lesion_map.images
        if not in_image or images is None or images.shape != (len(setup.wavelengths_nm), *grid.shape):
            self._signal_by_nm = {}
            self.samples.append(PixelSample(summary.time_s))
            return
        self._signal_by_nm = dict(zip(setup.wavelengths_nm, images[:, z, x].tolist(), strict=True))
        probability = math.nan if lesion_map.probability is None else float(lesion_map.probability[z, x])
        self.samples.append(PixelSample(summary.time_s, max(self._signal_by_nm.values()), probability))

    def draw(self) -> None:
        if not self.samples:
            return
        times_s, signal, probability = np.array(self.samples).T
        peak = np.max(signal, initial=1e-9, where=np.isfinite(signal))
        self._signal.setData(times_s - times_s[-1], signal / peak)
        self._probability.setData(times_s - times_s[-1], probability)
        wavelengths_nm = sorted(self._signal_by_nm)
        self.spectrum.setData(wavelengths_nm, [self._signal_by_nm[nm] / peak for nm in wavelengths_nm])
        if wavelengths_nm and wavelengths_nm != self._axis_nm:
            self._axis_nm = wavelengths_nm
            low_nm, high_nm = wavelengths_nm[0], wavelengths_nm[-1]
            self._spectrum_chart.box.setXRange(low_nm - 0.1, high_nm + 0.1, padding=0.2)
            self._spectrum_chart.x_axis.setTicks([[(nm, f"{nm:g} nm") for nm in {low_nm, high_nm}]])
