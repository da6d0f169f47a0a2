"""Two things that must reach the console from anywhere in the application: Escape, and any exception."""

import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from types import TracebackType

from PyQt6.QtCore import QEvent, QObject, Qt
from PyQt6.QtGui import QKeyEvent
from PyQt6.QtWidgets import QApplication, QDialog

from .window import Window


class _Escape(QObject):
    """A filter, since a shortcut does not fire in a menu or a modal dialog."""

    def __init__(self, window: Window) -> None:
        super().__init__()
        self._window = window

    def eventFilter(self, a0: QObject | None, a1: QEvent | None) -> bool:
        if not (isinstance(a1, QKeyEvent) and a1.key() == Qt.Key.Key_Escape):
            return False
        if a1.type() == QEvent.Type.ShortcutOverride:
            a1.accept()  # so that no shortcut takes the key
        elif a1.type() == QEvent.Type.KeyPress and not a1.isAutoRepeat():
            self._window.stop()
            if popup := QApplication.activePopupWidget():
                popup.close()
            elif isinstance(dialog := QApplication.activeWindow(), QDialog):
                dialog.reject()
        return True


@contextmanager
def guarding(window: Window) -> Iterator[None]:
    """Left alone, PyQt aborts on an exception in a slot, and pyqtgraph carries on as if all were well."""
    interrupted = False
    printed: set[str] = set()

    def caught(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        nonlocal interrupted
        if not isinstance(error, Exception):
            interrupted = True
            window.close()
            return
        cause = error.__context__ if isinstance(error, RuntimeWarning) and error.__context__ else error
        window.fail(f"stopped by an error in the window: {type(cause).__name__}: {cause}")
        if (text := "".join(traceback.format_exception(kind, error, trace))) not in printed:
            printed.add(text)
            print(text, file=sys.stderr)

    application = QApplication.instance()
    assert application
    escape = _Escape(window)
    hook = sys.excepthook
    application.installEventFilter(escape)
    # The system's own dialogs keep Escape to themselves.
    application.setAttribute(Qt.ApplicationAttribute.AA_DontUseNativeDialogs)
    sys.excepthook = caught
    try:
        with warnings.catch_warnings():
            # pyqtgraph turns an exception in a curve's paint, or in a mouse handler, into this warning.
            warnings.filterwarnings("error", "(Ignored exception|Error sending)", RuntimeWarning)
            yield
    finally:
        sys.excepthook = hook
        application.removeEventFilter(escape)
    if interrupted:
        raise KeyboardInterrupt
