"""A study's status grid, and a button for each of its commands."""

from collections.abc import Callable, Mapping
from pathlib import Path

from PyQt6.QtCore import QTimer, QUrl, pyqtSignal
from PyQt6.QtGui import QCloseEvent, QDesktopServices, QKeySequence
from PyQt6.QtWidgets import QHBoxLayout, QLabel, QMainWindow, QPushButton, QToolBar, QVBoxLayout, QWidget

from ....models.catalogue import listed
from ...study.store import Study
from ..widgets import label
from . import dialogs
from .forms import Form
from .job import JobPanel
from .labeller import Labeller
from .table import StatusTable
from .widgets import Message, confirm, fit_screen, shortcut_button, wait_for_path

REFRESH_MS = 4000
WELCOME = "Begin a new study, open one, import a file, or simulate one to try the steps without a rig."
NEED_NO_STUDY = ("New…", "Open…", "Simulate…", "Import a file…")


class StudyWindow(QMainWindow):
    trained = pyqtSignal(Path, str)  # the model's file, and its wavelengths as a list in words

    def __init__(
        self, parent: QWidget | None = None, *, path: Path | None = None, rig: Path | None = None
    ) -> None:
        super().__init__(parent)
        self.study: Study | None = None
        self.labeller: Labeller | None = None
        self._rig = str(rig or "")
        self._awaited: Path | None = None  # the study that the running command is making
        self._then: Callable[[], object] | None = None
        self._labeller_put_away = False
        self.title = label("No study is open")
        self.design = Message()
        self.outlook = Message()
        self.title.setStyleSheet("font-size: 16pt; font-weight: bold")
        self.design.say(WELCOME)
        self.table = StatusTable()
        self.job = JobPanel()
        self.buttons: dict[str, QPushButton] = {}
        self._lay_out()
        self.table.cellDoubleClicked.connect(self.buttons["Label…"].click)
        self.job.busy_changed.connect(self.refresh)
        self.job.succeeded.connect(lambda: self._then and self._then())
        (timer := QTimer(self)).timeout.connect(self.refresh)
        timer.start(REFRESH_MS)
        self.setWindowTitle("Study · LesionScope")
        fit_screen(self, 1080, 780)
        self.refresh()
        if path:
            self.open(path)

    def _lay_out(self) -> None:
        block = self.table.block
        side = QVBoxLayout()
        main = QVBoxLayout()
        for heading, actions in {
            "Study": {
                "New…": lambda: self._ask("new", dialogs.new(self)),
                "Open…": self._ask_open,
                "Simulate…": lambda: self._ask("simulate", dialogs.simulate(self)),
            },
            "1  Collect": {
                "Collect…": lambda: self.collect(self._opened, block()),
                "Retake…": lambda: self.retake(self._opened, block()),
                "Import a file…": lambda: self._ask("import", dialogs.import_file(self, self.study, block())),
                "Add recorded frames…": lambda: self._ask("add", dialogs.add(self, self._opened, block())),
            },
            "2  Label": {"Label…": self._label},
            "3  Learn": {
                "Select wavelengths": lambda: self._run("Select wavelengths", "select", self._opened.path),
                "Train…": self._train,
                "Report…": self._report,
            },
        }.items():
            side.addWidget(QLabel(f"<b>{heading}</b>"))
            for text, action in actions.items():
                self.buttons[text] = shortcut_button(text, lambda action=action: self._guarded(action))
                side.addWidget(self.buttons[text])
            side.addSpacing(14)
        side.addStretch()
        self.buttons["Open…"].setShortcut(QKeySequence.StandardKey.Open)
        shares = {self.title: 0, self.design: 0, self.table: 5, self.outlook: 0, self.job: 3}
        for widget, share in shares.items():
            main.addWidget(widget, share)
        self.setCentralWidget(content := QWidget())
        layout = QHBoxLayout(content)
        layout.setContentsMargins(14, 14, 14, 14)
        layout.setSpacing(8)
        layout.addLayout(side)
        layout.addSpacing(10)
        layout.addLayout(main, 1)

    def open(self, path: Path) -> None:
        with self.job.message.reporting():
            self.study = Study(path.absolute())
            self.table.setRowCount(0)  # if this one cannot be shown, the last one must not pass for it
            self.design.clear()
            self.refresh()

    def collect(self, study: Study, block: str) -> None:
        """Take the next acquisition, on a rig that this window opens. `block` is the selected one, if any."""
        self._ask("collect", dialogs.collect(self, study, block, self._rig))

    def retake(self, study: Study, block: str) -> None:
        """Likewise, take some wavelengths of the block's latest acquisition again."""
        self._ask("retake", dialogs.retake(self, block, self._rig))

    def stop(self) -> None:
        """What Escape does, and a console's Stop: end a command that is using the rig."""
        self.job.stop_output()

    def addToolBar(self, bar: QToolBar) -> None:  # pyright: ignore[reportIncompatibleMethodOverride]
        """The Stop that the console puts on this window must stop this window's output too."""
        super().addToolBar(bar)
        QTimer.singleShot(
            0, lambda: [each.pressed.connect(self.stop) for each in bar.findChildren(QPushButton, "stop")]
        )

    def setVisible(self, visible: bool) -> None:
        """An armed console puts this window away, as its work would hold up Stop. So would the labeller's."""
        super().setVisible(visible)
        if self.labeller and (self._labeller_put_away or self.labeller.isVisible()):
            self.labeller.setVisible(visible)
            self._labeller_put_away = not visible

    def refresh(self) -> None:
        if self._awaited and (self._awaited / "study.json").exists():
            path, self._awaited = self._awaited, None
            self.open(path)
        if not self.job.busy:
            self._awaited = None
        for text, each in self.buttons.items():
            ready = bool(self.study) or text in NEED_NO_STUDY
            each.setEnabled(ready and (not self.job.busy or (text == "Label…" and not self.job.watched)))
        if self.study:
            self.title.setText(self.study.path.name)
            with self.outlook.reporting():
                self.study = Study(self.study.path)
                status = self.table.show_study(self.study)
                self.design.say(status.design)
                self.outlook.say(status.outlook, error=status.free_bytes < status.remaining_bytes)

    def closeEvent(self, a0: QCloseEvent | None) -> None:
        question = "A step is still running. Stop it and close?"
        if self.job.busy and not confirm(self, question):
            if a0:
                a0.ignore()
            return
        self.job.stop(wait=True)
        if a0 and self.labeller:
            a0.setAccepted(self.labeller.close())

    @property
    def _opened(self) -> Study:
        assert self.study
        return self.study

    def _guarded(self, action: Callable[[], object]) -> None:
        with self.job.message.reporting():
            action()

    def _run(
        self, title: str, command: str, *arguments: object, labels: Mapping[str, str] | None = None
    ) -> None:
        self._then = None
        watched = "--arm" in arguments
        emits = command in ("collect", "retake")
        self.job.start("study", command, *arguments, title=title, labels=labels, watched=watched, emits=emits)

    def _ask(self, command: str, form: Form) -> bool:
        """Run the command unless its form is cancelled: on the study that it names, or the open one."""
        if not form.exec():
            return False
        if "--rig" in form.fields:
            self._rig = form.value("--rig")
        names_study = "study" in form.fields
        arguments = form.arguments() if names_study else [self._opened.path, *form.arguments()]
        self._run(form.windowTitle(), command, *arguments, labels=form.labels)
        if names_study:
            self._awaited = Path(form.value("study"))
        return True

    def _ask_open(self) -> None:
        if folder := wait_for_path(self, "Open a study's folder", kind="folder"):
            self.open(folder)

    def _label(self) -> None:
        if not self.labeller or self.labeller.close():
            self.labeller = Labeller(self._opened, self.table.acquisition(self._opened))
            self.labeller.show()

    def _train(self) -> None:
        if self._ask("train", form := dialogs.train(self, self._opened)):
            model = Path(form.value("--output")).absolute()
            wavelengths = form.value("--wavelengths")
            if wavelengths == "all":
                wavelengths = listed(self._opened.wavelengths_nm, ", ")
            self._then = lambda: self.trained.emit(model, wavelengths)

    def _report(self) -> None:
        if self._ask("report", form := dialogs.report(self, self._opened)):
            page = QUrl.fromLocalFile(str(Path(form.value("--output")).absolute()))
            self._then = lambda: QDesktopServices.openUrl(page)
