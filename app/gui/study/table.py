"""A study's status grid."""

from pathlib import Path

from PyQt6.QtCore import Qt
from PyQt6.QtGui import QColor
from PyQt6.QtWidgets import QHeaderView, QTableWidget, QTableWidgetItem

from ...study.status import Cell, StudyStatus
from ...study.store import Acquisition, Study
from ..theme import MUTED

PART, COLLECTED, LABELLED = "#6b5316", "#1f4560", "#1d5c45"


def _item(text: str, cells: list[Cell], complete: bool) -> QTableWidgetItem:
    item = QTableWidgetItem(text.replace("-", "–"))
    item.setTextAlignment(Qt.AlignmentFlag.AlignCenter)
    if not any(cell.wavelengths for cell in cells):
        item.setForeground(QColor(MUTED))
    else:
        labelled = all(cell.labelled for cell in cells)
        item.setBackground(QColor(PART if not complete else LABELLED if labelled else COLLECTED))
    return item


class StatusTable(QTableWidget):
    def __init__(self) -> None:
        super().__init__()
        self.setEditTriggers(self.EditTrigger.NoEditTriggers)
        self.setSelectionMode(self.SelectionMode.SingleSelection)
        self.setToolTip("Double-click an acquisition to label it")
        if (header := self.horizontalHeader()) is not None:
            header.setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self._blocks: list[str] = []
        self._cells: dict[tuple[Path, int], Cell] = {}

    def show_study(self, study: Study) -> StudyStatus:
        status = StudyStatus.of(study, cell_of=self._cell)
        self._blocks = [row.block for row in status.rows]
        self.setColumnCount(len(status.headings))
        self.setHorizontalHeaderLabels(status.headings)
        self.setRowCount(len(status.rows) + status.blocks_to_begin)
        self.setVerticalHeaderLabels(self._blocks + ["to come"] * status.blocks_to_begin)
        for index, row in enumerate(status.rows):
            for column, cell in enumerate(row.steps):
                self.setItem(index, column, _item(row.texts[column], [cell], not cell.missing))
            self.setItem(index, len(row.steps), _item(row.texts[-1], row.frames, True))
        for index in range(len(status.rows), self.rowCount()):
            for column in range(self.columnCount()):
                self.setItem(index, column, _item("-", [], False))
        return status

    def block(self) -> str:
        """The selected one, if any."""
        rows = [index.row() for index in self.selectedIndexes() if index.row() < len(self._blocks)]
        return self._blocks[rows[0]] if rows else ""

    def acquisition(self, study: Study) -> Acquisition | None:
        if not (block := self.block()):
            return None
        choices = study.steps(block) + [each for each in study.acquisitions(block) if each.is_frame]
        return choices[min(self.currentColumn(), len(choices) - 1)]

    def _cell(self, acquisition: Acquisition) -> Cell:
        """Reading every mask each time would stall the window. Each write changes its folder's time."""
        folder = acquisition.folder
        key = folder, folder.stat().st_mtime_ns if folder.exists() else 0
        if key not in self._cells:
            self._cells[key] = Cell.of(acquisition)
        return self._cells[key]
