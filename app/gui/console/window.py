"""The half of the console that only watches, which live runs and replays share."""

import math
import time
from collections import deque
from collections.abc import Sequence
from typing import Protocol

from PyQt6.QtCore import QSettings, Qt, QTimer, pyqtSignal
from PyQt6.QtGui import QCloseEvent
from PyQt6.QtWidgets import (
    QMainWindow,
    QScrollArea,
    QStackedWidget,
    QTabWidget,
    QWidget,
)

from ...control.box import Box
from ...control.line import LineResult
from ...control.messages import Event, EventKind, State, Status
from ...imaging.records import LesionMap, Setup, Shot
from ...pipeline.condition import Condition, judge
from ..theme import console_style
from ..widgets import column, explain, splitter, tool_button
from .banner import Banner, look_of
from .charts import Growth, Pixel, RegionChart
from .draft import Target
from .footer import Footer
from .history import History, focus_x_mm, spacings
from .ledger import Ledger
from .marks import Geometry, Marks, Planned
from .measurer import Final, Measurer
from .menus import Menus
from .mouse import Tool, Tools
from .panels import Display, Instruments, Lesions, Log
from .region import RegionHistory, region_at_focus
from .results import Results
from .snapshots import Snapshots
from .toolbox import Toolbox
from .views import LesionView, PhotoacousticView

POLL_MS = 5
FRAME_S = 0.025  # of maps that come faster, all are measured and the newest is drawn
# The rest of the window is redrawn one part at a time, by choice just after a map, so that it delays none.
CHORE_S = 0.04
LATE_CHORE_S = 0.07
HEADROOM_DB = 4.0  # over the first image, as heat brightens the tissue


class Source(Protocol):
    """A client of a live rig, or the player of a recording."""

    @property
    def status(self) -> Status: ...
    @property
    def map(self) -> LesionMap | None: ...
    @property
    def lost(self) -> bool: ...
    def now_s(self) -> float: ...
    def poll(self) -> Sequence[Event | Shot | LesionMap]: ...


class Window(QMainWindow):
    """Images, curves and figures of a source. `badge` is a warning, such as SIMULATION, that always shows."""

    closed = pyqtSignal()

    def __init__(self, source: Source, badge: str, tools: Sequence[Tool]) -> None:
        super().__init__()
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
        self.setWindowTitle(" · ".join(filter(None, ("LesionScope", badge))))
        self.setStyleSheet(console_style())
        self.toolbox = Toolbox(self)
        self._make_parts(badge, tools)
        self._lay_out()
        self._add_menus()
        often = [self.refresh, self._draw_photoacoustic, self._show_measurements]
        self._chores = deque([*often, self.draw_curves, *often, self.pixel.draw])
        self._drawn_s = -math.inf
        self._chore_s = -math.inf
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
        self._draw_what_is_due()

    def after_poll(self) -> None:
        """For a subclass to act on the news before it is shown."""

    def redraw(self) -> None:
        """Bring every part up to date at once."""
        self._draw_newest_map()
        for chore in dict.fromkeys(self._chores):
            chore()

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
        if event.text:
            self.log.add(event.kind, event.text)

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

    def add_tab(self, name: str, page: QWidget, place: int = -1) -> None:
        area = QScrollArea()
        area.setWidgetResizable(True)
        area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        area.setWidget(page)
        page.setAutoFillBackground(False)
        # A hidden page is measured before it is styled, and would keep that width when first shown.
        page.setMinimumWidth(1)
        self.tabs.insertTab(place, area, name)
        self.tabs.setCurrentIndex(0)

    def show_tab(self, page: QWidget) -> None:
        for area in self.tabs.findChildren(QScrollArea):
            if area.widget() is page:
                self.tabs.setCurrentWidget(area)

    def snapshot(self) -> None:
        """Save the whole window, so that its warnings go with the image."""
        self.redraw()
        self._snapshots.save(self.grab().toImage())

    def fit(self) -> None:
        for view in (self.view, self.photoacoustic):
            view.canvas.fit()

    def closeEvent(self, a0: QCloseEvent | None) -> None:
        self.timer.stop()
        settings = QSettings()
        settings.setValue("console/geometry", self.saveGeometry())
        for name, each in self.splitters.items():
            settings.setValue(f"console/{name}", each.saveState())
        self._snapshots.close()
        self.toolbox.close()
        self.closed.emit()

    def _begin_memory(self) -> None:
        self.history = History()
        self.regions = RegionHistory()
        self.ledger = Ledger()
        self.measurer = Measurer(self.ledger)

    def _make_parts(self, badge: str, tools: Sequence[Tool]) -> None:
        self.banner = Banner(badge)
        self.footer = Footer()
        self.log = Log()
        self.view = LesionView()
        self.photoacoustic = PhotoacousticView()
        self.growth = Growth()
        self.region_chart = RegionChart()
        self.pixel = Pixel()
        self.lesions = Lesions()
        self.results = Results(self.time_text)
        self.display = Display(self.view, self.photoacoustic)
        self.instruments = Instruments()
        self.marks = Marks(self.view.canvas)
        self.tools = Tools(self.view, self.marks, tools)
        self.tools.inspected.connect(self._inspect)
        self.tools.region_chosen.connect(self._choose_region)
        self.view.overlay_changed.connect(self._change_overlay)
        self.photoacoustic.canvas.box.clicked.connect(self.tools.inspect)
        self.photoacoustic.wavelength.currentIndexChanged.connect(self._draw_photoacoustic)

    def _lay_out(self) -> None:
        self.tabs = QTabWidget()
        self.tabs.setMinimumWidth(self.fontMetrics().horizontalAdvance("0" * 44))
        self.add_tab("Results", self.results)
        self.add_tab("Display", self.display)
        self.add_tab("Instruments", self.instruments)
        self._curves = QStackedWidget()
        self._curves.addWidget(self.growth)
        self._curves.addWidget(self.region_chart)
        down = Qt.Orientation.Vertical
        left = splitter(down, {self.view: 74, self._curves: 26})
        middle = splitter(down, {self.photoacoustic: 41, self.lesions: 33, self.pixel: 26})
        right = splitter(down, {self.tabs: 68, self.log: 32})
        body = splitter(Qt.Orientation.Horizontal, {left: 50, middle: 25, right: 25})
        self.splitters = {"left": left, "middle": middle, "right": right, "columns": body}
        self._default_layout = {name: each.saveState() for name, each in self.splitters.items()}
        content = QWidget()
        layout = column(self.banner, body, grow=body)
        layout.setContentsMargins(8, 2, 8, 2)
        content.setLayout(layout)
        self.setCentralWidget(content)
        self.setStatusBar(self.footer)
        settings = QSettings()
        if not self.restoreGeometry(settings.value("console/geometry", b"")) and (screen := self.screen()):
            self.setGeometry(screen.availableGeometry())
            self.setWindowState(Qt.WindowState.WindowMaximized)
        self._restore({name: settings.value(f"console/{name}", b"") for name in self.splitters})

    def _restore(self, states: dict) -> None:
        for name, state in states.items():
            self.splitters[name].restoreState(state)

    def _add_menus(self) -> None:
        self.menus = Menus()
        self.setMenuWidget(self.menus)
        self.file_menu = self.menus.add(
            "&File", {"Save a snapshot\tF12": self.snapshot, "Close\tCtrl+Q": self.close}
        )
        full_screen = Qt.WindowState.WindowFullScreen
        self.menus.add(
            "&View",
            {
                "Fit the images\tCtrl+0": self.fit,
                "Full screen\tF11": lambda: self.setWindowState(self.windowState() ^ full_screen),
                "Reset the layout": lambda: self._restore(self._default_layout),
            },
        )
        self.view.tools.addSpacing(10)
        self.view.tools.addWidget(tool_button("Fit", self.fit))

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

    def _draw_what_is_due(self) -> None:
        now_s = time.perf_counter()
        just_painted = self._drawn_s > self._chore_s
        if self._undrawn and now_s - self._drawn_s >= FRAME_S:
            self._drawn_s = now_s
            just_painted = False
            self._draw_newest_map()
        if now_s - self._chore_s >= (CHORE_S if just_painted else LATE_CHORE_S):
            self._chore_s = now_s
            self._chores.rotate(-1)
            self._chores[-1]()

    def _draw_newest_map(self) -> None:
        if self._undrawn and self.setup:
            self.shown = self._undrawn
            self._undrawn = None
            self.draw_map(self.shown, self.setup)

    def _change_overlay(self) -> None:
        """The chart under the map goes with the overlay."""
        self._curves.setCurrentWidget(self.region_chart if self.view.shown_view else self.growth)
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
