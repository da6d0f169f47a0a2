"""Small parts that the panels share. All text in them is plain text."""

import html
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from PyQt6.QtCore import Qt
from PyQt6.QtGui import QBrush, QColor, QKeyEvent, QWheelEvent
from PyQt6.QtWidgets import (
    QApplication,
    QBoxLayout,
    QComboBox,
    QDoubleSpinBox,
    QFileDialog,
    QFrame,
    QGridLayout,
    QHeaderView,
    QLabel,
    QLayout,
    QLineEdit,
    QPushButton,
    QSizePolicy,
    QSplitter,
    QToolButton,
    QTreeWidget,
    QTreeWidgetItem,
    QWidget,
)

from ..common.plain import without_error_numbers
from .theme import MUTED

Part = QWidget | QLayout | None  # None is empty space that stretches


def sentence(text: str) -> str:
    """For people: without the system's error numbers, and with a capital unless it begins with a key."""
    text = without_error_numbers(text)
    return text if "_" in text.partition(" ")[0] else text[:1].upper() + text[1:]


def explain(error: Exception) -> str:
    """An error in words, without the system's number for it."""
    if not (isinstance(error, OSError) and error.strerror):
        return str(error)
    return f"{error.strerror}: {error.filename}" if error.filename else error.strerror


def decimal(value: float, places: int = 1) -> str:
    """A number for people, which is never "-0.0"."""
    return f"{value:z.{places}f}"


def parse_wavelengths(text: str) -> tuple[float, ...]:
    """The numbers in a field, which has commas or spaces between them."""
    try:
        wavelengths_nm = tuple(float(word) for word in text.replace(",", " ").split())
    except ValueError:
        wavelengths_nm = ()
    if not wavelengths_nm:
        raise ValueError("give the wavelengths as numbers, such as 780, 775")
    return wavelengths_nm


def label(text: str = "", style: str = "", *, wrap: bool = False, squeeze: bool = False) -> QLabel:
    """With `squeeze`, its text never widens the window."""
    made = QLabel(text)
    made.setTextFormat(Qt.TextFormat.PlainText)
    made.setObjectName(style)
    made.setWordWrap(wrap)
    if squeeze:
        made.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
    return made


def tint(widget: QWidget, colour: str) -> None:
    if widget.styleSheet() != (style := f"QLabel {{ color: {colour}; }}"):
        widget.setStyleSheet(style)


def key(text: str, colour: str) -> QLabel:
    tint(made := label(text), colour)
    return made


def set_tip(widget: QWidget, text: str) -> None:
    widget.setToolTip(text and f"<p>{html.escape(sentence(text))}</p>")


def allow(widget: QWidget, refusal: str | None) -> None:
    """A disabled control says why."""
    widget.setEnabled(not refusal)
    set_tip(widget, refusal or "")


def button(text: str, action: Callable[[], object], style: str = "") -> QPushButton:
    def clicked() -> None:
        if isinstance(field := QApplication.focusWidget(), QDoubleSpinBox):
            field.interpretText()  # a number that was typed, but not entered, must count
        action()

    made = QPushButton(text)
    made.setObjectName(style)
    # If a click gave it the focus, the focus would pass to its neighbour when it is disabled.
    made.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    made.clicked.connect(clicked)
    return made


def tool_button(text: str, action: Callable[[], object]) -> QToolButton:
    made = QToolButton()
    made.setText(text)
    made.clicked.connect(lambda: action())
    return made


def stop_button(stop: Callable[[], object]) -> QPushButton:
    made = QPushButton("STOP")
    made.setObjectName("stop")
    made.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    made.setToolTip("Everything off (Esc)")
    made.pressed.connect(stop)
    return made


def choice(name: str, options: Mapping[str, object]) -> QComboBox:
    """A list that drops down. Its `currentData()` is the value of the chosen text."""
    made = QComboBox()
    made.setAccessibleName(name)
    made.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
    for text, value in options.items():
        made.addItem(text, value)
    return made


class _Number(QDoubleSpinBox):
    def keyPressEvent(self, e: QKeyEvent | None) -> None:
        """A comma or a point is the decimal mark. Qt would drop the other one, and turn 1,5 into 15."""
        if e and e.text() in (",", "."):
            e = QKeyEvent(e.type(), e.key(), e.modifiers(), self.locale().decimalPoint())
        super().keyPressEvent(e)

    def wheelEvent(self, e: QWheelEvent | None) -> None:
        """Scrolling past a field must not change a dose."""
        if e:
            e.ignore()


def number(low: float, high: float, unit: str, decimals: int = 1, lowest_means: str = "") -> QDoubleSpinBox:
    made = _Number()
    made.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
    made.setDecimals(decimals)
    made.setRange(low, high)
    made.setSingleStep(0.5 if decimals else 1)
    made.setSuffix(unit and f" {unit}")
    made.setSpecialValueText(lowest_means)
    made.setKeyboardTracking(False)
    made.setButtonSymbols(QDoubleSpinBox.ButtonSymbols.NoButtons)
    made.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
    return made


def _box(direction: QBoxLayout.Direction, parts: Sequence[Part], grow: Part, spacing: int) -> QBoxLayout:
    layout = QBoxLayout(direction)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(spacing)
    for part in parts:
        if part is None:
            layout.addStretch(1)
        elif isinstance(part, QWidget):
            layout.addWidget(part, part is grow)
        else:
            layout.addLayout(part, part is grow)
    return layout


def row(*parts: Part, grow: Part = None, spacing: int = 6) -> QBoxLayout:
    return _box(QBoxLayout.Direction.LeftToRight, parts, grow, spacing)


def column(*parts: Part, grow: Part = None, spacing: int = 6) -> QBoxLayout:
    return _box(QBoxLayout.Direction.TopToBottom, parts, grow, spacing)


def fields(named: dict[str, QWidget], columns: int) -> QGridLayout:
    grid = QGridLayout()
    for index, (name, field) in enumerate(named.items()):
        field.setAccessibleName(name)
        grid.addLayout(column(label(name, "muted"), field, spacing=2), *divmod(index, columns))
        grid.setColumnStretch(index % columns, 1)
    return grid


def splitter(orientation: Qt.Orientation, shares: dict[QWidget, int]) -> QSplitter:
    made = QSplitter(orientation)
    made.setHandleWidth(8)
    made.setChildrenCollapsible(False)
    for widget in shares:
        made.addWidget(widget)
        widget.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Preferred)
    made.setSizes([100 * share for share in shares.values()])
    return made


class Panel(QFrame):
    """A rounded panel. As a `page` of a tab widget it has no background of its own."""

    def fill(self, *parts: Part, grow: Part = None, style: str = "card") -> None:
        self.setObjectName(style)
        self.setLayout(layout := column(*parts, grow=grow))
        layout.setContentsMargins(10, 8, 10, 8)


class Table(QTreeWidget):
    def __init__(self, *headings: str, even: bool = True) -> None:
        super().__init__()
        self.setHeaderLabels(headings)
        self.setRootIsDecorated(False)
        self.setUniformRowHeights(True)
        self.setMinimumHeight(4 * self.fontMetrics().height())
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        if header := self.header():
            mode = QHeaderView.ResizeMode
            header.setSectionResizeMode(mode.Stretch if even else mode.ResizeToContents)
            header.setStretchLastSection(False)  # it would be wider than its text, and out of view
            header.setMinimumSectionSize(self.fontMetrics().height())
        self.rows: list[Sequence[str]] = []

    def leave_room_for_remarks(self) -> None:
        """Let the last column, and so a row that spans them all, reach the table's right edge."""
        if header := self.header():
            header.setStretchLastSection(True)

    def selected_rows(self) -> set[int]:
        return {self.indexOfTopLevelItem(item) for item in self.selectedItems()}

    def show_rows(self, rows: list[Sequence[str]]) -> None:
        """Keeps the selection and the scroll position. A row of one text is a remark across the columns."""
        if rows != self.rows:
            self.rows = rows
            while self.topLevelItemCount() > len(rows):
                self.takeTopLevelItem(len(rows))
            for index, texts in enumerate(rows):
                item = self.topLevelItem(index) or QTreeWidgetItem(self)
                if len(texts) == 1 or item.isFirstColumnSpanned():  # each call lays all the rows out again
                    item.setFirstColumnSpanned(len(texts) == 1)
                item.setForeground(0, QColor(MUTED) if len(texts) == 1 else QBrush())
                for place, text in enumerate(texts):
                    item.setText(place, text)


def _file_dialog(parent: QWidget, title: str, then: Callable[[Path], object]) -> QFileDialog:
    """Not modal, so the console's Stop still works; it has its own in case it covers that one."""
    dialog = QFileDialog(parent, title)
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.fileSelected.connect(lambda name: then(Path(name)))
    window = parent.window()
    stop = window.findChild(QPushButton, "stop") if window else None
    if stop and isinstance(grid := dialog.layout(), QGridLayout):
        grid.addWidget(stop_button(stop.click), grid.rowCount(), 0, 1, -1)
    return dialog


def ask_path(
    parent: QWidget,
    title: str,
    suffix: str,
    then: Callable[[Path], object],
    *,
    save: bool,
    suggestion: Path | None = None,
) -> None:
    """Returns at once, and calls `then` if a file is chosen. To `save`, it asks before replacing one."""
    dialog = _file_dialog(parent, title, then)
    dialog.setNameFilters([f"*.{suffix}", "*"] if suffix else ["*"])
    dialog.setDefaultSuffix(suffix)
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave if save else QFileDialog.AcceptMode.AcceptOpen)
    dialog.setFileMode(QFileDialog.FileMode.AnyFile if save else QFileDialog.FileMode.ExistingFile)
    if suggestion:
        dialog.setDirectory(str(suggestion.parent))
        dialog.selectFile(suggestion.name)
    dialog.show()


def ask_folder(parent: QWidget, title: str, then: Callable[[Path], object]) -> None:
    dialog = _file_dialog(parent, title, then)
    dialog.setFileMode(QFileDialog.FileMode.Directory)
    dialog.show()


def model_field(entry: QLineEdit) -> QBoxLayout:
    def choose() -> None:
        ask_path(
            entry.window() or entry,
            "Choose a model",
            "onnx",
            lambda path: entry.setText(str(path)),
            save=False,
        )

    entry.setAccessibleName("Model")
    heading = label("Model: live, paper or an ONNX file", "muted")
    return column(heading, row(entry, button("Choose…", choose), grow=entry), spacing=2)
