"""The windows that open beside the console."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from PyQt6.QtGui import QAction
from PyQt6.QtWidgets import QMainWindow, QPushButton, QToolBar, QWidget

from ..theme import console_style
from ..widgets import allow, button, stop_button

NOT_WHILE_ARMED = "Not while the rig is armed or sonicating"


@dataclass
class _Tool:
    action: QAction
    module: str  # relative to this package
    make: Callable[[ModuleType], QMainWindow]
    on_show: Callable[[Any], object] | None
    loading: Future[ModuleType] | None = None


class Toolbox:
    """A tool's libraries take most of a second to load, so another thread loads them."""

    def __init__(self, owner: QWidget) -> None:
        self.stop_rig: Callable[[], None] | None = None  # if it is set, each tool gets a STOP that calls it
        self._owner = owner
        self._loader = ThreadPoolExecutor(1)
        self._tools: dict[str, _Tool] = {}
        self._buttons: list[QPushButton] = []
        self.windows: dict[str, QMainWindow] = {}

    @property
    def is_open(self) -> bool:
        return any(window.isVisible() for window in self.windows.values())

    def add(
        self,
        name: str,
        module: str,
        make: Callable[[ModuleType], QMainWindow],
        on_show: Callable[[Any], object] | None = None,
    ) -> QAction:
        """Returns the action that opens the tool, for a menu."""
        tool = self._tools[name] = _Tool(QAction(name, self._owner), module, make, on_show)
        tool.action.triggered.connect(lambda: self._load(tool))
        return tool.action

    def add_recordings(self, place: Callable[[], Path]) -> QAction:
        """The window for replays, reports and exports. `place` is a recording, or a folder of them."""
        action = self.add(
            "Recordings and reports…",
            "..recordings",
            lambda module: module.RecordingsWindow(),
            lambda window: window.look_in(place()),
        )
        action.setShortcut("Ctrl+O")
        return action

    def button(self, text: str, action: QAction) -> QPushButton:
        self._buttons.append(button(text, action.trigger))
        return self._buttons[-1]

    def refresh(self, *, armed: bool) -> None:
        """While armed they are put away: their work would hold up this thread, which holds the lease."""
        for each in self._buttons:
            allow(each, NOT_WHILE_ARMED if armed else None)
        for name, tool in self._tools.items():
            tool.action.setEnabled(not armed)
            tool.action.setToolTip(NOT_WHILE_ARMED if armed else "")
            if armed:
                tool.loading = None
            elif tool.loading and tool.loading.done():
                loaded = tool.loading
                tool.loading = None
                self._show(name, loaded.result())
        if armed:
            for window in self.windows.values():
                window.hide()

    def stop(self) -> None:
        for window in self.windows.values():  # a study may be collecting
            if stop := getattr(window, "stop", None):
                stop()

    def close(self) -> None:
        """A window that refuses, because it has work under way, stays on the screen."""
        self._loader.shutdown()
        for window in self.windows.values():
            if not window.close():
                window.show()

    def _load(self, tool: _Tool) -> None:
        tool.loading = self._loader.submit(import_module, tool.module, __package__)

    def _show(self, name: str, module: ModuleType) -> None:
        tool = self._tools[name]
        if name not in self.windows:
            self.windows[name] = tool.make(module)
            if self.stop_rig:
                bar = QToolBar("Stop")
                bar.setMovable(False)
                bar.setStyleSheet(console_style())
                self.windows[name].addToolBar(bar)
                bar.addWidget(stop_button(self.stop_rig))
        window = self.windows[name]
        if tool.on_show:
            tool.on_show(window)
        window.show()
        window.raise_()
