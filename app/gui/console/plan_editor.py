"""The panel in which targets and keep-out zones are edited."""

from collections.abc import Callable
from pathlib import Path

import msgspec
import numpy as np
from PyQt6.QtCore import Qt, pyqtSignal
from PyQt6.QtWidgets import QAbstractItemView

from ...control.box import Box
from ...control.plan import KeepOut, Plan, Sonication, energy_cap_j, load_plan
from ..widgets import Card, Table, allow, ask_path, button, fields, label, number, row, sentence
from .draft import Draft, Target

MAX_LINE_TARGETS = 200


class PlanEditor(Card):
    editing = pyqtSignal()  # just before any change
    refused = pyqtSignal(str)

    def __init__(self, draft: Draft) -> None:
        super().__init__()
        self.draft = draft
        self._locked: str | None = None
        self.focus, self.summary = label("", "muted", wrap=True), label("", "muted", wrap=True)
        self.table = Table("", "x (mm)", "Target", "Power", "Cap", "", even=False)
        self.table.setSelectionMode(QAbstractItemView.SelectionMode.ExtendedSelection)
        self.table.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAsNeeded)
        self.table.itemSelectionChanged.connect(self._selected)
        self.numbers = {
            "target_depth_mm": number(0, 50, "mm", lowest_means="none"),
            "target_width_mm": number(0, 50, "mm", lowest_means="none"),
            "x_mm": number(-2000, 2000, "mm"),
            "power_w": number(0.1, 1000, "W"),
            "max_time_s": number(0.1, 600, "s"),
            "cooling_s": number(0, 3600, "s"),
        }
        names = "Target depth", "Target width", "Position x", "Power", "Time cap", "Cooling"
        self.spacing = number(0.1, 20, "mm")
        self.spacing.setValue(2)
        for name, field in self.numbers.items():
            field.valueChanged.connect(lambda value, name=name: self._edit(lambda: self._set(name, value)))
        self.buttons = {
            "Add": button("Add", lambda: self.add_line(*[self.numbers["x_mm"].value()] * 2)),
            "Remove": button("Remove", lambda: self._edit(self._remove)),
            "Repeat": button("Repeat", lambda: self._edit(self._repeat)),
            "Open": button("Open…", lambda: ask_path(self, "Open a plan", "toml", self.load, save=False)),
            "Save": button("Save…", lambda: ask_path(self, "Save the plan", "toml", self.save, save=True)),
        }
        self.fill(
            self.focus,
            self.table,
            self.summary,
            fields(dict(zip(names, self.numbers.values(), strict=True)), 3),
            row(label("Spacing along a line", "muted"), self.spacing, grow=self.spacing),
            row(*self.buttons.values(), spacing=4),
            grow=self.table,
            style="page",
        )
        gentlest_w = (draft.rig.calibration.drive_vpp_to_w or ((0, 1.0),))[0][1]
        self._show(
            draft.targets[-1].sonication if draft.targets else Sonication(power_w=gentlest_w, max_time_s=5)
        )

    def add_line(self, from_mm: float, to_mm: float) -> None:
        def add() -> None:
            count = round(abs(to_mm - from_mm) / self.spacing.value()) + 1
            if count > MAX_LINE_TARGETS:
                raise ValueError(f"a line has {MAX_LINE_TARGETS} targets at most")
            values = {name: self._value(name, field.value()) for name, field in self.numbers.items()}
            targets = [
                Target(Sonication(**values | {"x_mm": round(float(x_mm), 1) + 0.0}))  # pyright: ignore[reportArgumentType]
                for x_mm in np.linspace(from_mm, to_mm, count)
            ]
            self.draft.check(targets)
            self.editing.emit()
            self.draft.targets += targets
            self.table.clearSelection()

        self._edit(add)

    def add_zone(self, area: Box) -> None:
        def add() -> None:
            left, right, top, bottom = (round(mm, 1) + 0.0 for mm in area)
            if left == right or top == bottom:
                raise ValueError("drag a larger rectangle for a keep-out zone")
            self.editing.emit()
            self.draft.zones.append(KeepOut(x_mm=(left, right), z_mm=(top, bottom)))

        self._edit(add)

    def load(self, path: Path) -> None:
        def load() -> None:
            plan: Plan = load_plan(path)
            self.editing.emit()
            self.table.clearSelection()
            self.draft.load(plan)
            self._show(plan.sonication[-1])

        self._edit(load)

    def save(self, path: Path) -> None:
        try:
            self.draft.plan([Target(each.sonication) for each in self.draft.targets]).save(path)
        except OSError as error:
            self.refused.emit(str(error))

    def refresh(self, locked: str | None) -> None:
        draft, focus_mm, self._locked = self.draft, self.draft.rig.calibration.focus_mm, locked
        words = f"Focus at z = {focus_mm[1]:g} mm" if focus_mm else "The focus has not been calibrated"
        if (depth_mm := draft.focus_depth_mm(None)) is not None:
            words += f", {abs(depth_mm):.1f} mm {'under' if depth_mm >= 0 else 'ABOVE'} the surface"
        self.focus.setText(words)
        zones = [("Keep out x {:g}…{:g}, z {:g}…{:g}".format(*z.x_mm, *z.z_mm),) for z in draft.zones]
        self.table.show_rows([*map(_row, draft.targets), *zones])
        energy_j = sum(energy_cap_j(target.rest, draft.rig) for target in draft.remaining)
        words = f"{len(draft.remaining)} to do, {energy_j:.0f} J at most"
        if any(target.spent_s for target in draft.remaining):
            words += ". A stopped target gets only the rest of its cap."
        self.summary.setText(sentence(draft.problem() or words))
        chosen = self._chosen()
        for each in (*self.numbers.values(), self.spacing, self.buttons["Add"], self.buttons["Open"]):
            allow(each, locked)
        allow(
            self.buttons["Remove"], locked or (None if self.table.selectedItems() else "select a row first")
        )
        allow(
            self.buttons["Repeat"],
            locked or (None if any(t.outcome for t in chosen) else "select a finished or stopped target"),
        )
        allow(self.buttons["Save"], None if draft.targets else "the plan has no target")

    def _edit(self, change: Callable[[], None]) -> None:
        try:
            if self._locked:
                raise ValueError(self._locked)
            change()
            self.draft.test_lesion &= bool(self.draft.targets)
            self.draft.renumber()
        except (ValueError, OSError) as error:
            self.refused.emit(str(error).removeprefix("sonication 1: "))
            self._selected()
        self.refresh(self._locked)

    def _rows(self) -> set[int]:
        return {self.table.indexOfTopLevelItem(item) for item in self.table.selectedItems()}

    def _chosen(self) -> list[Target]:
        rows = self._rows()
        return [target for index, target in enumerate(self.draft.targets) if index in rows]

    def _selected(self) -> None:
        if chosen := self._chosen():
            self._show(chosen[0].sonication)

    def _show(self, sonication: Sonication) -> None:
        for name, field in self.numbers.items():
            field.blockSignals(True)
            field.setValue(getattr(sonication, name) or 0)
            field.blockSignals(False)

    @staticmethod
    def _value(name: str, value: float) -> float | None:
        return (value or None) if name.startswith("target") else value

    def _set(self, name: str, value: float) -> None:
        """Change the selected targets. With none selected, the fields describe the next one."""
        changes = {name: self._value(name, value)}
        changed = {t: msgspec.structs.replace(t.sonication, **changes) for t in self._chosen() if not t.done}
        for target, sonication in changed.items():
            # One that was already out of bounds, from a file, has to be mended a field at a time.
            if self._passes(target):
                self.draft.check([Target(sonication)])
        if changed:
            self.editing.emit()
        for target, sonication in changed.items():
            target.sonication = sonication

    def _passes(self, target: Target) -> bool:
        try:
            self.draft.check([target])
        except ValueError:
            return False
        return True

    def _remove(self) -> None:
        rows, draft = self._rows(), self.draft
        self.editing.emit()
        self.table.clearSelection()
        draft.zones = [
            zone for index, zone in enumerate(draft.zones, len(draft.targets)) if index not in rows
        ]
        draft.targets = [target for index, target in enumerate(draft.targets) if index not in rows]

    def _repeat(self) -> None:
        self.editing.emit()
        for target in self._chosen():
            target.renew()


def _row(target: Target) -> tuple[str, ...]:
    each = target.sonication
    sizes = [
        f"{arrow}{mm:g}" for arrow, mm in (("↓", each.target_depth_mm), ("↔", each.target_width_mm)) if mm
    ]
    where = "here" if each.x_mm is None else f"{each.x_mm:g}"
    return (
        target.name,
        where,
        " ".join(sizes) or "none",
        f"{each.power_w:g} W",
        f"{each.max_time_s if target.done else target.left_s:g} s",
        target.outcome,
    )
