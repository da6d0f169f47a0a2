"""A picture on its axes, with the labels and the photograph over it, that can be painted on."""

from collections.abc import Sequence

import numpy as np
import pyqtgraph as pg
from numpy.typing import NDArray
from PyQt6.QtCore import QEvent, QPointF, QRectF, Qt, pyqtSignal
from PyQt6.QtGui import QMouseEvent, QTransform
from PyQt6.QtWidgets import QGraphicsEllipseItem

from ...imaging.drawing import Point
from ...recording.shading import decibels, top_of
from ...study.masks import ABLATED, NOT_ABLATED, UNLABELLED, Labels
from ...study.photograph import Alignment
from ..theme import MUTED, TEXT

# Told apart with any colour vision.
COLOURS = {ABLATED: (255, 110, 40), NOT_ABLATED: (60, 170, 255), UNLABELLED: (150, 155, 165)}
FILL = {ABLATED: 0.8, NOT_ABLATED: 0.3}
LEFT = Qt.MouseButton.LeftButton

Extent = tuple[float, float, float, float]  # the picture's outer edges: left, right, bottom, top


def tint(labels: Labels, strength: float) -> NDArray[np.uint8]:
    """(z, x, RGBA): a wash that lets the picture through, inside a solid outline."""
    picture = np.zeros((*labels.shape, 4), np.uint8)
    pixels = picture.view(np.uint32)[..., 0]  # whole pixels are set several times as quickly
    around = np.pad(labels, 1, "edge")
    is_edge = np.zeros(labels.shape, bool)
    for neighbours in (around[:-2, 1:-1], around[2:, 1:-1], around[1:-1, :-2], around[1:-1, 2:]):
        is_edge |= neighbours != labels
    for value, fill in FILL.items():
        region = labels == value
        for part, opacity in ((region, fill * strength), (region & is_edge, strength > 0)):
            pixels[part] = np.array([*COLOURS[value], round(255 * opacity)], np.uint8).view(np.uint32)[0]
    return picture


def _rectangle(extent: Extent) -> QRectF:
    left, right, bottom, top = extent
    return QRectF(left, top, right - left, bottom - top)


class Canvas(pg.PlotWidget):
    """The left button paints, the wheel zooms, and a drag with another button pans."""

    pressed = pyqtSignal(tuple, bool)  # and whether it is a double click's second press
    moved = pyqtSignal(tuple, bool)  # and whether the left button is down
    released = pyqtSignal()

    def __init__(self, extent: Extent, unit: str = "mm") -> None:
        self.box = pg.ViewBox(lockAspect=True, invertY=True, enableMenu=False, defaultPadding=0)
        super().__init__(viewBox=self.box)
        self._panning: QPointF | None = None
        self.picture = pg.ImageItem(axisOrder="row-major")
        self.change = pg.ImageItem(axisOrder="row-major")
        self.photo = pg.ImageItem(axisOrder="row-major")
        self.labels = pg.ImageItem(axisOrder="row-major")
        self.foci = pg.ScatterPlotItem(symbol="+", size=15, brush=TEXT, pen="black")
        self.outline = pg.PlotDataItem(pen=TEXT, symbol="o", symbolSize=5, symbolBrush=TEXT)
        self.notice = pg.TextItem(color=MUTED, anchor=(0.5, 0.5))
        self.ring = QGraphicsEllipseItem()
        self.ring.setPen(pg.mkPen(TEXT))
        pictures = (self.picture, self.change, self.photo, self.labels)
        for layer, item in enumerate((*pictures, self.foci, self.outline, self.ring, self.notice)):
            self.box.addItem(item, ignoreBounds=True)
            item.setZValue(layer)
        self.hideButtons()
        self.setCursor(Qt.CursorShape.CrossCursor)
        self.place(extent, unit)

    def place(self, extent: Extent, unit: str) -> None:
        """Say where the next pictures lie, and show all of that."""
        self._rect = _rectangle(extent)
        self.notice.setPos(self._rect.center())
        self.setLabels(bottom=f"x ({unit})", left=f"z ({unit})")
        self.fit()

    def fit(self) -> None:
        self.box.setRange(self._rect, padding=0.02)

    def show_envelope(self, envelope: NDArray, range_db: float) -> None:
        self.picture.setImage(decibels(envelope, top_of(envelope)), levels=(-range_db, 0))
        self.picture.setRect(self._rect)

    def show_grey(self, image: NDArray[np.uint8]) -> None:
        self.picture.setImage(image, levels=(0, 255))
        self.picture.setRect(self._rect)

    def show_labels(self, tinted: NDArray[np.uint8]) -> None:
        self.labels.setImage(tinted, levels=(0, 255))
        self.labels.setRect(self._rect)

    def show_change(self, overlay: NDArray[np.uint8], extent: Extent) -> None:
        """A (z, x, RGBA) picture with pixels of its own size."""
        self.change.setImage(overlay, levels=(0, 255))
        self.change.setRect(_rectangle(extent))

    def show_foci(self, points: Sequence[Point]) -> None:
        """Mark where the HIFU fired."""
        self.foci.setData(pos=np.reshape(points, (-1, 2)))

    def show_photo(self, photo: NDArray[np.uint8] | None) -> None:
        if photo is None:
            self.photo.clear()
        else:
            self.photo.setImage(photo, levels=(0, 255))

    def place_photo(self, alignment: Alignment, stage_mm: float) -> None:
        if self.photo.image is not None:
            rows, columns = self.photo.image.shape[:2]
            scale, transform = alignment.width_mm / columns, QTransform()
            transform.translate(alignment.x_mm - stage_mm, alignment.z_mm).rotate(alignment.angle_deg)
            transform.scale(-scale if alignment.mirrored else scale, scale).translate(-columns / 2, -rows / 2)
            self.photo.setTransform(transform)

    def show_pointer(self, point: Point, radius: float, corners: Sequence[Point]) -> None:
        self.ring.setRect(point[0] - radius, point[1] - radius, 2 * radius, 2 * radius)
        self.outline.setData(np.array([*corners, point, corners[0]] if corners else np.empty((0, 2))))

    def _point(self, position: QPointF) -> QPointF:
        scene, _ = self.viewportTransform().inverted()
        return self.box.mapSceneToView(scene.map(position))

    def mousePressEvent(self, ev: QMouseEvent) -> None:  # pyright: ignore[reportIncompatibleMethodOverride]
        point = self._point(ev.position())
        if not self.box.viewRect().contains(point):
            return
        if ev.button() == LEFT:
            self.pressed.emit((point.x(), point.y()), ev.type() == QEvent.Type.MouseButtonDblClick)
        else:
            self._panning = ev.position()

    def mouseMoveEvent(self, ev: QMouseEvent) -> None:  # pyright: ignore[reportIncompatibleMethodOverride]
        point = self._point(ev.position())
        if self._panning is None:
            self.moved.emit((point.x(), point.y()), bool(ev.buttons() & LEFT))
        else:
            shift, self._panning = self._point(self._panning) - point, ev.position()
            self.box.translateBy(x=shift.x(), y=shift.y())
            self.box.sigRangeChangedManually.emit((True, True))

    def mouseReleaseEvent(self, ev: QMouseEvent) -> None:  # pyright: ignore[reportIncompatibleMethodOverride]
        self._panning = None
        if ev.button() == LEFT:
            self.released.emit()

    def mouseDoubleClickEvent(self, event: QMouseEvent | None) -> None:
        if event:
            self.mousePressEvent(event)
