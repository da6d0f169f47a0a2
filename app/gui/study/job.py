"""A `lesionscope` command in a process of its own, with its progress, its output and a Stop."""

import re
import sys
from collections.abc import Mapping

import msgspec
from PyQt6.QtCore import (
    QCoreApplication,
    QEvent,
    QObject,
    QProcess,
    Qt,
    QTimer,
    pyqtSignal,
)
from PyQt6.QtGui import QFontDatabase, QKeyEvent
from PyQt6.QtWidgets import QPlainTextEdit, QProgressBar, QVBoxLayout, QWidget

from ...common import jobs
from ...study.status import duration
from .widgets import Message, labelled_row, shortcut_button

BEAT_MS = 200
STOPPING_MS = 5000
OPTION = re.compile(r"(?<![^\s(])(?:argument )?(--[a-z][a-z-]*)")
STOP_STYLE = "QPushButton:enabled { background: #a01818; color: white; font-weight: bold }"


def in_words(text: str, labels: Mapping[str, str]) -> str:
    """A command's message, with each option called by its label in the form, or else by its own words."""

    def label(match: re.Match[str]) -> str:
        option = match[1]
        return f"“{labels.get(option) or option.removeprefix('--').replace('-', ' ')}”"

    return OPTION.sub(label, text)


class JobPanel(QWidget):
    """Runs one command at a time."""

    busy_changed = pyqtSignal(bool)
    succeeded = pyqtSignal()

    def __init__(self) -> None:
        super().__init__()
        self.bar = QProgressBar()
        self.message = Message()
        self.log = QPlainTextEdit()
        self.stop_button = shortcut_button(
            "Stop", self.stop, "Whatever is finished is kept. Esc also stops the rig."
        )
        self.stop_button.setStyleSheet(STOP_STYLE)
        self.stop_button.setMinimumSize(120, 34)
        self.log.setReadOnly(True)
        self.log.setMaximumBlockCount(5000)
        self.log.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
        self.log.setPlaceholderText("What each step does, and its results, appear here.")
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addLayout(labelled_row(self.bar, self.stop_button))
        layout.addWidget(self.message)
        layout.addWidget(self.log)
        self.watched = False
        self._emits = False
        self._stopped = False
        self._failure: str | None = None
        self._labels: Mapping[str, str] = {}
        self._beat = QTimer(self)
        self._process = QProcess(self)
        self._process.readyReadStandardOutput.connect(self._read)
        self._process.readyReadStandardError.connect(self._read_stray)
        self._process.finished.connect(self._finish)
        self._beat.timeout.connect(lambda: self._process.write(b"\n"))
        self._set_busy(False)

    @property
    def busy(self) -> bool:
        return self._process.state() != QProcess.ProcessState.NotRunning

    def start(
        self,
        *arguments: object,
        title: str = "",
        labels: Mapping[str, str] | None = None,
        watched: bool = False,
        emits: bool = False,
    ) -> None:
        """Run the command with these arguments. `labels` gives what its form calls each option.

        One that `emits` is stopped by Escape in any window, and a `watched` one also if this one hangs.
        """
        job = jobs.Job([str(each) for each in arguments], watched)
        self.log.appendPlainText(f"> {title}")
        self.watched = watched
        self._labels = labels or {}
        self._failure = None
        self._stopped = False
        self._process.start(sys.executable, ["-P", "-u", "-m", jobs.RUNNER])
        if not self._process.waitForStarted():
            raise OSError(f"cannot start {sys.executable}: {self._process.errorString()}")
        self._process.write(msgspec.json.encode(job) + b"\n")
        self._emits = emits
        if emits and (application := QCoreApplication.instance()):
            application.installEventFilter(self)  # now, so that it comes before the console's
        self.message.say("Running…")
        self._set_busy(True)

    def stop(self, *, wait: bool = False) -> None:
        """The command ends in good order. Asked twice, it is ended within seconds whatever it is doing."""
        if self.busy:
            self._beat.stop()
            if self._stopped:
                self._process.closeWriteChannel()
            else:
                self._process.write(jobs.STOP)
            self._stopped = True
            self.message.say("Stopping… Press Stop again to force it.")
            if wait and not self._process.waitForFinished(STOPPING_MS):
                self._process.kill()
                self._process.waitForFinished()

    def stop_output(self) -> None:
        if self._emits and not self._stopped:
            self.stop()

    def eventFilter(self, a0: QObject | None, a1: QEvent | None) -> bool:
        if isinstance(a1, QKeyEvent) and a1.key() == Qt.Key.Key_Escape:
            self.stop_output()
        return False

    def _set_busy(self, busy: bool) -> None:
        self.stop_button.setEnabled(busy)
        self.bar.setRange(0, 0 if busy else 100)
        self.bar.reset()
        if busy:
            self._beat.start(BEAT_MS)
        else:
            self._beat.stop()
        self.busy_changed.emit(busy)

    def _read(self) -> None:
        while self._process.canReadLine():
            line = self._process.readLine().data()
            try:
                report = msgspec.json.decode(line, type=jobs.Report)
            except msgspec.DecodeError:  # a library wrote past Python
                report = jobs.Said(line.decode(errors="replace").rstrip())
            match report:
                case jobs.JobProgress():
                    self._show_progress(report)
                case jobs.Said(text):
                    self.message.say(self._log(text))
                case jobs.Failed(reason):
                    self._failure = self._log(reason)

    def _read_stray(self) -> None:
        """What the command's own child processes print."""
        self._log(self._process.readAllStandardError().data().decode(errors="replace").rstrip())

    def _log(self, text: str) -> str:
        text = in_words(text, self._labels)
        self.log.appendPlainText(text)
        return text

    def _show_progress(self, progress: jobs.JobProgress) -> None:
        if not progress.total:
            self.bar.setRange(0, 0)
            return
        self.bar.setRange(0, 100)
        self.bar.setValue(round(100 * progress.done / progress.total))
        left = "" if progress.remaining_s is None else f", {duration(progress.remaining_s)} left"
        self.bar.setFormat(f"{progress.task}: %p%{left}")

    def _finish(self, code: int, status: QProcess.ExitStatus) -> None:
        self._read()
        if application := QCoreApplication.instance():
            application.removeEventFilter(self)
        clean = status == QProcess.ExitStatus.NormalExit
        if clean and code == 0:
            self.message.say("Finished.")
        elif clean and code == jobs.INTERRUPTED:
            self.message.say("Stopped. What was finished is saved.")
        elif self._failure:
            self.message.say(self._failure, error=True)
        else:
            ended = "It had to be ended" if self._stopped else "It ended unexpectedly"
            self.message.say(f"{ended}. If it was using the rig, check that the laser is off.", error=True)
        self._set_busy(False)
        if clean and code == 0:
            self.succeeded.emit()
