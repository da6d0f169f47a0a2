"""The block in the bath and its recording, at the right of the menu bar, and the form for a new block."""

from collections.abc import Callable
from pathlib import Path

from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QDialog, QLineEdit, QPlainTextEdit, QWidget

from ...control.messages import BlockStatus, NewBlock, StartRecording, Status, StopRecording
from .. import theme
from ..widgets import allow, button, column, fields, label, row, set_tip, stop_button, tint
from .commands import Commands

NAME_WIDTH = 28  # characters of a sample's or a folder's name that are shown
WHAT_IT_DOES = (
    "Put the new block in the bath first. It gets a new recording and reference, "
    "and sonications numbered from 1. A plan that was begun on the last block is cleared."
)


def _shortened(name: str) -> str:
    """Its end, which is what tells one block's from the next."""
    return name if len(name) <= NAME_WIDTH else f"…{name[1 - NAME_WIDTH :]}"


class BlockForm(QDialog):
    """It is not modal, so that Stop still works. `begin` returns False if the block was refused."""

    def __init__(
        self, parent: QWidget, last: BlockStatus, begin: Callable[[NewBlock], bool], stop: Callable[[], None]
    ) -> None:
        super().__init__(parent)
        self.setWindowTitle("New block")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._begin = begin
        self.sample = QLineEdit()
        self.sample.setPlaceholderText("such as: bovine heart 3")
        self.operator = QLineEdit(last.operator)
        self.notes = QPlainTextEdit()
        self.notes.setTabChangesFocus(True)
        self.notes.setFixedHeight(5 * self.fontMetrics().height())
        self.begin_button = button("Begin the block", self._submit, "primary")
        self.begin_button.setDefault(True)
        layout = column(
            label(WHAT_IT_DOES, wrap=True),
            fields({"Sample": self.sample, "Operator": self.operator}, 2),
            fields({"Notes": self.notes}, 1),
            row(stop_button(stop), None, button("Cancel", self.reject), self.begin_button),
            spacing=10,
        )
        layout.setContentsMargins(14, 14, 14, 14)
        self.setLayout(layout)
        self.setMinimumWidth(32 * self.fontMetrics().height())

    def _submit(self) -> None:
        sample = self.sample.text().strip()
        if self._begin(NewBlock(sample, self.operator.text().strip(), self.notes.toPlainText().strip())):
            self.accept()


class BlockBar(QWidget):
    def __init__(self, commands: Commands, ask_new_block: Callable[[], None]) -> None:
        super().__init__()
        self._commands = commands
        self.block = label("", "muted")
        self.recording = label()
        self.new_block = button("New block…", ask_new_block, "small")
        self.record = button("", self._toggle_recording, "small")
        layout = row(None, self.block, self.new_block, label("  "), self.recording, self.record, spacing=8)
        layout.setContentsMargins(0, 2, 8, 0)
        self.setLayout(layout)

    def refresh(self, status: Status) -> None:
        block = status.block
        self.block.setText(" · ".join(_shortened(each) for each in (block.sample, block.operator) if each))
        set_tip(self.block, block.notes)
        allow(self.new_block, self._commands.refusal("NewBlock"))
        folder = status.recording_folder
        if status.recording:
            self.recording.setText(f"● Recording in {_shortened(Path(folder or '').name)}")
        else:
            self.recording.setText("○ Recording begins at Arm" if folder else "○ Not recording")
        tint(self.recording, theme.GREEN if status.recording else theme.MUTED)
        set_tip(self.recording, folder or "")
        self.record.setText("Stop recording" if status.recording else "Record now")
        allow(self.record, self._commands.refusal("StopRecording" if status.recording else "StartRecording"))

    def _toggle_recording(self) -> None:
        self._commands.send(StopRecording() if self._commands.client.status.recording else StartRecording())
