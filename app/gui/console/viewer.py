"""The console on another computer: it watches, and has none of the rig's controls."""

import math

from ...imaging.records import LesionMap, Setup
from ...pipeline.figures import Figures
from ...pipeline.remote.viewer import Viewer
from ..application import create_application
from ..widgets import label
from .commands import MOMENT_S
from .launch import show_until_closed
from .mouse import WATCHING_TOOLS
from .window import Window

CANNOT = "This window only watches. Stop is on the controller's computer, and on the rig."


class ViewerConsole(Window):
    def __init__(self, viewer: Viewer, seconds: float | None = None) -> None:
        setup = viewer.status.setup
        super().__init__(viewer, "SIMULATION" if setup and setup.simulated else "", WATCHING_TOOLS)
        self.setWindowTitle(f"{self.windowTitle()} · VIEWER")
        self.figures = Figures()
        self._viewer = viewer
        self._end_s = viewer.now_s() + (seconds or math.inf)
        self._confirmed_s = viewer.status.time_s
        self.log.entry.hide()
        self.banner.path.addWidget(label(CANNOT, "muted", squeeze=True), 1)

    def take_map(self, lesion_map: LesionMap, setup: Setup) -> None:
        self.figures.add(lesion_map.summary, self.source.now_s())
        super().take_map(lesion_map, setup)

    def after_poll(self) -> None:
        if self.source.now_s() >= self._end_s:
            self.close()

    def unknown(self) -> str | None:
        if self.source.lost:
            return self._viewer.link.objection or "the run has ended, or the link to it is lost"
        if not (status := self.source.status).unconfirmed:
            self._confirmed_s = status.time_s
        late = status.time_s - self._confirmed_s > MOMENT_S
        return f"no confirmation from: {', '.join(status.unconfirmed)}" if late else None

    def stop(self) -> None:
        self.complain(CANNOT)


def run_viewer(viewer: Viewer, seconds: float | None) -> Figures:
    create_application()
    show_until_closed(window := ViewerConsole(viewer, seconds))
    return window.figures
