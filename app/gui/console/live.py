"""The console of a live rig."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from PyQt6.QtGui import QCloseEvent
from PyQt6.QtWidgets import QSizePolicy

from ...control.line import fill_the_gaps
from ...control.messages import Event, EventKind, NewBlock, Note, PlanFinished, Reset, State
from ...control.plan import Plan, Sonication
from ...control.rig import Rig
from ...control.sight_checks import check_target
from ...imaging.records import LesionMap, Setup
from ...pipeline.client import Client, RefusedError
from ...pipeline.condition import connected
from ...pipeline.figures import Figures
from ..widgets import allow, button, sentence, stop_button
from .banner import Steps
from .block_bar import BlockBar, BlockForm
from .commands import OFF, UNHOMED, Commands
from .demo_menu import Simulator, add_demo_menu, line_to_try
from .draft import Draft
from .guidance import guide
from .history import focus_x_mm
from .marks import Planned
from .menus import add_actions
from .mouse import Tool
from .plan_editor import PlanEditor
from .results import describe
from .rig_panel import RigPanel
from .window import Window

if TYPE_CHECKING:
    from .collecting import CollectWindow

NOTICE_S = 8.0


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
        self.figures = Figures()
        self._simulator = simulator
        self._on_map = on_map
        self._seconds = seconds
        self._end_s = math.inf
        self._notice = ""
        self._noticed_s = -math.inf
        self._line_block: int | None = None  # on which the demo's line is to be planned, once it is imaged
        self._recordings_folder = Path.cwd()
        self._to_collect: tuple[Path | None, str] = None, ""  # a study's folder, and a block
        self.draft = Draft(rig, self._focus_depth_mm, self._check_in_view)
        if plan:
            self.draft.load(plan)
        self.commands = Commands(client, self.draft, self.notice, guided=autostart or simulator is not None)
        self._add_panels(rig)
        self._add_controls()
        self._add_days_work(rig)
        if simulator:
            self.view.show_truth.show()
            self.demo_menu = add_demo_menu(self, simulator, faults or {}, self._begin_demo_line)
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

    def planned(self) -> Planned:
        draft = self.draft
        drafted = {each.number for each in draft.targets}
        others = [target for number, target in self.ledger.targets.items() if number not in drafted]
        return Planned([*others, *draft.targets], [each.line for each in draft.lines], draft.zones)

    def take_event(self, event: Event) -> None:
        super().take_event(event)
        self.draft.follow(event)
        if event.kind == EventKind.REFUSED:
            self.commands.refused(event.text)
        elif event.kind == EventKind.LINE_FINISHED:
            self.show_tab(self.results)
        elif event.kind == EventKind.FAULT:  # an earlier warning must not hide what to do about it
            self._clear_notice()
        fell_short = event.kind == EventKind.PLAN_FINISHED and not PlanFinished.of(event).as_planned
        if event.kind == EventKind.WARNING or fell_short:
            self.notice(event.text, lasting=True)

    def forget_block(self) -> None:
        super().forget_block()
        self.draft.begin_block()
        self.show_tab(self.editor)

    def refresh(self) -> None:
        super().refresh()
        status = self.source.status
        is_running = status.state is State.SONICATING
        if status.recording_folder:
            self._recordings_folder = Path(status.recording_folder).parent
            if status.recording:
                self.measurer.add_recording(Path(status.recording_folder))
        self.draft.follow_block(status.block)
        self._refresh_controls()
        self.editor.refresh("a plan is running: disarm it to edit" if is_running else None)
        sight = self.history.image and self.history.image.summary.sight
        self.editor.advise(sight, self.setup.depth_scale if self.setup else 1.0)
        self.rig_panel.refresh(status)
        self.block_bar.refresh(status)
        self.fill_gaps.setVisible(any(each.gaps for each in status.block.lines))
        allow(self.fill_gaps, "a plan is running" if is_running else None)
        allow(
            self.measure, None if status.card and self.condition.live else "it needs live maps, and a model"
        )
        self.toolbox.refresh(armed=is_running or status.state is State.ARMED)
        if self._line_block == status.block.number:
            self._plan_demo_line()

    def unknown(self) -> str | None:
        return self.commands.unknown()

    def stop(self) -> None:
        self.commands.stop()
        self.toolbox.stop()

    def fail(self, reason: str) -> None:
        is_fresh = reason != self._failure
        if is_fresh or self.source.status.state not in OFF or self.commands.starting:
            super().fail(reason)
            if is_fresh:  # or the recording would put this stop down to the operator
                self.commands.send(Note(sentence(reason)))
            self.notice(reason, lasting=True)

    def complain(self, reason: str) -> None:
        super().complain(reason)
        self.notice(reason)

    def notice(self, words: str, *, lasting: bool = False) -> None:
        """Show this in place of the advice. A lasting one stays until the next command or edit."""
        self._notice = words
        self._noticed_s = math.inf if lasting else time.perf_counter()

    def ask_new_block(self) -> None:
        if why := self.commands.refusal("NewBlock"):
            self.complain(why)
        else:
            BlockForm(self, self.source.status.block, self.begin_block, self.stop).show()

    def begin_block(self, command: NewBlock) -> bool:
        """Returns False if it was refused."""
        try:
            if why := self.commands.refusal("NewBlock"):
                raise RefusedError(why)
            named = self.commands.client.with_folder(command)
        except RefusedError as error:
            self.complain(f"no new block was begun: {error}")
            return False
        self._clear_notice()
        if self._simulator:
            self._simulator.new_block()
        return self.commands.send(named)

    def use_model(self, path: Path, wavelengths: str) -> None:
        """Make maps with this model: at once if the rig is imaging, and otherwise from the next Image."""
        self.rig_panel.use_model(path, wavelengths)
        self.show_tab(self.rig_panel)
        self.raise_()

    def closeEvent(self, a0: QCloseEvent | None) -> None:
        self.stop()
        super().closeEvent(a0)

    def _add_panels(self, rig: Rig) -> None:
        self.editor = PlanEditor(self.draft)
        self.rig_panel = RigPanel(rig, self.commands)
        self.add_tab("Plan", self.editor, 0)
        self.add_tab("Rig", self.rig_panel, 2)
        self.editor.editing.connect(self._editing)
        self.editor.refused.connect(self.complain)
        self.tools.aimed.connect(lambda *ends_mm: self._may_place() and self.editor.add_row(*ends_mm))
        self.tools.line_drawn.connect(lambda *ends_mm: self._may_place() and self.editor.add_line(*ends_mm))
        self.tools.fenced.connect(lambda area: self._may_place() and self.editor.add_zone(area))
        self.log.entry.returnPressed.connect(self._send_note)
        self.fill_gaps = button("Fill the gaps", self._fill_gaps, "primary")
        self.measure = button("Measure now", self._measure_now)
        self.results.line_buttons.addWidget(self.fill_gaps)
        self.results.buttons.addWidget(self.measure)

    def _add_controls(self) -> None:
        commands = self.commands
        actions = {
            "Confirm": commands.confirm,
            "Home": commands.home,
            "Image": commands.image,
            "Reset": lambda: commands.send(Reset()),
            "Arm": commands.arm,
            "Disarm": commands.disarm,
            "Start": commands.start,
        }
        self.buttons = {name: button(name, act, "command") for name, act in actions.items()}
        self.stop_button = stop_button(self.stop)
        for each in (*self.buttons.values(), self.stop_button):
            each.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Expanding)
            each.pressed.connect(self._clear_notice)
            self.banner.controls.addWidget(each)
        self.path = Steps(self.banner)

    def _add_days_work(self, rig: Rig) -> None:
        """Blocks, recordings, and the windows that open beside this one."""

        def collect_for(study_folder: Path, block: str) -> None:
            self._to_collect = study_folder, block
            collect.trigger()

        def show_collector(window: "CollectWindow") -> None:
            window.open(*self._to_collect)
            self._to_collect = None, ""

        self.block_bar = BlockBar(self.commands, self.ask_new_block)
        self.menus.add_beside(self.block_bar)
        tools = self.toolbox
        tools.stop_rig = self.stop
        recordings = tools.add_recordings(lambda: self._recordings_folder)
        study = tools.add(
            "Study…", ".training", lambda module: module.ConsoleStudyWindow(self.use_model, collect_for)
        )
        collect = tools.add(
            "Collect for a study…",
            ".collecting",
            lambda module: module.CollectWindow(self.commands, rig),
            show_collector,
        )
        breast = tools.add("Breast ultrasound…", "..breast.window", lambda module: module.BreastWindow())
        add_actions(self.file_menu, {"New block…\tCtrl+N": self.ask_new_block})
        self.file_menu.insertAction(self.file_menu.actions()[1], recordings)
        self.tools_menu = self.menus.add("&Tools", {})
        self.tools_menu.addActions([collect, study, breast])
        self.results.buttons.addWidget(tools.button("Report…", recordings))

    def _refresh_controls(self) -> None:
        status = self.source.status
        refusals = {name: self.commands.refusal(name) for name in self.buttons}
        if status.state not in OFF:
            refusals["Image"] = refusals["Image"] or "it is imaging already"
        guidance = guide(status, self.draft, self.commands, refusals)
        is_armed = status.state in (State.ARMED, State.SONICATING)
        is_asking = bool(status.operator_tasks)
        needs_home = status.unhomed and connected(status) and not is_armed
        hidden = {
            "Confirm": not is_asking,
            "Home": is_asking or not needs_home,
            "Arm": is_armed or needs_home or is_asking,
            "Disarm": not is_armed,
            "Image": status.state is State.FAULT,
            "Reset": status.state is not State.FAULT,
        }
        for name, each in self.buttons.items():
            allow(each, refusals[name])
            each.setHidden(hidden.get(name, False))
            if each.property("next") != (name == guidance.button):
                each.setProperty("next", name == guidance.button)
                each.setStyleSheet("")  # makes Qt read the property again
        has_notice = time.perf_counter() - self._noticed_s < NOTICE_S
        hint = self._notice if has_notice else guidance.advice
        self.path.refresh(guidance.step or self.path.step, hint, warning=has_notice)

    def _clear_notice(self) -> None:
        self._noticed_s = -math.inf

    def _fill_gaps(self) -> None:
        """Only a draft: the operator arms it."""
        if plan := fill_the_gaps(self.source.status.block.lines):
            self.editor.add_lines(plan.line)
            self.show_tab(self.editor)

    def _measure_now(self) -> None:
        """The lesion of the selected row, or else at the focus. The note keeps it in the recording."""
        status = self.source.status
        x_mm = self.results.selected_x_mm
        if x_mm is None:
            x_mm = focus_x_mm(status, status.stage_mm)
        measured = self.setup and self.measurer.measure_now(x_mm, self.setup.grid, self.source.now_s())
        if not measured:
            self.complain("no recent map shows that place: move the stage there, and wait for the image")
            return
        words = describe(measured, x_mm, self.time_text(measured.summary.time_s))
        self.results.show_on_demand(words)
        self.commands.send(Note(words))

    def _begin_demo_line(self) -> None:
        next_block = self.source.status.block.number + 1
        if self.begin_block(NewBlock(sample="demo line")):
            self._line_block = next_block
            if self.source.status.state is State.SAFE:
                self.commands.image()

    def _plan_demo_line(self) -> None:
        is_imaged = self._block == self._line_block and self.history.image
        if is_imaged and self.setup and (depth_mm := self._focus_depth_mm(0.0)) is not None:
            self._line_block = None
            self.editor.use(line_to_try(self.editor.next_sonication(), self.setup.grid, depth_mm))

    def _focus_depth_mm(self, x_mm: float | None) -> float | None:
        """The focus's true depth under the surface at this place, or where it is now."""
        status = self.source.status
        surface_mm = self.history.surface_at_mm(focus_x_mm(status, status.stage_mm) if x_mm is None else x_mm)
        if surface_mm is None or not (status.focus_mm and self.setup):
            return None
        return (status.focus_mm[1] - surface_mm) * self.setup.depth_scale

    def _check_in_view(self, sonication: Sonication) -> None:
        """The controller's own check of a target, made early so that the operator hears of it at once."""
        status = self.source.status
        image = self.history.image
        if not (image and status.setup and status.focus_mm) or self.draft.test_lesion:
            return
        imaged_mm = focus_x_mm(status, image.summary.stage_mm)
        x_mm = focus_x_mm(status, status.stage_mm) if sonication.x_mm is None else sonication.x_mm
        if abs(x_mm - imaged_mm) <= status.setup.reference_reach_mm:
            focus_mm = x_mm, status.focus_mm[1]
            check_target(sonication, focus_mm, image.summary.sight, status.setup.depth_scale)

    def _may_place(self) -> bool:
        """Homing shifts the coordinates, so a place picked before it would be somewhere else after."""
        if self.source.status.unhomed:
            self.complain(UNHOMED)
            return False
        self.show_tab(self.editor)
        return True

    def _editing(self) -> None:
        self._clear_notice()
        if self.source.status.state in (State.ARMED, State.SONICATING):
            self.commands.disarm()

    def _send_note(self) -> None:
        text = self.log.entry.text().strip()
        if text and not self.source.lost and self.commands.send(Note(text)):
            self.log.entry.clear()
