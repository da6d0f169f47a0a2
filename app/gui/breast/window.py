"""A window on one breast image: the EPSO method's four stages, and both methods' outlines."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyqtgraph as pg
from PyQt6.QtCore import QTimer
from PyQt6.QtGui import QDragEnterEvent, QDropEvent, QKeySequence
from PyQt6.QtWidgets import QCheckBox, QComboBox, QFileDialog, QMainWindow, QSizePolicy, QWidget

from ....models.breast.epso import Stages
from ....models.breast.frame import Grey, Mask, paste
from ....models.metrics import dice
from ...breast.batch import COLOURS, Method, load_method, overlay
from ...breast.images import SUFFIXES, Spacing, list_images, read_scan
from ...breast.measure import measure
from ..theme import console_style
from ..widgets import Card, button, column, label, row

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


class Findings(NamedTuple):
    stages: tuple[Grey, ...]  # the first is the image
    spacing_mm: Spacing | None
    masks: dict[str, Mask]
    readouts: dict[str, str]
    notes: list[str]


def examine(path: Path, network: Method, spacing_mm: Spacing | None) -> Findings:
    image, stored_mm, frames = read_scan(path)
    stages, spacing_mm = Stages(image), spacing_mm or stored_mm
    smooth = paste(stages.smooth, stages.box, image.shape)
    gland, darkest = stages.full_size(stages.gland), stages.full_size(stages.darkest_cluster)
    masks = {"network": network(image), "epso": stages.result()}
    notes = [f"The first of {frames} frames"] if frames > 1 else []
    if all(mask.any() for mask in masks.values()):
        notes.append(f"Dice between the two: {dice(*masks.values()):.2f}")
    pictures = image, smooth, np.where(gland, smooth, smooth // 5), darkest * np.uint8(255)
    readouts = {name: describe(mask, spacing_mm) for name, mask in masks.items()}
    return Findings(pictures, spacing_mm, masks, readouts, notes)


class Panel(Card):
    """A titled picture that the wheel zooms and a drag pans."""

    def __init__(self, title: str) -> None:
        super().__init__()
        self.item = pg.ImageItem(axisOrder="row-major", autoDownsample=True)
        self.box = pg.ViewBox(lockAspect=True, invertY=True, enableMenu=False, defaultPadding=0)
        self.box.addItem(self.item)
        view = pg.GraphicsView(background="k")
        view.setCentralItem(self.box)
        view.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.fill(label(title, "title"), view, grow=view)

    def draw(self, picture: Grey, spacing_mm: Spacing | None) -> None:
        z, x = spacing_mm or (1, 1)
        self.item.setImage(picture, levels=(0, 255))
        self.item.setRect(0, 0, picture.shape[1] * x, picture.shape[0] * z)


class BreastWindow(QMainWindow):
    """Another thread does the work, since this one may be a console's."""

    def __init__(self, network: Method | None = None, pixel_mm: float | None = None) -> None:
        super().__init__()
        self._network, self._spacing_mm = network, (pixel_mm, pixel_mm) if pixel_mm else None
        self.findings: Findings | None = None
        self._worker, self._timer = ThreadPoolExecutor(1), QTimer(self)
        self._examining: Future[Findings] | None = None
        self._timer.timeout.connect(self._collect)
        self.files = QComboBox()
        self.files.setPlaceholderText("Open images, or drop them here")
        self.files.currentIndexChanged.connect(self._examine_current)
        (ask := button("Open…", self._ask)).setShortcut(QKeySequence.StandardKey.Open)
        self.message = label(wrap=True)
        self.stages = [Panel(f"{number}  {title}") for number, title in enumerate(STAGES, 1)]
        self.outlines = Panel("Outlines")
        self.switches = {name: QCheckBox(title) for name, title in METHODS.items()}
        self.readouts = {name: label() for name in METHODS}
        for name, switch in self.switches.items():
            switch.setChecked(True)
            switch.setStyleSheet(f"color: rgb{COLOURS[name]}; font-weight: bold")
            switch.toggled.connect(self._draw_outlines)
        results = (column(self.switches[name], self.readouts[name], label()) for name in METHODS)
        (side := Card()).fill(*results, self.message, None, label(NOTICE, "muted", wrap=True))
        stages, outcome = row(*self.stages), row(self.outlines, side)
        layout = column(row(ask, self.files, grow=self.files), stages, outcome)
        for box, shares in ((stages, (1, 1, 1, 1)), (outcome, (3, 1)), (layout, (0, 3, 5))):
            for index, share in enumerate(shares):
                box.setStretch(index, share)
        layout.setContentsMargins(8, 8, 8, 8)
        self.setCentralWidget(content := QWidget())
        content.setLayout(layout)
        self.setStyleSheet(console_style())
        self.setWindowTitle("Breast ultrasound · LesionScope")
        self.setAcceptDrops(True)
        self.resize(1240, 700)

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
        dialog = QFileDialog(self, "Open images", "", f"Images ({patterns});;All files (*)")
        dialog.setFileMode(QFileDialog.FileMode.ExistingFiles)
        dialog.filesSelected.connect(lambda names: self.open([Path(name) for name in names]))
        dialog.finished.connect(dialog.deleteLater)
        dialog.open()  # which blocks this window alone, so a console's Stop still works

    def _examine_current(self) -> None:
        if self._examining:
            self._examining.cancel()
        self.findings = self._examining = None  # the last image must not stay under a new name
        for panel in (*self.stages, self.outlines):
            panel.item.clear()
        for each in (*self.readouts.values(), self.message):
            each.clear()
        if path := self.files.currentData():
            self.message.setText("Working…")
            self._examining = self._worker.submit(self._examine, path)
            self._timer.start(10)

    def _examine(self, path: Path) -> Findings:
        self._network = self._network or load_method("network")
        return examine(path, self._network, self._spacing_mm)

    def _collect(self) -> None:
        if not (self._examining and self._examining.done()):
            return
        self._timer.stop()
        try:
            self.findings = findings = self._examining.result()
        except (ValueError, OSError) as error:
            self.message.setText(str(error))
            return
        for panel, picture in zip(self.stages, findings.stages, strict=True):
            panel.draw(picture, findings.spacing_mm)
        for name, text in findings.readouts.items():
            self.readouts[name].setText(text)
        self.message.setText("\n".join(findings.notes))
        self._draw_outlines()
        for panel in (*self.stages, self.outlines):
            panel.box.enableAutoRange()

    def _draw_outlines(self) -> None:
        if findings := self.findings:
            masks = reversed(findings.masks.items())
            shown = {name: mask for name, mask in masks if self.switches[name].isChecked()}
            self.outlines.draw(np.array(overlay(findings.stages[0], shown)), findings.spacing_mm)
