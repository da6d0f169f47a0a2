"""The Tools menu, and the windows that it opens beside the console."""

from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from importlib import import_module
from types import ModuleType

from PyQt6.QtWidgets import QMainWindow, QToolBar

from ..theme import console_style
from ..widgets import stop_button
from .window import Window

TOOLS = {"Breast ultrasound…": ("breast.window", "BreastWindow"), "Study…": ("study", "StudyWindow")}


class Toolbox:
    """A tool's libraries take most of a second to load, so another thread loads them."""

    def __init__(self, console: Window) -> None:
        self._console, self._loader = console, ThreadPoolExecutor(1)
        self._loading: dict[str, Future[ModuleType]] = {}
        self.windows: dict[str, QMainWindow] = {}
        self.menu = console.add_menu("&Tools", {name: partial(self._load, name) for name in TOOLS})

    def refresh(self, armed: bool) -> None:
        """While armed they are put away: their work would hold up this thread, which holds the lease."""
        for action in self.menu.actions():
            action.setEnabled(not armed)
            action.setToolTip("Not while the rig is armed or sonicating" if armed else "")
        if armed:
            self._loading.clear()
            for window in self.windows.values():
                window.hide()
        for name in [name for name, loading in self._loading.items() if loading.done()]:
            self._show(name, self._loading.pop(name).result())

    def stop(self) -> None:
        for window in self.windows.values():  # a study may be collecting, on another rig
            if stop := getattr(window, "stop", None):
                stop()

    def close(self) -> None:
        self._loader.shutdown()
        for window in self.windows.values():
            window.close()

    def _load(self, name: str) -> None:
        self._loading[name] = self._loader.submit(import_module, f"..{TOOLS[name][0]}", __package__)

    def _show(self, name: str, module: ModuleType) -> None:
        if name not in self.windows:
            self.windows[name] = getattr(module, TOOLS[name][1])()
            self.windows[name].addToolBar(bar := QToolBar("Stop"))
            bar.setStyleSheet(console_style())
            bar.addWidget(stop_button(self._console.stop))
        self.windows[name].show()
        self.windows[name].raise_()
