"""Paint ablated, not ablated and unlabelled over B-mode, a photoacoustic image and the photograph."""

from collections.abc import Callable

import numpy as np
from PyQt6.QtCore import Qt
from PyQt6.QtGui import QCloseEvent, QColor, QIcon, QKeyEvent, QKeySequence, QPixmap
from PyQt6.QtWidgets import (
    QButtonGroup,
    QComboBox,
    QFormLayout,
    QGridLayout,
    QMainWindow,
    QPushButton,
    QWidget,
)

from ....models.catalogue import WEIGHTS
from ...recording.shading import BMODE_RANGE_DB, PHOTOACOUSTIC_RANGE_DB
from ...study.labelling import Point, Sheet, previous_labels, propose
from ...study.masks import ABLATED, NOT_ABLATED, UNLABELLED, describe, read_mask
from ...study.photograph import add_photograph
from ...study.status import step_title
from ...study.store import Acquisition, Study
from ..theme import ACCENT
from .canvas import COLOURS, Canvas, tint
from .photo import PhotoControls
from .widgets import Message, ask_path, button, confirm, fit_screen, number, row, slider

STATES = {ABLATED: "Ablated", NOT_ABLATED: "Not ablated", UNLABELLED: "Unlabelled"}
HINTS = {
    "Brush": "Drag to paint. The wheel zooms, and a right drag pans. Each edit is saved at once.",
    "Polygon": "Click each corner, then double-click or press Enter. Backspace drops a corner.",
    "Move photo": "Drag the photograph until its surface lies on the B-mode's.",
}
CHOSEN = f":checked {{ background: #1f4560; border: 1px solid {ACCENT}; border-radius: 3px; padding: 3px }}"


class Labeller(QMainWindow):
    def __init__(self, study: Study, first: Acquisition | None = None, parent: QWidget | None = None) -> None:
        if not (imaged := [each for each in study.acquisitions() if each.wavelengths_nm]):
            raise ValueError("there are no images to label yet")
        super().__init__(parent)
        self.study, self.acquisitions = study, imaged
        self.sheet: Sheet | None = None
        self._pointer = (1e4, 1e4)  # out of sight
        self._last: Point | None = None  # of the drag under way
        self._corners: list[Point] = []
        self.canvases = self.bmode, self.photoacoustic, self.photo = [Canvas(study.grid) for _ in range(3)]
        for canvas in self.canvases:
            canvas.pressed.connect(self._press)
            canvas.moved.connect(self._move)
            canvas.released.connect(self._release)
            canvas.box.sigRangeChangedManually.connect(lambda _, source=canvas: self._follow(source))
        self._lay_out()
        self.setWindowTitle(f"Labels · {study.path.resolve().name}{' · SIMULATED' * study.simulated}")
        fit_screen(self, 1320, 900)
        self.chooser.setCurrentIndex(self.acquisitions.index(first) if first in self.acquisitions else 0)
        self.chooser.currentIndexChanged.connect(self._open)
        self._open()

    def _lay_out(self) -> None:
        self.message, self.chooser, self.wavelength = Message(), QComboBox(), QComboBox()
        self.areas = Message()
        self.areas.setWordWrap(False)
        self.chooser.addItems([f"{each.block} · {step_title(each.name)}" for each in self.acquisitions])
        self.wavelength.activated.connect(self._draw_photoacoustic)
        self.states, self.tools = QButtonGroup(self), QButtonGroup(self)
        for index, (value, name) in enumerate(STATES.items()):
            self.states.addButton(state := button(name, lambda: None, key=str(index + 1)), index)
            state.setParent(self)
            (swatch := QPixmap(12, 12)).fill(QColor(*COLOURS[value]))
            state.setIcon(QIcon(swatch))
        for name in HINTS:
            self.tools.addButton(tool := button(name, self._reset, key=name[0]))
            tool.setParent(self)
        for group in (self.states, self.tools):
            for index, each in enumerate(group.buttons()):
                each.setCheckable(True)
                each.setStyleSheet(CHOSEN)
                each.setChecked(index == 0)
        self.diameter, self.margin = number(0.1, 20, 1, 0.2, " mm"), number(0, 10, 1, 0.1, " mm")
        self.strength = slider(40)
        self.strength.valueChanged.connect(self._draw_labels)
        self.aligner = aligner = PhotoControls(self.study, self.photo, self.canvases[:2], self.message)
        self.undo = self._editing("Undo", Sheet.undo, key=QKeySequence.StandardKey.Undo)
        self.redo = self._editing("Redo", Sheet.redo, key=QKeySequence.StandardKey.Redo)
        copy = self._editing("Previous labels", self._copy, "Copy the block's previous acquisition's labels")
        proposal = self._editing("Model's proposal…", self._propose, "Start from what a model is sure of")
        mask = self._editing("PNG mask…", self._import, "White is ablated, black is not, grey is unlabelled")
        fill = self._editing("Mark as not ablated", lambda sheet: sheet.fill_around(self.margin.value()))

        form = QFormLayout()
        form.setContentsMargins(40, 0, 10, 0)
        form.setSpacing(8)
        form.addRow("Paint", row(*self.states.buttons()))
        form.addRow("With", row(*self.tools.buttons()))
        form.addRow("Brush size", row(self.diameter, None, self.undo, self.redo))
        form.addRow("Start from", row(copy, proposal, mask))
        form.addRow("The rest", row(fill, "if over", self.margin, "from the lesions", None))
        form.addRow("Label tint", self.strength)
        form.addRow("Photo width", row(aligner.width, "Angle", aligner.angle, aligner.mirrored, None))
        form.addRow("Photo overlay", self.aligner.overlay)
        form.addRow(self.message)
        back = button("Previous", lambda: self._step(-1), key="PgUp")
        onward = button("Next", lambda: self._step(1), key="PgDown")
        fit = button("Fit", lambda: [canvas.fit() for canvas in self.canvases], "Show the whole image", "F")
        self.setCentralWidget(content := QWidget())
        grid = QGridLayout(content)
        grid.addLayout(row("<b>B-mode</b>", None, back, self.chooser, onward), 0, 0)
        grid.addLayout(row("<b>Photoacoustic</b>", self.wavelength, None, fit), 0, 1)
        grid.addWidget(self.bmode, 1, 0)
        grid.addWidget(self.photoacoustic, 1, 1)
        grid.addLayout(row("<b>Cross-section</b>", None, button("Add photograph…", self._add_photo)), 2, 0)
        grid.addWidget(self.photo, 3, 0)
        grid.addLayout(row(None, self.areas), 2, 1)
        grid.addLayout(form, 3, 1)
        grid.setHorizontalSpacing(16)
        for index in (0, 1):
            grid.setColumnStretch(index, 1)
            grid.setRowStretch(2 * index + 1, 1)

    def _editing(
        self,
        text: str,
        change: Callable[[Sheet], object],
        tip: str = "",
        key: str | QKeySequence.StandardKey = "",
    ) -> QPushButton:
        return button(text, lambda: self._edit(change), tip, key)

    def _edit(self, change: Callable[[Sheet], object]) -> None:
        if self.sheet:
            self.message.say(HINTS[self._tool])
            with self.message.reporting():
                change(self.sheet)
            self._draw_labels()

    @property
    def _tool(self) -> str:
        return next(each.text() for each in self.tools.buttons() if each.isChecked())

    @property
    def _value(self) -> int:
        return list(STATES)[self.states.checkedId()]

    def _saved(self) -> bool:
        """Try again to save whatever could not be, and ask before it is lost."""
        try:
            if self.sheet:
                self.sheet.commit()
        except OSError as error:
            self.message.say(f"Not saved: {error}", error=True)
            return confirm(self, "The last edits cannot be saved. Discard them?")
        return True

    def closeEvent(self, a0: QCloseEvent | None) -> None:
        if a0:
            a0.setAccepted(self._saved())

    def keyPressEvent(self, a0: QKeyEvent | None) -> None:
        """Not shortcuts, which would take Enter from a number that is being typed."""
        if a0 and a0.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self._close_polygon()
        elif a0 and a0.key() == Qt.Key.Key_Backspace:
            self._corners = self._corners[:-1]
            self._draw_pointer()

    def _step(self, by: int) -> None:
        self.chooser.setCurrentIndex(min(max(self.chooser.currentIndex() + by, 0), self.chooser.count() - 1))

    def _open(self) -> None:
        acquisition = self.acquisitions[self.chooser.currentIndex()]
        if self.sheet and self.sheet.acquisition == acquisition:
            return
        if self.sheet and not self._saved():
            self.chooser.setCurrentIndex(self.acquisitions.index(self.sheet.acquisition))
            return
        self.sheet = None
        self.areas.clear()
        self.aligner.clear()
        self._reset()
        for canvas in self.canvases:  # the last acquisition must not stay under a new name
            for item in (canvas.picture, canvas.labels):
                item.clear()
        with self.message.reporting():
            bmode = acquisition.bmode()
            if bmode is not None:
                self.bmode.show_envelope(bmode, BMODE_RANGE_DB)
            self.bmode.notice.setText("No B-mode image" * (bmode is None))
            shown_nm, have_nm = self.wavelength.currentData() or 780, acquisition.wavelengths_nm
            self.wavelength.clear()
            for nm in have_nm:
                self.wavelength.addItem(f"{nm:g} nm", nm)
            self.wavelength.setCurrentIndex(int(np.argmin(np.abs(np.subtract(have_nm, shown_nm)))))
            self.sheet = Sheet(acquisition)
            self._draw_photoacoustic()
            self._draw_labels()
            self.aligner.load(acquisition)

    def _reset(self) -> None:
        self._corners, self._last = [], None
        self.message.say(HINTS[self._tool])
        if self._tool == "Move photo" and not self.aligner.overlay.value():
            self.aligner.overlay.setValue(50)
        self._draw_pointer()

    def _press(self, point: Point, double: bool) -> None:
        if self._tool != "Polygon":
            self._last = point
        elif double:
            self._close_polygon()
        else:
            self._corners.append(point)
        self._move(point, True)

    def _move(self, point: Point, dragging: bool) -> None:
        self._pointer = point
        if dragging and (last := self._last) and self.sheet:
            self._last = point
            if self._tool == "Brush":
                self.sheet.brush(last, point, self.diameter.value() / 2, self._value)
                self._draw_labels()
            else:
                self.aligner.shift(point[0] - last[0], point[1] - last[1])
        self._draw_pointer()

    def _release(self) -> None:
        last, self._last = self._last, None
        if last and self._tool == "Brush":
            self._edit(Sheet.commit)
        elif last:
            self.aligner.save()

    def _close_polygon(self) -> None:
        corners, self._corners = self._corners, []
        self._edit(lambda sheet: sheet.polygon(corners, self._value))
        self._draw_pointer()

    def _copy(self, sheet: Sheet) -> None:
        sheet.replace(previous_labels(self.study, sheet.acquisition))
        self.message.say("Copied. Now paint the new lesion.")

    def _propose(self, sheet: Sheet) -> None:
        folder = WEIGHTS if self.study.simulated else self.study.path
        if model := ask_path(self, "Model", folder, names="ONNX models (*.onnx)"):
            sheet.replace(propose(sheet.acquisition, model))
            self.message.say("These labels are a model's. Correct them against the photograph.")

    def _import(self, sheet: Sheet) -> None:
        if path := ask_path(self, "Mask", self.study.path, names="PNG masks (*.png *.PNG)"):
            sheet.replace(read_mask(path, self.study.grid.shape))

    def _add_photo(self) -> None:
        if self.sheet and (path := ask_path(self, "Photograph of the cross-section")):
            with self.message.reporting():
                add_photograph(self.study, self.sheet.acquisition.block, path)
                self.aligner.load(self.sheet.acquisition)

    def _follow(self, source: Canvas) -> None:
        for canvas in self.canvases:
            if canvas is not source:
                canvas.box.setRange(source.box.targetRect(), padding=0)

    def _draw_photoacoustic(self) -> None:
        if self.sheet:
            self.photoacoustic.picture.clear()
            with self.message.reporting():
                image = self.sheet.acquisition.images([self.wavelength.currentData()])[0]
                self.photoacoustic.show_envelope(image, PHOTOACOUSTIC_RANGE_DB)

    def _draw_labels(self) -> None:
        if self.sheet:
            tinted = tint(self.sheet.labels, self.strength.value() / 100)
            for canvas in self.canvases:
                canvas.show_labels(tinted)
            self.areas.say(describe(self.sheet.labels, self.study.grid.pixel_mm))
            self.undo.setEnabled(self.sheet.can_undo)
            self.redo.setEnabled(self.sheet.can_redo)

    def _draw_pointer(self) -> None:
        for canvas in self.canvases:
            canvas.show_pointer(
                self._pointer, self.diameter.value() / 2 * (self._tool == "Brush"), self._corners
            )
