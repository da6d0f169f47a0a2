"""The Results tab: each line's length, depths and gaps, and each sonication's final measurement."""

from collections.abc import Callable, Sequence

from ...control.line import CAVEAT, LineResult
from ...recording.final import MEANING, Measurement
from ...recording.remarks import remarks
from .. import theme
from ..widgets import Panel, Table, decimal, label, row, set_tip, tint
from .measurer import Final


def circumstances(measurement: Measurement, when: str) -> str:
    """When a measurement was made, and what to know before believing it."""
    return "; ".join([f"at {when}", *remarks(measurement)])


def describe(measurement: Measurement, x_mm: float, when: str) -> str:
    """A measurement in a sentence."""
    sizes = "no lesion"
    if measurement.lesion:
        sizes = f"depth {measurement.depth_mm.text('mm')}, width {measurement.width_mm.text('mm')}, "
        sizes += f"area {measurement.area_mm2.text('mm²')}"
    how = f"{measurement.maps} maps {circumstances(measurement, when)}"
    return f"Measured at x = {decimal(x_mm)} mm: {sizes} ({how})"


class Results(Panel):
    """A window adds its buttons to `line_buttons` and `buttons`. `when` gives a time of the run in words."""

    def __init__(self, when: Callable[[float], str]) -> None:
        super().__init__()
        self._when = when
        self._finals: Sequence[Final] | None = None
        self._row_places_mm: list[float] = []
        self._lines_title = label("Lines", "title")
        self.lines = label(wrap=True)
        self.caveat = label(CAVEAT, "muted", wrap=True)
        self.table = Table("", "x (mm)", "Depth", "Width", "Area", even=False)
        self.table.leave_room_for_remarks()
        set_tip(self.table, f"Depth and width are in mm, and area in mm². {MEANING}")
        self.on_demand = label(wrap=True)
        self.on_demand.hide()
        self.line_buttons = row(self._lines_title, None)
        self.buttons = row(spacing=4)
        title = label("Final sizes, once the tissue has settled", "title", squeeze=True)
        of_lines = self.line_buttons, self.lines, self.caveat
        self.fill(*of_lines, title, self.table, self.on_demand, self.buttons, grow=self.table, style="page")

    @property
    def selected_x_mm(self) -> float | None:
        rows = self.table.selected_rows()
        return self._row_places_mm[min(rows)] if rows and self._row_places_mm else None

    def show_lines(self, results: Sequence[LineResult]) -> None:
        self.lines.setText("\n".join(f"Line {number}: {each}." for number, each in enumerate(results, 1)))
        is_whole = all(each.is_unbroken for each in results)
        tint(self.lines, theme.TEXT if is_whole else theme.ORANGE)
        for each in (self._lines_title, self.lines, self.caveat):
            each.setVisible(bool(results))

    def show_finals(self, finals: Sequence[Final]) -> None:
        if finals is self._finals:
            return
        self._finals = finals
        rows: list[Sequence[str]] = []
        self._row_places_mm = []
        for number, x_mm, measured in finals:
            sizes = "–", "–", "–"
            remark = "no model has seen it since"
            if measured:
                remark = circumstances(measured, self._when(measured.summary.time_s))
                if measured.lesion:
                    sizes = measured.depth_mm, measured.width_mm, measured.area_mm2
                else:
                    remark = f"no lesion seen {remark}"
            rows += [(str(number), decimal(x_mm), *map(str, sizes)), (f"      {remark}",)]
            self._row_places_mm += [x_mm, x_mm]
        self.table.show_rows(rows or [("They appear here when a plan ends.",)])

    def show_on_demand(self, words: str) -> None:
        self.on_demand.setText(words)
        self.on_demand.setVisible(bool(words))
