"""Open the operator's console, on a live rig or on a recording."""

import gc
from collections.abc import Callable
from typing import Any

from PyQt6.QtCore import QEventLoop, QTimer

from ...pipeline.client import Client
from ...pipeline.figures import Figures
from ..application import create_application
from .guard import guarding
from .live import Console
from .window import Window


def run_console(client: Client, **options: Any) -> Figures:
    """Show a `Console`. Closing it stops everything; this raises unless each instrument confirms that."""
    create_application()
    window = Console(client, **options)
    show_until_closed(window, then=client.stop)
    return window.figures


def show_until_closed(window: Window, then: Callable[[], None] = lambda: None) -> None:
    """Call `then` as soon as the window closes, and return once its tools have finished their work too."""
    loop = QEventLoop()
    window.closed.connect(loop.quit)
    with guarding(window):
        window.show()
        gc.freeze()  # a full collection of all that was imported would hold up the window
        loop.exec()
        then()
        watch = QTimer()
        watch.timeout.connect(lambda: window.toolbox.is_open or loop.quit())
        watch.start(100)
        if window.toolbox.is_open:
            loop.exec()
        watch.stop()
