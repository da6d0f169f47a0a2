"""What is drawn over the lesion map, in tissue coordinates, and the mouse's tools."""

import math
from collections.abc import Sequence

import pyqtgraph as pg
from PyQt6.QtCore import QObject, QPointF, QRectF, Qt, pyqtSignal
from PyQt6.QtGui import QBrush
from PyQt6.QtWidgets import QButtonGroup, QGraphicsItem, QGraphicsRectItem, QToolButton

from ..control.plan import KeepOut
from . import theme
from .canvas import Canvas, curve
from .draft import Target
from .views import LesionView

NAN = math.nan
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


def _line(
    colour: str, x_mm: Sequence[float], z_mm: Sequence[float], *, dashed: bool = False
) -> pg.PlotCurveItem:
    item = curve(colour, 1 if dashed else 1.5, Qt.PenStyle.DashLine if dashed else Qt.PenStyle.SolidLine)
    item.setData(list(x_mm), list(z_mm))
    return item


def _cross(colour: str, x: float, z: float, hole: float = 0.25, arm: float = 0.7) -> pg.PlotCurveItem:
    along, level = [-arm, -hole, NAN, hole, arm, NAN], [0, 0, NAN, 0, 0, NAN]
    return _line(colour, [x + step for step in along + level], [z + step for step in level + along])


class Marks:
    def __init__(self, canvas: Canvas) -> None:
        self._canvas = canvas
        self.layers: dict[str, list[QGraphicsItem]] = {}
        self._shown: dict[str, object] = {}

    def replace(self, layer: str, *items: QGraphicsItem) -> None:
        for item in self.layers.get(layer, ()):
            self._canvas.box.removeItem(item)
        self.layers[layer] = list(items)
        self._canvas.add(*items)

    def _changed(self, layer: str, content: object) -> bool:
        before, self._shown[layer] = self._shown.get(layer), content
        return before != content

    def focus(self, point_mm: tuple[float, float] | None) -> None:
        if self._changed("focus", point_mm):
            self.replace("focus", *([_cross("#ffffff", *point_mm)] if point_mm else []))

    def targets(self, targets: Sequence[tuple[Target, float, float | None]], focus_z_mm: float) -> None:
        """Each comes with its x, and the z of the surface there."""
        content = [(t.name, t.sonication, t.done, x, z and round(z, 1)) for t, x, z in targets]
        if not self._changed("targets", (content, focus_z_mm)):
            return
        items: list[QGraphicsItem] = []
        for name, sonication, done, x_mm, surface_mm in content:
            colour = theme.GREEN if done else theme.TEXT
            items.append(_text(name, colour, x_mm, 2.0, (0.5, 1)))
            items.append(_line(f"{colour}90", [x_mm] * 2, [2.0, surface_mm or focus_z_mm], dashed=True))
            if sonication.target_depth_mm and surface_mm:
                items.append(
                    _line(colour, [x_mm - 0.8, x_mm + 0.8], [surface_mm + sonication.target_depth_mm] * 2)
                )
            if width_mm := sonication.target_width_mm:
                left, right, top, bottom = (
                    x_mm - width_mm / 2,
                    x_mm + width_mm / 2,
                    focus_z_mm - 0.6,
                    focus_z_mm + 0.6,
                )
                items.append(_line(colour, [left, left, NAN, right, right], [top, bottom, NAN, top, bottom]))
        self.replace("targets", *items)

    def zones(self, zones: Sequence[KeepOut]) -> None:
        if self._changed("zones", tuple(zones)):
            items: list[QGraphicsItem] = []
            for zone in zones:
                (left, right), (top, bottom) = zone.x_mm, zone.z_mm
                items += _zone(QRectF(left, top, right - left, bottom - top))
            self.replace("zones", *items)

    def gaps(self, gaps: Sequence[tuple[float, float, float]]) -> None:
        if self._changed("gaps", rounded := [tuple(round(mm, 1) for mm in gap) for gap in gaps[:12]]):
            x_mm = [x for left, right, _ in rounded for x in (left, right, NAN)]
            z_mm = [each for *_, z in rounded for each in (z, z, NAN)]
            self.replace("gaps", _line(theme.PURPLE, x_mm, z_mm))


def _zone(area: QRectF) -> list[QGraphicsItem]:
    box = QGraphicsRectItem(area)
    box.setPen(pg.mkPen(theme.PURPLE, width=1.5))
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
