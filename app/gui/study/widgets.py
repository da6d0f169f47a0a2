"""Small widgets that the study's windows share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from PyQt6.QtCore import Qt
from PyQt6.QtGui import QKeySequence
from PyQt6.QtWidgets import QDoubleSpinBox, QHBoxLayout, QLabel, QPushButton, QSlider, QWidget

from ..theme import MUTED

ALERT = "#ff8a75"


class Message(QLabel):
    """A line of plain text, which turns red for an error."""

    def __init__(self) -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setWordWrap(True)

    def say(self, text: str, *, error: bool = False) -> None:
        self.setStyleSheet(f"color: {ALERT if error else MUTED}")
        self.setText(text)

    @contextmanager
    def reporting(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, OSError) as error:
            self.say(str(error), error=True)


def button(
    text: str, action: Callable[[], object], tip: str = "", key: str | QKeySequence.StandardKey = ""
) -> QPushButton:
    made = QPushButton(text)
    made.clicked.connect(lambda: action())
    made.setShortcut(QKeySequence(key))
    shown = made.shortcut().toString(QKeySequence.SequenceFormat.NativeText)
    made.setToolTip(f"{tip or text} ({shown})" if shown else tip)
    return made


def number(low: float, high: float, value: float, step: float, suffix: str = "") -> QDoubleSpinBox:
    box = QDoubleSpinBox()
    box.setDecimals(0 if step >= 1 else 1)
    box.setRange(low, high)
    box.setSingleStep(step)
    box.setSuffix(suffix)
    box.setValue(value)
    box.setKeyboardTracking(False)
    return box


def slider(percent: int) -> QSlider:
    made = QSlider(Qt.Orientation.Horizontal)
    made.setRange(0, 100)
    made.setValue(percent)
    return made


def row(*parts: QWidget | str | None) -> QHBoxLayout:
    """Text becomes a label, and None a stretch."""
    layout = QHBoxLayout()
    layout.setSpacing(8)
    for part in parts:
        if part is None:
            layout.addStretch()
        else:
            layout.addWidget(QLabel(part) if isinstance(part, str) else part)
    return layout
