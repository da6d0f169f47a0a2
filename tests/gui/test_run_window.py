"""The windows that are not the console, as their commands run them."""

import signal

from PyQt6.QtCore import QTimer
from PyQt6.QtWidgets import QWidget

from lesionscope.app.gui.application import run_window


def test_ctrl_c_closes_the_window(qapp):
    window = QWidget()
    handler = signal.getsignal(signal.SIGINT)
    QTimer.singleShot(0, lambda: signal.raise_signal(signal.SIGINT))
    assert run_window(window) == 0
    assert not window.isVisible()
    assert signal.getsignal(signal.SIGINT) is handler
