"""Open the operator's console, on a live rig or on a recording."""

import gc
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from PyQt6.QtWidgets import QApplication

from ..control.plan import Plan
from ..control.rig import Rig
from ..imaging.records import LesionMap
from ..pipeline.client import Client
from ..pipeline.headless import Figures
from .application import create_application
from .guard import guarding
from .live import Console, Simulator
from .window import Window

if TYPE_CHECKING:
    from ..replay.player import Player


def run_console(
    client: Client,
    *,
    rig: Rig,
    plan: Plan | None = None,
    simulator: Simulator | None = None,
    faults: Mapping[str, Sequence[str]] | None = None,
    autostart: bool = False,
    seconds: float | None = None,
    on_map: Callable[[LesionMap], None] | None = None,
) -> Figures:
    """Returns when the window is closed, which stops everything, or after `seconds` of shots.

    It raises if an instrument does not confirm that stop.
    `simulator`, `faults` and `autostart` are for the demo.
    """
    application = create_application()
    window = Console(
        client,
        rig=rig,
        plan=plan,
        simulator=simulator,
        faults=faults,
        autostart=autostart,
        seconds=seconds,
        on_map=on_map,
    )
    show_until_closed(application, window)
    client.stop()
    return window.figures


def run_replay(player: "Player") -> None:
    from .replay import ReplayConsole

    show_until_closed(create_application(), ReplayConsole(player))


def show_until_closed(application: QApplication, window: Window) -> None:
    with guarding(window):
        window.show()
        gc.freeze()  # a full collection of all that was imported would hold up the window
        application.exec()
