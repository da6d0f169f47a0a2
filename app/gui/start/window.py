"""The first window, which offers the demo, a rig, a recording or the breast window."""

import os
import sys
from collections.abc import Callable
from pathlib import Path

from PyQt6.QtCore import QEventLoop, QTimer
from PyQt6.QtGui import QCloseEvent
from PyQt6.QtWidgets import QMainWindow, QPushButton, QWidget

from ...control.presets import PRESETS
from ..console.toolbox import Toolbox
from ..theme import console_style
from ..widgets import Panel, ask_folder, ask_path, button, choice, column, explain, label, row, sentence
from .rig_file import RigFileWindow, create_rig_file

PURPOSE = "Live photoacoustic lesion maps for HIFU ablation. For research, not clinical use."


def _offer(title: str, words: str, *controls: QWidget) -> Panel:
    card = Panel()
    text = column(label(title, "heading"), label(words, "muted"), spacing=2)
    card.fill(row(text, *controls, grow=text, spacing=8))
    return card


class StartWindow(QMainWindow):
    """It only chooses: `choose` returns the command to run, and can be called again afterwards."""

    def __init__(self) -> None:
        super().__init__()
        self.setWindowTitle("LesionScope")
        self.setStyleSheet(console_style())
        self._loop = QEventLoop()
        self._chosen: list[str] | None = None
        self._failure: BaseException | None = None
        self.rig_file: RigFileWindow | None = None
        self.toolbox = Toolbox(self)
        self._recordings = self.toolbox.add_recordings(Path.cwd)
        self.buttons: dict[str, QPushButton] = {}
        presets = {f"{name} rig": name for name in PRESETS}
        self.demo_preset = choice("The demo's rig", presets)
        self.rig_preset = choice("The new rig's starting point", presets)
        self.folder = label("", "muted", squeeze=True)
        self.message = label("", "warning", wrap=True)
        self._lay_out()
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._tick)
        self._timer.start(100)
        # It stays on the screen while a command loads, until that command's own window runs.
        self._hider = QTimer(self)
        self._hider.setSingleShot(True)
        self._hider.timeout.connect(self.hide)

    def choose(self, problem: str | None = None) -> list[str] | None:
        """The arguments of a command, or None once it is closed. `problem` is how the last one failed."""
        self._hider.stop()
        self._chosen = None
        self.message.setText(sentence(problem or ""))
        self.show()
        hook = sys.excepthook
        sys.excepthook = self._catch  # PyQt would abort, on Ctrl-C too
        try:
            self._loop.exec()
        finally:
            sys.excepthook = hook
        if self._failure:
            raise self._failure
        if self._chosen:
            self._hider.start()
        return self._chosen

    def open_rig(self, path: Path) -> None:
        if self.rig_file and not self.rig_file.close():
            return
        try:
            self.rig_file = RigFileWindow(path, lambda: self._pick("run", str(path.absolute())))
        except (OSError, ValueError) as error:
            self.message.setText(f"{path} cannot be opened: {explain(error)}")
        else:
            self.message.clear()
            self.rig_file.show()

    def create_rig(self, path: Path) -> None:
        try:
            create_rig_file(path, self.rig_preset.currentData())
        except OSError as error:
            self.message.setText(f"The rig file was not written: {explain(error)}")
        else:
            self.open_rig(path)

    def closeEvent(self, a0: QCloseEvent | None) -> None:
        """It waits for any of its windows that has unsaved or unfinished work."""
        if all(each.close() for each in self._windows()):
            self._loop.quit()
        elif a0:
            a0.ignore()

    def _tick(self) -> None:
        self.toolbox.refresh(armed=False)

    def _catch(self, _: type, error: BaseException, __: object) -> None:
        self._failure = error
        self._loop.quit()

    def _windows(self) -> list[QMainWindow]:
        return [*self.toolbox.windows.values(), *filter(None, [self.rig_file])]

    def _lay_out(self) -> None:
        def ask_rig(then: Callable[[Path], None], *, save: bool) -> None:
            title = "Create a rig file" if save else "Open a rig file"
            ask_path(
                self, title, "toml", then, save=save, suggestion=Path("rig.toml").absolute() if save else None
            )

        actions = {
            "Run the demo": lambda: self._pick("demo", "--preset", self.demo_preset.currentData()),
            "Create…": lambda: ask_rig(self.create_rig, save=True),
            "Open a rig…": lambda: ask_rig(self.open_rig, save=False),
            "Recordings…": self._recordings.trigger,
            "Open images…": lambda: self._pick("breast", "--view"),
            "Change…": lambda: ask_folder(self, "Where new recordings go", self._work_in),
        }
        buttons = self.buttons = {text: button(text, act) for text, act in actions.items()}
        buttons["Run the demo"].setObjectName("primary")
        for text in ("Run the demo", "Open a rig…", "Recordings…", "Open images…"):
            buttons[text].setStyleSheet("min-width: 8em; padding: 6px")
        demo = "Watch lesions grow in a simulated block. It needs no hardware."
        rig = "Describe your instruments in a file, test their links, operate them."
        recording = "Replay a block, or write its report or an export."
        breast = "Outline lesions in breast ultrasound images. It does not diagnose."
        layout = column(
            label("LesionScope", "state"),
            label(PURPOSE, "muted"),
            _offer("The demo", demo, self.demo_preset, buttons["Run the demo"]),
            _offer("A rig", rig, self.rig_preset, buttons["Create…"], buttons["Open a rig…"]),
            _offer("A recording", recording, buttons["Recordings…"]),
            _offer("Breast ultrasound", breast, buttons["Open images…"]),
            row(self.folder, buttons["Change…"], grow=self.folder),
            self.message,
            None,
            spacing=9,
        )
        layout.setContentsMargins(20, 14, 20, 10)
        page = QWidget()
        page.setLayout(layout)
        self.setCentralWidget(page)
        self.message.setMinimumHeight(2 * self.fontMetrics().height())
        self._work_in(Path.cwd())

    def _work_in(self, folder: Path) -> None:
        try:
            os.chdir(folder)
        except OSError as error:
            self.message.setText(sentence(explain(error)))
        self.folder.setText(f"New recordings go in {Path.cwd()}")

    def _pick(self, *arguments: str) -> None:
        """The other windows close first: they would have no STOP, and could hold up the console."""
        if not all(each.close() for each in self._windows()):
            self.message.setText("Another of LesionScope's windows has unfinished work: see to that first.")
            return
        self._chosen = list(arguments)
        self.message.setText("Starting… The first run compiles code, which takes a while.")
        self.repaint()
        self._loop.quit()
