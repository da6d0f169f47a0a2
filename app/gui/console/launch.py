"""Open the operator's console, on a live rig or on a recording."""

import gc
from typing import Any

from ...pipeline.client import Client
from ...pipeline.figures import Figures
from ..application import create_application
from .guard import guarding
from .live import Console
from .window import Window


def run_console(client: Client, **options: Any) -> Figures:
    """Show a `Console`. Closing it stops everything; this raises unless each instrument confirms that."""
    create_application()
    show_until_closed(window := Console(client, **options))
    client.stop()
    return window.figures


def show_until_closed(window: Window) -> None:
    with guarding(window):
        window.show()
        gc.freeze()  # a full collection of all that was imported would hold up the window
        create_application().exec()
