"""A window on one breast image: the EPSO method's four stages, and both methods' outlines."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyqtgraph as pg
from PyQt6.QtCore import Qt
from PyQt6.QtGui import QDragEnterEvent, QDropEvent, QKeySequence
from PyQt6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QFileDialog,
    QGridLayout,
    QHBoxLayout,
    QLabel,
    QMainWindow,
    QPushButton,
    QVBoxLayout,
    QWidget,
)

from ...models.breast.epso import Stages
from ...models.breast.frame import Grey, Mask, paste
from ...models.metrics import dice
from ..breast.batch import COLOURS, load_method, overlay
from ..breast.images import SUFFIXES, Spacing, list_images, read_scan
from ..breast.measure import measure

STAGES = ("Original", "Speckle reduced", "Mammary gland", "Darkest cluster")
METHODS = {"network": "Network", "epso": "EPSO"}
NOTICE = "Research software. It outlines; it does not diagnose."


def describe(mask: Mask, spacing_mm: Spacing | None) -> str:
    values = measure(mask, spacing_mm)
    if not values["lesions"]:
        return "No lesion found"
    unit, area, digits = ("mm", "mm2", 1) if spacing_mm else ("px", "px", 0)
    count = f"Largest of {values['lesions']} lesions\n" if values["lesions"] > 1 else ""
    return (
        f"{count}Area {values[f'area_{area}']:.{digits}f} {area.replace('2', '²')}\n"
        f"Axes {values[f'major_axis_{unit}']:.{digits}f} × {values[f'minor_axis_{unit}']:.{digits}f} {unit}\n"
        f"Depth to width {values['depth_to_width']:.2f}"
    )


class Panel(QWidget):
    """A titled picture that the wheel zooms and a drag pans."""

    def __init__(self, title: str) -> None:
        super().__init__()
        self.item = pg.ImageItem(axisOrder="row-major", autoDownsample=True)
        self.box = pg.ViewBox(lockAspect=True, invertY=True, enableMenu=False, defaultPadding=0)
        self.box.addItem(self.item)
        view = pg.GraphicsView(background="k")
        view.setCentralItem(self.box)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(QLabel(f"<b>{title}</b>"))
        layout.addWidget(view, 1)

    def draw(self, picture: Grey, spacing_mm: Spacing | None) -> None:
        z, x = spacing_mm or (1, 1)
        self.item.setImage(picture, levels=(0, 255))
        self.item.setRect(0, 0, picture.shape[1] * x, picture.shape[0] * z)


class BreastWindow(QMainWindow):
    def __init__(
        self, parent: QWidget | None = None, *, model: Path | None = None, pixel_mm: float | None = None
    ) -> None:
        super().__init__(parent)
        self.methods = {name: load_method(name, model) for name in METHODS}
        self.given_spacing_mm = (pixel_mm, pixel_mm) if pixel_mm else None
        self.image: Grey | None = None
        self.spacing_mm: Spacing | None = None
        self.masks: dict[str, Mask] = {}

        self.files = QComboBox()
        self.files.setPlaceholderText("Open images, or drop them here")
        self.files.currentIndexChanged.connect(self._show_current)
        button = QPushButton("Open…")
        button.setShortcut(QKeySequence.StandardKey.Open)
        button.clicked.connect(self._ask)
        self.message = QLabel()
        self.message.setTextFormat(Qt.TextFormat.PlainText)
        self.message.setWordWrap(True)
        self.stages = [Panel(f"{number}  {title}") for number, title in enumerate(STAGES, 1)]
        self.outlines = Panel("Outlines")
        self.switches = {name: QCheckBox(title) for name, title in METHODS.items()}
        self.readouts = {name: QLabel() for name in METHODS}

        top, side, grid = QHBoxLayout(), QVBoxLayout(), QGridLayout()
        top.addWidget(button)
        top.addWidget(self.files, 1)
        for name, switch in self.switches.items():
            switch.setChecked(True)
            switch.setStyleSheet(f"color: rgb{COLOURS[name]}; font-weight: bold")
            switch.toggled.connect(self._draw_outlines)
            side.addSpacing(20)
            side.addWidget(switch)
            side.addWidget(self.readouts[name])
        side.addSpacing(20)
        side.addWidget(self.message)
        side.addStretch()
        side.addWidget(notice := QLabel(NOTICE))
        notice.setWordWrap(True)
        grid.addLayout(top, 0, 0, 1, 4)
        for column, panel in enumerate(self.stages):
            grid.addWidget(panel, 1, column)
            grid.setColumnStretch(column, 1)
        grid.addWidget(self.outlines, 2, 0, 1, 3)
        grid.addLayout(side, 2, 3)
        grid.setRowStretch(1, 3)
        grid.setRowStretch(2, 5)
        grid.setSpacing(10)
        self.setCentralWidget(content := QWidget())
        content.setLayout(grid)
        self.setWindowTitle("Breast ultrasound · LesionScope")
        self.setAcceptDrops(True)
        self.resize(1240, 820)

    def open(self, sources: Sequence[Path]) -> None:
        """List these files and folders' images, and show the first."""
        try:
            paths = list_images(sources)
        except (ValueError, OSError) as error:
            self.message.setText(str(error))
            return
        if paths:
            self.files.clear()
            for path in paths:
                self.files.addItem(path.name, path)
            self.files.setCurrentIndex(0)

    def dragEnterEvent(self, a0: QDragEnterEvent | None) -> None:
        if a0 and (data := a0.mimeData()) and data.hasUrls():
            a0.acceptProposedAction()

    def dropEvent(self, a0: QDropEvent | None) -> None:
        if a0 and (data := a0.mimeData()):
            self.open([Path(url.toLocalFile()) for url in data.urls() if url.isLocalFile()])

    def _ask(self) -> None:
        patterns = " ".join(f"*{suffix} *{suffix.upper()}" for suffix in SUFFIXES)
        names, _ = QFileDialog.getOpenFileNames(
            self, "Open images", "", f"Images ({patterns});;All files (*)"
        )
        self.open([Path(name) for name in names])

    def _show_current(self) -> None:
        self.image, self.masks = None, {}  # the last image must not stay under a new name
        for panel in (*self.stages, self.outlines):
            panel.item.clear()
        for label in (*self.readouts.values(), self.message):
            label.clear()
        if self.files.currentData() is None:
            return
        try:
            scan = read_scan(self.files.currentData())
        except ValueError as error:
            self.message.setText(str(error))
            return
        self.image, self.spacing_mm = scan.image, self.given_spacing_mm or scan.spacing_mm
        stages = Stages(scan.image)
        smooth = paste(stages.smooth, stages.box, scan.image.shape)
        gland, darkest = stages.full_size(stages.gland), stages.full_size(stages.darkest_cluster)
        pictures = scan.image, smooth, np.where(gland, smooth, smooth // 5), darkest * np.uint8(255)
        for panel, picture in zip(self.stages, pictures, strict=True):
            panel.draw(picture, self.spacing_mm)
        for name, method in self.methods.items():
            self.masks[name] = method(scan.image)
            self.readouts[name].setText(describe(self.masks[name], self.spacing_mm))
        notes = [f"The first of {scan.frames} frames"] if scan.frames > 1 else []
        if all(mask.any() for mask in self.masks.values()):
            notes.append(f"Dice between the two: {dice(*self.masks.values()):.2f}")
        self.message.setText("\n".join(notes))
        self._draw_outlines()
        for panel in (*self.stages, self.outlines):
            panel.box.enableAutoRange()

    def _draw_outlines(self) -> None:
        if self.image is not None:
            shown = {
                name: mask for name, mask in reversed(self.masks.items()) if self.switches[name].isChecked()
            }
            self.outlines.draw(np.array(overlay(self.image, shown)), self.spacing_mm)
