"""Follow a source, and keep the console's parts showing it. Live runs, replays and viewers share this."""

import time
from collections.abc import Sequence
from typing import Protocol

from PyQt6.QtCore import Qt, QTimer, pyqtSignal
from PyQt6.QtGui import QCloseEvent

from ...control.box import Box
from ...control.line import LineResult
from ...control.messages import Event, EventKind, State, Status
from ...imaging.records import LesionMap, Setup, Shot
from ...pipeline.condition import Condition, judge
from ..widgets import explain
from .banner import look_of
from .draft import Target
from .frame import Frame
from .history import History, focus_x_mm, spacings
from .ledger import Ledger
from .marks import Geometry, Planned
from .measurer import Final, Measurer
from .mouse import Tool
from .pacing import Pacer
from .region import RegionHistory, region_at_focus
from .snapshots import Snapshots
from .toolbox import Toolbox

POLL_MS = 5
HEADROOM_DB = 4.0  # over the first image, as heat brightens the tissue


class RunSource(Protocol):
    """A client of a live rig, or the player of a recording."""

    @property
    def status(self) -> Status: ...
    @property
    def map(self) -> LesionMap | None: ...
    @property
    def lost(self) -> bool: ...
    def now_s(self) -> float: ...
    def poll(self) -> Sequence[Event | Shot | LesionMap]: ...


class Window(Frame):
    """Images, curves and figures of a source."""

    closed = pyqtSignal()

    def __init__(self, source: RunSource, badge: str, tools: Sequence[Tool]) -> None:
        super().__init__(badge, tools)
        self.source = source
        self.setup: Setup | None = None  # the newest, which outlasts imaging
        self._begin_memory()
        self._block = source.status.block.number
        self.condition = Condition.WAITING
        self.shown: LesionMap | None = None
        self._undrawn: LesionMap | None = None
        self._failure = ""
        self._headline = ()
        self._pictured: tuple[LesionMap | None, int] = None, 0  # in the photoacoustic view
        self._snapshots = Snapshots()
        self.toolbox = Toolbox(self)
        self._connect_parts()
        often = [self.refresh, self._draw_photoacoustic, self._show_measurements]
        self._pacer = Pacer(self._draw_newest_map, [*often, self.draw_curves, *often, self.pixel.draw])
        self.timer = QTimer(self)
        self.timer.setTimerType(Qt.TimerType.PreciseTimer)
        self.timer.timeout.connect(self.tick)
        self.timer.start(POLL_MS)

    def tick(self) -> None:
        """On a live rig, this poll is the lease on output: it must come from the thread that draws."""
        source = self.source
        all_news = source.poll()
        self._follow_status()
        for news in all_news:
            if isinstance(news, Event):
                self.take_event(news)
            elif isinstance(news, LesionMap) and self.setup:
                self.take_map(news, self.setup)
        self.after_poll()
        status = source.status
        self.condition, words = judge(status, source.map and source.map.summary, self.shown_at_s())
        self.view.canvas.veil.set(self.condition, words)
        self.photoacoustic.canvas.veil.set(self.condition, "")
        look = look_of(status, self.ledger)
        headline = look, status.unconfirmed, status.refusals, status.operator_tasks, source.lost
        if headline != self._headline:
            self._headline = headline
            self.refresh()
        self._pacer.draw_what_is_due(has_new_map=self._undrawn is not None)

    def after_poll(self) -> None:
        """For a subclass to act on the news before it is shown."""

    def redraw(self) -> None:
        """Bring every part up to date at once."""
        self._pacer.draw_everything()

    def take_map(self, lesion_map: LesionMap, setup: Setup) -> None:
        """Called for every map, whether or not there is time to draw it."""
        self.history.add(lesion_map, self.source.status, setup.grid)
        self.regions.add(lesion_map, self.source.status)
        self.measurer.add(lesion_map.summary)
        self.pixel.add(lesion_map, setup)
        self.footer.count(lesion_map.summary, self.source.now_s())
        self._undrawn = lesion_map

    def draw_map(self, lesion_map: LesionMap, setup: Setup) -> None:
        for view in (self.view, self.photoacoustic):
            view.canvas.follow(setup.grid, lesion_map.summary.stage_mm)
        self.view.draw(lesion_map, setup.grid)

    def draw_curves(self) -> None:
        if not (view := self.view.shown_view):
            self.growth.draw(self.history)
        elif self.setup:
            self.region_chart.draw(self.regions, view, self.setup)

    def take_event(self, event: Event) -> None:
        self.ledger.follow(event)
        self.log.add_event(event)

    def forget_block(self) -> None:
        """Another block is in the bath, so nothing that was seen of the last one applies."""
        self._begin_memory()
        self.pixel.samples.clear()
        self.results.show_on_demand("")

    def finals(self) -> Sequence[Final]:
        """The block's final measurements. They wait for a plan's end, so that they delay no burst."""
        if self.setup and self.source.status.state is not State.SONICATING:
            self.measurer.update(self.setup.grid, self.source.now_s())
        return self.measurer.finals

    def line_results(self) -> Sequence[LineResult]:
        return self.source.status.block.lines

    def time_text(self, time_s: float) -> str:
        """A time of the run, as the log shows times."""
        return time.strftime("%H:%M:%S", time.localtime(time.time() + time_s - self.source.now_s()))

    def refresh(self) -> None:
        """Bring the words up to date."""
        source = self.source
        self.banner.refresh(source.status, self.ledger, self.unknown())
        self.footer.refresh(source.status, source.map and source.map.summary, self.shown_at_s(), source.lost)
        self.instruments.refresh(source.status, source.lost)
        if geometry := self._geometry():
            self.marks.plan(self.planned(), geometry)
        for saved in self._snapshots.finished():
            try:
                self.log.add("snapshot", f"Snapshot saved as {saved.result()}")
            except OSError as error:
                self.complain(f"the snapshot was not saved: {explain(error)}")

    def shown_at_s(self) -> float:
        """The time against which the map's age is judged."""
        return self.source.now_s()

    def unknown(self) -> str | None:
        """Why the state of the output is not known, if it is not."""
        return None

    def complain(self, reason: str) -> None:
        """Tell the operator that something was not done, and why."""
        self.log.add(EventKind.REFUSED, reason)

    def stop(self) -> None:
        """What the Escape key does."""
        raise NotImplementedError

    def fail(self, reason: str) -> None:
        """An exception got out of a slot or a paint."""
        self.stop()
        if reason != self._failure:  # a paint fails again and again
            self._failure = reason
            self.complain(reason)

    def planned(self) -> Planned:
        """What has been sonicated, and what the armed plan has still to do."""
        status = self.source.status
        targets = list(self.ledger.targets.values())
        lines = [each.line for each in self.line_results()]
        plan = status.plan or self.ledger.plan
        if plan and status.plan:
            begun = status.progress.index + bool(status.progress.elapsed_s) if status.progress else 0
            targets += [Target(each) for each in plan.sonication[begun:] if each.of_line is None]
        return Planned(targets, [*lines, *plan.line] if plan else lines, plan.keep_out if plan else ())

    def snapshot(self) -> None:
        """Save the whole window, so that its warnings go with the image."""
        self.redraw()
        self._snapshots.save(self.grab().toImage())

    def closeEvent(self, a0: QCloseEvent | None) -> None:
        self.timer.stop()
        super().closeEvent(a0)
        self._snapshots.close()
        self.toolbox.close()
        self.closed.emit()

    def _begin_memory(self) -> None:
        self.history = History()
        self.regions = RegionHistory()
        self.ledger = Ledger()
        self.measurer = Measurer(self.ledger)

    def _connect_parts(self) -> None:
        self.tools.inspected.connect(self._inspect)
        self.tools.region_chosen.connect(self._choose_region)
        self.view.overlay_changed.connect(self._change_overlay)
        self.photoacoustic.canvas.box.clicked.connect(self.tools.inspect)
        self.photoacoustic.wavelength.currentIndexChanged.connect(self._draw_photoacoustic)

    def _follow_status(self) -> None:
        status = self.source.status
        if status.block.number != self._block:
            self._block = status.block.number
            self.forget_block()
        if status.setup and status.setup != self.setup:
            self.setup = status.setup
            self._undrawn = None  # a map from before may be on another grid
            self.shown = None
            self.view.adapt(status.setup)
            for view in (self.view, self.photoacoustic):
                view.canvas.follow(status.setup.grid, status.stage_mm)

    def _draw_newest_map(self) -> None:
        if self._undrawn and self.setup:
            self.shown = self._undrawn
            self._undrawn = None
            self.draw_map(self.shown, self.setup)

    def _change_overlay(self) -> None:
        """The chart under the map goes with the overlay."""
        self.show_chart(self.region_chart if self.view.shown_view else self.growth)
        self._undrawn = self._undrawn or self.shown

    def _choose_region(self, box: Box | None) -> None:
        self.regions.chosen = box
        if box and not self.view.shown_view:
            self.view.choose_temperature()

    def _inspect(self, x_mm: float, z_mm: float) -> None:
        self.pixel.pick(x_mm, z_mm)
        if self.history.image and self.setup:
            self.pixel.add(self.history.image, self.setup)
            self.pixel.draw()

    def _draw_photoacoustic(self) -> None:
        image = self.history.image
        wavelength = self.photoacoustic.wavelength.currentIndex()
        pictured_image, pictured_wavelength = self._pictured
        if image and self.setup and (image is not pictured_image or wavelength != pictured_wavelength):
            self._pictured = image, wavelength
            self.photoacoustic.draw(image, self.setup)
            if not self.display.is_set and self.view.peak_db() is not None:
                self.display.set_gains(HEADROOM_DB)

    def _geometry(self) -> Geometry | None:
        status = self.source.status
        if not (self.setup and status.focus_mm):
            return None
        focus_mm = focus_x_mm(status, status.stage_mm), status.focus_mm[1]
        return Geometry(focus_mm, self.history.surface_at_mm, self.setup.depth_scale)

    def _show_measurements(self) -> None:
        status = self.source.status
        self.lesions.refresh(self.history, self.condition, status)
        self.results.show_lines(self.line_results())
        self.results.show_finals(self.finals())
        geometry = self._geometry()
        self.marks.focus(geometry and geometry.focus_mm)
        if geometry:
            between = spacings(self.history.lesions) if self.view.outline.isVisible() else []
            self.marks.gaps(between, self.line_results(), geometry)
        region = self.regions.chosen or region_at_focus(status, status.stage_mm)
        self.marks.region(region if self.view.shown_view else None)
