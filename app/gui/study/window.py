"""A study's status grid, and a button for each of its commands."""

import itertools
from collections.abc import Callable
from pathlib import Path

from PyQt6.QtCore import Qt, QTimer, QUrl
from PyQt6.QtGui import QCloseEvent, QColor, QDesktopServices, QKeySequence
from PyQt6.QtWidgets import (
    QAbstractItemView,
    QHBoxLayout,
    QHeaderView,
    QLabel,
    QMainWindow,
    QPushButton,
    QTableWidget,
    QTableWidgetItem,
    QToolBar,
    QVBoxLayout,
    QWidget,
)

from ....models.catalogue import listed
from ...study.recipe import METHODS, PAPER_ORDER_NM, PRESETS
from ...study.schedule import lesion_state, remaining, unfinished_blocks
from ...study.status import Cell, Status, collecting_s, duration
from ...study.store import Acquisition, Study
from ..theme import MUTED
from .forms import Form
from .job import JobPanel
from .labeller import Labeller
from .widgets import Message, ask_path, button, confirm

REFRESH_MS = 4000
WELCOME = "Begin a new study, open one, or simulate one to try the steps without a rig."
PART, COLLECTED, LABELLED = "#6b5316", "#1f4560", "#1d5c45"


def _item(text: str, cells: list[Cell], complete: bool) -> QTableWidgetItem:
    item = QTableWidgetItem(text.replace("-", "–"))
    item.setTextAlignment(Qt.AlignmentFlag.AlignCenter)
    if not any(cell.wavelengths for cell in cells):
        item.setForeground(QColor(MUTED))
    else:
        labelled = all(cell.labelled for cell in cells)
        item.setBackground(QColor(PART if not complete else LABELLED if labelled else COLLECTED))
    return item


class StudyWindow(QMainWindow):
    def __init__(
        self, parent: QWidget | None = None, *, path: Path | None = None, rig: Path | None = None
    ) -> None:
        super().__init__(parent)
        self.study: Study | None = None
        self.labeller: Labeller | None = None
        self._rig = str(rig or "")
        self._awaited: Path | None = None  # the study that the running command is making
        self._then: Callable[[], object] | None = None
        self._cells: dict[tuple[Path, int], Cell] = {}
        self.title, self.design, self.outlook = QLabel("No study is open"), Message(), Message()
        self.title.setTextFormat(Qt.TextFormat.PlainText)
        self.title.setStyleSheet("font-size: 16pt; font-weight: bold")
        self.design.say(WELCOME)
        self.table, self.job = QTableWidget(), JobPanel()
        self.table.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        self.table.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.table.setToolTip("Double-click an acquisition to label it")
        self.table.cellDoubleClicked.connect(lambda *_: self.buttons["Label…"].click())
        if (header := self.table.horizontalHeader()) is not None:
            header.setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.buttons: dict[str, QPushButton] = {}
        side, main = QVBoxLayout(), QVBoxLayout()
        for heading, actions in {
            "Study": {"New…": self._new, "Open…": self._ask_open, "Simulate…": self._simulate},
            "1  Collect": {
                "Collect…": self._collect,
                "Retake…": self._retake,
                "Import a file…": self._import,
                "Add recorded frames…": self._add,
            },
            "2  Label": {"Label…": self._label},
            "3  Learn": {"Select wavelengths": self._select, "Train…": self._train, "Report…": self._report},
        }.items():
            side.addWidget(QLabel(f"<b>{heading}</b>"))
            for text, action in actions.items():
                self.buttons[text] = button(text, lambda action=action: self._guarded(action))
                side.addWidget(self.buttons[text])
            side.addSpacing(14)
        side.addStretch()
        self.buttons["Open…"].setShortcut(QKeySequence.StandardKey.Open)
        for widget, stretch in (
            (self.title, 0),
            (self.design, 0),
            (self.table, 5),
            (self.outlook, 0),
            (self.job, 3),
        ):
            main.addWidget(widget, stretch)
        self.setCentralWidget(content := QWidget())
        layout = QHBoxLayout(content)
        layout.setContentsMargins(14, 14, 14, 14)
        layout.setSpacing(8)
        layout.addLayout(side)
        layout.addSpacing(10)
        layout.addLayout(main, 1)
        self.job.busy_changed.connect(self.refresh)
        self.job.succeeded.connect(lambda: self._then and self._then())
        (timer := QTimer(self)).timeout.connect(self.refresh)
        timer.start(REFRESH_MS)
        self.setWindowTitle("Study · LesionScope")
        self.resize(1080, 780)
        self.refresh()
        if path:
            self.open(path)

    def open(self, path: Path) -> None:
        with self.job.message.reporting():
            self.study, self._cells = Study(path.absolute()), {}
            self.table.clearSelection()
            self.refresh()

    def run(self, command: str, *arguments: object, then: Callable[[], object] | None = None) -> None:
        """Start `lesionscope study COMMAND` on the open study."""
        self._then = then
        self.job.start(
            "study",
            command,
            self._opened.path,
            *arguments,
            watched="--arm" in arguments,
            emits=command in ("collect", "retake"),
        )

    def stop(self) -> None:
        """What Escape does, and a console's Stop: end a command that is using the rig."""
        self.job.stop_output()

    def addToolBar(self, bar: QToolBar) -> None:  # pyright: ignore[reportIncompatibleMethodOverride]
        """The Stop that the console puts on this window must stop this window's output too."""
        super().addToolBar(bar)
        QTimer.singleShot(
            0, lambda: [each.pressed.connect(self.stop) for each in bar.findChildren(QPushButton, "stop")]
        )

    def refresh(self) -> None:
        if self._awaited and (self._awaited / "study.json").exists():
            path, self._awaited = self._awaited, None
            self.open(path)
        if not self.job.busy:
            self._awaited = None
        for text, each in self.buttons.items():
            ready = bool(self.study) or text in ("New…", "Open…", "Simulate…")
            each.setEnabled(ready and (not self.job.busy or (text == "Label…" and not self.job.watched)))
        if self.study:
            with self.outlook.reporting():
                self.study = Study(self.study.path)
                self._show(Status.of(self.study, cell_of=self._cell))

    def _cell(self, acquisition: Acquisition) -> Cell:
        """Reading every mask each time would stall the window. Each write changes its folder's time."""
        folder = acquisition.folder
        key = folder, folder.stat().st_mtime_ns if folder.exists() else 0
        if key not in self._cells:
            self._cells[key] = Cell.of(acquisition)
        return self._cells[key]

    def closeEvent(self, a0: QCloseEvent | None) -> None:
        question = "A command is still running. Stop it and close?"
        if self.job.busy and not confirm(self, question):
            if a0:
                a0.ignore()
            return
        self.job.stop(wait=True)
        if a0 and self.labeller:
            a0.setAccepted(self.labeller.close())

    def _show(self, status: Status) -> None:
        self.title.setText(status.study.path.name)
        self.design.say(status.design)
        self.outlook.say(status.outlook, error=status.free_bytes < status.remaining_bytes)
        self.table.setColumnCount(len(status.headings))
        self.table.setHorizontalHeaderLabels(status.headings)
        self.table.setRowCount(len(status.rows) + status.blocks_to_begin)
        self.table.setVerticalHeaderLabels(
            [row.block for row in status.rows] + ["to come"] * status.blocks_to_begin
        )
        for index, row in enumerate(status.rows):
            for column, cell in enumerate(row.steps):
                self.table.setItem(index, column, _item(row.texts[column], [cell], not cell.missing))
            self.table.setItem(index, len(row.steps), _item(row.texts[-1], row.frames, True))
        for index, column in itertools.product(
            range(len(status.rows), self.table.rowCount()), range(len(status.headings))
        ):
            self.table.setItem(index, column, _item("-", [], False))

    @property
    def _opened(self) -> Study:
        assert self.study
        return self.study

    def _guarded(self, action: Callable[[], None]) -> None:
        with self.job.message.reporting():
            action()

    def _selected_block(self) -> str | None:
        rows, blocks = [index.row() for index in self.table.selectedIndexes()], self._opened.blocks
        return blocks[rows[0]] if rows and rows[0] < len(blocks) else None

    def _selected(self) -> Acquisition | None:
        if not (block := self._selected_block()):
            return None
        choices = self._opened.steps(block) + [
            each for each in self._opened.acquisitions(block) if each.is_frame
        ]
        return choices[min(self.table.currentColumn(), len(choices) - 1)]

    def _fresh(self, stem: str, suffix: str) -> Path:
        paths = (self._opened.path / f"{stem}-{number}{suffix}" for number in itertools.count(1))
        return next(path for path in paths if not path.exists())

    def _ask_open(self) -> None:
        if folder := ask_path(self, "Open a study's folder", kind="folder"):
            self.open(folder)

    def _new(self) -> None:
        form = self._design_form("Create", "The defaults are those of Wu et al.", 19, "690:950:5")
        form.text("Lesions in each", "--lesions", 3)
        self._make("new", form)

    def _simulate(self) -> None:
        text = "A labelled study of simulated blocks. It tests the steps, and says nothing about real tissue."
        form = self._design_form("Simulate", text, 6, listed(PAPER_ORDER_NM))
        form.text("Seed", "--seed", 0)
        self._make("simulate", form)

    def _design_form(self, title: str, text: str, blocks: int, wavelengths: str) -> Form:
        form = Form(self, title, text)
        form.path("New or empty folder", "study", kind="folder")
        form.text("Wavelengths (nm)", "--wavelengths", wavelengths, "780,775 or FIRST:LAST:STEP")
        form.text("Averages", "--averages", 100)
        form.text("Also keep averages of", "--fewer-averages", "1,8", "none")
        form.text("Blocks of tissue", "--blocks", blocks)
        return form

    def _make(self, command: str, form: Form) -> None:
        if form.exec():
            self._then = None
            self.job.start("study", command, *form.arguments())
            self._awaited = Path(form.value("study"))

    def _collect(self) -> None:
        study, block = self._opened, self._selected_block()
        if not (block and remaining(study, block)):
            block = (unfinished_blocks(study) or [study.new_block_name()])[-1]
        step = remaining(study, block)[0]
        when = "before ablation" if step.name == "0" else f"after lesion {step.name}"
        imaging_s = collecting_s(study.design, len(step.missing_nm()))
        text = f"Next is {block}, {when}: about {duration(imaging_s)}. The laser will fire."
        form = Form(self, "Collect", text)
        form.path("Rig file", "--rig", self._rig)
        form.text("Block in the bath", "--block", block, needed=True)
        if step.wavelengths_nm:
            form.flag("Leave this one unfinished: the next lesion has been made", "--skip")
        elif lesion_state(step) != "made":
            form.flag(f"Lesion {step.name} has been made, and has cooled", "--lesion-made")
        form.path("Plan", "--plan", hint="optional: makes the block's remaining lesions", needed=False)
        form.flag("Arm: the plan will emit HIFU", "--arm")
        self._run_on_rig("collect", form)

    def _retake(self) -> None:
        text = "Of a block's latest acquisition. The old takes are kept. The laser will fire."
        form = Form(self, "Retake", text)
        form.path("Rig file", "--rig", self._rig)
        form.text("Block in the bath", "--block", self._selected_block() or "", needed=True)
        form.text("Wavelengths (nm)", "--wavelengths", hint="780,775", needed=True)
        self._run_on_rig("retake", form)

    def _run_on_rig(self, command: str, form: Form) -> None:
        if form.exec():
            self._rig = form.value("--rig")
            self.run(command, *form.arguments())

    def _import(self) -> None:
        form = Form(self, "Import", "IPASC, a Verasonics workspace, or channel data or images as arrays.")
        form.path("File", "file")
        form.text("Block", "--block", self._selected_block() or self._opened.new_block_name(), needed=True)
        form.text("Lesions so far", "--acquisition", 0)
        form.path("Mask", "--mask", hint="optional PNG", needed=False)
        form.text("Wavelengths (nm)", "--wavelengths", hint="if the file does not say")
        form.flag("It is the B-mode of an imported acquisition", "--bmode")
        form.text("Pixel size (mm)", "--pixel-mm", hint="if it holds ready images")
        form.text("Other options", "", hint="as for lesionscope study import, such as --pitch-mm 0.3")
        if form.exec():
            self.run("import", *form.arguments())

    def _add(self) -> None:
        form = Form(self, "Add frames", "Frames of one piece of tissue must all go in one block.")
        form.path("Recording", "recording", kind="folder")
        form.text("Block", "--block", self._selected_block() or self._opened.new_block_name(), needed=True)
        form.text("At (s)", "--at", hint="12,30.5; by default, every 10 s")
        if form.exec():
            self.run("add", *form.arguments())

    def _label(self) -> None:
        if not self.labeller or self.labeller.close():
            self.labeller = Labeller(self._opened, self._selected())
            self.labeller.show()

    def _select(self) -> None:
        self.run("select")

    def _train(self) -> None:
        have_nm = self._opened.wavelengths_nm
        pair_nm = PAPER_ORDER_NM[:2] if set(PAPER_ORDER_NM[:2]) <= set(have_nm) else have_nm[:2]
        form = Form(self, "Train", "Train on the labelled blocks, and score on some that are held out.")
        form.choice("Method", "--method", list(METHODS), "live")
        form.text(
            "Wavelengths (nm)", "--wavelengths", listed(pair_nm), "in firing order, or: all", needed=True
        )
        form.choice("Budget", "--preset", list(PRESETS), "standard")
        form.path("Fine-tune", "--start", hint="optional: a model file, or: shipped", needed=False)
        form.path("Model to write", "--output", self._fresh("model", ".onnx"), kind="save")
        if form.exec():
            self.run("train", *form.arguments())

    def _report(self) -> None:
        form = Form(self, "Report", "Train and compare every method, and write one HTML page.")
        form.choice("Budget", "--preset", list(PRESETS), "quick")
        form.path("Page to write", "--output", self._fresh("report", ".html"), kind="save")
        if form.exec():
            page = QUrl.fromLocalFile(str(Path(form.value("--output")).absolute()))
            self.run("report", *form.arguments(), then=lambda: QDesktopServices.openUrl(page))
