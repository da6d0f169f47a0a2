"""A window on a folder of recordings: replay one, or write a report or an export. Another process does it."""

from pathlib import Path
from typing import NamedTuple

from PyQt6.QtCore import QUrl
from PyQt6.QtGui import QCloseEvent, QDesktopServices, QHideEvent
from PyQt6.QtWidgets import QMainWindow

from ..recording.reader import Recording, is_recording
from .study.job import JobPanel
from .theme import console_style
from .widgets import Panel, Table, allow, ask_folder, ask_path, button, choice, explain, label, row, sentence


class Output(NamedTuple):
    """A kind of file that can be written from recordings."""

    suffix: str  # empty for a folder
    export_format: str | None = None  # of `lesionscope export`; None for `lesionscope report`


OUTPUTS = {
    "Report, as a web page": Output("html"),
    "Report, as a PDF": Output("pdf"),
    "Table of sonications (CSV)": Output("csv"),
    "Video (GIF)": Output("gif", "video"),
    "Video (MP4)": Output("mp4", "video"),
    "Channel data (IPASC)": Output("hdf5", "ipasc"),
    "Images (NIfTI)": Output("", "nifti"),
    "Images (DICOM)": Output("", "dicom"),
}
STILL_WRITING = "This is still being written. Close the window when it has finished, or cancel it."


def _began_unix_s(folder: Path) -> float:
    """A folder's own time will not do, as SQLite changes it whenever a recording is opened."""
    try:
        with Recording(folder) as recording:
            return recording.date(recording.start_s).timestamp()
    except (OSError, ValueError):
        return 0.0  # its row says what is wrong


def _row(folder: Path) -> tuple[str, ...]:
    try:
        with Recording(folder) as recording:
            began = recording.date(recording.start_s).astimezone().strftime("%Y-%m-%d %H:%M")
            minutes = (recording.end_s - recording.start_s) / 60
            sample = " ".join(filter(None, (recording.label.sample, "(simulated)" * recording.simulated)))
            return folder.name, began, f"{minutes:.1f} min", sample, recording.label.operator
    except (OSError, ValueError) as error:
        return (f"{folder.name}: {explain(error)}",)


class RecordingsWindow(QMainWindow):
    def __init__(self) -> None:
        super().__init__()
        self.setWindowTitle("Recordings · LesionScope")
        self.setStyleSheet(console_style())
        self._folder = Path.cwd()
        self._recordings: list[Path] = []
        self._written: Path | None = None
        self._replays: list[JobPanel] = []
        self.where = label("", "title", squeeze=True)
        self.table = Table("Recording", "Began", "Length", "Sample", "Operator", even=False)
        self.table.leave_room_for_remarks()
        self.table.setSelectionMode(Table.SelectionMode.ExtendedSelection)
        self.kind = choice("What to write", OUTPUTS)
        self.replay = button("Replay", self._replay)
        self.write = button("Write…", self._ask_output, "primary")
        self.open_output = button("Open it", self._open_output)
        self.open_output.hide()
        self.job = JobPanel()
        self.job.log.hide()
        self.job.stop_button.setText("Cancel")  # it must not be taken for the rig's STOP
        self.job.stop_button.setStyleSheet("")
        self.job.stop_button.setToolTip("Give up writing. The recordings are never changed.")
        self.job.busy_changed.connect(self._refresh)
        self.job.succeeded.connect(self._finish)
        self.table.itemSelectionChanged.connect(self._refresh)
        self.table.itemDoubleClicked.connect(self.replay.click)
        self.kind.currentIndexChanged.connect(self._refresh)
        other = button("Another folder…", lambda: ask_folder(self, "Open recordings", self.look_in))
        page = Panel()
        page.fill(
            row(self.where, other, grow=self.where),
            self.table,
            label("Select several for one report across blocks.", "muted"),
            row(self.replay, None, self.open_output, self.kind, self.write),
            self.job,
            grow=self.table,
        )
        self.setCentralWidget(page)
        self.resize(50 * self.fontMetrics().height(), 28 * self.fontMetrics().height())

    def look_in(self, place: Path) -> None:
        """List a folder's recordings, with the newest selected. Given a recording, select that."""
        try:
            folder = place.absolute().parent if is_recording(place) else place.absolute()
            found = sorted(filter(is_recording, folder.glob("*")), key=_began_unix_s)
        except OSError as error:
            self.job.message.say(sentence(explain(error)), error=True)
            return
        self._folder = folder
        self._recordings = found
        self.where.setText(str(folder))
        self.table.clearSelection()
        self.table.show_rows([_row(each) for each in found] or [("There is no recording in this folder.",)])
        if found:
            chosen = found.index(place.absolute()) if place.absolute() in found else len(found) - 1
            self.table.setCurrentItem(self.table.topLevelItem(chosen))
        self._refresh()

    def write_to(self, path: Path) -> None:
        """Write what is chosen, of the selected recordings. The file dialog has asked before replacing."""
        output: Output = self.kind.currentData()
        command = ["export", "--format", output.export_format] if output.export_format else ["report"]
        overwrite = ["--overwrite"] if output.suffix else []
        self._written = path
        self.open_output.hide()
        self.job.start(*command, *self._selected(), "--output", path, *overwrite)

    def closeEvent(self, a0: QCloseEvent | None) -> None:
        if self.job.busy and a0:
            self.job.message.say(STILL_WRITING)
            a0.ignore()
        else:
            self._end_replays(wait=True)

    def hideEvent(self, a0: QHideEvent | None) -> None:
        """An armed console puts this window away. A replay has no STOP, so it must not stay to cover that."""
        if a0 and not a0.spontaneous():
            self._end_replays(wait=False)

    def _end_replays(self, *, wait: bool) -> None:
        for replay in self._replays:
            replay.stop(wait=wait)

    def _selected(self) -> list[Path]:
        rows = self.table.selected_rows()
        return [each for index, each in enumerate(self._recordings) if index in rows]

    def _refresh(self) -> None:
        count = len(self._selected())
        just_one = None if count == 1 else "select one recording"
        some = None if count else "select a recording"
        is_export = self.kind.currentData().export_format
        allow(self.replay, just_one)
        allow(self.write, "one is being written" if self.job.busy else just_one if is_export else some)

    def _ask_output(self) -> None:
        output: Output = self.kind.currentData()
        selected = self._selected()
        name = f"{selected[0].name if len(selected) == 1 else 'blocks'}-{output.export_format or 'report'}"
        title = f"Write: {self.kind.currentText()}"
        ask_path(self, title, output.suffix, self.write_to, save=True, suggestion=self._folder / name)

    def _finish(self) -> None:
        self.job.message.say(f"Wrote {self._written}")
        self.open_output.show()

    def _open_output(self) -> None:
        QDesktopServices.openUrl(QUrl.fromLocalFile(str(self._written)))

    def _replay(self) -> None:
        """In a process of its own, so that making its images cannot hold up a live console."""
        (folder,) = self._selected()
        replay = JobPanel()
        replay.busy_changed.connect(lambda busy: busy or self._say_how_it_ended(replay))
        self._replays.append(replay)
        replay.start("replay", folder)
        self.job.message.say(f"Opening {folder.name} in a window of its own…")

    def _say_how_it_ended(self, replay: JobPanel) -> None:
        if self.isVisible() and not self.job.busy:
            self.job.message.say(f"Replay: {replay.message.text()}")
