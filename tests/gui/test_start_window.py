"""The first window, the rig file's window, and the window on recordings."""

from contextlib import closing

import pytest
from PyQt6.QtCore import QTimer
from support.recordings import made_up_run, record

from lesionscope.app.common.settings import to_tables
from lesionscope.app.control.template import rig_text
from lesionscope.app.gui.application import create_application
from lesionscope.app.gui.recordings import RecordingsWindow
from lesionscope.app.gui.start.window import StartWindow
from lesionscope.app.simulation.link import Simulator


@pytest.fixture
def start(qtbot, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    create_application()
    qtbot.addWidget(window := StartWindow())
    return window


def choose(window, act, problem=None):
    QTimer.singleShot(0, act)
    return window.choose(problem)


def test_with_no_command_and_no_screen_the_help_is_printed(cli):
    status, out, _ = cli()
    assert status == 2 and "usage: lesionscope" in out


def test_each_choice_is_a_command_and_a_failure_is_shown_afterwards(start):
    start.demo_preset.setCurrentText("l22-14v rig")
    assert choose(start, start.buttons["Run the demo"].click) == ["demo", "--preset", "l22-14v"]
    assert choose(start, start.buttons["Open images…"].click) == ["breast", "--view"]
    assert choose(start, start.close, "[Errno 13] the rig is in use") is None
    assert start.message.text() == "The rig is in use"


def test_a_rig_file_is_created_filled_in_tested_and_opened(start, qtbot, tmp_path):
    def findings():
        window.buttons["Test the links"].click()
        qtbot.waitUntil(window.buttons["Test the links"].isEnabled, timeout=100_000)
        return window.findings.text.toPlainText()

    start.create_rig(path := tmp_path / "rig.toml")
    window = start.rig_file
    lacking = findings()
    assert all(f"Under [{role}], fill in address" in lacking for role in ("laser", "tuner", "hifu", "meter"))
    assert "pick_off" in lacking and window.editor.textCursor().block().text().startswith("# address =")
    assert "# max_mm =" in [each.cursor.selectedText() for each in window.editor.extraSelections()]
    with closing(Simulator(1)) as simulator:
        window.editor.setPlainText(text := rig_text(to_tables(simulator.wait().rig)))
        assert findings().endswith("Every link works.") and path.read_text("utf-8") == text
    assert choose(start, window.buttons["Open the console"].click) == ["run", str(path)]


def test_a_rig_file_that_cannot_be_saved_keeps_its_changes_on_the_screen(start, tmp_path):
    (folder := tmp_path / "drive").mkdir()
    start.create_rig(folder / "rig.toml")
    window, before = start.rig_file, (folder / "rig.toml").read_text("utf-8")
    folder.rename(tmp_path / "unplugged")
    window.editor.appendPlainText("# mine")
    window.buttons["Open the console"].click()
    assert "Not saved" in window.findings.text.toPlainText() and window.editor.toPlainText().endswith(
        "# mine"
    )
    assert (tmp_path / "unplugged" / "rig.toml").read_text("utf-8") == before
    (tmp_path / "unplugged").rename(folder)
    window.buttons["Save"].click()
    assert (folder / "rig.toml").read_text("utf-8").endswith("# mine")


def test_a_failed_write_says_why_and_a_damaged_recording_hides_no_other(qtbot, tmp_path):
    create_application()
    good = record(tmp_path / "good", made_up_run(range(12)))
    damaged = record(tmp_path / "damaged", made_up_run(range(2)))
    for each in damaged.iterdir():
        each.write_bytes(b"not a database" * 100)
    qtbot.addWidget(window := RecordingsWindow())
    window.look_in(good)
    assert sorted(map(len, window.table.rows)) == [1, 5] and window.write.isEnabled()
    window.kind.setCurrentText("Table of sonications (CSV)")
    (tmp_path / "a file").touch()
    window.write_to(tmp_path / "a file" / "table.csv")
    qtbot.waitUntil(window.write.isEnabled, timeout=100_000)
    assert "a file" in window.job.message.text() and "Wrote" not in window.job.message.text()
    assert window.open_output.isHidden()
