"""The half of the console that only watches, which live runs and replays share."""

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Protocol

from PyQt6.QtCore import QSettings, QStandardPaths, Qt, QTimer
from PyQt6.QtGui import QAction, QCloseEvent, QImage
from PyQt6.QtWidgets import QMainWindow, QMenu, QMenuBar, QScrollArea, QTabWidget, QToolButton, QWidget

from ...common.writing import replacing
from ...control.messages import Event, Status
from ...control.plan import KeepOut
from ...imaging.grid import Grid
from ...imaging.records import LesionMap, Shot
from ...pipeline.condition import Condition, judge
from ..theme import console_style
from ..widgets import column, splitter
from .banner import Banner
from .charts import Growth, Pixel
from .draft import Target
from .history import History, focus_x_mm, gaps
from .marks import Marks, Tools
from .panels import Display, Footer, Instruments, Lesions, Log
from .views import LesionView, PhotoacousticView

POLL_MS = 5
FRAME_S = 0.025  # of maps that come faster, all are measured and the newest is drawn
# The rest of the window is redrawn one part at a time, by choice just after a map, so that it delays none.
CHORE_S, LATE_CHORE_S = 0.04, 0.07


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
    def __init__(self, source: Source, marks: str, tools: Sequence[str]) -> None:
        super().__init__()
        self.source, self.history, self.condition = source, History(), Condition.WAITING
        self.shown: LesionMap | None = None
        self._undrawn: LesionMap | None = None
        self._failure = ""
        self.setWindowTitle(" · ".join(filter(None, ("LesionScope", marks))))
        self.setStyleSheet(console_style())
        self.banner, self.footer, self.log = Banner(marks), Footer(), Log()
        self.view, self.photoacoustic = LesionView(), PhotoacousticView()
        self.growth, self.pixel, self.lesions = Growth(), Pixel(), Lesions()
        self.display, self.instruments = Display(self.view, self.photoacoustic), Instruments()
        self.marks = Marks(self.view.canvas)
        self.tools = Tools(self.view, self.marks, tools)
        self.tools.inspected.connect(self._inspect)
        self.photoacoustic.canvas.box.clicked.connect(self.tools.inspect)
        self.photoacoustic.wavelength.currentIndexChanged.connect(self._draw_photoacoustic)
        self._lay_out()
        self._add_menus()
        self._saver = ThreadPoolExecutor(1)
        self._saving: list[Future[Path]] = []
        often = [self.refresh, self._draw_photoacoustic, self._measure]
        self._chores = [*often, self.draw_growth, *often, self.pixel.draw]
        self._drawn_s = self._chore_s = -math.inf
        self._headline = ()
        self._pictured: tuple[LesionMap | None, int] = None, 0
        self.timer = QTimer(self)
        self.timer.setTimerType(Qt.TimerType.PreciseTimer)
        self.timer.timeout.connect(self.tick)
        self.timer.start(POLL_MS)

    @property
    def grid(self) -> Grid:
        return setup.grid if (setup := self.source.status.setup) else Grid()

    @property
    def wavelengths_nm(self) -> tuple[float, ...]:
        return setup.wavelengths_nm if (setup := self.source.status.setup) else ()

    def tick(self) -> None:
        """On a live rig, this poll is the lease on output: it must come from the thread that draws."""
        source = self.source
        for news in source.poll():
            if isinstance(news, LesionMap):
                self.take_map(news)
            elif isinstance(news, Event):
                self.take_event(news)
        self.after_poll()
        status = source.status
        self.condition, words = judge(status, source.map and source.map.summary, self.shown_at_s())
        self.view.canvas.veil.set(self.condition, words)
        self.photoacoustic.canvas.veil.set(self.condition, "")
        headline = status.state, status.unconfirmed, status.refusals, status.operator_tasks, source.lost
        if headline != self._headline:
            self._headline = headline
            self.refresh()
        now_s = time.perf_counter()
        just_painted = self._drawn_s > self._chore_s
        if self._undrawn and now_s - self._drawn_s >= FRAME_S:
            self._drawn_s, just_painted = now_s, False
            self._draw_map()
        if now_s - self._chore_s >= (CHORE_S if just_painted else LATE_CHORE_S):
            self._chore_s = now_s
            self._chores.append(chore := self._chores.pop(0))
            chore()

    def after_poll(self) -> None:
        """For a subclass to act on the news before it is shown."""

    def redraw(self) -> None:
        self._draw_map()
        for chore in dict.fromkeys(self._chores):
            chore()

    def take_map(self, lesion_map: LesionMap) -> None:
        summary, grid = lesion_map.summary, self.grid
        self.history.add(lesion_map, self.source.status, grid)
        self.pixel.add(lesion_map, grid, self.wavelengths_nm)
        self.footer.count(summary, self.source.now_s())
        self._undrawn = lesion_map

    def draw_map(self, lesion_map: LesionMap) -> None:
        for view in (self.view, self.photoacoustic):
            view.canvas.follow(self.grid, lesion_map.summary.stage_mm)
        self.view.draw(lesion_map, self.grid)

    def take_event(self, event: Event) -> None:
        if event.text:
            self.log.add(event.kind, event.text)

    def refresh(self) -> None:
        """Bring the words up to date."""
        source = self.source
        self.banner.refresh(source.status, self.unknown())
        self.footer.refresh(source.status, source.map and source.map.summary, self.shown_at_s(), source.lost)
        self.instruments.refresh(source.status, source.lost)
        self._mark_plan()
        while self._saving and self._saving[0].done():
            try:
                self.log.add("snapshot", f"Snapshot saved as {self._saving.pop(0).result()}")
            except OSError as error:
                self.complain(f"the snapshot was not saved: {error}")

    def shown_at_s(self) -> float:
        """The time against which the map's age is judged."""
        return self.source.now_s()

    def unknown(self) -> str | None:
        """Why the state of the output is not known, if it is not."""
        return None

    def complain(self, reason: str) -> None:
        self.log.add("refused", reason)

    def stop(self) -> None:
        """What the Escape key does."""
        raise NotImplementedError

    def fail(self, reason: str) -> None:
        """An exception got out of a slot or a paint."""
        self.stop()
        if reason != self._failure:  # a paint fails again and again
            self._failure = reason
            self.complain(reason)

    def planned(self) -> tuple[Sequence[Target], Sequence[KeepOut]]:
        """What is marked on the map."""
        if not (plan := self.source.status.plan):
            return (), ()
        return [Target(each, str(number)) for number, each in enumerate(plan.sonication, 1)], plan.keep_out

    def _mark_plan(self) -> None:
        status, (targets, zones) = self.source.status, self.planned()
        self.marks.zones(zones)
        here_mm = focus_x_mm(status, status.stage_mm)
        places = [here_mm if (x_mm := each.sonication.x_mm) is None else x_mm for each in targets]
        placed = [
            (each, x_mm, self.history.surface_at_mm(x_mm)) for each, x_mm in zip(targets, places, strict=True)
        ]
        self.marks.targets(placed, status.focus_mm[1] if status.focus_mm else 0.0)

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

    def add_menu(self, name: str, actions: dict[str, Callable[[], object]]) -> QMenu:
        self._menus.addMenu(menu := QMenu(name, self))
        menu.setToolTipsVisible(True)
        for text, act in actions.items():
            words, _, keys = text.partition("\t")
            menu.addAction(action := QAction(words, self))
            action.setShortcut(keys)
            action.triggered.connect(lambda _, act=act: act())
        return menu

    def snapshot(self) -> None:
        """The whole window, so that its warnings go with the image. Another thread compresses it."""
        self.redraw()
        folder = Path(QStandardPaths.writableLocation(QStandardPaths.StandardLocation.PicturesLocation))
        name = f"{time.strftime('%Y-%m-%d-%H%M%S')}-{time.time_ns() // 10**6 % 1000:03}.png"
        self._saving.append(self._saver.submit(_save, self.grab().toImage(), folder / "LesionScope" / name))

    def fit(self) -> None:
        for view in (self.view, self.photoacoustic):
            view.canvas.fit()

    def closeEvent(self, a0: QCloseEvent | None) -> None:
        self.timer.stop()
        settings = QSettings()
        settings.setValue("console/geometry", self.saveGeometry())
        for name, each in self.splitters.items():
            settings.setValue(f"console/{name}", each.saveState())
        self._saver.shutdown()

    def _lay_out(self) -> None:
        self.tabs = QTabWidget()
        self.tabs.setMinimumWidth(self.fontMetrics().horizontalAdvance("0" * 41))
        self.add_tab("Display", self.display)
        self.add_tab("Instruments", self.instruments)
        down = Qt.Orientation.Vertical
        self.splitters = {
            "left": splitter(down, {self.view: 74, self.growth: 26}),
            "middle": splitter(down, {self.photoacoustic: 41, self.lesions: 33, self.pixel: 26}),
            "right": splitter(down, {self.tabs: 64, self.log: 36}),
        }
        shares = dict(zip(self.splitters.values(), (51, 27, 22), strict=True))
        self.splitters["columns"] = body = splitter(Qt.Orientation.Horizontal, {**shares})
        self._default_layout = {name: each.saveState() for name, each in self.splitters.items()}
        self.setCentralWidget(content := QWidget())
        content.setLayout(layout := column(self.banner, body, grow=body))
        layout.setContentsMargins(8, 2, 8, 2)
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
        self._menus = QMenuBar()
        self.setMenuBar(self._menus)
        self.add_menu("&File", {"Save a snapshot\tF12": self.snapshot, "Quit\tCtrl+Q": self.close})
        self.add_menu(
            "&View",
            {
                "Fit the images\tCtrl+0": self.fit,
                "Full screen\tF11": lambda: self.setWindowState(
                    self.windowState() ^ Qt.WindowState.WindowFullScreen
                ),
                "Reset the layout": lambda: self._restore(self._default_layout),
            },
        )
        self.view.tools.addSpacing(10)
        for text, act in (("Fit", self.fit), ("Snapshot", self.snapshot)):
            self.view.tools.addWidget(each := QToolButton())
            each.setText(text)
            each.clicked.connect(act)

    def _draw_map(self) -> None:
        if self._undrawn:
            self.shown, self._undrawn = self._undrawn, None
            self.draw_map(self.shown)

    def _inspect(self, x_mm: float, z_mm: float) -> None:
        self.pixel.pick(x_mm, z_mm)
        if self.history.image:
            self.pixel.add(self.history.image, self.grid, self.wavelengths_nm)
            self.pixel.draw()

    def _draw_photoacoustic(self) -> None:
        image, shown = self.history.image, self.photoacoustic.wavelength.currentIndex()
        if image and (image is not self._pictured[0] or shown != self._pictured[1]):
            self._pictured = image, shown
            self.photoacoustic.draw(image, self.grid, self.wavelengths_nm)

    def draw_growth(self) -> None:
        self.growth.draw(self.history)

    def _measure(self) -> None:
        status = self.source.status
        self.lesions.refresh(self.history, self.condition, status)
        self.marks.gaps(gaps(self.history.lesions) if self.view.outline.isVisible() else [])
        self.marks.focus(status.focus_mm and (focus_x_mm(status, status.stage_mm), status.focus_mm[1]))


def _save(image: QImage, path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as scratch:
        if not image.save(str(scratch)):
            raise OSError(f"cannot write {path}")
    return path
