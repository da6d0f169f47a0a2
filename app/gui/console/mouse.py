"""What the mouse does on the lesion map."""

import math
from collections.abc import Sequence
from enum import StrEnum

from PyQt6.QtCore import QObject, QPointF, Qt, pyqtSignal
from PyQt6.QtWidgets import QButtonGroup, QToolButton

from ...control.box import Box
from .. import theme
from . import marks
from .views import LesionView


class Tool(StrEnum):
    INSPECT = "Inspect"
    CALIPER = "Caliper"
    REGION = "Region"
    TARGET = "Target"
    LINE = "Line"
    KEEP_OUT = "Keep-out"


WATCHING_TOOLS = (Tool.INSPECT, Tool.CALIPER, Tool.REGION)  # those that plan nothing
TIPS = {
    Tool.INSPECT: "Click for a pixel's spectrum and history. Drag to pan; the wheel zooms.",
    Tool.CALIPER: "Drag to measure. Click to clear.",
    Tool.REGION: "Drag a rectangle for its curve over time. Click to follow the focus again.",
    Tool.TARGET: "Click to add a target, or drag for a row of separate ones.",
    Tool.LINE: "Drag along the tissue for an unbroken line of lesions, as deep as Target depth.",
    Tool.KEEP_OUT: "Drag a rectangle that no lesion may reach.",
}
DRAGGING = "dragging"  # the layer of marks that follows the pointer


class Tools(QObject):
    """A button for each tool. Places are in millimetres, in tissue coordinates."""

    inspected = pyqtSignal(float, float)
    region_chosen = pyqtSignal(object)  # a Box, or None for the focus
    aimed = pyqtSignal(float, float)  # the x of a row's two ends, which are the same for a click
    line_drawn = pyqtSignal(float, float)
    fenced = pyqtSignal(Box)

    def __init__(self, view: LesionView, drawn: marks.Marks, tools: Sequence[Tool]) -> None:
        super().__init__(view)
        self._canvas = view.canvas
        self._marks = drawn
        self._tool = Tool.INSPECT
        self.buttons = {tool: QToolButton() for tool in tools}
        group = QButtonGroup(self)
        for tool, button in self.buttons.items():
            button.setText(tool)
            button.setToolTip(TIPS[tool])
            button.setCheckable(True)
            button.toggled.connect(lambda is_on, tool=tool: is_on and self._take(tool))
            group.addButton(button)
            view.tools.addWidget(button)
        self.buttons[Tool.INSPECT].setChecked(True)
        view.canvas.box.clicked.connect(self._clicked)
        view.canvas.box.dragged.connect(self._dragged)

    def inspect(self, point: QPointF) -> None:
        self._marks.replace("pixel", self._marks.cross(theme.ACCENT, point.x(), point.y(), 0.12, 0.45))
        self.inspected.emit(point.x(), point.y())

    def _take(self, tool: Tool) -> None:
        self._tool = tool
        self._canvas.box.drawing = drawing = tool is not Tool.INSPECT
        self._canvas.setCursor(Qt.CursorShape.CrossCursor if drawing else Qt.CursorShape.ArrowCursor)

    def _clicked(self, point: QPointF) -> None:
        match self._tool:
            case Tool.INSPECT:
                self.inspect(point)
            case Tool.CALIPER:
                self._marks.replace(Tool.CALIPER)
            case Tool.REGION:
                self.region_chosen.emit(None)
            case Tool.TARGET:
                self.aimed.emit(point.x(), point.x())

    def _dragged(self, start: QPointF, end: QPointF, finished: bool) -> None:
        x_mm = start.x(), end.x()
        z_mm = start.y(), end.y()
        box = Box(min(x_mm), max(x_mm), min(z_mm), max(z_mm))
        if self._tool is Tool.CALIPER:
            self._measure(x_mm, z_mm)
        elif finished:
            self._marks.replace(DRAGGING)
            self._finish_drag(x_mm, box)
        elif self._tool is Tool.REGION:
            self._marks.replace(DRAGGING, marks.region(box))
        elif self._tool is Tool.KEEP_OUT:
            self._marks.replace(DRAGGING, *marks.zone(box))
        else:
            length = marks.text(
                f"{box.right_mm - box.left_mm:.1f} mm", theme.TEXT, end.x(), start.y(), (0, 1)
            )
            self._marks.replace(DRAGGING, marks.line(theme.TEXT, x_mm, (start.y(), start.y())), length)

    def _finish_drag(self, x_mm: tuple[float, float], box: Box) -> None:
        match self._tool:
            case Tool.REGION:
                self.region_chosen.emit(box)
            case Tool.TARGET:
                self.aimed.emit(*x_mm)
            case Tool.LINE:
                self.line_drawn.emit(*x_mm)
            case Tool.KEEP_OUT:
                self.fenced.emit(box)

    def _measure(self, x_mm: tuple[float, float], z_mm: tuple[float, float]) -> None:
        start, end = zip(x_mm, z_mm, strict=True)
        ends = [self._marks.cross(theme.GREEN, *point, 0, 0.25) for point in (start, end)]
        length = marks.text(f"{math.dist(start, end):.2f} mm", theme.GREEN, *end, (-0.15, 0.5))
        self._marks.replace(Tool.CALIPER, marks.line(theme.GREEN, x_mm, z_mm), *ends, length)
