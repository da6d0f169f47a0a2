"""The panels that only show: lesion sizes, display settings, instruments and the log."""

import re
import time
from collections.abc import Callable

from PyQt6.QtCore import Qt
from PyQt6.QtGui import QColor, QTextBlockFormat, QTextCharFormat, QTextCursor
from PyQt6.QtWidgets import QGridLayout, QLabel, QLineEdit, QSlider, QTextEdit

from ...common.plain import plainly
from ...control.checkup import ADVICE
from ...control.messages import Event, EventKind, Health, Status
from ...imaging.records import Lesion
from ...pipeline.condition import Condition
from ...recording.shading import Levels
from .. import theme
from ..widgets import Panel, Table, button, column, decimal, label, row, sentence, set_tip, tint
from .history import History, spacings
from .views import EnvelopeView, LesionView, PhotoacousticView

MAX_LOG_LINES = 2000
BEFORE_UNIT = re.compile(r"(?<=\d) (?=(mm|nm|s|W|J)\b)")
LOG_COLOURS: dict[str, str] = {
    EventKind.FAULT: theme.ORANGE,
    EventKind.REFUSED: theme.ORANGE,
    EventKind.WARNING: theme.ORANGE,
    EventKind.NOTE: theme.ACCENT,
}
SIZE_COLOURS = {"Depth (mm)": theme.ORANGE, "Width (mm)": theme.ACCENT, "Area (mm²)": theme.GREEN}
NO_MODEL = "No model, so plans can have no target size or keep-out zone. To train one, open Tools > Study."


def role_name(role: str) -> str:
    return "HIFU" if role == "hifu" else sentence(role)


def cure(status: Status) -> str | None:
    """What to do about the first instrument that has a problem, if one has."""
    for role, health in status.health.items():
        if health.problem:
            return f"the {role if role != 'hifu' else 'HIFU'} has a problem. {ADVICE.get(role, '')}".strip()
    return None


def describe(role: str, health: Health, lost: bool) -> tuple[str, str, str]:
    """An instrument's link as a sign, its colour, and words."""
    if lost:
        return "?", theme.ORANGE, "unknown: the controller is not answering"
    if health.problem:
        return (
            "✕",
            theme.ORANGE,
            f"{ADVICE.get(role, '')} It reconnects by itself. ({health.problem})".strip(),
        )
    if health.identity:
        return "●", theme.GREEN, health.identity
    return "○", theme.MUTED, "connecting"


def _size_texts(lesion: Lesion) -> tuple[str, str, str]:
    """Its depth, width and area. A lesion that runs out of sight may be deeper and larger."""
    at_least = "≥ " if lesion.at_least else ""
    return f"{at_least}{lesion.depth_mm:.1f}", f"{lesion.width_mm:.1f}", f"{at_least}{lesion.area_mm2:.1f}"


class Lesions(Panel):
    """The sizes in the newest map: of the lesion at the focus, large, and of all of them in a table."""

    def __init__(self) -> None:
        super().__init__()
        self.verdict = label("", "title")
        self.note = label("", "muted", wrap=True)
        self.sizes = {name: label("–", "number", squeeze=True) for name in SIZE_COLOURS}
        self.captions = {name: label(name, "muted", squeeze=True) for name in SIZE_COLOURS}
        self.table = Table("x (mm)", "Depth", "Width", "Area", "Gap")
        self.table.setSelectionMode(Table.SelectionMode.NoSelection)
        self.fill(
            row(label("At the focus now", "title"), None, self.verdict),
            row(*(column(self.sizes[name], self.captions[name], spacing=0) for name in SIZE_COLOURS)),
            self.table,
            self.note,
            grow=self.table,
        )

    def refresh(self, history: History, condition: Condition, status: Status) -> None:
        is_shown = condition.live or condition is Condition.STOPPED
        lesion = history.at_focus if is_shown else None
        texts = _size_texts(lesion) if lesion else ("–", "–", "–")
        for (name, size), text in zip(self.sizes.items(), texts, strict=True):
            size.setText(text)
            tint(size, SIZE_COLOURS[name] if condition.live else theme.MUTED)
        self.captions["Depth (mm)"].setText("At least (mm)" if lesion and lesion.at_least else "Depth (mm)")
        verdicts = {
            Condition.LESION: f"● {len(history.lesions)} in all",
            Condition.NO_LESION: "● Good signal, no lesion",
        }
        self.verdict.setText(verdicts.get(condition, condition.value))
        tint(self.verdict, theme.GREEN if condition.live else theme.MUTED)
        gap_after = {
            each.left_mm: f"{each.right_mm - each.left_mm:.1f}" for each in spacings(history.lesions)
        }
        self.table.setEnabled(condition.live)
        self.table.show_rows(
            [
                (decimal(each.x_mm), *_size_texts(each), gap_after.get(each.right_mm, ""))
                for each in history.lesions
            ]
        )
        self._name_model(status, condition)

    def _name_model(self, status: Status, condition: Condition) -> None:
        if card := status.card:
            simulated = ", trained on simulation" if card.simulated else ""
            where = f" · on {status.provider.removesuffix('ExecutionProvider')}" if status.provider else ""
            self.note.setText(f"Model {card.name}{simulated}{where}")
            set_tip(self.note, f"trained on {card.trained_on}")
        else:
            is_loading = not status.setup or status.setup.model
            self.note.setText("" if is_loading and condition is not Condition.NO_MODEL else NO_MODEL)


class Display(Panel):
    """The levels are absolute. They are set from the first image, and after that only by these controls."""

    def __init__(self, lesion: LesionView, photoacoustic: PhotoacousticView) -> None:
        super().__init__()
        self.sliders: dict[str, QSlider] = {}
        self._grid = QGridLayout()
        self._grid.setVerticalSpacing(8)
        self._fits = [self._levels("B-mode", lesion, 87, 36)]
        self._grid.addWidget(lesion.bar, self._grid.rowCount(), 0, 1, 3, Qt.AlignmentFlag.AlignLeft)
        self._fits.append(self._levels("Photoacoustic", photoacoustic, 63, 34))
        self._grid.addWidget(label("Overlay", "title"), self._grid.rowCount(), 0, 1, 3)
        opacity = self._slider("Overlay", "Opacity", (0, 100, 60), "%")
        opacity.valueChanged.connect(lambda percent: lesion.overlay.setOpacity(percent / 100))
        lesion.overlay.setOpacity(opacity.value() / 100)
        self.fit = button("Set the gains from this image", self.set_gains)
        self.is_set = False
        self.fill(self._grid, self.fit, None, style="page")

    def set_gains(self, headroom_db: float = 0.0) -> None:
        """From the images that are shown, leaving room for them to brighten."""
        self.is_set = True
        for fit in self._fits:
            fit(headroom_db)

    def _slider(self, group: str, name: str, span: tuple[int, int, int], unit: str) -> QSlider:
        """`span` is its lowest, highest and first value."""
        lowest, highest, first = span
        slider = QSlider(Qt.Orientation.Horizontal)
        slider.setRange(lowest, highest)
        slider.setValue(first)
        value = label(f"{first} {unit}", "muted")
        slider.setAccessibleName(f"{group} {name.lower()}")
        slider.valueChanged.connect(lambda now: value.setText(f"{now} {unit}"))
        value.setMinimumWidth(self.fontMetrics().horizontalAdvance("-00 dB"))
        self.sliders[slider.accessibleName()] = slider
        line = self._grid.rowCount()
        for place, widget in enumerate((label(name, "muted"), slider, value)):
            self._grid.addWidget(widget, line, place)
        return slider

    def _levels(self, group: str, view: EnvelopeView, top_db: int, range_db: int) -> Callable[[float], None]:
        """Add a view's sliders. Returns the function that sets its gain from its image."""
        self._grid.addWidget(label(group, "title"), self._grid.rowCount(), 0, 1, 3)
        gain = self._slider(group, "Gain", (-40, 60, 0), "dB")
        span = self._slider(group, "Dynamic range", (10, 80, range_db), "dB")

        def apply() -> None:
            view.set_levels(Levels(top_db - gain.value(), span.value()))

        def fit(headroom_db: float) -> None:
            if (peak_db := view.peak_db()) is not None:
                gain.setValue(round(top_db - peak_db - headroom_db))

        for slider in (gain, span):
            slider.valueChanged.connect(apply)
        apply()
        return fit


class Instruments(Panel):
    """Each instrument's identity, or its problem and what to check."""

    def __init__(self) -> None:
        super().__init__()
        self._list = column(spacing=2)
        self.lines: dict[str, tuple[QLabel, QLabel]] = {}
        self.fill(self._list, None, style="page")

    def refresh(self, status: Status, lost: bool) -> None:
        for role, health in status.health.items():
            if role not in self.lines:
                self.lines[role] = label("", "title"), label("", "muted", wrap=True)
                self._list.addLayout(column(*self.lines[role], spacing=0))
                self._list.addSpacing(6)
            name, detail = self.lines[role]
            sign, colour, words = describe(role, health, lost)
            name.setText(f"{sign} {role_name(role)}")
            tint(name, colour)
            detail.setText(sentence(words))


class Log(Panel):
    """The newest events, and a line for the operator's notes."""

    def __init__(self, title: str = "Events") -> None:
        super().__init__()
        self.text = QTextEdit()
        self.entry = QLineEdit()
        self._advice: dict[str, str] = {}  # by the error that an instrument gave, until its fault is told
        self.text.setReadOnly(True)
        self._block = QTextBlockFormat()  # a long line hangs clear of the times
        self._block.setLeftMargin(indent := self.fontMetrics().horizontalAdvance("00:00:00  "))
        self._block.setTextIndent(-indent)
        self.text.setTabStopDistance(indent)
        if document := self.text.document():
            document.setMaximumBlockCount(MAX_LOG_LINES)
        self.text.setMinimumHeight(3 * self.fontMetrics().height())
        self.entry.setPlaceholderText("Type a note, then press Enter")
        self.entry.setMaxLength(2000)
        self.fill(label(title, "title"), self.text, self.entry, grow=self.text)

    def add_event(self, event: Event, when: str | None = None) -> None:
        """An instrument's fault says what to do about it. Its address is in the Instruments tab."""
        text = event.text if event.kind == EventKind.NOTE else plainly(event.text)
        if event.kind == EventKind.INSTRUMENT_FAILED:
            self._advice[event.details["error"]] = ADVICE.get(event.details["role"], "")
        elif event.kind == EventKind.FAULT and (
            advice := self._advice.pop(event.details.get("reason", ""), "")
        ):
            text = f"{text.rstrip('.?')}. {advice} Then press Reset."
        if text:
            self.add(event.kind, text, when)

    def add(self, kind: str, text: str, when: str | None = None) -> None:
        self.add_line(
            when or time.strftime("%H:%M:%S"),
            text,
            LOG_COLOURS.get(kind, theme.TEXT),
            as_typed=kind == EventKind.NOTE,
        )

    def add_line(self, margin: str, text: str, colour: str, *, as_typed: bool = False) -> None:
        if not as_typed:
            text = BEFORE_UNIT.sub("\N{NO-BREAK SPACE}", sentence(text))
        bar = self.text.verticalScrollBar()
        cursor = self.text.textCursor()
        following = bar is not None and bar.value() >= bar.maximum() - 1
        cursor.movePosition(QTextCursor.MoveOperation.End)
        if not cursor.atStart():
            cursor.insertBlock()
        cursor.setBlockFormat(self._block)
        for words, shade in (
            (f"{margin}\t", theme.MUTED),
            (text, colour),
        ):
            style = QTextCharFormat()
            style.setForeground(QColor(shade))
            cursor.insertText(words, style)
        if bar and following:
            bar.setValue(bar.maximum())
