"""The dark theme. The hues are Okabe and Ito's, which colour-blind readers can tell apart."""

from pathlib import Path
from string import Template

import pyqtgraph
from PyQt6.QtGui import QColor, QPalette
from PyQt6.QtWidgets import QApplication

BACKGROUND, PANEL, TEXT, MUTED, ACCENT = "#14171c", "#1e232b", "#e6e9ee", "#8b94a3", "#56b4e9"
RAISED, LINE, INK = "#2b323d", "#39424f", "#0b0d10"
GREEN, YELLOW, ORANGE, RED, PURPLE = "#2fbf94", "#f0e442", "#e69f00", "#d5341f", "#cc79a7"


def apply_theme(application: QApplication) -> None:
    application.setStyle("Fusion")
    if screen := application.primaryScreen():  # the console is read from a distance, so use a tall screen
        font = application.font()
        font.setPointSizeF(max(font.pointSizeF(), min(round(screen.size().height() / 105), 16)))
        application.setFont(font)
    palette, role = QPalette(QColor(RAISED), QColor(BACKGROUND)), QPalette.ColorRole
    for each in (role.WindowText, role.Text, role.ButtonText, role.ToolTipText):
        palette.setColor(each, QColor(TEXT))
        palette.setColor(QPalette.ColorGroup.Disabled, each, QColor(MUTED))
    for each, colour in (
        (role.Base, PANEL),
        (role.ToolTipBase, RAISED),
        (role.PlaceholderText, MUTED),
        (role.Highlight, ACCENT),
        (role.HighlightedText, INK),
    ):
        palette.setColor(each, QColor(colour))
    application.setPalette(palette)
    pyqtgraph.setConfigOptions(imageAxisOrder="row-major", background=BACKGROUND, foreground=TEXT)


def console_style() -> str:
    size = QApplication.font().pointSizeF()
    sizes = {
        "SMALL": round(1.15 * size),
        "MEDIUM": round(1.35 * size),
        "LARGE": round(2.2 * size),
        "HUGE": round(2.7 * size),
    }
    return Template(Path(__file__).with_name("console.qss").read_text("utf-8")).substitute(globals(), **sizes)
