"""Start Qt, or say what stands in its way."""

import ctypes
import functools
import os
import sys
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from PyQt6.QtWidgets import QApplication, QWidget

# What Qt's xcb plug-in loads, and the Debian package of each.
LIBRARIES = dict(line.split() for line in Path(__file__).with_name("libraries.txt").read_text().splitlines())


def require_display() -> None:
    """Qt aborts the process when it cannot open a window, so look first."""
    if sys.platform != "linux":
        return
    platform = os.environ.get("QT_QPA_PLATFORM") or (
        "wayland" if os.environ.get("WAYLAND_DISPLAY") else "xcb"
    )
    needed = [
        name for name in LIBRARIES if platform == "xcb" or not name.startswith(("libxcb", "libxkbcommon-x"))
    ]
    if missing := [name for name in needed if not _loads(name)]:
        packages = " ".join(LIBRARIES[name] for name in missing)
        raise OSError(
            f"Qt needs {', '.join(missing)}; on Debian or Ubuntu run: sudo apt-get install {packages}"
        )
    if platform == "xcb" and not _x_server_answers(os.environ.get("DISPLAY", "")):
        where = (
            f"the display {os.environ['DISPLAY']} does not answer"
            if os.environ.get("DISPLAY")
            else "no display"
        )
        raise OSError(f"cannot open a window: {where} (demo, run and replay also work with --headless)")


def has_screen() -> bool:
    """Whether a window would open where somebody can see it."""
    if os.environ.get("QT_QPA_PLATFORM") in ("offscreen", "minimal"):
        return False
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def _loads(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True


@functools.cache
def _x_server_answers(display: str) -> bool:
    """The connection stays open: a bare X server restarts when its last client goes, and refuses Qt."""
    xcb = ctypes.CDLL("libxcb.so.1")
    xcb.xcb_connect.restype = ctypes.c_void_p
    return not xcb.xcb_connection_has_error(ctypes.c_void_p(xcb.xcb_connect(os.fsencode(display), None)))


def create_application() -> "QApplication":
    """Call it before importing or making any window."""
    require_display()
    return _application()


def run_window(window: "QWidget") -> int:
    """Show it until it is closed. Ctrl-C closes it too, where pyqtgraph would print it and carry on."""
    from PyQt6.QtCore import QTimer

    application = _application()
    earlier_hook = sys.excepthook

    def caught(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        if isinstance(error, KeyboardInterrupt):
            application.closeAllWindows()
        else:
            earlier_hook(kind, error, trace)

    timer = QTimer()
    timer.timeout.connect(lambda: None)  # Python handles a signal only while Python code runs
    timer.start(200)
    sys.excepthook = caught
    try:
        window.show()
        return application.exec()
    finally:
        timer.stop()
        sys.excepthook = earlier_hook


@functools.cache  # Qt ends if nothing refers to it
def _application() -> "QApplication":
    from PyQt6.QtWidgets import QApplication

    from .theme import apply_theme

    application = QApplication.instance()
    if not isinstance(application, QApplication):
        application = QApplication(["LesionScope"])
    application.setOrganizationName("LesionScope")
    application.setApplicationName("LesionScope")
    apply_theme(application)
    return application
