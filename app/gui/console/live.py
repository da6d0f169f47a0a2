"""The console of a live rig."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from PyQt6.QtGui import QAction, QCloseEvent
from PyQt6.QtWidgets import QMenu, QSizePolicy

from ...control.messages import Event, EventKind, Image, Note, PlanFinished, Reset, State
from ...control.plan import KeepOut, Plan, Sonication
from ...control.rig import Rig
from ...control.sight_checks import check_target
from ...imaging.records import LesionMap, Setup
from ...pipeline.client import Client
from ...pipeline.condition import connected
from ...pipeline.figures import Figures
from ..widgets import allow, button, sentence, stop_button
from .banner import Path
from .commands import OFF, UNHOMED, Commands
from .draft import Draft, Target
from .history import focus_x_mm
from .mouse import Tool
from .panels import role_name
from .plan_editor import PlanEditor
from .rig_panel import RigPanel
from .toolbox import Toolbox
from .window import Window

COMPLAINT_S = 8.0


class Simulator(Protocol):
    def truth(self) -> NDArray[np.bool_]: ...
    def inject(self, role: str, fault: str | None) -> None: ...


class Console(Window):
    """It closes after `seconds` of shots. `simulator`, `faults` and `autostart` are for the demo."""

    def __init__(
        self,
        client: Client,
        *,
        rig: Rig,
        plan: Plan | None = None,
        simulator: Simulator | None = None,
        faults: Mapping[str, Sequence[str]] | None = None,
        autostart: bool = False,
        seconds: float | None = None,
        on_map: Callable[[LesionMap], None] | None = None,
    ) -> None:
        if autostart and not rig.simulated:
            raise ValueError("only a simulated rig may start by itself")
        super().__init__(client, "SIMULATION" if rig.simulated else "", tuple(Tool))
        self.figures, self._simulator, self._on_map = Figures(), simulator, on_map
        self._seconds, self._end_s = seconds, math.inf
        self._complaint, self._complained_s = "", -math.inf
        self.draft = Draft(rig, self._focus_depth_mm, self._check_in_view)
        if plan:
            self.draft.load(plan)
        self.commands = Commands(client, self.draft, self._notice, guided=autostart or simulator is not None)
        self.editor, self.rig_panel = PlanEditor(self.draft), RigPanel(rig, self.commands, client.status)
        self.add_tab("Plan", self.editor, 0)
        self.add_tab("Rig", self.rig_panel, 1)
        self.editor.editing.connect(self._editing)
        self.editor.refused.connect(self.complain)
        self.tools.aimed.connect(lambda *ends_mm: self._homed() and self.editor.add_line(*ends_mm))
        self.tools.fenced.connect(lambda area: self._homed() and self.editor.add_zone(area))
        self.log.entry.returnPressed.connect(self._note)
        self._add_controls()
        self.toolbox = Toolbox(self)
        if simulator:
            self.view.show_truth.show()
            self._add_faults(simulator, faults or {})
        if autostart:
            self.commands.start()

    def after_poll(self) -> None:
        self.commands.step()
        if self._seconds and (self.source.map or self.source.status.fault):  # a fault must not keep it open
            self._end_s = min(self._end_s, self.source.now_s() + self._seconds)
            if self.source.now_s() >= self._end_s:
                self.close()

    def take_map(self, lesion_map: LesionMap, setup: Setup) -> None:
        self.figures.add(lesion_map.summary, self.source.now_s())
        super().take_map(lesion_map, setup)
        if self._on_map:
            self._on_map(lesion_map)

    def draw_map(self, lesion_map: LesionMap, setup: Setup) -> None:
        super().draw_map(lesion_map, setup)
        if self._simulator and self.view.show_truth.isChecked() and not lesion_map.summary.problem:
            self.view.draw_truth(self._simulator.truth(), setup.grid, lesion_map.summary.stage_mm)

    def planned(self) -> tuple[Sequence[Target], Sequence[KeepOut]]:
        return self.draft.targets, self.draft.zones

    def take_event(self, event: Event) -> None:
        super().take_event(event)
        self.draft.follow(event)
        if event.kind == EventKind.REFUSED:
            self.commands.refused(event.text)
        fell_short = event.kind == EventKind.PLAN_FINISHED and not PlanFinished.of(event).as_planned
        if event.kind == EventKind.WARNING or fell_short:
            self._notice(event.text, lasting=True)

    def refresh(self) -> None:
        super().refresh()
        status, refusal = self.source.status, self.commands.refusal
        armed = status.state in (State.ARMED, State.SONICATING)
        refusals = {name: refusal(name) for name in self.buttons}
        if status.state not in OFF:
            refusals["Image"] = refusals["Image"] or "it is imaging already"
        step, next_button, hint = self._next(refusals)
        for name, each in self.buttons.items():
            allow(each, refusals[name])
            if each.property("next") != (name == next_button):
                each.setProperty("next", name == next_button)
                each.setStyleSheet("")  # makes Qt read the property again
        needs_home = status.unhomed and connected(status) and not armed
        self.buttons["Confirm"].setVisible(bool(status.operator_tasks))
        self.buttons["Home"].setVisible(needs_home and not status.operator_tasks)
        self.buttons["Arm"].setVisible(not (armed or needs_home or status.operator_tasks))
        self.buttons["Disarm"].setVisible(armed)
        self.buttons["Image"].setVisible(status.state is not State.FAULT)
        self.buttons["Reset"].setVisible(status.state is State.FAULT)
        complaining = time.perf_counter() - self._complained_s < COMPLAINT_S
        self.path.refresh(step, self._complaint if complaining else hint, warning=complaining)
        self.editor.refresh(
            "a plan is running: disarm it to edit" if status.state is State.SONICATING else None
        )
        self.rig_panel.refresh(status)
        self.toolbox.refresh(armed)

    def unknown(self) -> str | None:
        return self.commands.unknown()

    def stop(self) -> None:
        self.commands.stop()
        self.toolbox.stop()

    def fail(self, reason: str) -> None:
        fresh = reason != self._failure
        if fresh or self.source.status.state not in OFF or self.commands.starting:
            super().fail(reason)
            if fresh:  # or the recording would put this stop down to the operator
                self.commands.send(Note(sentence(reason)))
            self._notice(reason, lasting=True)

    def complain(self, reason: str) -> None:
        super().complain(reason)
        self._notice(reason)

    def closeEvent(self, a0: QCloseEvent | None) -> None:
        self.stop()
        super().closeEvent(a0)
        self.toolbox.close()

    def _notice(self, reason: str, *, lasting: bool = False) -> None:
        """A lasting one stays until the next command or edit."""
        self._complaint, self._complained_s = reason, math.inf if lasting else time.perf_counter()

    def _next(self, refusals: dict[str, str | None]) -> tuple[str, str, str]:
        """The step of the path, the button to press, and advice."""
        status, draft = self.source.status, self.draft
        go = "Start" if self.commands.guided else ""
        if status.state is State.FAULT:
            why = refusals["Reset"]
            return (
                "Check",
                "Reset",
                f"Reset must wait: {why}" if why else "remove the cause, then press Reset",
            )
        if status.operator_tasks:
            return self.path.step, "Confirm", f"{status.operator_tasks[0]}, then press Confirm"
        if status.state is State.SONICATING:
            stopped = "HIFU" if status.laser_off_switch else "everything"
            return (
                "Sonicate",
                "",
                f"Stop or Esc turns {stopped} off. Disarm ends the plan and goes on imaging.",
            )
        if status.state is State.ARMED:
            return (
                "Sonicate",
                "Start",
                "press Start to sonicate. Editing the plan or moving the stage disarms.",
            )
        if status.state is State.SAFE and refusals["Image"]:
            return "Connect", "", refusals["Image"]
        if status.homing:
            return "Home", "", "the stage is homing, and imaging waits until it has finished"
        if status.unhomed:
            return "Home", "Home", "home the stage first: clear its whole travel, then press Home"
        if self.commands.starting:
            return "Image", "", "the demo images the block, then arms and starts its plan"
        if draft.targets and not draft.remaining:
            if short := sum(each.outcome.fell_short for each in draft.targets):
                return "Review", "", f"{short} of {len(draft.targets)} targets fell short: see the Plan tab"
            return "Review", "", "every target is done. For more, choose Target and click on the lesion map."
        if status.state is State.SAFE:
            advice = (
                "press Start to go on with the plan"
                if go
                else "check the beam path and the water, then press Image"
            )
            return "Check", go or "Image", advice
        if "Arm" in status.refusals:
            return "Image", "", f"Arm must wait: {status.refusals['Arm']}"
        if not draft.targets:
            return "Plan", "", "choose Target, then click on the lesion map or drag a line"
        if refusals["Arm"]:
            return "Plan", "", f"cannot arm: {refusals['Arm']}"
        return "Arm", go or "Arm", f"check the plan, then press {go or 'Arm'}"

    def _add_controls(self) -> None:
        commands = self.commands
        actions = {
            "Confirm": commands.confirm,
            "Home": commands.home,
            "Image": lambda: commands.send(Image()),
            "Reset": lambda: commands.send(Reset()),
            "Arm": commands.arm,
            "Disarm": commands.disarm,
            "Start": commands.start,
        }
        self.buttons = {name: button(name, act, "command") for name, act in actions.items()}
        self.stop_button = stop_button(self.stop)
        for each in (*self.buttons.values(), self.stop_button):
            each.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Expanding)
            each.pressed.connect(lambda: setattr(self, "_complained_s", -math.inf))
            self.banner.controls.addWidget(each)
        self.path = Path(self.banner)

    def _add_faults(self, simulator: Simulator, faults: Mapping[str, Sequence[str]]) -> None:
        def inject(role: str, fault: str) -> None:
            simulator.inject(role, fault)
            self.log.add("injected", f"Simulated fault: {role_name(role)}, {fault.replace('_', ' ')}")

        def clear() -> None:
            for role in faults:
                simulator.inject(role, None)
            self.log.add("injected", "Simulated faults cleared")

        self.faults_menu = self.add_menu("&Simulate a fault", {"Clear all faults": clear})
        self.faults_menu.addSeparator()
        for role, names in faults.items():
            self.faults_menu.addMenu(menu := QMenu(role_name(role), self))
            for fault in names:
                menu.addAction(action := QAction(sentence(fault.replace("_", " ")), self))
                action.triggered.connect(lambda _, role=role, fault=fault: inject(role, fault))

    def _focus_depth_mm(self, x_mm: float | None) -> float | None:
        """Under the surface at this place, or where the focus is now."""
        status = self.source.status
        surface_mm = self.history.surface_at_mm(focus_x_mm(status, status.stage_mm) if x_mm is None else x_mm)
        return None if surface_mm is None or not status.focus_mm else status.focus_mm[1] - surface_mm

    def _check_in_view(self, sonication: Sonication) -> None:
        """The controller's own check of a target, made early so that the operator hears of it at once."""
        status, image = self.source.status, self.history.image
        if not (image and status.setup and status.focus_mm) or self.draft.test_lesion:
            return
        imaged_mm = focus_x_mm(status, image.summary.stage_mm)
        x_mm = focus_x_mm(status, status.stage_mm) if sonication.x_mm is None else sonication.x_mm
        if abs(x_mm - imaged_mm) <= status.setup.reference_reach_mm:
            check_target(sonication, (x_mm, status.focus_mm[1]), image.summary.sight)

    def _homed(self) -> bool:
        """Homing shifts the coordinates, so a place picked before it would be somewhere else after."""
        if unhomed := self.source.status.unhomed:
            self.complain(UNHOMED)
        return not unhomed

    def _editing(self) -> None:
        self._complained_s = -math.inf
        if self.source.status.state in (State.ARMED, State.SONICATING):
            self.commands.disarm()

    def _note(self) -> None:
        if (
            (text := self.log.entry.text().strip())
            and not self.source.lost
            and self.commands.send(Note(text))
        ):
            self.log.entry.clear()
