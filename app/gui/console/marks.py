"""What is drawn over the lesion map, in tissue coordinates."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyqtgraph as pg
from PyQt6.QtCore import QRectF, Qt
from PyQt6.QtGui import QBrush
from PyQt6.QtWidgets import QGraphicsItem, QGraphicsRectItem

from ...control.box import Box
from ...control.line import LineResult
from ...control.plan import KeepOut, Line
from .. import theme
from .canvas import Canvas, curve, pen
from .draft import Outcome, Target
from .history import Spacing

NAN = math.nan
# These sizes are on the paper's field of view, and scale with the image.
NAMES_BELOW_TOP_MM = 2.0
NAMES_APART_MM = 1.6
LIMIT_BAR_MM = 0.7  # to each side
LINE_STEP_MM = 2.0
COLOURS = {Outcome.DONE: theme.GREEN} | {each: theme.ORANGE for each in Outcome if each.fell_short}


class Segment(NamedTuple):
    """A straight line, in millimetres."""

    from_x: float
    from_z: float
    to_x: float
    to_z: float


class Planned(NamedTuple):
    """What is marked on the map."""

    targets: Sequence[Target]
    lines: Sequence[Line]
    zones: Sequence[KeepOut]


class Geometry(NamedTuple):
    """What it takes to put a depth in its place."""

    focus_mm: tuple[float, float]  # in the tissue
    surface_at_mm: Callable[[float], float | None]  # its z at an x, if it has been seen
    depth_scale: float  # the setup's

    def z_mm(self, x_mm: float, depth_mm: float) -> float:
        """Where a true depth lies in the image. It is NaN where the surface has not been seen."""
        surface_mm = self.surface_at_mm(x_mm)
        return NAN if surface_mm is None else surface_mm + depth_mm / self.depth_scale

    def along(self, left_mm: float, right_mm: float, depth_mm: float) -> list[Segment]:
        """A stretch at one depth, following the surface."""
        steps = min(math.ceil((right_mm - left_mm) / LINE_STEP_MM), 100)
        points = [(x, self.z_mm(x, depth_mm)) for x in np.linspace(left_mm, right_mm, steps + 1).tolist()]
        return [Segment(*start, *end) for start, end in itertools.pairwise(points)]


def text(words: str, colour: str, x_mm: float, z_mm: float, anchor: tuple[float, float]) -> pg.TextItem:
    item = pg.TextItem(words, colour, anchor=anchor, fill="#0b0d10b0")
    item.textItem.setCacheMode(QGraphicsItem.CacheMode.DeviceCoordinateCache)
    item.setPos(x_mm, z_mm)
    return item


def line(colour: str, x_mm: Sequence[float], z_mm: Sequence[float]) -> pg.PlotCurveItem:
    item = curve(colour, 1.5)
    item.setData(list(x_mm), list(z_mm))
    return item


def _rectangle(box: Box) -> QGraphicsRectItem:
    return QGraphicsRectItem(
        QRectF(box.left_mm, box.top_mm, box.right_mm - box.left_mm, box.bottom_mm - box.top_mm)
    )


def zone(box: Box) -> list[QGraphicsItem]:
    """The items that show a keep-out zone."""
    rectangle = _rectangle(box)
    rectangle.setPen(pen(theme.PURPLE, 1.5))
    rectangle.setBrush(QBrush(pg.mkColor(f"{theme.PURPLE}48")))
    return [rectangle, text("Keep out", theme.PURPLE, box.left_mm, box.bottom_mm, (0, 0))]


def region(box: Box) -> QGraphicsRectItem:
    """The frame of the region whose curve is shown."""
    rectangle = _rectangle(box)
    rectangle.setPen(pen(theme.GREEN, 1.5))
    return rectangle


class Marks:
    """The focus, targets, zones and gaps. Nothing is redrawn unless it has changed."""

    def __init__(self, canvas: Canvas) -> None:
        self._canvas = canvas
        self.layers: dict[str, list[QGraphicsItem]] = {}
        self._shown: dict[str, object] = {}
        self.lines = {
            "stems": curve(f"{theme.TEXT}a0", 1, Qt.PenStyle.DashLine),
            "limits": curve(theme.TEXT, 2),
            "gaps": curve(theme.PURPLE, 5),
        }
        canvas.add(*self.lines.values())

    def replace(self, layer: str, *items: QGraphicsItem) -> None:
        for item in self.layers.get(layer, ()):
            self._canvas.box.removeItem(item)
        self.layers[layer] = list(items)
        self._canvas.add(*items)

    def cross(self, colour: str, x_mm: float, z_mm: float, hole_mm: float, arm_mm: float) -> QGraphicsItem:
        hole = hole_mm * self._canvas.mark_scale
        arm = arm_mm * self._canvas.mark_scale
        along = [-arm, -hole, NAN, hole, arm, NAN]
        level = [0, 0, NAN, 0, 0, NAN]
        return line(colour, [x_mm + step for step in along + level], [z_mm + step for step in level + along])

    def focus(self, point_mm: tuple[float, float] | None) -> None:
        if self._changed("focus", (point_mm, self._canvas.mark_scale)):
            self.replace("focus", *([self.cross("#ffffff", *point_mm, 0.25, 0.7)] if point_mm else []))

    def region(self, box: Box | None) -> None:
        if self._changed("region", box):
            self.replace("region", *([region(box)] if box else []))

    def plan(self, planned: Planned, geometry: Geometry) -> None:
        """A stem and a number for each target, and bars at the sizes that targets and lines are to reach."""
        scale = self._canvas.mark_scale
        names_z = self._canvas.top_mm + NAMES_BELOW_TOP_MM * scale
        bar = LIMIT_BAR_MM * scale
        x, focus_z = geometry.focus_mm
        stems = []
        limits = []
        places = []
        for target in planned.targets:
            sonication = target.sonication
            x = x if sonication.x_mm is None else sonication.x_mm  # with none, it stays where the last was
            places.append((x, target))
            if sonication.of_line is not None:
                continue
            if sonication.target_depth_mm:
                z = geometry.z_mm(x, sonication.target_depth_mm)
                limits.append(Segment(x - bar, z, x + bar, z))
            if width_mm := sonication.target_width_mm:
                for edge in (x - width_mm / 2, x + width_mm / 2):
                    limits.append(Segment(edge, focus_z - bar, edge, focus_z + bar))
        for each in planned.lines:
            limits += geometry.along(each.left_mm, each.right_mm, each.depth_mm)
            for end in each.x_mm:
                stems.append(Segment(end, geometry.z_mm(end, 0), end, geometry.z_mm(end, each.depth_mm)))
        stems += [Segment(x, names_z, x, geometry.surface_at_mm(x) or focus_z) for x, _ in places]
        self._draw_lines("stems", stems)
        self._draw_lines("limits", limits)
        self._draw_names(places, names_z, NAMES_APART_MM * scale)
        if self._changed("zones", tuple(planned.zones)):
            self.replace("zones", *(item for each in planned.zones for item in zone(each.box)))

    def gaps(self, spacings: Sequence[Spacing], lines: Sequence[LineResult], geometry: Geometry) -> None:
        """Those between separate lesions, and those of lines, which are drawn at the line's depth."""
        segments = [Segment(each.left_mm, each.z_mm, each.right_mm, each.z_mm) for each in spacings]
        for result in lines:
            for gap in result.gaps:
                segments += geometry.along(gap.left_mm, gap.right_mm, result.line.depth_mm)
        self._draw_lines("gaps", segments)

    def _draw_names(self, places: Sequence[tuple[float, Target]], z_mm: float, apart_mm: float) -> None:
        """Where numbers would run together, only the latest is shown."""
        names: dict[float, tuple[str, str]] = {}
        for x_mm, target in reversed(places):
            if target.number and all(abs(x_mm - other_mm) >= apart_mm for other_mm in names):
                names[x_mm] = str(target.number), COLOURS.get(target.outcome, theme.TEXT)
        if self._changed("names", (names, z_mm)):
            self.replace("names", *(text(*name, x_mm, z_mm, (0.5, 1)) for x_mm, name in names.items()))

    def _changed(self, layer: str, content: object) -> bool:
        before = self._shown.get(layer)
        self._shown[layer] = content
        return before != content

    def _draw_lines(self, layer: str, segments: Sequence[Segment]) -> None:
        segments = [each for each in segments if not math.isnan(each.from_z + each.to_z)]
        if self._changed(layer, segments):
            x_mm = [x for each in segments for x in (each.from_x, each.to_x, NAN)]
            z_mm = [z for each in segments for z in (each.from_z, each.to_z, NAN)]
            self.lines[layer].setData(x_mm, z_mm)
