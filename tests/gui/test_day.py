"""A new user's day, from `lesionscope` with no command, on the real processes and the simulated rig.

With LESIONSCOPE_PICTURES set to a folder, it saves a picture of each stage there.
"""

import csv
import os
import time
from pathlib import Path

import pytest
from msgspec.structs import replace
from PyQt6.QtCore import QTimer
from PyQt6.QtWidgets import QApplication
from support.console import use_tool

from lesionscope.app.cli import demo, main
from lesionscope.app.control.messages import State
from lesionscope.app.formats.reports.results import results
from lesionscope.app.gui import application
from lesionscope.app.recording.reader import Recording
from lesionscope.app.simulation.link import Simulator

PATIENCE_S = 100


def window_named(name):
    shown = (each for each in QApplication.topLevelWidgets() if each.isVisible())
    return next((each for each in shown if type(each).__name__ == name), None)


class User:
    """Runs a generator beside the application's own event loops. It yields each condition to wait for."""

    def __init__(self, steps):
        self.error, self.finished = None, False
        self._steps, self._ready, self._since_s = steps, lambda: True, time.monotonic()
        self._timer = QTimer(singleShot=True, interval=20, timeout=self._step)
        self._timer.start()

    def _step(self):
        try:
            if self.error or self.finished:
                QApplication.closeAllWindows()
            elif self._ready():
                self._ready, self._since_s = next(self._steps), time.monotonic()
            elif time.monotonic() - self._since_s > PATIENCE_S:
                console = window_named("Console")
                self._steps.throw(TimeoutError(console and console.log.text.toPlainText()))
        except StopIteration:
            self.finished = True
        except BaseException as error:
            self.error = error
        self._timer.start()

    def leave(self):
        self._timer.stop()


class Day:
    def __init__(self, folder):
        self.folder, self.console = folder, None

    @property
    def status(self):
        return self.console.source.status

    def picture(self, name, window=None):
        if folder := os.environ.get("LESIONSCOPE_PICTURES"):
            self.console and self.console.redraw()
            (window or self.console).grab().save(str(Path(folder) / f"{name}.png"))

    def press(self, name):
        self.console.refresh()
        self.console.buttons[name].click()  # which does nothing while it is disabled

    def imaging(self):
        """On a busy computer the controller rightly latches faults, so go on as an operator would."""
        self.press("Reset")
        self.press("Image")
        return self.console.condition.live and self.status.reference.reaches_here

    def carried_out(self):
        if self.status.state is State.SONICATING or self.console.commands.starting:
            return False
        self.press("Reset")
        self.press("Start")
        return not self.console.draft.remaining

    def begin_block(self, sample):
        number = self.status.block.number
        self.console.block_bar.new_block.click()
        form = window_named("BlockForm")
        form.sample.setText(sample)
        form.operator.setText("J. Doe")
        self.picture("new-block", form)
        form.begin_button.click()
        yield lambda: self.status.block.number > number
        yield self.imaging

    def fill_in(self, **values):
        for name, value in values.items():
            self.console.editor.numbers[name].setValue(value)

    def steps(self):
        yield lambda: window_named("StartWindow")
        self.picture("start", window_named("StartWindow"))
        window_named("StartWindow").buttons["Run the demo"].click()
        yield lambda: window_named("Console")
        self.console = window_named("Console")
        self.console.stop_button.click()
        yield lambda: self.console.refresh() or self.console.block_bar.new_block.isEnabled()
        self.console.editor.table.selectAll()
        self.console.refresh()
        self.console.editor.buttons["Remove"].click()
        yield from self.a_line_with_a_gap()
        yield from self.a_fault()
        yield from self.a_single_lesion()
        yield from self.a_table_of_both()

    def a_line_with_a_gap(self):
        console = self.console
        yield from self.begin_block("heart 1")
        assert self.status.recording and "Recording in" in console.block_bar.recording.text()
        depth_mm = round(console.draft.focus_depth_mm(0.0) + 1.5, 1)
        self.fill_in(target_depth_mm=depth_mm, power_w=6, max_time_s=10, cooling_s=0.5)
        use_tool(console, "Line", (-1, 12), (1, 12))
        (drawn,) = console.draft.lines
        drawn.line = replace(drawn.line, max_energy_j=8)  # as a plan file may say: too little for all of it
        yield self.carried_out
        yield lambda: console.fill_gaps.isVisible()
        self.picture("gap")
        for _ in range(3):
            if self.status.block.lines[0].gaps:
                console.fill_gaps.click()
                assert console.draft.remaining and self.status.state is State.IMAGING
                yield self.carried_out
        console.refresh()
        assert console.fill_gaps.isHidden() and console.editor.table.rows[0][-1] == "done"
        self.picture("line")

    def a_fault(self):
        console = self.console
        clear, laser = console.demo_menu.actions()[1], console.demo_menu.actions()[3]
        laser.menu().actions()[0].trigger()
        yield lambda: self.status.state is State.FAULT and self.status.health["laser"].problem
        console.refresh()
        assert "Check its power" in console.path.hint.text() and "socket://" not in console.path.hint.text()
        yield lambda: "Then press Reset" in console.log.text.toPlainText()
        assert "://" not in console.log.text.toPlainText()
        self.picture("fault")
        clear.trigger()
        yield lambda: self.press("Reset") or self.status.state is State.SAFE

    def a_single_lesion(self):
        yield from self.begin_block("heart 2")
        self.fill_in(target_depth_mm=0, max_time_s=2.5, cooling_s=0)
        use_tool(self.console, "Target", (0, 12))
        assert self.console.editor.table.rows[0][0] == "1"
        yield self.carried_out
        yield lambda: self.imaging() and self.has_settled()
        recording = self.status.recording_folder
        self.console.block_bar.record.click()
        yield lambda: not self.status.recording
        yield lambda: self.shows_the_reports_depth(recording)

    def shows_the_reports_depth(self, recording):
        with Recording(Path(recording)) as opened:
            if not opened.finished:
                return False
        (final,) = self.console.finals()
        return final.measurement.depth_mm == results(recording)[-1].size("depth")

    def has_settled(self):
        return any(each.measurement and each.measurement.settled for each in self.console.finals())

    def a_table_of_both(self):
        """The console is closed while it is being written."""
        self.console.results.buttons.itemAt(1).widget().click()
        yield lambda: window_named("RecordingsWindow")
        recordings = window_named("RecordingsWindow")
        assert [row[3] for row in recordings.table.rows] == ["heart 1 (simulated)", "heart 2 (simulated)"]
        recordings.table.selectAll()
        recordings.kind.setCurrentText("Table of sonications (CSV)")
        recordings.write_to(self.folder / "day.csv")
        self.console.close()
        assert recordings.isVisible() and "still being written" in recordings.job.message.text()
        yield lambda: not recordings.job.busy
        assert recordings.job.message.text().startswith("Wrote ")
        self.picture("recordings", recordings)
        recordings.close()
        yield lambda: window_named("StartWindow")
        assert not window_named("StartWindow").message.text()


@pytest.mark.timeout(400)
def test_two_blocks_a_line_a_gap_closed_a_fault_and_a_report(show, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(application, "has_screen", lambda: True)
    seeds, new_block = iter((3, 4)), Simulator.new_block
    monkeypatch.setattr(demo.Simulator, "new_block", lambda self: new_block(self, next(seeds)))
    day = Day(tmp_path)
    user = User(day.steps())
    status = main.main([])
    user.leave()
    if user.error:
        raise user.error
    assert status == 0 and user.finished
    assert "error in the window" not in day.console.log.text.toPlainText()

    with (tmp_path / "day.csv").open(encoding="utf-8-sig") as table:
        rows = list(csv.DictReader(table))
    assert {row["sample"] for row in rows} == {"heart 1", "heart 2"}
    assert {row["sonication"] for row in rows if row["sample"] == "heart 2"} == {"1"}
    for name in {row["recording"] for row in rows}:
        with Recording(tmp_path / name) as recording:
            assert recording.label.operator == "J. Doe" and recording.count_shots() > 50
