"""A window that steps through breast images, least certain first, to see and correct their outlines."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from PyQt6.QtCore import QTimer
from PyQt6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QHideEvent, QKeySequence, QShowEvent
from PyQt6.QtWidgets import QFileDialog, QHeaderView, QMainWindow, QTabWidget, QWidget

from ...breast.cases import NearbyCases, row_key
from ...breast.corrections import Corrections, Entry, Review
from ...breast.folders import list_scans, output_names
from ...breast.images import SUFFIXES
from ...breast.outlining import Outliner
from ..study.widgets import Message, fit_screen, shortcut_button, wait_for_path
from ..theme import console_style
from ..widgets import Table, column, label, row
from .corrector import Corrector
from .findings import Comparison, Examination, compare, examine
from .stages import StagesPage

POLL_MS = 10
UNREADABLE = 2.0  # in place of a sureness, which sorts such an image last

Job = tuple[Future[Any], Callable[[Future[Any]], None]]  # and what takes its result


@dataclass(eq=False)
class Listed:
    path: Path
    name: str
    sureness: float | None = None  # until the network has seen it
    review: Review | None = None

    @property
    def needs_ranking(self) -> bool:
        """One that is checked goes last, however sure the network is."""
        return self.sureness is None and self.review is None

    @property
    def status(self) -> str:
        if self.review:
            return self.review
        if self.sureness is None:
            return ""
        return "unreadable" if self.sureness == UNREADABLE else f"{self.sureness:.0%} sure"


class BreastWindow(QMainWindow):
    """Another thread does the work, since this one may be a console's. It rests while this is hidden."""

    def __init__(self, outliner: Outliner | None = None, pixel_mm: float | None = None) -> None:
        super().__init__()
        self.images: list[Listed] = []
        self.current: Listed | None = None
        self.findings: Examination | None = None
        self._given_outliner = outliner
        self._pixel_mm = pixel_mm
        self._cases = NearbyCases()
        self._worker = ThreadPoolExecutor(1)
        self._job: Job | None = None
        self._compared: Examination | None = None  # the last that was given to EPSO
        self._is_sorted = True
        self._awaited: Listed | None = None  # chosen, but not yet examined
        self._has_begun = False  # whether the user has chosen or changed anything in this list
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._work)
        self._timer.start(POLL_MS)
        self._lay_out()
        self.setStyleSheet(console_style())
        self.setWindowTitle("Breast ultrasound · LesionScope")
        self.setAcceptDrops(True)
        fit_screen(self, 1320, 760)

    @cached_property
    def _outliner(self) -> Outliner:
        return self._given_outliner or Outliner()

    def _lay_out(self) -> None:
        self.message = Message()
        self.progress = label(style="muted", squeeze=True)
        self.list = Table("Image", "Status", even=False)
        if header := self.list.header():
            header.setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.list.currentItemChanged.connect(self._take_choice)
        self.corrector = Corrector(lambda scan, z, x: self._outliner.outline_at(scan, z, x))
        self.corrector.clear("Open images or a folder, or drop them here")
        self.corrector.saved.connect(self._note_review)
        self.corrector.judged.connect(self._go_to_unreviewed)
        self.stages = StagesPage()
        self.pages = QTabWidget()
        self.pages.addTab(self.corrector, "Correct")
        self.pages.addTab(self.stages, "EPSO's stages")
        top = row(
            shortcut_button("Open images…", self._ask_for_images, key=QKeySequence.StandardKey.Open),
            shortcut_button("Open folder…", self._ask_for_folder),
            shortcut_button("Save corrections in…", self._ask_where_to_save),
            self.message,
            grow=self.message,
        )
        steps = row(
            shortcut_button("Previous", lambda: self._step(-1), key="PgUp"),
            shortcut_button("Next", lambda: self._step(1), key="PgDown"),
        )
        side = QWidget()
        side.setLayout(column(self.list, self.progress, steps, grow=self.list))
        side.setFixedWidth(17 * self.fontMetrics().height())
        body = row(side, self.pages, grow=self.pages)
        layout = column(top, body, grow=body)
        layout.setContentsMargins(8, 8, 8, 8)
        content = QWidget()
        content.setLayout(layout)
        self.setCentralWidget(content)

    def open(self, sources: Sequence[Path]) -> None:
        """List these files and folders' scans, and show the first."""
        with self.message.reporting():
            paths = list_scans(sources).scans
            if paths and self.corrector.pen.may_leave(self):
                self.corrector.clear()
                self.images = list(map(Listed, paths, output_names(paths)))
                self._cases = NearbyCases()
                self._has_begun = False
                self._show(self.images[0])
                self._recall_reviews()

    def save_in(self, folder: Path) -> None:
        """Keep corrections in this folder from now on, and show those that it has."""
        if self.corrector.pen.may_leave(self):
            corrections = Corrections(folder)
            if self.current:
                self._show(self.current)
            self.corrector.corrections = corrections
            self.message.say(f"Corrections are saved in {folder}")
            self._recall_reviews()

    def closeEvent(self, a0: QCloseEvent | None) -> None:
        if a0:
            a0.setAccepted(self.corrector.pen.may_leave(self))

    def hideEvent(self, a0: QHideEvent | None) -> None:
        self._timer.stop()

    def showEvent(self, a0: QShowEvent | None) -> None:
        self._timer.start(POLL_MS)

    def dragEnterEvent(self, a0: QDragEnterEvent | None) -> None:
        if a0 and (data := a0.mimeData()) and data.hasUrls():
            a0.acceptProposedAction()

    def dropEvent(self, a0: QDropEvent | None) -> None:
        if a0 and (data := a0.mimeData()):
            self.open([Path(url.toLocalFile()) for url in data.urls() if url.isLocalFile()])

    def _ask_for_images(self) -> None:
        patterns = " ".join(f"*{suffix} *{suffix.upper()}" for suffix in SUFFIXES)
        dialog = QFileDialog(self, "Open images", "", f"Images ({patterns});;All files (*)")
        dialog.setFileMode(QFileDialog.FileMode.ExistingFiles)
        dialog.filesSelected.connect(lambda names: self.open([Path(name) for name in names]))
        dialog.finished.connect(dialog.deleteLater)
        dialog.open()  # which blocks this window alone, so a console's Stop still works

    def _ask_for_folder(self) -> None:
        if folder := wait_for_path(self, "Open a folder of images", kind="folder"):
            self.open([folder])

    def _ask_where_to_save(self) -> None:
        if folder := wait_for_path(self, "A new folder for corrections, or one to go on with", kind="folder"):
            with self.message.reporting():
                self.save_in(folder)

    def _recall_reviews(self) -> None:
        corrections = self.corrector.corrections
        reviews = corrections.reviews() if corrections else {}
        for image in self.images:
            image.review = reviews.get(row_key(image.name))
            if image.needs_ranking:
                self._is_sorted = False
        self._draw_list()

    def _note_review(self, review: Review) -> None:
        self._has_begun = True
        if self.current:
            self.current.review = review
        self._draw_list()

    def _draw_list(self) -> None:
        self.list.blockSignals(True)
        self.list.show_rows([(image.name, image.status) for image in self.images])
        if self.current:
            self.list.setCurrentItem(self.list.topLevelItem(self.images.index(self.current)))
        self.list.blockSignals(False)
        self._draw_progress()

    def _draw_progress(self) -> None:
        checked = sum(image.review is not None for image in self.images)
        if not self._is_sorted:
            ranked = sum(not image.needs_ranking for image in self.images)
            self.progress.setText(f"Sorting by certainty: {ranked} of {len(self.images)}")
        elif self.images:
            self.progress.setText(f"{checked} of {len(self.images)} checked")

    def _take_choice(self) -> None:
        self.go_to(self.list.currentIndex().row())

    def _step(self, by: int) -> None:
        if self.current:
            self.go_to(self.images.index(self.current) + by)

    def _go_to_unreviewed(self) -> None:
        """The next one down the list, and then from its top."""
        start = self.images.index(self.current) if self.current else 0
        for index in (*range(start, len(self.images)), *range(start)):
            if not self.images[index].review and self.images[index].sureness != UNREADABLE:
                self.go_to(index)
                return
        self.corrector.message.say("Every image is checked and saved.")

    def go_to(self, index: int) -> None:
        """Show the image at this place in the list."""
        if 0 <= index < len(self.images) and self.images[index] is not self.current:
            self._has_begun = True
            if self.corrector.pen.may_leave(self):
                self._show(self.images[index])
            self._draw_list()

    def _show(self, image: Listed) -> None:
        self.corrector.clear("Working…")
        self.stages.clear()
        self.current = self._awaited = image
        self.findings = None

    def _work(self) -> None:
        """One job at a time, so that the chosen image never waits behind the sorting."""
        if self._job:
            future, take_result = self._job
            if not future.done():
                return
            self._job = None
            take_result(future)
        if chosen := self._awaited:
            self._awaited = None
            future = self._worker.submit(self._examine, chosen)
            self._job = future, lambda done: self._take_findings(chosen, done)
        elif (findings := self.findings) and findings is not self._compared and self.stages.isVisible():
            self._compared = findings
            future = self._worker.submit(compare, findings)
            self._job = future, lambda done: self._take_comparison(findings, done)
        elif not self._is_sorted:
            self._go_on_sorting()

    def _go_on_sorting(self) -> None:
        if unranked := next((image for image in self.images if image.needs_ranking), None):
            future = self._worker.submit(self._rank, unranked)
            self._job = future, lambda done: self._take_sureness(unranked, done.result())
            return
        self._is_sorted = True
        self.images.sort(key=lambda each: (each.review is not None, each.sureness or 0.0))
        is_untouched = not self._has_begun and not self.corrector.pen.is_busy
        if is_untouched and self.images[0] is not self.current:
            self._show(self.images[0])
        self._draw_list()

    def _examine(self, image: Listed) -> Examination:
        scan = self._cases.read_scaled(image.path, self._pixel_mm)
        try:
            group = self._cases.group(image.path)
        except (ValueError, OSError):
            group = None  # the scan's missing size tells what is wrong with the table
        return examine(Entry(image.name, image.path.name, group or image.name, scan), self._outliner)

    def _rank(self, image: Listed) -> float:
        try:
            return self._outliner.outline(self._cases.read_scaled(image.path)).sureness
        except (ValueError, OSError):
            return UNREADABLE  # choosing it says why

    def _take_findings(self, image: Listed, done: Future[Examination]) -> None:
        if image is self.current and not self._awaited:
            self.corrector.clear()
            with self.corrector.message.reporting():
                findings = done.result()
                self.corrector.show_findings(findings)
                self.findings = findings

    def _take_comparison(self, findings: Examination, done: Future[Comparison]) -> None:
        if findings is self.findings:
            with self.message.reporting():
                self.stages.show_comparison(done.result())

    def _take_sureness(self, image: Listed, sureness: float) -> None:
        image.sureness = sureness
        self._draw_progress()
