"""The panels that only show: lesion sizes, display settings, instruments, signal figures and the log."""

import re
import time
from collections import deque
from collections.abc import Callable

from PyQt6.QtCore import Qt
from PyQt6.QtGui import QColor, QTextBlockFormat, QTextCharFormat, QTextCursor
from PyQt6.QtWidgets import QGridLayout, QLabel, QLineEdit, QSlider, QStatusBar, QTextEdit

from ...control.messages import EventKind, Health, ReferenceStatus, Status
from ...imaging.records import MAX_MAP_AGE_S, ROUTINE, Summary
from ...pipeline.condition import Condition
from ...recording.shading import Levels
from .. import theme
from ..widgets import Card, Table, button, column, label, row, sentence, set_tip, tint
from .history import History, gaps
from .views import LesionView, PhotoacousticView, View

MAX_LOG_LINES = 2000
BEFORE_UNIT = re.compile(r"(?<=\d) (?=(mm|nm|s|W|J)\b)")
TROUBLE = (EventKind.FAULT, EventKind.REFUSED, EventKind.WARNING)
NO_MODEL = (
    "No model: plans can have no target size or keep-out zone. To train one, see: lesionscope study --help"
)

FIGURES = {  # the widest text, and the meaning
    "Pulse": ("00.0 mJ", "the energy of the newest pulse"),
    "SNR": ("-00 dB", "of the newest shot alone"),
    "Rate": ("00.0 maps/s", "over the last two seconds"),
    "Latency": ("000 ms", "from the newest shot's arrival to its map's arrival here: the recent median"),
    "Age": ("00.0 s", "of the oldest shot in the map"),
    "Shots lost": ("000", "since the imaging settings were made"),
    "Reference": ("taking…", "the age of the image from before ablation, with which maps are compared"),
    "Recording": ("off", "of raw shots and maps: with --record, or on real hardware from the first arming"),
}


def role_name(role: str) -> str:
    return "HIFU" if role == "hifu" else sentence(role)


def describe(health: Health, lost: bool) -> tuple[str, str, str]:
    """A sign, its colour, and words."""
    if lost:
        return "?", theme.ORANGE, "unknown: the controller is not answering"
    if health.problem:
        return "✕", theme.ORANGE, f"{health.problem} (reconnecting by itself)"
    return ("●", theme.GREEN, health.identity) if health.identity else ("○", theme.MUTED, "connecting")


def _reference_age(reference: ReferenceStatus, now_s: float) -> str:
    if reference.gathering:
        return "taking…"
    if reference.taken_s is None or not reference.reaches_here:
        return "none"
    age_s = now_s - reference.taken_s
    return f"{age_s:.0f} s" if age_s < 100 else f"{age_s / 60:.0f} min"


class Lesions(Card):
    def __init__(self) -> None:
        super().__init__()
        self.verdict, self.note = label("", "title"), label("", "muted", wrap=True)
        self.sizes = {
            name: label("–", "number", squeeze=True) for name in ("Depth (mm)", "Width (mm)", "Area (mm²)")
        }
        self.table = Table("x (mm)", "Depth", "Width", "Area", "Gap")
        self.table.setSelectionMode(Table.SelectionMode.NoSelection)
        self.fill(
            row(label("Lesion at the focus", "title"), None, self.verdict),
            row(*(column(value, label(name, "muted"), spacing=0) for name, value in self.sizes.items())),
            self.table,
            self.note,
            grow=self.table,
        )

    def refresh(self, history: History, condition: Condition, status: Status) -> None:
        lesion, card, count = history.at_focus, status.card, len(history.lesions)
        shown = condition.live or condition is Condition.STOPPED
        sizes = (lesion.depth_mm, lesion.width_mm, lesion.area_mm2) if lesion and shown else (None,) * 3
        for value, size, colour in zip(
            self.sizes.values(), sizes, (theme.ORANGE, theme.ACCENT, theme.GREEN), strict=True
        ):
            value.setText("–" if size is None else f"{size:.1f}")
            tint(value, colour if condition.live else theme.MUTED)
        self.verdict.setText(
            {Condition.LESION: f"● {count} in all", Condition.NO_LESION: "● Good signal, no lesion"}.get(
                condition, condition.value
            )
        )
        tint(self.verdict, theme.GREEN if condition.live else theme.MUTED)
        gap_after = {left: f"{right - left:.1f}" for left, right, _ in gaps(history.lesions)}
        self.table.setEnabled(condition.live)
        self.table.show_rows(
            [
                (
                    *(f"{mm:.1f}" for mm in (each.x_mm, each.depth_mm, each.width_mm, each.area_mm2)),
                    gap_after.get(each.right_mm, ""),
                )
                for each in history.lesions
            ]
        )
        if card:
            where = f" · on {status.provider.removesuffix('ExecutionProvider')}" if status.provider else ""
            self.note.setText(f"Model {card.name}{', trained on simulation' * card.simulated}{where}")
            set_tip(self.note, f"trained on {card.trained_on}")
        else:
            loading = not status.setup or status.setup.model
            self.note.setText("" if loading and condition is not Condition.NO_MODEL else NO_MODEL)


class Display(Card):
    """The levels are absolute. Only these controls change them."""

    def __init__(self, lesion: LesionView, photoacoustic: PhotoacousticView) -> None:
        super().__init__()
        self.sliders: dict[str, QSlider] = {}
        self._grid = QGridLayout()
        self._grid.setVerticalSpacing(8)
        self._fits = [
            self._levels("B-mode", lesion, 87, 36),
            self._levels("Photoacoustic", photoacoustic, 63, 34),
        ]
        self._grid.addWidget(label("Lesion probability", "title"), self._grid.rowCount(), 0, 1, 3)
        opacity = self._slider("Overlay", "Opacity", (0, 100, 60), "%")
        opacity.valueChanged.connect(lambda percent: lesion.overlay.setOpacity(percent / 100))
        lesion.overlay.setOpacity(opacity.value() / 100)
        self.fit = button("Set the gains from this image", lambda: [fit() for fit in self._fits])
        self.fill(self._grid, self.fit, None, style="page")

    def _slider(self, group: str, name: str, span: tuple[int, int, int], unit: str) -> QSlider:
        slider, value = QSlider(Qt.Orientation.Horizontal), label(f"{span[2]} {unit}", "muted")
        slider.setRange(*span[:2])
        slider.setValue(span[2])
        slider.setAccessibleName(f"{group} {name.lower()}")
        slider.valueChanged.connect(lambda now: value.setText(f"{now} {unit}"))
        value.setMinimumWidth(self.fontMetrics().horizontalAdvance("-00 dB"))
        self.sliders[slider.accessibleName()], line = slider, self._grid.rowCount()
        for place, widget in enumerate((label(name, "muted"), slider, value)):
            self._grid.addWidget(widget, line, place)
        return slider

    def _levels(self, group: str, view: View, top_db: int, range_db: int) -> Callable[[], None]:
        self._grid.addWidget(label(group, "title"), self._grid.rowCount(), 0, 1, 3)
        gain = self._slider(group, "Gain", (-40, 60, 0), "dB")
        span = self._slider(group, "Dynamic range", (10, 80, range_db), "dB")

        def apply() -> None:
            view.set_levels(Levels(top_db - gain.value(), span.value()))

        def fit() -> None:
            if (peak_db := view.peak_db()) is not None:
                gain.setValue(round(top_db - peak_db))

        for slider in (gain, span):
            slider.valueChanged.connect(apply)
        apply()
        return fit


class Instruments(Card):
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
            (name, detail), (sign, colour, words) = self.lines[role], describe(health, lost)
            name.setText(f"{sign} {role_name(role)}")
            tint(name, colour)
            detail.setText(sentence(words))


class Footer(QStatusBar):
    """Each instrument's health, and the figures of the signal."""

    def __init__(self) -> None:
        super().__init__()
        self.setSizeGripEnabled(False)
        self.setContentsMargins(8, 0, 8, 2)
        self.lights: dict[str, QLabel] = {}
        self.figures = {name: label() for name in FIGURES}
        self._names = {name: label(name, "muted") for name in FIGURES}
        for name, (widest, tip) in FIGURES.items():
            self.figures[name].setFixedWidth(self.fontMetrics().horizontalAdvance(f"{widest}   "))
            for each in (self._names[name], self.figures[name]):
                set_tip(each, tip)
                self.addPermanentWidget(each)
        self._arrivals: deque[tuple[float, float]] = deque(maxlen=200)  # when, and how late

    def hide_figures(self, *names: str) -> None:
        for name in names:
            self.removeWidget(self._names[name])
            self.removeWidget(self.figures[name])

    def count(self, summary: Summary, now_s: float) -> None:
        if summary.problem in ROUTINE:
            self._arrivals.clear()
        elif not summary.problem:
            self._arrivals.append((now_s, now_s - summary.received_s))

    def refresh(self, status: Status, summary: Summary | None, now_s: float, lost: bool) -> None:
        for role, health in status.health.items():
            if role not in self.lights:
                self.lights[role] = label()
                self.addWidget(self.lights[role])
            sign, colour, words = describe(health, lost)
            self.lights[role].setText(f"{sign} {role_name(role)} ")
            tint(self.lights[role], colour)
            set_tip(self.lights[role], words)
        texts = dict.fromkeys(self.figures, "–")
        if status.recording is not None:
            texts["Recording"] = "on" if status.recording else "off"
        if status.reference:
            texts["Reference"] = _reference_age(status.reference, status.time_s)
        recent = [each for each in self._arrivals if 0 <= now_s - each[0] < 2]
        if len(recent) > 4 and recent[-1][0] > recent[0][0]:
            texts["Rate"] = f"{(len(recent) - 1) / (recent[-1][0] - recent[0][0]):.1f} maps/s"
            texts["Latency"] = f"{1000 * sorted(late for _, late in recent)[len(recent) // 2]:.0f} ms"
        age_s = now_s - summary.oldest_s if summary else 0.0
        if summary:
            texts["Shots lost"] = str(summary.shots_lost)
            if not summary.problem:
                texts["Age"] = f"{age_s:.1f} s" if age_s < 100 else f"{age_s / 60:.0f} min"
            if now_s - summary.time_s < 1:
                texts |= {"Pulse": f"{summary.energy_mj:.1f} mJ", "SNR": f"{summary.snr_db:.0f} dB"}
        for name, text in texts.items():
            self.figures[name].setText(text)
        weak = summary and status.setup and summary.snr_db < status.setup.min_snr_db + 3
        tint(self.figures["SNR"], theme.ORANGE if weak else theme.TEXT)
        tint(
            self.figures["Age"], theme.ORANGE if age_s > MAX_MAP_AGE_S and texts["Age"] != "–" else theme.TEXT
        )


class Log(Card):
    def __init__(self) -> None:
        super().__init__()
        self.text, self.entry = QTextEdit(), QLineEdit()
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
        self.fill(label("Events", "title"), self.text, self.entry, grow=self.text)

    def add(self, kind: str, text: str, when: str | None = None) -> None:
        colour = theme.ORANGE if kind in TROUBLE else theme.ACCENT if kind == "note" else theme.TEXT
        bar, cursor = self.text.verticalScrollBar(), self.text.textCursor()
        following = bar is not None and bar.value() >= bar.maximum() - 1
        cursor.movePosition(QTextCursor.MoveOperation.End)
        if not cursor.atStart():
            cursor.insertBlock()
        cursor.setBlockFormat(self._block)
        for words, shade in (
            (f"{when or time.strftime('%H:%M:%S')}\t", theme.MUTED),
            (text if kind == "note" else BEFORE_UNIT.sub("\N{NO-BREAK SPACE}", sentence(text)), colour),
        ):
            style = QTextCharFormat()
            style.setForeground(QColor(shade))
            cursor.insertText(words, style)
        if bar and following:
            bar.setValue(bar.maximum())
