"""A `lesionscope` command in a process of its own, with its progress, its output and a Stop."""

import codecs
import re
import shlex
import sys

import msgspec
from PyQt6.QtCore import (
    QCoreApplication,
    QEvent,
    QObject,
    QProcess,
    QProcessEnvironment,
    Qt,
    QTimer,
    pyqtSignal,
)
from PyQt6.QtGui import QFontDatabase, QKeyEvent
from PyQt6.QtWidgets import QPlainTextEdit, QProgressBar, QVBoxLayout, QWidget

from ...common import jobs
from .widgets import Message, button, row

BEAT_MS = 200
STOPPING_MS = 5000
BAR = re.compile(
    r"(?P<name>.*?):? *(?P<percent>\d+)%\|.*\| *(?P<count>\S+) \[[^<]*<(?P<left>[^,\]]*)"
)  # tqdm's
STOP_STYLE = "QPushButton:enabled { background: #a01818; color: white; font-weight: bold }"


class JobPanel(QWidget):
    busy_changed = pyqtSignal(bool)
    succeeded = pyqtSignal()

    def __init__(self) -> None:
        super().__init__()
        self.bar, self.message, self.log = QProgressBar(), Message(), QPlainTextEdit()
        self.stop_button = button("Stop", self.stop, "Whatever is finished is kept. Esc also stops the rig.")
        self.stop_button.setStyleSheet(STOP_STYLE)
        self.stop_button.setMinimumSize(120, 34)
        self.log.setReadOnly(True)
        self.log.setMaximumBlockCount(5000)
        self.log.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
        self.log.setPlaceholderText("Each button runs a lesionscope command. Its output appears here.")
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addLayout(row(self.bar, self.stop_button))
        layout.addWidget(self.message)
        layout.addWidget(self.log)
        self._partial = self._last_line = ""
        self._stopped = self.watched = self._emits = False
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        self._process, self._beat = QProcess(self), QTimer(self)
        environment = QProcessEnvironment.systemEnvironment()
        environment.insert("PYTHONIOENCODING", "utf-8")
        self._process.setProcessEnvironment(environment)
        self._process.setProcessChannelMode(QProcess.ProcessChannelMode.MergedChannels)
        self._process.readyRead.connect(self._read)
        self._process.finished.connect(self._finish)
        self._beat.timeout.connect(lambda: self._process.write(b"\n"))
        self._set_busy(False)

    @property
    def busy(self) -> bool:
        return self._process.state() != QProcess.ProcessState.NotRunning

    def start(self, *arguments: object, watched: bool = False, emits: bool = False) -> None:
        """One that `emits` is stopped by Escape in any window, and a `watched` one also if this one hangs."""
        job = jobs.Job([str(each) for each in arguments], watched)
        self.log.appendPlainText(f"> lesionscope {shlex.join(job.arguments)}")
        self._partial, self._last_line, self._stopped, self.watched = "", "", False, watched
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
        text = self._partial + self._decode(self._process.readAll().data())
        *lines, self._partial = re.split(r"[\r\n]|\x1b\[A", text)
        for line in lines:
            if not self._progress(line) and line.strip():
                self._last_line = line
                self.log.appendPlainText(line)
                self.message.say(line)
        self._progress(self._partial)

    def _progress(self, line: str) -> bool:
        if match := BAR.match(line):
            self.bar.setRange(0, 100)
            self.bar.setValue(int(match["percent"]))
            left = "" if "?" in match["left"] else f", {match['left']} left"
            self.bar.setFormat(f"{match['name']}  {match['count']}{left}")
        return bool(match)

    def _finish(self, code: int, status: QProcess.ExitStatus) -> None:
        self._read()
        if application := QCoreApplication.instance():
            application.removeEventFilter(self)
        clean = status == QProcess.ExitStatus.NormalExit
        _, failed, reason = self._last_line.partition(": error: ")
        if clean and code == 0:
            self.message.say("Finished.")
        elif clean and code == jobs.INTERRUPTED:
            self.message.say("Stopped. What was finished is saved.")
        elif failed:
            self.message.say(reason, error=True)
        else:
            ended = "It had to be ended" if self._stopped else "It ended unexpectedly"
            self.message.say(f"{ended}. If it was using the rig, check that the laser is off.", error=True)
        self._set_busy(False)
        if clean and code == 0:
            self.succeeded.emit()
