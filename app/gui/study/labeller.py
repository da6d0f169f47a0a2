"""Paint ablated, not ablated and unlabelled over B-mode, a photoacoustic image and the photograph."""

from collections.abc import Callable

import numpy as np
from PyQt6.QtGui import QCloseEvent, QColor, QIcon, QKeyEvent, QKeySequence, QPixmap
from PyQt6.QtWidgets import (
    QComboBox,
    QFormLayout,
    QGridLayout,
    QMainWindow,
    QPushButton,
    QWidget,
)

from ....models.catalogue import WEIGHTS
from ...recording.shading import BMODE_RANGE_DB, PHOTOACOUSTIC_RANGE_DB
from ...study.labelling import Sheet, previous_labels, propose
from ...study.masks import ABLATED, NOT_ABLATED, UNLABELLED, describe, read_mask
from ...study.photograph import add_photograph
from ...study.schedule import fired_at_mm
from ...study.status import step_title
from ...study.store import Acquisition, Study
from .canvas import COLOURS, Canvas, tint
from .changes import ChangeControls
from .pen import Pen, Tool, choice
from .photo import PhotoControls
from .widgets import Message, fit_screen, labelled_row, shortcut_button, slider, stepper, wait_for_path

STATES = {ABLATED: "Ablated", NOT_ABLATED: "Not ablated", UNLABELLED: "Unlabelled"}
TOOLS = {Tool.BRUSH: "Brush", Tool.POLYGON: "Polygon", Tool.MOVE_PHOTO: "Move photo"}


class Labeller(QMainWindow):
    def __init__(self, study: Study, first: Acquisition | None = None, parent: QWidget | None = None) -> None:
        if not (imaged := [each for each in study.acquisitions() if each.wavelengths_nm]):
            raise ValueError("there are no images to label yet")
        super().__init__(parent)
        self.study = study
        self.acquisitions = imaged
        self.sheet: Sheet | None = None
        self.canvases = [Canvas(study.grid.extent_mm) for _ in range(3)]
        self.bmode, self.photoacoustic, self.photo = self.canvases
        for canvas in self.canvases:
            canvas.box.sigRangeChangedManually.connect(lambda _, source=canvas: self._follow(source))
        self._lay_out()
        self.pen = Pen(self.canvases, self.message, self._value, self.diameter.value)
        self.pen.edited.connect(self._draw_labels)
        self.pen.dragged.connect(self.aligner.shift)
        self.pen.dropped.connect(self.aligner.save)
        self.setWindowTitle(f"Labels · {study.path.resolve().name}{' · SIMULATED' * study.simulated}")
        fit_screen(self, 1320, 900)
        self.chooser.setCurrentIndex(self.acquisitions.index(first) if first in self.acquisitions else 0)
        self.chooser.currentIndexChanged.connect(self._open)
        self._open()

    def _lay_out(self) -> None:
        self.message = Message()
        self.chooser = QComboBox()
        self.wavelength = QComboBox()
        self.changes = ChangeControls(self.bmode)
        self.fired = Message()
        self.fired.setWordWrap(False)
        self.areas = Message()
        self.areas.setWordWrap(False)
        self.chooser.addItems([f"{each.block} · {step_title(each.name)}" for each in self.acquisitions])
        self.wavelength.activated.connect(self._draw_photoacoustic)
        states = []
        for number_key, (value, name) in enumerate(STATES.items(), 1):
            swatch = QPixmap(12, 12)
            swatch.fill(QColor(*COLOURS[value]))
            states.append(shortcut_button(name, lambda: None, key=str(number_key)))
            states[-1].setIcon(QIcon(swatch))
        self.states = choice(self, states)
        self.tools = choice(
            self, [shortcut_button(name, self._take_tool, key=name[0]) for name in TOOLS.values()]
        )
        self.diameter = stepper(0.1, 20, 1, 0.2, " mm")
        self.margin = stepper(0, 10, 1, 0.1, " mm")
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
        form.addRow("Paint", labelled_row(*self.states.buttons()))
        form.addRow("With", labelled_row(*self.tools.buttons()))
        form.addRow("Brush size", labelled_row(self.diameter, None, self.undo, self.redo))
        form.addRow("Start from", labelled_row(copy, proposal, mask))
        form.addRow("The rest", labelled_row(fill, "if over", self.margin, "from the lesions", None))
        form.addRow("Over B-mode", self.changes)
        form.addRow("Label tint", self.strength)
        form.addRow(
            "Photo width", labelled_row(aligner.width, "Angle", aligner.angle, aligner.mirrored, None)
        )
        form.addRow("Photo overlay", self.aligner.overlay)
        form.addRow(self.message)
        back = shortcut_button("Previous", lambda: self._step(-1), key="PgUp")
        onward = shortcut_button("Next", lambda: self._step(1), key="PgDown")
        fit = shortcut_button(
            "Fit", lambda: [canvas.fit() for canvas in self.canvases], "Show the whole image", "F"
        )
        self.setCentralWidget(content := QWidget())
        grid = QGridLayout(content)
        grid.addLayout(labelled_row("<b>B-mode</b>", None, back, self.chooser, onward), 0, 0)
        grid.addLayout(labelled_row("<b>Photoacoustic</b>", self.wavelength, None, self.fired, fit), 0, 1)
        grid.addWidget(self.bmode, 1, 0)
        grid.addWidget(self.photoacoustic, 1, 1)
        grid.addLayout(
            labelled_row("<b>Cross-section</b>", None, shortcut_button("Add photograph…", self._add_photo)),
            2,
            0,
        )
        grid.addWidget(self.photo, 3, 0)
        grid.addLayout(labelled_row(None, self.areas), 2, 1)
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
        return shortcut_button(text, lambda: self._edit(change), tip, key)

    def _edit(self, change: Callable[[Sheet], object]) -> None:
        if sheet := self.sheet:
            self.pen.edit(lambda _: change(sheet))

    def _value(self) -> int:
        return list(STATES)[self.states.checkedId()]

    def closeEvent(self, a0: QCloseEvent | None) -> None:
        if a0:
            a0.setAccepted(self.pen.may_leave(self))

    def keyPressEvent(self, a0: QKeyEvent | None) -> None:
        if a0:
            self.pen.press_key(a0)

    def _step(self, by: int) -> None:
        self.chooser.setCurrentIndex(min(max(self.chooser.currentIndex() + by, 0), self.chooser.count() - 1))

    def _open(self) -> None:
        acquisition = self.acquisitions[self.chooser.currentIndex()]
        if self.sheet and self.sheet.acquisition == acquisition:
            return
        if self.sheet and not self.pen.may_leave(self):
            self.chooser.setCurrentIndex(self.acquisitions.index(self.sheet.acquisition))
            return
        self.sheet = self.pen.drawing = None
        self.areas.clear()
        self.fired.clear()
        self.changes.load(None)
        self.aligner.clear()
        self._take_tool()
        for canvas in self.canvases:  # the last acquisition must not stay under a new name
            for item in (canvas.picture, canvas.labels, canvas.foci):
                item.clear()
        with self.message.reporting():
            bmode = acquisition.bmode()
            if bmode is not None:
                self.bmode.show_envelope(bmode, BMODE_RANGE_DB)
            self.bmode.notice.setText("No B-mode image" if bmode is None else "")
            shown_nm = self.wavelength.currentData() or 780
            have_nm = acquisition.wavelengths_nm
            self.wavelength.clear()
            for nm in have_nm:
                self.wavelength.addItem(f"{nm:g} nm", nm)
            self.wavelength.setCurrentIndex(int(np.argmin(np.abs(np.subtract(have_nm, shown_nm)))))
            self.sheet = self.pen.drawing = Sheet(acquisition)
            self._draw_photoacoustic()
            self._draw_labels()
            self.changes.load(acquisition)
            self.aligner.load(acquisition)
            self._draw_foci(acquisition)

    def _draw_foci(self, acquisition: Acquisition) -> None:
        foci_mm = fired_at_mm(self.study, acquisition)
        for canvas in self.canvases:
            canvas.show_foci(foci_mm)
        self.fired.say("+ marks where the HIFU fired" if foci_mm else "")

    def _take_tool(self) -> None:
        self.pen.take(list(TOOLS)[self.tools.checkedId()])
        if self.pen.tool is Tool.MOVE_PHOTO and not self.aligner.overlay.value():
            self.aligner.overlay.setValue(50)

    def _copy(self, sheet: Sheet) -> None:
        sheet.replace(previous_labels(self.study, sheet.acquisition))
        self.message.say("Copied. Now paint the new lesion.")

    def _propose(self, sheet: Sheet) -> None:
        folder = WEIGHTS if self.study.simulated else self.study.path
        if model := wait_for_path(self, "Model", folder, names="ONNX models (*.onnx)"):
            proposal = propose(sheet.acquisition, model)
            sheet.replace(proposal.labels)
            text = "These labels are a model's. Correct them against the photograph."
            if proposal.problem:
                text += f" It had no reference, as {proposal.problem}."
            self.message.say(text)

    def _import(self, sheet: Sheet) -> None:
        if path := wait_for_path(self, "Mask", self.study.path, names="PNG masks (*.png *.PNG)"):
            sheet.replace(read_mask(path, self.study.grid.shape))

    def _add_photo(self) -> None:
        if self.sheet and (path := wait_for_path(self, "Photograph of the cross-section")):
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
