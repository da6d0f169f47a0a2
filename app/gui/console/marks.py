"""What is drawn over the lesion map, in tissue coordinates."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import pyqtgraph as pg
from PyQt6.QtCore import QRectF, Qt
from PyQt6.QtGui import QBrush
from PyQt6.QtWidgets import QGraphicsItem, QGraphicsRectItem

from ...control.box import Box
from ...control.plan import KeepOut
from .. import theme
from .canvas import Canvas, curve, pen
from .draft import Outcome, Target

NAN = math.nan
# These sizes are on the paper's field of view, and scale with the image.
NAMES_BELOW_TOP_MM = 2.0
NAMES_APART_MM = 1.6
LIMIT_BAR_MM = 0.7  # to each side
COLOURS = {Outcome.DONE: theme.GREEN} | {each: theme.ORANGE for each in Outcome if each.fell_short}


class Segment(NamedTuple):
    """A straight line, in millimetres."""

    from_x: float
    from_z: float
    to_x: float
    to_z: float


class PlacedTarget(NamedTuple):
    target: Target
    x_mm: float
    surface_mm: float | None  # the z of the surface there, if it has been seen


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
            "gaps": curve(theme.PURPLE, 4),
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

    def targets(self, targets: Sequence[PlacedTarget], focus_z_mm: float, depth_scale: float) -> None:
        """A stem and a name for each, and bars at its size. `depth_scale` is the setup's."""
        scale = self._canvas.mark_scale
        names_z = self._canvas.top_mm + NAMES_BELOW_TOP_MM * scale
        bar = LIMIT_BAR_MM * scale
        stems = []
        limits = []
        for target, x, surface_mm in targets:
            stems.append(Segment(x, names_z, x, surface_mm or focus_z_mm))
            if (depth_mm := target.sonication.target_depth_mm) and surface_mm:
                z = surface_mm + depth_mm / depth_scale
                limits.append(Segment(x - bar, z, x + bar, z))
            if width_mm := target.sonication.target_width_mm:
                for edge in (x - width_mm / 2, x + width_mm / 2):
                    limits.append(Segment(edge, focus_z_mm - bar, edge, focus_z_mm + bar))
        self._draw_lines("stems", stems)
        self._draw_lines("limits", limits)
        self._draw_names(targets, names_z, NAMES_APART_MM * scale)

    def zones(self, zones: Sequence[KeepOut]) -> None:
        if self._changed("zones", tuple(zones)):
            self.replace("zones", *(item for each in zones for item in zone(each.box)))

    def gaps(self, gaps: Sequence[Segment]) -> None:
        self._draw_lines("gaps", gaps)

    def _draw_names(self, targets: Sequence[PlacedTarget], z_mm: float, apart_mm: float) -> None:
        """Where names would run together, only the latest target's is shown."""
        names: dict[float, tuple[str, str]] = {}
        for target, x_mm, _ in reversed(targets):
            if target.name and all(abs(x_mm - other_mm) >= apart_mm for other_mm in names):
                names[x_mm] = target.name, COLOURS.get(target.outcome, theme.TEXT)
        if self._changed("names", (names, z_mm)):
            self.replace("names", *(text(*name, x_mm, z_mm, (0.5, 1)) for x_mm, name in names.items()))

    def _changed(self, layer: str, content: object) -> bool:
        before = self._shown.get(layer)
        self._shown[layer] = content
        return before != content

    def _draw_lines(self, layer: str, segments: Sequence[Segment]) -> None:
        if self._changed(layer, segments):
            x_mm = [x for each in segments for x in (each.from_x, each.to_x, NAN)]
            z_mm = [z for each in segments for z in (each.from_z, each.to_z, NAN)]
            self.lines[layer].setData(x_mm, z_mm)
