"""The breast window's page that shows the EPSO method's four stages, and both methods' outlines."""

import numpy as np
import pyqtgraph as pg
from PyQt6.QtWidgets import QCheckBox, QSizePolicy, QWidget

from ....models.breast.frame import Grey
from ...breast.outlining import Method
from ...breast.results import COLOURS, overlay
from ..widgets import Panel, column, label, row
from .findings import Comparison, agreement, describe

STAGES = ("Original", "Speckle reduced", "Mammary gland", "Darkest cluster")
METHODS = {Method.NETWORK: "Network", Method.EPSO: "EPSO"}


class StagePanel(Panel):
    """A titled picture that the wheel zooms and a drag pans."""

    def __init__(self, title: str) -> None:
        super().__init__()
        self.item = pg.ImageItem(axisOrder="row-major", autoDownsample=True)
        self.box = pg.ViewBox(lockAspect=True, invertY=True, enableMenu=False, defaultPadding=0)
        self.box.addItem(self.item)
        view = pg.GraphicsView(background="k")
        view.setCentralItem(self.box)
        view.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.fill(label(title, "title", squeeze=True), view, grow=view)

    def draw(self, picture: Grey, aspect: float) -> None:
        self.item.setImage(picture, levels=(0, 255))
        self.item.setRect(0, 0, picture.shape[1], picture.shape[0] * aspect)


class StagesPage(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.comparison: Comparison | None = None
        self.stages = [StagePanel(f"{number}  {title}") for number, title in enumerate(STAGES, 1)]
        self.outlines = StagePanel("Outlines")
        self.switches = {method: QCheckBox(title) for method, title in METHODS.items()}
        self.readouts = {method: label(wrap=True) for method in METHODS}
        self.agreement = label(wrap=True)
        for method, switch in self.switches.items():
            switch.setChecked(True)
            switch.setStyleSheet(f"color: rgb{COLOURS[method]}; font-weight: bold")
            switch.toggled.connect(self._draw_outlines)
        results = (column(self.switches[method], self.readouts[method], label()) for method in METHODS)
        side = Panel()
        side.fill(*results, self.agreement, None)
        stages = row(*self.stages)
        outcome = row(self.outlines, side)
        layout = column(stages, outcome)
        for box, shares in ((stages, (1, 1, 1, 1)), (outcome, (3, 1)), (layout, (3, 5))):
            for index, share in enumerate(shares):
                box.setStretch(index, share)
        layout.setContentsMargins(0, 6, 0, 0)
        self.setLayout(layout)

    def clear(self) -> None:
        self.comparison = None
        for panel in (*self.stages, self.outlines):
            panel.item.clear()
        for text in (*self.readouts.values(), self.agreement):
            text.clear()

    def show_comparison(self, comparison: Comparison) -> None:
        self.comparison = comparison
        scan = comparison.scan
        for panel, picture in zip(self.stages, comparison.stages, strict=True):
            panel.draw(picture, scan.shown_aspect)
        for method, mask in comparison.masks.items():
            self.readouts[method].setText(describe(mask, scan))
        self.agreement.setText(agreement(comparison))
        self._draw_outlines()
        for panel in (*self.stages, self.outlines):
            panel.box.enableAutoRange()

    def _draw_outlines(self) -> None:
        if comparison := self.comparison:
            scan = comparison.scan
            shown = [method for method in reversed(METHODS) if self.switches[method].isChecked()]
            picture = overlay(scan.image, {method: comparison.masks[method] for method in shown})
            self.outlines.draw(np.array(picture), scan.shown_aspect)
