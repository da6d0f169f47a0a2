"""The breast window's page on which an outline is accepted, rejected or drawn again."""

from collections.abc import Callable

import numpy as np
from PyQt6.QtCore import Qt, pyqtSignal
from PyQt6.QtGui import QKeyEvent, QKeySequence
from PyQt6.QtWidgets import QApplication, QLineEdit, QWidget

from ....models.breast.frame import Mask, region_at
from ...breast.corrections import Corrections, Entry, Review
from ...breast.scan import LEAST_PIXEL_MM, MOST_PIXEL_MM, NO_PIXEL_SIZE, Scan
from ...imaging.drawing import Drawing, Labels, Point
from ..study.canvas import Canvas, tint
from ..study.pen import Pen, Tool, choice
from ..study.widgets import Message, shortcut_button, slider
from ..widgets import Panel, column, fields, label, number, row
from .findings import Examination, describe

LESION, UNMARKED = 1, -1  # the labeller draws nothing over the second
TOOLS = {Tool.PICK: ("Click", "C"), Tool.BRUSH: ("Brush", "B"), Tool.POLYGON: ("Polygon", "P")}
NO_FOLDER = "To correct outlines, first choose a folder to save them in."
NOTICE = "Research software. It outlines; it does not diagnose."

OutlineAt = Callable[[Scan, int, int], Mask]  # from a scan and a pixel's (z, x)


def _as_labels(mask: Mask) -> Labels:
    return np.where(mask, LESION, UNMARKED).astype(np.int8)


class Corrector(QWidget):
    """Each edit and verdict is on disk at once."""

    saved = pyqtSignal(object)  # with the image's Review
    judged = pyqtSignal()  # the user has finished with this image

    def __init__(self, outline_at: OutlineAt) -> None:
        super().__init__()
        self.corrections: Corrections | None = None
        self.entry: Entry | None = None
        self._outline_at = outline_at
        self._proposed: Mask = np.zeros((1, 1), bool)
        self._is_reviewed = False
        self.canvas = Canvas((0, 400, 300, 0), "pixels")
        self.message = Message()
        self._lay_out()
        self.pen = Pen([self.canvas], self.message, self._ink, self.diameter.value)
        self.pen.edited.connect(self._draw)
        self.pen.picked.connect(self._pick)
        self.clear()

    def _lay_out(self) -> None:
        self.readout = label(wrap=True)
        self.opinion = label(style="muted", wrap=True)
        self.accept = shortcut_button("Accept", self._accept, "The outline as it stands is right; go on", "A")
        self.reject = shortcut_button("No lesion", self._reject, "Reject the outline, and go on", "N")
        self.tools = choice(
            self, [shortcut_button(name, self._take_tool, key=key) for name, key in TOOLS.values()]
        )
        self.inks = choice(
            self,
            [shortcut_button("Add", lambda: None, key="1"), shortcut_button("Erase", lambda: None, key="2")],
        )
        keys = QKeySequence.StandardKey
        self.undo = shortcut_button("Undo", lambda: self.pen.edit(Drawing.undo), key=keys.Undo)
        self.redo = shortcut_button("Redo", lambda: self.pen.edit(Drawing.redo), key=keys.Redo)
        self.diameter = number(1, 500, "px", 0)
        self.diameter.setValue(16)
        self.strength = slider(20)
        self.strength.setMinimumHeight(self.diameter.sizeHint().height())
        self.strength.setSizePolicy(self.diameter.sizePolicy())
        self.strength.valueChanged.connect(self._draw)
        self.pixel_mm = number(0, MOST_PIXEL_MM, "mm", 4, lowest_means="not set")
        self.pixel_mm.setSingleStep(0.005)
        self.pixel_mm.valueChanged.connect(self._set_pixel_size)
        self.patient = QLineEdit()
        self.patient.setSizePolicy(self.pixel_mm.sizePolicy())
        self.patient.setToolTip("Training keeps one patient's images on one side of its split")
        self.patient.editingFinished.connect(self._set_patient)
        for field in (self.diameter, self.pixel_mm, self.patient):
            field.editingFinished.connect(field.clearFocus)  # or it would take the keys that judge
        self.controls = Panel()
        self.controls.fill(
            label("Is it right?", "title"),
            row(self.accept, self.reject),
            label(),
            label("Or change it", "title"),
            row(*self.tools.buttons()),
            row(*self.inks.buttons()),
            row(self.undo, self.redo),
            fields({"Brush size": self.diameter, "Tint": self.strength}, 2),
            label(),
            label("This image", "title"),
            fields({"Pixel width": self.pixel_mm, "Patient": self.patient}, 2),
        )
        findings = Panel()
        findings.fill(
            label("Outline", "title"), self.readout, self.opinion, None, label(NOTICE, "muted", wrap=True)
        )
        side = QWidget()
        side.setLayout(column(self.controls, findings, grow=findings))
        side.setFixedWidth(19 * self.fontMetrics().height())
        picture = column(self.canvas, self.message, grow=self.canvas)
        layout = row(picture, side, grow=picture)
        layout.setContentsMargins(8, 8, 0, 6)
        self.setLayout(layout)

    def clear(self, notice: str = "") -> None:
        """Show no image, so that the last one does not stay under a new name."""
        self._set_patient()  # it may have been typed, but not entered
        self.entry = self.pen.drawing = None
        self.controls.setEnabled(False)
        self.canvas.notice.setText(notice)
        for part in (self.canvas.picture, self.canvas.labels, self.readout, self.opinion, self.message):
            part.clear()

    def show_findings(self, findings: Examination) -> None:
        """With the saved outline, if there is one. Raises if that cannot be read."""
        self.clear()
        entry = findings.entry
        self._proposed = findings.mask
        saved_mask = None
        if self.corrections:
            saved_mask = self.corrections.mask(entry)
            entry = self.corrections.recall(entry)
        self._is_reviewed = saved_mask is not None
        rows, columns = entry.scan.image.shape
        aspect = entry.scan.shown_aspect
        self.canvas.place((0, columns, rows * aspect, 0), "pixels" if aspect == 1 else "pixel widths")
        self.canvas.show_grey(entry.scan.image)
        self.pixel_mm.setValue(entry.scan.spacing_mm[1] if entry.scan.spacing_mm else 0)
        self.patient.setText(entry.group)
        certainty = f"The network's certainty of a lesion: {findings.certainty:.2f}"
        self.opinion.setText("\n".join([certainty, *findings.notes]))
        self.entry = entry  # only now, so that filling the fields saves nothing
        if self.corrections:
            labels = _as_labels(self._proposed if saved_mask is None else saved_mask)
            self.pen.drawing = Drawing(labels, (0.5, aspect / 2), (1, aspect), self._save)
            self.controls.setEnabled(True)
            self._take_tool()
        else:
            self.message.say(NO_FOLDER)
        self._draw()

    def keyPressEvent(self, a0: QKeyEvent | None) -> None:
        if a0:
            self.pen.press_key(a0)

    def _ink(self) -> int:
        return (LESION, UNMARKED)[self.inks.checkedId()]

    def _take_tool(self) -> None:
        self.pen.take(list(TOOLS)[self.tools.checkedId()])

    def _draw(self) -> None:
        if not self.entry:
            return
        drawing = self.pen.drawing
        labels = drawing.labels if drawing else _as_labels(self._proposed)
        self.canvas.show_labels(tint(labels, self.strength.value() / 100))
        if not self.pen.is_busy:  # measuring a large image would make the brush lag
            self.readout.setText(describe(labels == LESION, self.entry.scan))
        self.undo.setEnabled(bool(drawing and drawing.can_undo))
        self.redo.setEnabled(bool(drawing and drawing.can_redo))

    def _save(self, labels: Labels) -> None:
        if self.corrections and self.entry:
            mask = labels == LESION
            review = Review.of(mask, self._proposed)
            self.corrections.save(self.entry, mask, review)
            self._is_reviewed = True
            self.saved.emit(review)

    def _accept(self) -> None:
        self._set_patient()
        if drawing := self.pen.drawing:
            with self.message.reporting():
                self._save(drawing.labels)
                self.judged.emit()

    def _reject(self) -> None:
        self.pen.edit(lambda drawing: drawing.replace(np.full_like(drawing.labels, UNMARKED)))
        self._accept()

    def _pick(self, point: Point) -> None:
        """Outline the lesion at the pointer: alone, or with Shift beside the others. Or erase that one."""
        if not self.entry:
            return
        scan = self.entry.scan
        z = int(point[1] // scan.shown_aspect)
        x = int(point[0] // 1)
        if not (0 <= z < scan.image.shape[0] and 0 <= x < scan.image.shape[1]):
            return

        def change(drawing: Drawing) -> None:
            outlined = drawing.labels == LESION
            if self._ink() == UNMARKED:
                drawing.replace(_as_labels(outlined & ~region_at(outlined, z, x)))
                return
            lesion = self._outline_at(scan, z, x)
            if not lesion.any():
                raise ValueError("The network sees no outline there: use the brush or the polygon.")
            adding = Qt.KeyboardModifier.ShiftModifier in QApplication.keyboardModifiers()
            drawing.replace(_as_labels(lesion | outlined if adding else lesion))

        self.pen.edit(change)

    def _set_pixel_size(self, width_mm: float) -> None:
        if self.entry:
            scan = self.entry.scan
            is_set = width_mm >= LEAST_PIXEL_MM
            scan = scan.with_pixel_width(width_mm) if is_set else scan.without_size(NO_PIXEL_SIZE)
            self._change_entry(self.entry._replace(scan=scan))

    def _set_patient(self) -> None:
        if self.entry and (group := self.patient.text().strip() or self.entry.name) != self.entry.group:
            self._change_entry(self.entry._replace(group=group))

    def _change_entry(self, entry: Entry) -> None:
        self.entry = entry
        with self.message.reporting():
            if self._is_reviewed and self.pen.drawing:
                self._save(self.pen.drawing.labels)
            elif self.corrections:
                self.corrections.save_entry(entry)
        self._draw()
