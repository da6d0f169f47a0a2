"""An image in tissue coordinates, with millimetre axes and a veil for when it is not to be believed."""

import math
from typing import Any, NamedTuple

import numpy as np
import pyqtgraph as pg
from numpy.typing import NDArray
from PyQt6.QtCore import QPointF, QRectF, Qt, pyqtSignal
from PyQt6.QtGui import (
    QBrush,
    QColor,
    QFont,
    QFontMetrics,
    QGuiApplication,
    QImage,
    QPainter,
    QPaintEvent,
    QPen,
    QPixmap,
)
from PyQt6.QtWidgets import QGraphicsItem, QGraphicsPixmapItem, QWidget

from ...imaging.grid import Grid
from ...pipeline.condition import Condition
from .. import theme
from ..widgets import label, row, sentence

GREYS = pg.ColorMap(None, ["#000000", "#ffffff"])
BLUES = pg.ColorMap(None, ["#03050c", "#122451", "#1d5c96", "#4fb0d4", "#f2fbff"])
HEAT = pg.ColorMap(
    [0, 0.1, 0.5, 1], [(150, 30, 20, 0), (150, 30, 20, 0), (213, 80, 0, 200), (255, 176, 30, 255)]
)

PAPERS_DEPTH_MM = 25.0  # the height of image for which the marks' sizes are given


class VeilLook(NamedTuple):
    colour: str  # of the words
    cover: int  # how much of the image is hidden, of 255
    hatching: Qt.BrushStyle | None = None


VEILS = {
    Condition.WAITING: VeilLook(theme.TEXT, 255),
    Condition.STOPPED: VeilLook(theme.TEXT, 120),
    Condition.PAUSED: VeilLook(theme.ACCENT, 110),
    Condition.STALE: VeilLook(theme.ORANGE, 130, Qt.BrushStyle.BDiagPattern),
    Condition.WITHHELD: VeilLook(theme.YELLOW, 200, Qt.BrushStyle.HorPattern),
    Condition.NO_SIGNAL: VeilLook(theme.PURPLE, 255, Qt.BrushStyle.DiagCrossPattern),
}


class Axis(pg.AxisItem):
    """Each number carries the unit, which saves the room of a title."""

    def __init__(self, side: str, unit: str) -> None:
        super().__init__(side, pen=theme.LINE, textPen=theme.MUTED, maxTickLength=4)
        self._unit = unit
        self._line = QFontMetrics(QFont()).height()
        self.setStyle(maxTextLevel=0, hideOverlappingLabels=False)
        self.setCacheMode(QGraphicsItem.CacheMode.DeviceCoordinateCache)
        if side == "left":
            self.setWidth(QFontMetrics(QFont()).horizontalAdvance(f"00 {unit or '.'}") + 10)
        else:
            self.setHeight(self._line + 8)

    def set_unit(self, unit: str) -> None:
        if unit != self._unit:
            self._unit = unit
            self.picture = None  # pyqtgraph's drawing of the numbers
            self.update()

    def tickSpacing(self, minVal: float, maxVal: float, size: float) -> list[tuple[float, float]]:
        room = self._line * ((1.3 + size / 250) if self.orientation == "left" else 4.5)
        least = max(abs(maxVal - minVal), 1e-6) * room / max(size, room)
        if self.orientation == "left" and self._unit:  # it has no room for decimals
            least = max(least, 1)
        decade = 10 ** math.floor(math.log10(least))
        return [(next(step * decade for step in (1, 2, 5, 10) if step * decade >= least), 0)]

    def tickStrings(self, values: list[float], scale: float, spacing: float) -> list[str]:
        return [f"{round(value, 6) + 0.0:g} {self._unit}".strip().replace("-", "−") for value in values]


def plot_item(box: pg.ViewBox, y_unit: str, x_unit: str) -> pg.PlotItem:
    axes: dict[str, pg.AxisItem] = {"left": Axis("left", y_unit), "bottom": Axis("bottom", x_unit)}
    plot = pg.PlotItem(viewBox=box, axisItems=axes, enableMenu=False)
    plot.hideButtons()
    plot.layout.setContentsMargins(0, 8, 14, 0)  # pyright: ignore[reportAttributeAccessIssue]
    return plot


def pen(colour: str, width: float = 1, style: Qt.PenStyle = Qt.PenStyle.SolidLine) -> QPen:
    """Qt counts a plot's line widths in the screen's own pixels, however small they are."""
    screen = QGuiApplication.primaryScreen()
    return pg.mkPen(colour, width=width * (screen.devicePixelRatio() if screen else 1), style=style)


def curve(colour: str, width: float = 1, style: Qt.PenStyle = Qt.PenStyle.SolidLine) -> pg.PlotCurveItem:
    made = pg.PlotCurveItem(pen=pen(colour, width, style), connect="finite", antialias=True)
    if style is Qt.PenStyle.SolidLine:
        made.setSegmentedLineMode("on")  # Qt is several times slower at joining the segments of a wide line
    return made


class Picture(QGraphicsPixmapItem):
    """Bytes through a colour table, so there are no levels that could rescale.

    A pixmap is coloured once. pyqtgraph's image is coloured again whenever anything over it changes.
    """

    def __init__(self, colours: pg.ColorMap) -> None:
        super().__init__()
        self.set_colours(colours)
        self.setShapeMode(self.ShapeMode.BoundingRectShape)
        self.setTransformationMode(Qt.TransformationMode.SmoothTransformation)

    def set_colours(self, colours: pg.ColorMap) -> None:
        """They take effect at the next `draw`."""
        table = np.asarray(colours.getLookupTable(nPts=256))
        self._table = [QColor(*parts).rgba() for parts in table.tolist()]

    def draw(self, pixels: NDArray[np.uint8], grid: Grid, shift_mm: float = 0.0) -> None:
        image = QImage(pixels.tobytes(), grid.columns, grid.rows, grid.columns, QImage.Format.Format_Indexed8)
        image.setColorTable(self._table)
        self.setPixmap(QPixmap.fromImage(image))
        left, _, _, top = grid.extent_mm
        self.setScale(grid.pixel_mm)
        self.setPos(left + shift_mm, top)


class Veil(pg.GraphicsWidget):
    """Dims or hides an image that is not to be believed, and says why."""

    def __init__(self, box: pg.ViewBox) -> None:
        super().__init__(box)
        self.condition = Condition.WAITING
        self.words = ""
        self.setZValue(1000)
        self.setAcceptedMouseButtons(Qt.MouseButton.NoButton)
        box.sigResized.connect(lambda: self.setGeometry(box.rect()))

    def set(self, condition: Condition, words: str) -> None:
        if (condition, words) != (self.condition, self.words):
            self.condition = condition
            self.words = words
            self.setVisible(condition in VEILS)
            self.update()

    def paint(self, painter: QPainter, *_: Any) -> None:  # pyright: ignore[reportIncompatibleMethodOverride]
        look = VEILS[self.condition]
        area = self.rect()
        painter.fillRect(area, QColor(11, 13, 16, look.cover))
        if look.hatching:
            painter.fillRect(area, QBrush(pg.mkColor(f"{look.colour}60"), look.hatching))
            painter.setPen(QPen(QColor(look.colour), 6))
            painter.drawRect(area)
        self._paint_words(painter, area, look.colour)

    def _paint_words(self, painter: QPainter, area: QRectF, colour: str) -> None:
        """On a plate below the middle, where it hides no lesion."""
        line = painter.fontMetrics().height()
        heading_height = 2.6 * line
        wrapped = Qt.AlignmentFlag.AlignHCenter | Qt.TextFlag.TextWordWrap
        text = painter.boundingRect(area.adjusted(2 * line, 0, -2 * line, 0), wrapped, sentence(self.words))
        width = min(area.width() - 16, max(text.width() + 3 * line, 13 * line))
        plate = QRectF(0, 0, width, heading_height + (text.height() + line / 2 if self.words else 0))
        is_waiting = self.condition is Condition.WAITING
        plate.moveCenter(area.center() + QPointF(0, 0 if is_waiting else area.height() / 4))
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(QColor(11, 13, 16, 225))
        painter.drawRoundedRect(plate, 6, 6)
        painter.setPen(QColor(theme.TEXT))
        painter.drawText(plate.adjusted(line, heading_height - 2, -line, 0), wrapped, sentence(self.words))
        font = QFont(self.font())
        font.setPointSizeF(1.7 * font.pointSizeF())
        font.setBold(True)
        painter.setFont(font)
        painter.setPen(QColor(colour))
        plate.setHeight(heading_height)
        painter.drawText(plate, Qt.AlignmentFlag.AlignCenter, self.condition.value.upper())


class MouseBox(pg.ViewBox):
    """Reports the left button in millimetres. Unless it is `drawing`, a drag pans."""

    clicked = pyqtSignal(QPointF)
    dragged = pyqtSignal(QPointF, QPointF, bool)  # from, to, finished
    drawing = False

    def mouseClickEvent(self, ev: Any) -> None:
        if ev.button() == Qt.MouseButton.LeftButton:
            ev.accept()
            self.clicked.emit(self.mapToView(ev.pos()))

    def mouseDragEvent(self, ev: Any, axis: int | None = None) -> None:
        if self.drawing and axis is None and ev.button() == Qt.MouseButton.LeftButton:
            ev.accept()
            self.dragged.emit(self.mapToView(ev.buttonDownPos()), self.mapToView(ev.pos()), ev.isFinish())
        else:
            super().mouseDragEvent(ev, axis)


class Canvas(pg.GraphicsView):
    """One image, with room for what is drawn over it."""

    def __init__(self, colours: pg.ColorMap) -> None:
        super().__init__(background=theme.PANEL)
        self.box = MouseBox(lockAspect=True, invertY=True, enableMenu=False, defaultPadding=0)
        self.box.setBackgroundColor(theme.INK)
        self._plot = plot_item(self.box, "mm", "mm")
        self.setCentralItem(self._plot)
        self.setMinimumSize(220, 150)
        self.picture = Picture(colours)
        self.veil = Veil(self.box)
        self.add(self.picture)
        self._grid: Grid | None = None  # until the scanner has described itself
        self._stage_mm = 0.0
        self._zoomed = False
        self._number_axes()
        self.box.sigRangeChangedManually.connect(lambda: setattr(self, "_zoomed", True))
        self.box.sigResized.connect(lambda: self._zoomed or self.fit())

    @property
    def top_mm(self) -> float:
        return self._grid.top_mm if self._grid else 0.0

    @property
    def mark_scale(self) -> float:
        """What a mark's size in millimetres is multiplied by, to look the same on any field of view."""
        return self._grid.rows * self._grid.pixel_mm / PAPERS_DEPTH_MM if self._grid else 1.0

    def add(self, *items: QGraphicsItem) -> None:
        for item in items:
            self.box.addItem(item, ignoreBounds=True)

    def follow(self, grid: Grid, stage_mm: float) -> None:
        """Keep the array's field in view as the stage carries it along."""
        moved_mm = stage_mm - self._stage_mm
        self._stage_mm = stage_mm
        if grid != self._grid:
            self._grid = grid
            self._number_axes()
            self.fit()
        elif moved_mm and self._zoomed:
            self.box.translateBy(x=moved_mm)
        elif moved_mm:
            self.fit()

    def fit(self) -> None:
        self._zoomed = False
        if self._grid:
            left, right, bottom, top = self._grid.extent_mm
            self.box.setRange(QRectF(left + self._stage_mm, top, right - left, bottom - top), padding=0)

    def _number_axes(self) -> None:
        for side in ("left", "bottom"):
            self._plot.getAxis(side).setTicks(None if self._grid else [[]])


class _Ramp(QWidget):
    def __init__(self, colours: pg.ColorMap) -> None:
        super().__init__()
        self.colours = colours
        self.setFixedSize(4 * self.fontMetrics().height(), 8)

    def paintEvent(self, a0: QPaintEvent | None) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(theme.INK))
            painter.fillRect(self.rect(), self.colours.getGradient(QPointF(), QPointF(self.width(), 0)))


class ColourBar(QWidget):
    """A name, and a ramp of colours between the values at its ends."""

    def __init__(self, name: str, colours: pg.ColorMap) -> None:
        super().__init__()
        self._name = label(name)
        self._ramp = _Ramp(colours)
        self.low = label("", "muted")
        self.high = label("", "muted")
        self.setLayout(row(self._name, self.low, self._ramp, self.high, spacing=5))

    def set_scale(self, name: str, colours: pg.ColorMap) -> None:
        self._name.setText(name)
        self._ramp.colours = colours
        self._ramp.update()

    def set_ends(self, low: str, high: str) -> None:
        self.low.setText(low)
        self.high.setText(high)
