"""The labeller's overlay of what has changed since before ablation, with its chooser and its scale."""

import numpy as np
from matplotlib import colormaps
from numpy.typing import NDArray
from PyQt6.QtGui import QImage, QPixmap
from PyQt6.QtWidgets import QComboBox, QLabel, QWidget

from ...study.changes import NEEDS, ChangeKind, ChangeMaps, changes_of
from ...study.store import Acquisition
from .canvas import Canvas
from .widgets import Message, labelled_row

SCALE_PIXELS = (12, 120)  # high and wide


def _lowest(change: ChangeKind) -> float:
    return -change.value.strongest if change.signed else change.value.faintest


def _colours(change: ChangeKind, values: NDArray) -> NDArray[np.uint8]:
    """(..., RGBA) for these values, opaque."""
    shares = np.interp(np.nan_to_num(values), (_lowest(change), change.value.strongest), (0, 1))
    return colormaps[change.value.colours](shares, bytes=True)


def overlay(change: ChangeKind, values: NDArray) -> NDArray[np.uint8]:
    """(z, x, RGBA), which is clear where the change is faint or could not be judged."""
    picture = _colours(change, values)
    picture[..., 3] = 255 * change.value.opacity(abs(values) if change.signed else values)
    return picture


class ChangeControls(QWidget):
    """Chooses which change lies over a canvas, and says why where there is none to show."""

    def __init__(self, canvas: Canvas) -> None:
        super().__init__()
        self._canvas = canvas
        self._acquisition: Acquisition | None = None
        self._changes: ChangeMaps | None = None
        self.chooser = QComboBox()
        self.chooser.setToolTip("What has changed since before ablation, laid over B-mode")
        self.chooser.addItem("None", None)
        for change in ChangeKind:
            self.chooser.addItem(change.value.title, change)
        self.chooser.setCurrentText(ChangeKind.SPECTRUM.value.title)
        self.chooser.currentIndexChanged.connect(self._draw)
        self._low = QLabel()
        self._scale = QLabel()
        self._high = QLabel()
        self.reason = Message()
        layout = labelled_row(self.chooser, self._low, self._scale, self._high)
        layout.addWidget(self.reason, 1)
        layout.setContentsMargins(0, 0, 0, 0)
        self.setLayout(layout)

    def load(self, acquisition: Acquisition | None) -> None:
        self._acquisition = acquisition
        self._changes = None
        self._draw()

    def _draw(self) -> None:
        self._canvas.change.clear()
        self.reason.clear()
        for part in (self._low, self._scale, self._high):
            part.hide()
        change: ChangeKind | None = self.chooser.currentData()
        if change is None or self._acquisition is None:
            return
        try:
            self._changes = self._changes or changes_of(self._acquisition)
        except (ValueError, OSError) as error:
            self.reason.say(str(error))
            return
        values = self._changes.values[change]
        if values is None:
            self.reason.say(f"This needs {NEEDS[change]}.")
            return
        self._canvas.show_change(overlay(change, values), self._changes.grid.extent_mm)
        self._show_scale(change)

    def _show_scale(self, change: ChangeKind) -> None:
        look = change.value
        height, width = SCALE_PIXELS
        colours = _colours(change, np.linspace(_lowest(change), look.strongest, width))
        line = QImage(colours.tobytes(), width, 1, QImage.Format.Format_RGBA8888)
        self._scale.setPixmap(QPixmap.fromImage(line.scaled(width, height)))
        self._low.setText(f"{_lowest(change):g}")
        self._high.setText(f"{look.strongest:g} {look.unit}")
        for part in (self._low, self._scale, self._high):
            part.show()
