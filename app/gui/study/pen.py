"""Turn the mouse and keys on one or more canvases into edits of a drawing."""

from collections.abc import Callable, Sequence
from enum import Enum

from PyQt6.QtCore import QObject, Qt, pyqtSignal
from PyQt6.QtGui import QKeyEvent
from PyQt6.QtWidgets import QButtonGroup, QPushButton, QWidget

from ...imaging.drawing import Drawing, Point
from ..theme import ACCENT
from .canvas import Canvas
from .widgets import Message, confirm

OUT_OF_SIGHT = (1e6, 1e6)
CHOSEN = f":checked {{ background: #1f4560; border: 1px solid {ACCENT}; border-radius: 3px; padding: 3px }}"


class Tool(Enum):
    BRUSH = "Drag to paint. The wheel zooms, and a right drag pans. Each edit is saved at once."
    POLYGON = "Click each corner, then double-click or press Enter. Backspace drops a corner."
    MOVE_PHOTO = "Drag the photograph until its surface lies on the B-mode's."
    PICK = "Click a lesion to outline it; with Shift, to add it. The wheel zooms, and a right drag pans."

    @property
    def hint(self) -> str:
        return self.value


def choice(parent: QWidget, buttons: Sequence[QPushButton]) -> QButtonGroup:
    """Buttons of which one stays down, at first the first. Each one's id is its index."""
    group = QButtonGroup(parent)
    for index, each in enumerate(buttons):
        each.setParent(parent)
        each.setCheckable(True)
        each.setStyleSheet(CHOSEN)
        each.setChecked(index == 0)
        group.addButton(each, index)
    return group


class Pen(QObject):
    """The brush and the polygon paint. What the other tools do is left to whoever takes their signals."""

    edited = pyqtSignal()  # the drawing looks different, or has been saved
    dragged = pyqtSignal(float, float)  # by this (x, z)
    dropped = pyqtSignal()
    picked = pyqtSignal(tuple)

    def __init__(
        self,
        canvases: Sequence[Canvas],
        message: Message,
        value: Callable[[], int],
        diameter: Callable[[], float],
    ) -> None:
        super().__init__()
        self.drawing: Drawing | None = None
        self.tool = Tool.BRUSH
        self._canvases = canvases
        self._message = message
        self._value = value
        self._diameter = diameter
        self._pointer = OUT_OF_SIGHT
        self._dragged_from: Point | None = None
        self._corners: list[Point] = []
        for canvas in canvases:
            canvas.pressed.connect(self._press)
            canvas.moved.connect(self._move)
            canvas.released.connect(self._release)

    @property
    def is_busy(self) -> bool:
        """Whether a stroke or a polygon is under way."""
        return bool(self._dragged_from or self._corners)

    def take(self, tool: Tool) -> None:
        """Change tool, and drop any unfinished polygon."""
        self.tool = tool
        self._corners = []
        self._dragged_from = None
        self._message.say(tool.hint)
        self._draw_pointer()

    def edit(self, change: Callable[[Drawing], object]) -> None:
        """Apply a change, and show why if it fails."""
        if self.drawing:
            self._message.say(self.tool.hint)
            with self._message.reporting():
                change(self.drawing)
            self.edited.emit()

    def may_leave(self, window: QWidget) -> bool:
        """Try again to save whatever could not be, and ask before it is lost."""
        try:
            if self.drawing:
                self.drawing.commit()
        except OSError as error:
            self._message.say(f"Not saved: {error}", error=True)
            return confirm(window, "The last edits cannot be saved. Discard them?")
        return True

    def press_key(self, event: QKeyEvent) -> None:
        """These are not shortcuts, which would take Enter from a number that is being typed."""
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self._close_polygon()
        elif event.key() == Qt.Key.Key_Backspace:
            self._corners = self._corners[:-1]
            self._draw_pointer()

    def _press(self, point: Point, double: bool) -> None:
        if self.tool is Tool.PICK:
            self.picked.emit(point)
        elif self.tool is not Tool.POLYGON:
            self._dragged_from = point
        elif double:
            self._close_polygon()
        else:
            self._corners.append(point)
        self._move(point, True)

    def _move(self, point: Point, dragging: bool) -> None:
        self._pointer = point
        start = self._dragged_from
        if dragging and start and self.drawing:
            self._dragged_from = point
            if self.tool is Tool.BRUSH:
                self.drawing.brush(start, point, self._diameter() / 2, self._value())
                self.edited.emit()
            else:
                self.dragged.emit(point[0] - start[0], point[1] - start[1])
        self._draw_pointer()

    def _release(self) -> None:
        if self._dragged_from is None:
            return
        self._dragged_from = None
        if self.tool is Tool.BRUSH:
            self.edit(Drawing.commit)
        else:
            self.dropped.emit()

    def _close_polygon(self) -> None:
        corners = self._corners
        self._corners = []
        self.edit(lambda drawing: drawing.polygon(corners, self._value()))
        self._draw_pointer()

    def _draw_pointer(self) -> None:
        radius = self._diameter() / 2 if self.tool is Tool.BRUSH else 0
        for canvas in self._canvases:
            canvas.show_pointer(self._pointer, radius, self._corners)
