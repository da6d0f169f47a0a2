"""Small widgets that the study's windows share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from PyQt6.QtCore import QSize, Qt
from PyQt6.QtGui import QKeySequence, QShortcut
from PyQt6.QtWidgets import (
    QBoxLayout,
    QCheckBox,
    QDialog,
    QDoubleSpinBox,
    QFileDialog,
    QLabel,
    QMessageBox,
    QPushButton,
    QSlider,
    QWidget,
)

from .. import widgets
from ..theme import MUTED

ALERT = "#ff8a75"
PathKind = Literal["open", "save", "folder"]


class Message(QLabel):
    """A line of plain text, which turns red for an error."""

    def __init__(self) -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setWordWrap(True)

    def say(self, text: str, *, error: bool = False) -> None:
        widgets.tint(self, ALERT if error else MUTED)
        self.setText(text)

    @contextmanager
    def reporting(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, OSError) as error:
            self.say(str(error), error=True)


def shortcut_button(
    text: str, action: Callable[[], object], tip: str = "", key: str | QKeySequence.StandardKey = ""
) -> QPushButton:
    """A button whose tip names its key, if it has one."""
    made = widgets.button(text, action)
    # A button's own shortcut clicks it 100 ms late, when the old tool may already have painted.
    (shortcut := QShortcut(QKeySequence(key), made)).activated.connect(made.click)
    shown = shortcut.key().toString(QKeySequence.SequenceFormat.NativeText)
    made.setToolTip(f"{tip or text} ({shown})" if shown else tip)
    return made


def stepper(low: float, high: float, value: float, step: float, suffix: str = "") -> QDoubleSpinBox:
    """A number that its arrows and the wheel can nudge, as a dose must not be."""
    box = QDoubleSpinBox()
    box.setDecimals(1)
    box.setRange(low, high)
    box.setSingleStep(step)
    box.setSuffix(suffix)
    box.setValue(value)
    box.setKeyboardTracking(False)
    box.editingFinished.connect(box.clearFocus)  # or it would take the keys that choose what is painted
    return box


def check_box(text: str) -> QCheckBox:
    made = QCheckBox(text)
    made.setStyleSheet(f"::indicator:unchecked {{ border: 1px solid {MUTED} }}")  # or it cannot be seen
    return made


def slider(percent: int) -> QSlider:
    made = QSlider(Qt.Orientation.Horizontal)
    made.setRange(0, 100)
    made.setValue(percent)
    return made


def labelled_row(*parts: QWidget | str | None) -> QBoxLayout:
    """Text becomes a label, and None a stretch."""
    return widgets.row(*(QLabel(part) if isinstance(part, str) else part for part in parts), spacing=8)


def fit_screen(window: QWidget, width: int, height: int) -> None:
    """A laptop's screen may be smaller than the size that we would like."""
    size, screen = QSize(width, height), window.screen()
    window.resize(size.boundedTo(0.95 * screen.availableSize()) if screen else size)


def run_dialog(dialog: QDialog) -> int:
    """It blocks only its own window, so that the console's Stop still works."""
    dialog.setWindowModality(Qt.WindowModality.WindowModal)
    return dialog.exec()


def confirm(parent: QWidget, question: str) -> bool:
    answers = QMessageBox.StandardButton
    box = QMessageBox(QMessageBox.Icon.Question, "LesionScope", question, answers.Yes | answers.No, parent)
    return run_dialog(box) == answers.Yes


def wait_for_path(
    parent: QWidget, title: str, start: object = "", kind: PathKind = "open", names: str = ""
) -> Path | None:
    """Unlike `ask_path`, it returns only once the dialog has closed. None if that was cancelled."""
    dialog, modes = QFileDialog(parent, title, str(start), names), QFileDialog.FileMode
    dialog.setOption(QFileDialog.Option.DontUseNativeDialog)  # a native one would keep Escape from Stop
    dialog.setFileMode({"open": modes.ExistingFile, "save": modes.AnyFile, "folder": modes.Directory}[kind])
    if kind == "save":
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    return Path(dialog.selectedFiles()[0]) if run_dialog(dialog) else None
