"""The window's top row: its menus, and room at their right."""

from collections.abc import Callable

from PyQt6.QtCore import Qt
from PyQt6.QtGui import QAction
from PyQt6.QtWidgets import QMenu, QMenuBar, QSizePolicy, QWidget

from ..widgets import row

Actions = dict[str, Callable[[], object]]  # by their text, with any shortcut after a tab


def add_actions(menu: QMenu, actions: Actions) -> None:
    """Put them at the top of a menu."""
    made = []
    for text, act in actions.items():
        words, _, keys = text.partition("\t")
        action = QAction(words, menu)
        action.setShortcut(keys)
        action.triggered.connect(lambda _, act=act: act())
        made.append(action)
    first = next(iter(menu.actions()), None)
    menu.insertActions(first, made)
    if first:
        menu.insertSeparator(first)


class Menus(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._bar = QMenuBar()
        self._bar.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        self._row = row(self._bar)
        self._row.setAlignment(Qt.AlignmentFlag.AlignLeft)
        self.setLayout(self._row)

    def add(self, name: str, actions: Actions) -> QMenu:
        menu = QMenu(name, self)
        menu.setToolTipsVisible(True)
        add_actions(menu, actions)
        self._bar.addMenu(menu)
        return menu

    def add_beside(self, widget: QWidget) -> None:
        self._row.addWidget(widget, 1)
