"""The console on a recording: a timeline in place of the rig's controls."""

import bisect
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from PyQt6.QtCore import QRectF, Qt
from PyQt6.QtGui import QCloseEvent, QColor, QMouseEvent, QPainter, QPaintEvent, QShortcut, QTextCursor
from PyQt6.QtWidgets import QLineEdit, QSlider

from ...control.line import LineResult
from ...control.messages import Event, EventKind
from ...imaging.records import LesionMap
from ...recording.clock import clock
from ...recording.player import Checked, Player
from ...recording.reader import Recording
from .. import theme
from ..widgets import (
    Panel,
    button,
    choice,
    explain,
    fields,
    label,
    model_field,
    number,
    row,
    sentence,
    set_tip,
)
from .charts import SPANS_S
from .history import SAMPLE_S, GrowthSample
from .ledger import Ledger
from .measurer import Final, recorded_finals
from .mouse import WATCHING_TOOLS
from .panels import MAX_LOG_LINES
from .region import Moment
from .window import Window

POLL_MS = 15
RECALLED_AT_ONCE = 60
SPEEDS = (0.25, 0.5, 1, 2, 4, 8, 16)
MARKS: dict[str, str] = {EventKind.FAULT: theme.RED, EventKind.NOTE: theme.ACCENT}


class Timeline(QSlider):
    """In milliseconds. Sonications, faults and notes are marked along it, and a click jumps."""

    def __init__(self, player: Player) -> None:
        super().__init__(Qt.Orientation.Horizontal)
        self.setRange(0, max(round(1000 * player.duration_s), 1))
        self.setSingleStep(50)
        self.setPageStep(5000)
        self.setMinimumHeight(30)
        self.setAccessibleName("Timeline")
        self.spans: list[tuple[float, float, str]] = []
        for event in player.events:
            at_ms = 1000 * (event.time_s - player.start_s)
            if event.kind == EventKind.SONICATION_ENDED:
                self.spans.append((at_ms - 1000 * event.details["elapsed_s"], at_ms, theme.ORANGE))
            elif event.kind in MARKS:
                self.spans.append((at_ms, at_ms, MARKS[event.kind]))

    def paintEvent(self, ev: QPaintEvent | None) -> None:
        per_ms = (self.width() - 14) / self.maximum()  # less the handle
        with QPainter(self) as painter:
            for from_ms, to_ms, colour in self.spans:
                painter.fillRect(
                    QRectF(7 + per_ms * from_ms, 1, max(per_ms * (to_ms - from_ms), 3), 5), QColor(colour)
                )
        super().paintEvent(ev)

    def mousePressEvent(self, ev: QMouseEvent | None) -> None:
        if ev:
            self.setValue(round((ev.position().x() - 7) / (self.width() - 14) * self.maximum()))
        super().mousePressEvent(ev)


def _recorded_finals(folder: Path) -> list[Final]:
    with Recording(folder) as recording:
        return list(recorded_finals(recording).values())


class ReplayConsole(Window):
    """Its final measurements and lines are the recorded ones, as in the report, even when it reprocesses."""

    def __init__(self, player: Player) -> None:
        super().__init__(player, "SIMULATION" if player.simulated else "", WATCHING_TOOLS)
        self.player = player
        self._recording = Recording(player.folder)
        self._recalled: dict[int, tuple[GrowthSample, Moment]] = {}  # by their step along the timeline
        self._checking: Future[Checked] | None = None
        self._followed = 0  # how many of the events the ledger has had
        self._finals: Sequence[Final] = ()
        with_its_own_thread = ThreadPoolExecutor(1, "finals")
        self._measuring: Future[list[Final]] | None = with_its_own_thread.submit(
            _recorded_finals, player.folder
        )
        with_its_own_thread.shutdown(wait=False)
        self.setWindowTitle(f"{self.windowTitle()} · REPLAY of {player.folder.name}")
        self.timer.setInterval(POLL_MS)
        self.banner.recorded = True
        self.footer.hide_figures("Rate", "Latency", "Reference")
        self.log.entry.hide()
        for event in player.events[-MAX_LOG_LINES:]:
            self.log.add_event(event, self.time_text(event.time_s))
        self.log.text.moveCursor(QTextCursor.MoveOperation.Start)
        self._add_timeline()
        self._add_reprocessing()
        recordings = self.toolbox.add_recordings(lambda: player.folder)
        self.file_menu.insertAction(self.file_menu.actions()[0], recordings)
        self.results.buttons.addWidget(self.toolbox.button("Report…", recordings))
        block = self._recording.label
        about = label(" · ".join(filter(None, (block.sample, block.operator))) + "  ", "muted", squeeze=True)
        about.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        set_tip(about, block.notes)
        self.menus.add_beside(about)

    def time_text(self, time_s: float) -> str:
        return clock(max(time_s - self.player.start_s, 0))

    def finals(self) -> Sequence[Final]:
        if self._measuring and self._measuring.done():
            measured = self._measuring
            self._measuring = None
            try:
                self._finals = measured.result()
            except (OSError, ValueError) as error:
                self.complain(f"the final sizes could not be read: {explain(error)}")
        return self._finals

    def line_results(self) -> Sequence[LineResult]:
        """Those that were finished by now."""
        return self.ledger.lines

    def shown_at_s(self) -> float:
        """A map that is still being made is not a stale one."""
        player = self.player
        return player.map.summary.time_s if player.map and not player.settled else player.now_s()

    def take_event(self, event: Event) -> None:
        """The log holds them all from the start."""

    def refresh(self) -> None:
        self._follow_events()
        super().refresh()
        self.toolbox.refresh(armed=False)
        player = self.player
        if player.position_s >= player.duration_s:
            self.stop()
        if not self.timeline.isSliderDown():
            self.timeline.blockSignals(True)
            self.timeline.setValue(round(1000 * player.position_s))
            self.timeline.blockSignals(False)
        self.position.setText(f"{clock(player.position_s)} / {clock(player.duration_s)}")
        self.play.setText("Pause" if player.speed else "Play")
        origin = f"these maps are {'reprocessed' if player.changes else 'the recorded ones'}"
        self.origin.setText(sentence("loading…" if self._checking else player.problem or origin))
        # The tab may be hidden, and a snapshot must not pass for the recorded run.
        badges = ["SIMULATION"] * player.simulated + ["REPROCESSED"] * bool(player.changes)
        self.banner.mark.setText(" · ".join(badges))
        self.banner.mark.setVisible(bool(badges))

    def draw_curves(self) -> None:
        if not self.player.changes:
            self._recall_curves()
        super().draw_curves()

    def closeEvent(self, a0: QCloseEvent | None) -> None:
        super().closeEvent(a0)
        self._recording.close()

    def stop(self) -> None:
        self.player.speed = 0

    def _add_timeline(self) -> None:
        player = self.player
        self.timeline = Timeline(player)
        self.timeline.valueChanged.connect(lambda at_ms: self._seek(at_ms / 1000))
        self.position = label()
        self.position.setFixedWidth(
            self.fontMetrics().horizontalAdvance(f"0{clock(player.duration_s)} / " * 2)
        )
        self.play = button("Pause", self._toggle, "command")
        self.play.setFixedWidth(7 * self.fontMetrics().height())
        self.play.setMinimumHeight(2 * self.fontMetrics().height())
        self.speed = choice("Speed", {f"{each:g}×": each for each in SPEEDS})
        self.speed.setCurrentIndex(SPEEDS.index(1))
        self.speed.currentIndexChanged.connect(lambda: player.speed and self._run())
        self.banner.path.addLayout(
            row(self.play, self.speed, self.timeline, self.position, grow=self.timeline)
        )
        QShortcut(Qt.Key.Key_Space, self).activated.connect(self._toggle)

    def _follow_events(self) -> None:
        """Bring the ledger to the present position, from the start if the replay has gone back."""
        events = self.player.events
        due = bisect.bisect_right(events, self.player.now_s(), key=lambda event: event.time_s)
        if due < self._followed:
            self.ledger = Ledger()
            self._followed = 0
        for event in events[self._followed : due]:
            self.ledger.follow(event)
        self._followed = due

    def _recall_curves(self) -> None:
        """From the recorded measurements, so that a jump or a fast replay leaves no hole in the curves."""
        last = int(self.player.position_s / SAMPLE_S)
        first = max(last + 1 - round(SPANS_S[-1] / SAMPLE_S), 0)
        recalled = {}
        fetched = 0
        for step in range(last, first - 1, -1):
            fetched += step not in self._recalled
            if fetched > RECALLED_AT_ONCE:
                break
            recalled[step] = self._recalled.get(step) or self._recall(self.player.start_s + step * SAMPLE_S)
        self._recalled = recalled
        self.history.growth.clear()
        self.regions.moments.clear()
        for sample, moment in reversed(recalled.values()):
            self.history.growth.append(sample)
            self.regions.moments.append(moment)

    def _recall(self, time_s: float) -> tuple[GrowthSample, Moment]:
        summary = self._recording.summary_at(time_s)
        if not summary or time_s - summary.time_s >= SAMPLE_S:
            return GrowthSample(time_s), Moment(time_s)
        status = self._recording.status_at(time_s)
        lesion_map = LesionMap(summary=summary, views=self._recording.views(summary.shot))
        return GrowthSample.of(summary, status), Moment.of(lesion_map, status)

    def _run(self) -> None:
        self.player.speed = self.speed.currentData()

    def _toggle(self) -> None:
        if self.player.speed:
            self.stop()
        else:
            if self.player.position_s >= self.player.duration_s:
                self._seek(0)
            self._run()
        self.refresh()

    def _seek(self, position_s: float) -> None:
        self.player.seek(position_s)
        self.pixel.samples.clear()

    def _add_reprocessing(self) -> None:
        self.model = QLineEdit()
        self.sound_speed = number(999, 2500, "m/s", 0, lowest_means="as recorded")
        self.model.setPlaceholderText("as recorded")
        if changes := self.player.changes:
            self.model.setText(changes.model)
            self.sound_speed.setValue(changes.sound_speed_m_per_s or 0)
        self.origin = label("", "title", wrap=True)
        self.problem = label("", "warning", wrap=True)
        self.apply = button("Reprocess", self._reprocess)
        self.revert = button("As recorded", self._revert)
        page = Panel()
        page.fill(
            self.origin,
            model_field(self.model),
            fields({"Sound speed": self.sound_speed}, 1),
            row(self.apply, self.revert),
            self.problem,
            None,
            style="page",
        )
        self.add_tab("Reprocess", page, 1)

    def _revert(self) -> None:
        self.model.clear()
        self.sound_speed.setValue(0)
        self._reprocess()

    def _reprocess(self) -> None:
        speed = self.sound_speed.value()
        self.problem.clear()
        self._checking = self.player.check(
            self.model.text().strip() or None, speed if speed > self.sound_speed.minimum() else None
        )

    def after_poll(self) -> None:
        if not (self._checking and self._checking.done()):
            return
        checking = self._checking
        self._checking = None
        before = self.player.changes
        try:
            self.player.adopt(checking.result())
        except (ValueError, OSError) as error:
            self.problem.setText(sentence(str(error)))
        if self.player.changes != before:
            self.history.growth.clear()
            self.regions.moments.clear()
            self.history.lesions.clear()
            self.pixel.samples.clear()
