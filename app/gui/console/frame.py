"""The console's parts, their arrangement and its menus. It knows nothing of what they show."""

from collections.abc import Sequence

from PyQt6.QtCore import QSettings, Qt
from PyQt6.QtGui import QCloseEvent
from PyQt6.QtWidgets import QMainWindow, QScrollArea, QStackedWidget, QTabWidget, QWidget

from ..theme import console_style
from ..widgets import column, splitter, tool_button
from .banner import Banner
from .charts import Growth, Pixel, RegionChart
from .footer import Footer
from .marks import Marks
from .menus import Menus
from .mouse import Tool, Tools
from .panels import Display, Instruments, Lesions, Log
from .results import Results
from .views import LesionView, PhotoacousticView


class Frame(QMainWindow):
    """It remembers its layout. `badge` is a warning, such as SIMULATION, that always shows."""

    def __init__(self, badge: str, tools: Sequence[Tool]) -> None:
        super().__init__()
        self.setWindowTitle(" · ".join(filter(None, ("LesionScope", badge))))
        self.setStyleSheet(console_style())
        self._make_parts(badge, tools)
        self._lay_out()
        self._add_menus()

    def time_text(self, time_s: float) -> str:
        """A time of the run, as the log shows times."""
        raise NotImplementedError

    def snapshot(self) -> None:
        """What F12 does."""
        raise NotImplementedError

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

    def show_chart(self, chart: QWidget) -> None:
        """Put `growth` or `region_chart` under the map."""
        self._curves.setCurrentWidget(chart)

    def fit(self) -> None:
        for view in (self.view, self.photoacoustic):
            view.canvas.fit()

    def closeEvent(self, a0: QCloseEvent | None) -> None:
        settings = QSettings()
        settings.setValue("console/geometry", self.saveGeometry())
        for name, each in self.splitters.items():
            settings.setValue(f"console/{name}", each.saveState())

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
