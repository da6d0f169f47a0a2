"""Dialogs that fill in a command's options. The command itself checks them."""

from collections.abc import Mapping
from pathlib import Path

from PyQt6.QtCore import Qt
from PyQt6.QtGui import QShowEvent
from PyQt6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QDialog,
    QDialogButtonBox,
    QFormLayout,
    QLineEdit,
    QPushButton,
    QVBoxLayout,
    QWidget,
)

from .. import widgets
from .widgets import Message, PathKind, check_box, labelled_row, shortcut_button, wait_for_path


class Form(QDialog):
    """An empty option is left out. One without a leading - is a path."""

    def __init__(self, parent: QWidget, title: str, explanation: str) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.setWindowModality(Qt.WindowModality.WindowModal)  # the console's Stop must still work
        self.setMinimumWidth(560)
        self.fields: dict[str, QLineEdit | QComboBox | QCheckBox] = {}
        self.labels: dict[str, str] = {}  # what the form calls each option
        self._required: list[str] = []
        self._rows = QFormLayout()
        self._message = Message()
        self._go = QPushButton(title)
        self._cancel = QPushButton("Cancel")
        buttons = QDialogButtonBox()
        buttons.addButton(self._go, QDialogButtonBox.ButtonRole.AcceptRole)
        buttons.addButton(self._cancel, QDialogButtonBox.ButtonRole.RejectRole)
        self._go.setDefault(True)
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        layout = QVBoxLayout(self)
        layout.addWidget(widgets.label(explanation, wrap=True))
        layout.addSpacing(8)
        layout.addLayout(self._rows)
        layout.addWidget(self._message)
        layout.addWidget(buttons)

    def text(
        self, label: str, option: str, value: object = "", hint: str = "", *, needed: bool = False
    ) -> None:
        self._rows.addRow(label, self._line(label, option, value, hint, needed))

    def path(
        self,
        label: str,
        option: str,
        value: object = "",
        hint: str = "",
        *,
        needed: bool = True,
        kind: PathKind = "open",
    ) -> None:
        line = self._line(label, option, value, hint, needed)
        browse = shortcut_button(
            "Browse…", lambda: line.setText(str(wait_for_path(self, label, line.text(), kind) or line.text()))
        )
        browse.setAutoDefault(False)
        self._rows.addRow(label, labelled_row(line, browse))

    def choice(self, label: str, option: str, titles: Mapping[str, str], value: str) -> None:
        self.labels[option] = label
        self.fields[option] = box = QComboBox()
        for each, title in titles.items():
            box.addItem(title, each)
        box.setCurrentText(titles[value])
        self._rows.addRow(label, box)

    def flag(self, label: str, option: str) -> None:
        self.labels[option] = label
        self.fields[option] = box = check_box(label)
        self._rows.addRow("", box)

    def value(self, option: str) -> str:
        field = self.fields[option]
        if isinstance(field, QCheckBox):
            return option if field.isChecked() else ""
        return field.currentData() if isinstance(field, QComboBox) else field.text().strip()

    def arguments(self) -> list[str]:
        words = []
        for option, field in self.fields.items():
            if value := self.value(option):
                if isinstance(field, QCheckBox):
                    words.append(option)
                elif option.startswith("-"):
                    words.append(f"{option}={value}")
                else:
                    words.append(str(Path(value).absolute()))
        return words

    def showEvent(self, a0: QShowEvent | None) -> None:
        """Begin at the first field to fill in. A stray Enter must not fire the laser."""
        super().showEvent(a0)
        empty = (self.fields[option] for option in self._required if not self.value(option))
        next(empty, self._cancel if "--rig" in self.fields else self._go).setFocus()

    def accept(self) -> None:
        if empty := [self.labels[option] for option in self._required if not self.value(option)]:
            self._message.say(f"Fill in: {', '.join(empty)}", error=True)
        else:
            super().accept()

    def _line(self, label: str, option: str, value: object, hint: str, needed: bool) -> QLineEdit:
        self.labels[option] = label
        self.fields[option] = line = QLineEdit(str(value))
        line.setPlaceholderText(hint)
        if needed:
            self._required.append(option)
        return line
