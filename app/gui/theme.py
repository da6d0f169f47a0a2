"""The dark theme."""

import pyqtgraph
from PyQt6.QtGui import QColor, QPalette
from PyQt6.QtWidgets import QApplication

BACKGROUND, PANEL, TEXT, MUTED, ACCENT = "#14171c", "#1e232b", "#e6e9ee", "#8b94a3", "#56b4e9"


def apply_theme(application: QApplication) -> None:
    application.setStyle("Fusion")
    palette, role = QPalette(QColor(PANEL), QColor(BACKGROUND)), QPalette.ColorRole
    for each in (role.WindowText, role.Text, role.ButtonText):
        palette.setColor(each, QColor(TEXT))
        palette.setColor(QPalette.ColorGroup.Disabled, each, QColor(MUTED))
    palette.setColor(role.Base, QColor(PANEL))
    palette.setColor(role.Highlight, QColor(ACCENT))
    application.setPalette(palette)
    pyqtgraph.setConfigOptions(imageAxisOrder="row-major", background=BACKGROUND, foreground=TEXT)
