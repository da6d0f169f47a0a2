from contextlib import ExitStack

import pytest
from PyQt6.QtCore import QSettings
from support.console import LabClient

from lesionscope.app.gui.application import create_application
from lesionscope.app.gui.console.guard import guarding
from lesionscope.app.gui.console.live import Console


@pytest.fixture
def show(qtbot, tmp_path, monkeypatch):
    """Shows a window as the commands do, with its settings in the test's folder."""
    create_application()
    settings = str(tmp_path / "settings.ini")
    monkeypatch.setattr(
        "lesionscope.app.gui.console.frame.QSettings",
        lambda: QSettings(settings, QSettings.Format.IniFormat),
    )
    with ExitStack() as stack:

        def show(window):
            stack.enter_context(guarding(window))
            stack.callback(window.deleteLater)
            stack.callback(lambda: window.isVisible() and window.close())
            window.showNormal()
            window.resize(1366, 768)
            qtbot.waitExposed(window)
            qtbot.wait(1)
            return window

        yield show


@pytest.fixture
def console(show, capsys):
    """Opens the console on a rig in virtual time. An error in the window that no test asked for fails it."""
    windows = []

    def console(rig=None, **options):
        client = LabClient(rig)
        windows.append(window := Console(client, rig=client.rig, **options))
        window.timer.stop()
        window.refresh()
        return show(window)

    yield console
    for window in windows:
        log = window.log.text.toPlainText()
        assert log.count("error in the window") == log.count("on purpose"), capsys.readouterr().err
