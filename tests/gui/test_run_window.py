"""The windows that are not the console, as their commands run them."""

import signal
import sys

from PyQt6.QtCore import QTimer
from PyQt6.QtWidgets import QWidget

from lesionscope.app.gui.application import run_window


def test_ctrl_c_closes_the_window(qapp):
    window = QWidget()
    hook = sys.excepthook
    QTimer.singleShot(0, lambda: signal.default_int_handler(signal.SIGINT, None))
    assert run_window(window) == 0
    assert not window.isVisible()
    assert sys.excepthook is hook
