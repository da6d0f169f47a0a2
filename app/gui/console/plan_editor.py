"""The panel in which targets, lines and keep-out zones are edited."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace
from PyQt6.QtCore import Qt, pyqtSignal
from PyQt6.QtWidgets import QAbstractItemView

from ...control.box import Box
from ...control.line_advice import advice_before
from ...control.plan import MAX_SONICATIONS, KeepOut, Line, Plan, Sonication, load_plan, plan_energy_cap_j
from ...imaging.records import Sight
from ..widgets import Panel, Table, allow, ask_path, button, explain, fields, label, number, row, sentence
from .draft import Draft, DraftLine, Item, Outcome, Target

CAPTIONS = {  # by the field of a Sonication
    "target_depth_mm": "Target depth",
    "target_width_mm": "Target width",
    "x_mm": "Position x",
    "power_w": "Power",
    "max_time_s": "Time cap",
    "cooling_s": "Cooling",
}
SIZES = ("target_depth_mm", "target_width_mm")  # for which 0 in the panel means None
LINE_FIELDS = {  # what a Line calls those of the fields that it has
    "target_depth_mm": "depth_mm",
    "power_w": "power_w",
    "max_time_s": "max_time_s",
    "cooling_s": "cooling_s",
}
NEEDS_DEPTH = "a line needs a depth: fill in Target depth in the Plan tab, then draw it"


class PlanEditor(Panel):
    """With rows selected, the fields edit them. With none, they describe what is added next."""

    editing = pyqtSignal()  # just before any change
    refused = pyqtSignal(str)

    def __init__(self, draft: Draft) -> None:
        super().__init__()
        self.draft = draft
        self._locked: str | None = None
        self.focus = label("", "muted", wrap=True)
        self.summary = label("", "muted", wrap=True)
        self.advice = label("", "warning", wrap=True)
        self.advice.hide()
        self.table = Table("", "x (mm)", "Target", "Power", "Cap", "", even=False)
        self.table.setSelectionMode(QAbstractItemView.SelectionMode.ExtendedSelection)
        self.table.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAsNeeded)
        self.table.itemSelectionChanged.connect(self._show_selected)
        self.numbers = {
            "target_depth_mm": number(0, 50, "mm", lowest_means="none"),
            "target_width_mm": number(0, 50, "mm", lowest_means="none"),
            "x_mm": number(-2000, 2000, "mm"),
            "power_w": number(0.1, 1000, "W"),
            "max_time_s": number(0.1, 600, "s"),
            "cooling_s": number(0, 3600, "s"),
        }
        for name, field in self.numbers.items():
            field.valueChanged.connect(lambda _, name=name: self._edit(lambda: self._change_selected(name)))
        self.spacing = number(0.1, 20, "mm")
        self.spacing.setValue(2)
        self.buttons = {
            "Add": button("Add", lambda: self.add_row(self._value("x_mm"), self._value("x_mm"))),
            "Remove": button("Remove", lambda: self._edit(self._remove)),
            "Repeat": button("Repeat", lambda: self._edit(self._repeat)),
            "Open": button("Open…", lambda: ask_path(self, "Open a plan", "toml", self.load, save=False)),
            "Save": button("Save…", lambda: ask_path(self, "Save the plan", "toml", self.save, save=True)),
        }
        self.fill(
            self.focus,
            self.table,
            self.summary,
            self.advice,
            fields({CAPTIONS[name]: field for name, field in self.numbers.items()}, 3),
            row(label("Spacing in a row of targets", "muted"), self.spacing, grow=self.spacing),
            row(*self.buttons.values(), spacing=4),
            grow=self.table,
            style="page",
        )
        _, gentlest_w = (draft.rig.calibration.drive_vpp_to_w or ((0, 1.0),))[0]
        self._show(draft.items[-1] if draft.items else Target(Sonication(power_w=gentlest_w, max_time_s=5)))

    def next_sonication(self) -> Sonication:
        """As the fields describe it."""
        return Sonication(**{name: self._value(name) for name in self.numbers})

    def add_row(self, from_mm: float, to_mm: float) -> None:
        """Separate targets at the chosen spacing, or one if the two places are the same."""

        def add() -> None:
            count = round(abs(to_mm - from_mm) / self.spacing.value()) + 1
            if count > MAX_SONICATIONS:
                raise ValueError(f"a row has {MAX_SONICATIONS} targets at most")
            sonication = self.next_sonication()
            places_mm = np.linspace(from_mm, to_mm, count).tolist()
            self._add([Target(replace(sonication, x_mm=_tenths(x_mm))) for x_mm in places_mm])

        self._edit(add)

    def add_line(self, from_mm: float, to_mm: float) -> None:
        def add() -> None:
            if not self._value("target_depth_mm"):
                raise ValueError(NEEDS_DEPTH)
            if _tenths(from_mm) == _tenths(to_mm):
                raise ValueError("drag along the tissue, from the line's start to its end")
            values = {its_name: self._value(name) for name, its_name in LINE_FIELDS.items()}
            self._add([DraftLine(Line(x_mm=(_tenths(from_mm), _tenths(to_mm)), **values))])

        self._edit(add)

    def add_lines(self, lines: Sequence[Line]) -> None:
        """Those that the draft does not have waiting already."""
        waiting = [each.line for each in self.draft.lines if not each.done]
        if fresh := [DraftLine(each) for each in lines if each not in waiting]:
            self._edit(lambda: self._add(fresh))

    def add_zone(self, area: Box) -> None:
        def add() -> None:
            left, right, top, bottom = map(_tenths, area)
            if left == right or top == bottom:
                raise ValueError("drag a larger rectangle for a keep-out zone")
            self.editing.emit()
            self.draft.zones.append(KeepOut(x_mm=(left, right), z_mm=(top, bottom)))

        self._edit(add)

    def load(self, path: Path) -> None:
        self._edit(lambda: self._replace_plan(load_plan(path)))

    def use(self, plan: Plan) -> None:
        self._edit(lambda: self._replace_plan(plan))

    def save(self, path: Path) -> None:
        try:
            self.draft.plan(self.draft.items, whole_caps=True).save(path)
        except OSError as error:
            self.refused.emit(f"the plan was not saved: {explain(error)}")

    def refresh(self, locked: str | None) -> None:
        """`locked` says why the plan may not be edited now, if it may not."""
        self._locked = locked
        draft = self.draft
        self.focus.setText(self._describe_focus())
        zones = [("Keep out x {:g}…{:g}, z {:g}…{:g}".format(*z.x_mm, *z.z_mm),) for z in draft.zones]
        self.table.show_rows([*map(_target_row, draft.targets), *map(_line_row, draft.lines), *zones])
        self.summary.setText("" if locked else sentence(draft.problem() or self._describe_rest()))
        for each in (*self.numbers.values(), self.spacing, self.buttons["Add"], self.buttons["Open"]):
            allow(each, locked)
        allow(
            self.buttons["Remove"], locked or (None if self.table.selected_rows() else "select a row first")
        )
        has_begun = any(each.outcome is not Outcome.NOT_BEGUN for each in self._selected())
        allow(
            self.buttons["Repeat"], locked or (None if has_begun else "select a finished or stopped target")
        )
        allow(self.buttons["Save"], None if draft.items else "the plan has no target")

    def advise(self, sight: Sight | None, depth_scale: float) -> None:
        """Say before arming if a line's depth cannot be had without gaps."""
        waiting = [each.line for each in self.draft.lines if each.outcome is Outcome.NOT_BEGUN]
        opinions = (advice_before(each, self.draft.rig, sight, depth_scale) for each in waiting)
        advice = next(filter(None, opinions), None)
        self.advice.setText(f"The line may have gaps: {advice}." if advice else "")
        self.advice.setVisible(bool(advice))

    def _describe_focus(self) -> str:
        focus_mm = self.draft.rig.calibration.focus_mm
        words = f"Focus at z = {focus_mm[1]:g} mm" if focus_mm else "The focus has not been calibrated"
        if (depth_mm := self.draft.focus_depth_mm(None)) is not None:
            words += f", {abs(depth_mm):.1f} mm {'under' if depth_mm >= 0 else 'ABOVE'} the surface"
        return words

    def _describe_rest(self) -> str:
        draft = self.draft
        energy_j = plan_energy_cap_j(draft.plan(draft.remaining), draft.rig)
        words = f"{len(draft.remaining)} to do, {energy_j:.0f} J at most"
        if any(each.outcome is Outcome.INTERRUPTED for each in draft.remaining):
            words += ". What was stopped gets only the rest of its cap."
        return words

    def _edit(self, change: Callable[[], None]) -> None:
        """Make a change, or say why it cannot be made."""
        try:
            if self._locked:
                raise ValueError(self._locked)
            change()
            self.draft.test_lesion &= bool(self.draft.targets)
            self.draft.renumber()
        except (ValueError, OSError) as error:
            self.refused.emit(explain(error).removeprefix("sonication 1: ").removeprefix("line 1: "))
            self._show_selected()
        self.refresh(self._locked)

    def _add(self, items: Sequence[Item]) -> None:
        self.draft.check(items)
        self.editing.emit()
        self.draft.targets += [each for each in items if isinstance(each, Target)]
        self.draft.lines += [each for each in items if isinstance(each, DraftLine)]
        self.table.clearSelection()

    def _replace_plan(self, plan: Plan) -> None:
        self.editing.emit()
        self.table.clearSelection()
        self.draft.load(plan)
        self._show(self.draft.items[-1])

    def _selected(self) -> list[Item]:
        rows = self.table.selected_rows()
        return [each for index, each in enumerate(self.draft.items) if index in rows]

    def _show_selected(self) -> None:
        if selected := self._selected():
            self._show(selected[0])

    def _show(self, item: Item) -> None:
        if isinstance(item, Target):
            values = {name: getattr(item.sonication, name) for name in self.numbers}
        else:
            values = {name: getattr(item.line, its_name) for name, its_name in LINE_FIELDS.items()}
        for name, value in values.items():
            self.numbers[name].blockSignals(True)
            self.numbers[name].setValue(value or 0)
            self.numbers[name].blockSignals(False)

    def _value(self, name: str) -> Any:
        value = self.numbers[name].value()
        return (value or None) if name in SIZES else value

    def _change_selected(self, name: str) -> None:
        """Give the selected rows a field's new value: all of them or, if one is refused, none."""
        changed = {each: self._changed(each, name) for each in self._selected() if not each.done}
        for before, after in changed.items():
            # One that was already out of bounds, from a file, has to be mended a field at a time.
            if self._passes(before):
                self.draft.check([after])
        if changed:
            self.editing.emit()
        for before, after in changed.items():
            if isinstance(before, Target) and isinstance(after, Target):
                before.sonication = after.sonication
            elif isinstance(before, DraftLine) and isinstance(after, DraftLine):
                before.line = after.line

    def _changed(self, item: Item, name: str) -> Item:
        value = self._value(name)
        if isinstance(item, Target):
            return Target(replace(item.sonication, **{name: value}))
        if name not in LINE_FIELDS:
            raise ValueError(
                f"a line has no {CAPTIONS[name].lower()}: to move it, remove it and draw another"
            )
        if value is None:
            raise ValueError("a line needs a depth")
        return DraftLine(replace(item.line, **{LINE_FIELDS[name]: value}))

    def _passes(self, item: Item) -> bool:
        try:
            self.draft.check([item])
        except ValueError:
            return False
        return True

    def _remove(self) -> None:
        draft = self.draft
        rows = self.table.selected_rows()
        selected = self._selected()
        self.editing.emit()
        self.table.clearSelection()
        draft.zones = [zone for index, zone in enumerate(draft.zones, len(draft.items)) if index not in rows]
        draft.targets = [each for each in draft.targets if each not in selected]
        draft.lines = [each for each in draft.lines if each not in selected]

    def _repeat(self) -> None:
        self.editing.emit()
        for each in self._selected():
            each.renew()


def _tenths(mm: float) -> float:
    return round(mm, 1) + 0.0  # which is never -0.0


def _target_row(target: Target) -> tuple[str, ...]:
    each = target.sonication
    sizes = {"↓": each.target_depth_mm, "↔": each.target_width_mm}
    return (
        str(target.number),
        "here" if each.x_mm is None else f"{each.x_mm:zg}",
        " ".join(f"{arrow}{mm:g}" for arrow, mm in sizes.items() if mm) or "none",
        f"{each.power_w:g} W",
        f"{each.max_time_s if target.done else target.left_s:g} s",
        target.outcome,
    )


def _line_row(drafted: DraftLine) -> tuple[str, ...]:
    line = drafted.line
    return (
        "━",
        "…".join(f"{_tenths(mm):g}" for mm in line.x_mm),
        f"↓{line.depth_mm:g}",
        f"{line.power_w:g} W",
        f"{line.max_time_s:g} s",
        drafted.outcome,
    )
