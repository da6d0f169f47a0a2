"""The bottom of the window: each instrument's health, and the figures of the signal."""

import statistics
from collections import deque
from typing import NamedTuple

from PyQt6.QtWidgets import QLabel, QStatusBar

from ...control.messages import ReferenceStatus, Status
from ...imaging.records import MAX_MAP_AGE_S, ROUTINE, Summary
from .. import theme
from ..widgets import decimal, label, set_tip, tint
from .panels import describe, role_name

RECENT_S = 2.0
WEAK_WITHIN_DB = 3.0  # of no signal

FIGURES = {  # the widest text, and the meaning
    "Pulse": ("00.0 mJ", "the energy of the newest pulse"),
    "SNR": ("-00 dB", "of the newest shot alone"),
    "Rate": ("00.0 maps/s", "over the last two seconds"),
    "Latency": ("000 ms", "from the newest shot's arrival to its map's arrival here: the recent median"),
    "Age": ("00.0 s", "of the oldest shot in the map"),
    "Shots lost": ("000", "since the imaging settings were made"),
    "Reference": ("taking…", "the age of the image from before ablation, with which maps are compared"),
}


class _Arrival(NamedTuple):
    time_s: float
    latency_s: float


def _age(seconds: float, places: int) -> str:
    return f"{decimal(seconds, places)} s" if seconds < 100 else f"{seconds / 60:.0f} min"


def _reference_age(reference: ReferenceStatus, now_s: float) -> str:
    if reference.gathering:
        return "taking…"
    if reference.taken_s is None or not reference.reaches_here:
        return "none"
    return _age(now_s - reference.taken_s, 0)


class Footer(QStatusBar):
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
        self._arrivals: deque[_Arrival] = deque(maxlen=200)

    def hide_figures(self, *names: str) -> None:
        for name in names:
            self.removeWidget(self._names[name])
            self.removeWidget(self.figures[name])

    def count(self, summary: Summary, now_s: float) -> None:
        """Note a map's arrival, for the rate and the latency."""
        if summary.problem in ROUTINE:
            self._arrivals.clear()
        elif not summary.problem:
            self._arrivals.append(_Arrival(now_s, now_s - summary.received_s))

    def refresh(self, status: Status, summary: Summary | None, now_s: float, lost: bool) -> None:
        self._show_lights(status, lost)
        texts = self._pace(now_s)
        if status.reference:
            texts["Reference"] = _reference_age(status.reference, status.time_s)
        is_weak = is_old = False
        if summary:
            texts["Shots lost"] = str(summary.shots_lost)
            if not summary.problem:
                texts["Age"] = _age(now_s - summary.oldest_s, 1)
                is_old = now_s - summary.oldest_s > MAX_MAP_AGE_S
            if now_s - summary.time_s < 1:
                texts["Pulse"] = f"{summary.energy_mj:.1f} mJ"
                texts["SNR"] = f"{decimal(summary.snr_db, 0)} dB"
            is_weak = status.setup and summary.snr_db < status.setup.min_snr_db + WEAK_WITHIN_DB
        for name, figure in self.figures.items():
            figure.setText(texts.get(name, "–"))
        tint(self.figures["SNR"], theme.ORANGE if is_weak else theme.TEXT)
        tint(self.figures["Age"], theme.ORANGE if is_old else theme.TEXT)

    def _show_lights(self, status: Status, lost: bool) -> None:
        for role, health in status.health.items():
            if role not in self.lights:
                self.lights[role] = label()
                self.addWidget(self.lights[role])
            sign, colour, words = describe(role, health, lost)
            self.lights[role].setText(f"{sign} {role_name(role)} ")
            tint(self.lights[role], colour)
            set_tip(self.lights[role], words)

    def _pace(self, now_s: float) -> dict[str, str]:
        """The texts of the rate and the latency, if enough maps have come lately."""
        recent = [each for each in self._arrivals if 0 <= now_s - each.time_s < RECENT_S]
        if len(recent) < 5 or recent[-1].time_s <= recent[0].time_s:
            return {}
        rate_hz = (len(recent) - 1) / (recent[-1].time_s - recent[0].time_s)
        latency_s = statistics.median(each.latency_s for each in recent)
        return {"Rate": f"{rate_hz:.1f} maps/s", "Latency": f"{decimal(1000 * latency_s, 0)} ms"}
