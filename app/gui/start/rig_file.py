"""Edit a rig file, test its links, and open the console on it."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from PyQt6.QtCore import QTimer
from PyQt6.QtGui import QCloseEvent, QColor, QFontDatabase, QKeySequence, QTextCursor
from PyQt6.QtWidgets import QMainWindow, QMessageBox, QPlainTextEdit, QTextEdit

from ...common.writing import replacing
from ...control.checkup import Finding, check_rig
from ...control.presets import preset_tables
from ...control.required import MissingKeysError
from ...control.rig import Rig, load_rig
from ...control.template import rig_text
from .. import theme
from ..console.panels import Log
from ..widgets import Panel, allow, button, explain, label, row

MAX_BYTES = 1_000_000
VERDICT_COLOURS = {"ok": theme.GREEN, "note": theme.TEXT, "FAIL": theme.ORANGE}
INTRODUCTION = (
    "Fill in each key marked “required”, and remove the # before it. "
    "Testing the links emits and moves nothing."
)


def _write(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, "utf-8")


def create_rig_file(path: Path, preset: str) -> None:
    _write(path, rig_text(preset_tables(preset)))


class RigFileWindow(QMainWindow):
    """`operate` is called once the file is saved and valid."""

    def __init__(self, path: Path, operate: Callable[[], None]) -> None:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError("it is too large to be a rig file")
        text = path.read_text("utf-8-sig")
        super().__init__()
        self.setWindowTitle(f"{path.name} · LesionScope")
        self.setStyleSheet(theme.console_style())
        self._path = path
        self._operate = operate
        self._thread = ThreadPoolExecutor(1, "checkup")
        self._testing: Future[list[Finding]] | None = None
        self.editor = QPlainTextEdit(text)
        self.editor.setAccessibleName("Rig file")
        self.editor.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
        self._saved = self.editor.toPlainText()
        self.findings = Log("Findings")
        self.findings.entry.hide()
        self.findings.setFixedHeight(14 * self.fontMetrics().height())
        self.buttons = {
            "Save": button("Save", self._save),
            "Test the links": button("Test the links", self._test),
            "Open the console": button("Open the console", self._open_console, "primary"),
        }
        self.buttons["Save"].setShortcut(QKeySequence.StandardKey.Save)
        page = Panel()
        page.fill(
            label(str(path.absolute()), "title", squeeze=True),
            label(INTRODUCTION, "muted", wrap=True),
            self.editor,
            row(None, *self.buttons.values()),
            self.findings,
            grow=self.editor,
        )
        self.setCentralWidget(page)
        self.resize(56 * self.fontMetrics().height(), 44 * self.fontMetrics().height())
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._follow_test)

    def closeEvent(self, a0: QCloseEvent | None) -> None:
        if self._testing:
            self._say("note", "Wait for the test of the links, which holds the instruments.")
        if a0 and (self._testing or not self._may_leave()):
            a0.ignore()

    def _may_leave(self) -> bool:
        if self.editor.toPlainText() == self._saved:
            return True
        answers = QMessageBox.StandardButton
        offered = answers.Save | answers.Discard | answers.Cancel
        answer = QMessageBox.question(self, "Rig file", "Save the changes to the rig file?", offered)
        if answer == answers.Discard:
            self.editor.setPlainText(self._saved)
        return answer == answers.Discard or (answer == answers.Save and self._save())

    def _save(self) -> bool:
        text = self.editor.toPlainText()
        if text == self._saved:
            return True
        try:
            _write(self._path, text)
        except OSError as error:
            self._say(
                "FAIL",
                f"Not saved: {explain(error)}. The file is as it was, and your changes are still here.",
            )
            return False
        self._saved = text
        self._say("ok", "Saved.")
        return True

    def _load(self) -> Rig | None:
        """Save and read the file, or say why that cannot be done."""
        self.findings.text.clear()
        self.editor.setExtraSelections([])
        try:
            return load_rig(self._path) if self._save() else None
        except MissingKeysError as error:
            self._list_missing(error.keys)
        except (OSError, ValueError) as error:
            self._say("FAIL", explain(error).removeprefix(f"{self._path}: "))
        return None

    def _list_missing(self, keys: Sequence[str]) -> None:
        """Name them table by table, mark their lines, and put the cursor on the first."""
        by_table: dict[str, list[str]] = {}
        for table, _, key in (each.partition(".") for each in keys):
            by_table.setdefault(table, []).append(key)
        for table, names in by_table.items():
            self._say("FAIL", f"Under [{table}], fill in {', '.join(names)}.")
        marks = [
            mark for table, names in by_table.items() for key in names if (mark := self._mark(table, key))
        ]
        self.editor.setExtraSelections(marks)
        if marks:
            cursor = QTextCursor(marks[0].cursor)
            cursor.setPosition(cursor.selectionStart())
            self.editor.setTextCursor(cursor)
            self.editor.centerCursor()
            self.editor.setFocus()

    def _mark(self, table: str, key: str) -> QTextEdit.ExtraSelection | None:
        """Of the comment that a new rig file has in place of this key, if it is still there."""
        document = self.editor.document()
        found = document and document.find(f"# {key} =", document.find(f"[{table}]"))
        if not found or found.isNull():
            return None
        mark = QTextEdit.ExtraSelection()
        mark.cursor = found
        mark.format.setForeground(QColor(theme.INK))
        mark.format.setBackground(QColor(theme.ORANGE))
        return mark

    def _test(self) -> None:
        if rig := self._load():
            self._say("note", "Testing the links of a SIMULATION…" if rig.simulated else "Testing the links…")
            self._testing = self._thread.submit(check_rig, rig)
            self._timer.start(50)
            for each in self.buttons.values():
                allow(each, "the links are being tested")

    def _follow_test(self) -> None:
        if not (self._testing and self._testing.done()):
            return
        testing = self._testing
        self._testing = None
        self._timer.stop()
        for each in self.buttons.values():
            allow(each, None)
        try:
            findings = testing.result()
        except (OSError, ValueError) as error:
            self._say("FAIL", explain(error))
            return
        for each in findings:
            self._say(each.verdict, f"{each.subject}: {each.text}")
        if failed := [each.subject for each in findings if each.verdict == "FAIL"]:
            self._say("FAIL", f"The rig is not ready: fix the {', '.join(failed)}.")
        else:
            self._say("ok", "Every link works.")

    def _open_console(self) -> None:
        if self._load():
            self._operate()

    def _say(self, verdict: str, words: str) -> None:
        self.findings.add_line(verdict, words, VERDICT_COLOURS[verdict])
