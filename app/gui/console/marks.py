"""What is drawn over the lesion map, in tissue coordinates, and the mouse's tools."""

import math
from collections.abc import Sequence

import pyqtgraph as pg
from PyQt6.QtCore import QObject, QPointF, QRectF, Qt, pyqtSignal
from PyQt6.QtGui import QBrush
from PyQt6.QtWidgets import QButtonGroup, QGraphicsItem, QGraphicsRectItem, QToolButton

from ...control.plan import KeepOut
from .. import theme
from .canvas import Canvas, curve, pen
from .draft import Outcome, Target
from .views import LesionView

NAN = math.nan
NAMES_Z_MM, NAMES_APART_MM = 2.0, 1.5
COLOURS = {Outcome.DONE: theme.GREEN} | {each: theme.ORANGE for each in Outcome if each.fell_short}
Segment = tuple[float, float, float, float]  # x and z of one end, then of the other
TIPS = {
    "Inspect": "Click for a pixel's spectrum and history. Drag to pan; the wheel zooms.",
    "Caliper": "Drag to measure. Click to clear.",
    "Target": "Click to add a target, or drag for a line of them.",
    "Keep-out": "Drag a rectangle that no lesion may reach.",
}


def _text(words: str, colour: str, x_mm: float, z_mm: float, anchor: tuple[float, float]) -> pg.TextItem:
    item = pg.TextItem(words, colour, anchor=anchor, fill="#0b0d10b0")
    item.textItem.setCacheMode(QGraphicsItem.CacheMode.DeviceCoordinateCache)
    item.setPos(x_mm, z_mm)
    return item


def _line(colour: str, x_mm: Sequence[float], z_mm: Sequence[float]) -> pg.PlotCurveItem:
    item = curve(colour, 1.5)
    item.setData(list(x_mm), list(z_mm))
    return item


def _cross(colour: str, x: float, z: float, hole: float = 0.25, arm: float = 0.7) -> pg.PlotCurveItem:
    along, level = [-arm, -hole, NAN, hole, arm, NAN], [0, 0, NAN, 0, 0, NAN]
    return _line(colour, [x + step for step in along + level], [z + step for step in level + along])


def _draw(item: pg.PlotCurveItem, segments: Sequence[Segment]) -> None:
    x_mm = [x for x0, _, x1, _ in segments for x in (x0, x1, NAN)]
    item.setData(x_mm, [z for _, z0, _, z1 in segments for z in (z0, z1, NAN)])


class Marks:
    """Nothing is redrawn unless it has changed."""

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

    def focus(self, point_mm: tuple[float, float] | None) -> None:
        if self._changed("focus", point_mm):
            self.replace("focus", *([_cross("#ffffff", *point_mm)] if point_mm else []))

    def targets(self, targets: Sequence[tuple[Target, float, float | None]], focus_z_mm: float) -> None:
        """Each comes with its x, and the z of the surface there."""
        stems, limits, names = [], [], {}
        for target, x, surface_mm in targets:
            depth_mm, width_mm = target.sonication.target_depth_mm, target.sonication.target_width_mm
            stems.append((x, NAMES_Z_MM, x, surface_mm or focus_z_mm))
            if depth_mm and surface_mm:
                limits.append((x - 0.8, surface_mm + depth_mm, x + 0.8, surface_mm + depth_mm))
            for edge in (x - width_mm / 2, x + width_mm / 2) if width_mm else ():
                limits.append((edge, focus_z_mm - 0.6, edge, focus_z_mm + 0.6))
            names[round(x / NAMES_APART_MM)] = target.name, COLOURS.get(target.outcome, theme.TEXT), x
        self._lines("stems", stems)
        self._lines("limits", limits)
        if self._changed("names", names):
            items = [_text(name, colour, x, NAMES_Z_MM, (0.5, 1)) for name, colour, x in names.values()]
            self.replace("names", *items)

    def zones(self, zones: Sequence[KeepOut]) -> None:
        if self._changed("zones", tuple(zones)):
            items: list[QGraphicsItem] = []
            for zone in zones:
                (left, right), (top, bottom) = zone.x_mm, zone.z_mm
                items += _zone(QRectF(left, top, right - left, bottom - top))
            self.replace("zones", *items)

    def gaps(self, gaps: Sequence[tuple[float, float, float]]) -> None:
        self._lines("gaps", [(left, z, right, z) for left, right, z in gaps])

    def _changed(self, layer: str, content: object) -> bool:
        before, self._shown[layer] = self._shown.get(layer), content
        return before != content

    def _lines(self, layer: str, segments: Sequence[Segment]) -> None:
        if self._changed(layer, segments):
            _draw(self.lines[layer], segments)


def _zone(area: QRectF) -> list[QGraphicsItem]:
    box = QGraphicsRectItem(area)
    box.setPen(pen(theme.PURPLE, 1.5))
    box.setBrush(QBrush(pg.mkColor(f"{theme.PURPLE}48")))
    return [box, _text("Keep out", theme.PURPLE, area.left(), area.bottom(), (0, 0))]


class Tools(QObject):
    inspected = pyqtSignal(float, float)
    aimed = pyqtSignal(float, float)  # the x of a line's two ends, which are the same for a click
    fenced = pyqtSignal(QRectF)

    def __init__(self, view: LesionView, marks: Marks, names: Sequence[str]) -> None:
        super().__init__(view)
        self._canvas, self._marks, self._tool = view.canvas, marks, ""
        self.buttons, group = {name: QToolButton() for name in names}, QButtonGroup(self)
        for name, each in self.buttons.items():
            each.setText(name)
            each.setToolTip(TIPS[name])
            each.setCheckable(True)
            each.toggled.connect(lambda on, name=name: on and self._take(name))
            group.addButton(each)
            view.tools.addWidget(each)
        self.buttons["Inspect"].setChecked(True)
        view.canvas.box.clicked.connect(self._clicked)
        view.canvas.box.dragged.connect(self._dragged)

    def inspect(self, point: QPointF) -> None:
        self._marks.replace("pixel", _cross(theme.ACCENT, point.x(), point.y(), 0.12, 0.45))
        self.inspected.emit(point.x(), point.y())

    def _take(self, tool: str) -> None:
        self._tool, self._canvas.box.drawing = tool, tool != "Inspect"
        self._canvas.setCursor(
            Qt.CursorShape.ArrowCursor if tool == "Inspect" else Qt.CursorShape.CrossCursor
        )

    def _clicked(self, point: QPointF) -> None:
        if self._tool == "Inspect":
            self.inspect(point)
        elif self._tool == "Caliper":
            self._marks.replace("Caliper")
        elif self._tool == "Target":
            self.aimed.emit(point.x(), point.x())

    def _dragged(self, start: QPointF, end: QPointF, finished: bool) -> None:
        (x0, z0), (x1, z1), tool = (start.x(), start.y()), (end.x(), end.y()), self._tool
        if tool == "Caliper":
            ends = [_cross(theme.GREEN, x, z, 0, 0.25) for x, z in ((x0, z0), (x1, z1))]
            length = _text(f"{math.hypot(x1 - x0, z1 - z0):.2f} mm", theme.GREEN, x1, z1, (-0.15, 0.5))
            self._marks.replace(tool, _line(theme.GREEN, (x0, x1), (z0, z1)), *ends, length)
        elif tool == "Target":
            self._marks.replace(tool, *([] if finished else [_line(theme.TEXT, (x0, x1), (z0, z0))]))
            if finished:
                self.aimed.emit(x0, x1)
        else:
            area = QRectF(start, end).normalized()
            self._marks.replace(tool, *([] if finished else _zone(area)))
            if finished:
                self.fenced.emit(area)
