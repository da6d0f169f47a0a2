"""The one owner of output: safe, imaging, armed, sonicating, fault.

It does no I/O. It is told of commands and outcomes, and puts calls, shots and events in its outbox.
"""

import math
from collections.abc import Callable, Iterable

import msgspec
from msgspec.structs import replace

from ...drivers.roles import Instrument, Scanner, Stage
from ..imaging.records import Summary
from . import messages as m
from .approach import Surroundings
from .arming import ArmedPlan, arm
from .block import Block
from .calls import (
    HIFU,
    LASER,
    METER,
    SCANNER,
    STAGE,
    TIMER,
    TUNER,
    FaultError,
    Opened,
    Outcome,
    Task,
    TaskKind,
    Tasks,
)
from .connections import Connections
from .health_monitor import PROCESSOR, HealthMonitor
from .imaging_period import ImagingPeriod
from .messages import EventKind, State
from .outbox import Outbox
from .plan import Plan
from .procedure import Procedure
from .recording_state import FirstRecording, RecordingState
from .references import References
from .refusals import Situation, check_arming, refusals
from .rig import Imaging, Rig
from .shot_stream import ShotStream
from .stage_moves import StageMoves

MAX_COMMAND_AGE_S = 1.0
LIGHT = (TIMER, SCANNER, LASER)  # in the order of stopping: the triggers before the lamp
COUNTERS = (TUNER, METER)
HAZARDS = {role.name for role in (HIFU, *LIGHT, STAGE)}  # whose unconfirmed stop the operator must know of


class Machine:
    """`tuner_scans` says whether the tuner steps on each pulse. See `HealthMonitor` for `services`."""

    def __init__(
        self,
        rig: Rig,
        tuner_scans: bool,
        clock: Callable[[], float],
        services: Iterable[str] = (PROCESSOR,),
        recording: FirstRecording | None = None,
    ) -> None:
        rig.check()
        self.state = State.SAFE
        self._outbox = Outbox(rig.roles, clock)
        self.outbox = self._outbox.items  # for the caller to empty
        self.log = self._outbox.log
        self.monitor = HealthMonitor(rig.roles, services)
        self._tuner_scans = tuner_scans
        self._clock = clock
        self._block = Block()
        self._references = References(self.monitor, self.log)
        self._connections = Connections(rig, self.monitor, self._references, self.log)
        self._recording = RecordingState(self.log, recording)
        self._tasks = Tasks()
        self._moves = StageMoves(rig, self.monitor, self._tasks, self._outbox)
        self._stream = ShotStream(self.monitor, self._references, self._outbox)
        self.fault_reason: str | None = None
        self._imaging: ImagingPeriod | None = None
        self._armed: ArmedPlan | None = None
        self._armed_s = -math.inf
        self._procedure: Procedure | None = None
        self._stopped_s = -math.inf
        self._first_shot = 0  # the number at which this period of imaging began, or the next will

    @property
    def rig(self) -> Rig:
        """With the imaging settings that are in force."""
        return self._connections.rig

    def command(self, command: m.Command, seen_s: float) -> None:
        """`seen_s` is the time of the newest status that the sender had. A refusal raises ValueError."""
        if isinstance(command, m.Stop):  # before anything that could fail
            self._stop_all(command.why)
        name = type(command).__name__
        try:
            if reason := self._refusals().get(name):
                raise ValueError(reason)
            if isinstance(command, m.Image | m.Move | m.Arm | m.Start):
                self._check_is_current(seen_s)
            self.log(EventKind.COMMAND, "", command=msgspec.to_builtins(command))
            self._obey(command)
        except ValueError as error:
            self.log(EventKind.REFUSED, f"{name} was refused: {error}")
            raise

    def outcome(self, outcome: Outcome) -> None:
        """Take what became of a call, whether the machine asked for it or a worker made it by itself."""
        call = outcome.call
        if outcome.error:
            self._connections.instrument_failed(call, outcome.error)
            self.fault(outcome.error)
            return
        was_made = not (outcome.skipped or outcome.operator_task)
        self._outbox.log_call(EventKind.CONFIRMED if was_made else EventKind.SKIPPED, call)
        reads_a_shot = call.role == SCANNER.name and call.is_to(Scanner.read)
        came_empty = reads_a_shot and not outcome.value
        if not outcome.skipped and not came_empty:
            self.monitor.heard_s[call.role] = outcome.ended_s

        if call.is_to(Instrument.open):
            self._instrument_opened(call.role, outcome.value)
        elif self._outbox.unconfirmed_stops.get(call.role) is call:
            del self._outbox.unconfirmed_stops[call.role]
        elif call.is_to(Stage.status):
            self._stage_reported(outcome)
        elif self._imaging and reads_a_shot:
            # Until the scanner has stopped, its captures belong to the last period of imaging.
            if outcome.value and SCANNER.name not in self._outbox.unconfirmed_stops:
                self._imaging.add_capture(outcome.value, outcome.ended_s)
        elif self._imaging:
            self._imaging.add_outcome(outcome)
        self._tasks.deliver(outcome)

    def report(self, message: Summary | m.Alive) -> None:
        """Take news from the processor or the recorder."""
        if isinstance(message, Summary):
            if self._imaging:
                self._stream.add_summary(message, self._block)
        elif message.setup and message.setup != self.monitor.setup:
            pass  # the processor has yet to hear of the change
        elif message.problem:
            self.fault(f"the {message.name} failed: {message.problem}")
            self._connections.service_failed(message)
        else:
            self._connections.service_answered(message)

    def step(self) -> None:
        """Call after anything happens, at `due_s`, and every few milliseconds."""
        try:
            self._let_arming_lapse()
            if self._imaging:
                self._imaging.check()
                heating = bool(self._procedure and self._procedure.heating)
                self._stream.release_shots(self._imaging, self._block, heating)
                self.outbox += self._imaging.ask_for_counts()
            if self._procedure:
                self._procedure.check()
            for call in self._tasks.resume():
                self._outbox.ask(call)
        except FaultError as error:
            self.fault(str(error))

    @property
    def due_s(self) -> float:
        """When a count is next to be read, or a burst to begin."""
        return min((each.due_s for each in (self._imaging, self._procedure) if each), default=math.inf)

    def fault(self, reason: str) -> None:
        """Stop everything and latch. Only the first fault's reason is kept."""
        if self.state is State.FAULT:
            return
        if self._procedure:  # its entry in the log and the report names the fault itself
            self._procedure.interrupt(f"a fault ({reason})")
        self._stop_all("a fault")
        self.state = State.FAULT
        self.fault_reason = reason
        self.log(EventKind.FAULT, f"Fault: {reason}", reason=reason)

    def status(self) -> m.Status:
        monitor = self.monitor
        processor = monitor.services.get(PROCESSOR)
        return m.Status(
            time_s=self._clock(),
            state=self.state,
            activity=self._activity(),
            fault=self.fault_reason,
            unconfirmed=tuple(role for role in self._outbox.unconfirmed_stops if role in HAZARDS),
            health=dict(monitor.health),
            refusals=self._refusals(),
            setup=monitor.setup,
            card=processor and processor.card,
            provider=processor and processor.provider,
            maps_address=processor and processor.maps_address,
            focus_mm=self.rig.calibration.focus_mm,
            stage_mm=monitor.stage_mm,
            unhomed=self._moves.unhomed,
            homing=self._moves.homing,
            operator_tasks=tuple(monitor.by_hand.pending),
            laser_off_switch=monitor.laser_off_switch,
            recording=self._recording.is_on,
            recording_folder=self._recording.folder,
            block=self._block.status,
            plan=self._armed and self._armed.plan,
            progress=self._procedure and self._procedure.progress,
            reference=self._references.status(),
            burnt=self._block.burnt,
        )

    # Commands

    def _refusals(self) -> dict[str, str]:
        # A stage that is parked beside the block sees nothing, and may still be sent to a plan's targets.
        is_parked = self.rig.stage and not self.monitor.stage_is_moving
        blind = None if is_parked and self.monitor.sees_no_signal(self._clock()) else self._why_blind()
        stopping = bool(self._outbox.unconfirmed_stops)
        situation = Situation(self.state, self.fault_reason, blind, stopping, self._recording)
        return refusals(situation, self.rig, self.monitor)

    def _why_blind(self) -> str | None:
        return self.monitor.why_blind(self._clock(), self._imaging.max_image_gap_s if self._imaging else 0)

    def _check_is_current(self, seen_s: float) -> None:
        """A command that emits or moves must come from someone who knows the rig's present state."""
        is_recent = 0 <= self._clock() - seen_s <= MAX_COMMAND_AGE_S
        if not is_recent or seen_s < self._stopped_s:
            raise ValueError("the command was given before the rig last stopped, or was held up")
        self.monitor.operator_s = max(self.monitor.operator_s, seen_s)

    def _obey(self, command: m.Command) -> None:
        match command:
            case m.Image(settings):
                self._image(settings)
            case m.Move(stage_mm):
                self._move(stage_mm)
            case m.Confirm(task):
                self.monitor.by_hand.confirm(task)
                self.log(EventKind.DONE_BY_HAND, f"Confirmed by the operator: {task}")
            case m.TakeReference():
                self._references.request("the operator asked for one")
            case m.Arm(plan, repeat):
                self._arm(plan, repeat)
            case m.Start():
                self._start_plan()
            case m.Disarm():
                self._disarm("the operator disarmed it")
            case m.Reset():
                self.state = State.SAFE
                self.fault_reason = None
                self._stopped_s = self._clock()
                self.log(EventKind.RESET, "The fault was reset")
            case m.Note(text):
                self.log(EventKind.NOTE, text)
            case m.NewBlock():
                self._new_block(command)
            case m.StartRecording(folder):
                self._start_recording(folder)
            case m.StopRecording():
                self._recording.end()

    def _new_block(self, command: m.NewBlock) -> None:
        self._block = self._block.successor(command)
        self._recording.end()
        if command.folder:
            self._recording.begin(command.folder, self._block.status)
        self._stream.forget_maps()
        self._references.forget()
        text = f"New block: {command.sample}" if command.sample else "New block"
        self.log(EventKind.NEW_BLOCK, text, block=msgspec.to_builtins(self._block.status))

    def _start_recording(self, folder: str | None) -> None:
        if not folder:
            raise ValueError("name a folder to record in")
        self._recording.begin(folder, self._block.status)
        if self._imaging and not self._block.burnt:
            self._references.renew("the recording needs its own")

    def _image(self, settings: Imaging | None) -> None:
        if settings:
            self._connections.use(replace(self.rig, imaging=settings))
            if self.state is not State.SAFE:
                self._stop_all("the imaging settings changed")
        if self.state is State.SAFE:
            self._begin_imaging()

    def _move(self, stage_mm: float) -> None:
        self._moves.check_travel(stage_mm)
        self._disarm("the stage was moved")
        # A search for home cannot be watched or aborted, and may carry the beam anywhere along the travel.
        if self._moves.unhomed and self._imaging and not self._moves.homing:
            self._outbox.stop((*LIGHT, *COUNTERS))
            self._end_imaging("the light is held back while the stage homes")
            self._begin_imaging()
        self._moves.begin(stage_mm)

    def _arm(self, plan: Plan, repeat: tuple[int, ...]) -> None:
        self._disarm("the plan was changed")
        check_arming(plan, self.rig, self.monitor, self._tuner_scans)
        self._armed = arm(plan, repeat, self._block, self.rig, self.monitor, self._why_blind(), self.log)
        self._armed_s = self._clock()
        self.state = State.ARMED
        self._recording.armed()

    def _start_plan(self) -> None:
        assert self._armed and self._imaging
        surroundings = Surroundings(
            self.rig, self.monitor, self._imaging, self._references, self._block, self._clock, self.log
        )
        self._procedure = Procedure(self._armed, surroundings)
        self._tasks.start(TaskKind.PLAN, self._plan_task(self._procedure))
        self.state = State.SONICATING

    # Tasks

    def _begin_imaging(self) -> None:
        assert self.monitor.setup  # Image is refused until the scanner is connected
        self._imaging = ImagingPeriod(
            self.rig, self.monitor.setup, self.monitor, self._tuner_scans, self._first_shot, self._clock
        )
        self._tasks.start(TaskKind.IMAGING, self._imaging_task(self._imaging))
        self.state = State.IMAGING

    def _imaging_task(self, imaging: ImagingPeriod) -> Task:
        # The counts can be zeroed only once the triggers have ended.
        while self._outbox.unconfirmed_stops or self._moves.homing:
            yield
        yield from imaging.run()

    def _plan_task(self, procedure: Procedure) -> Task:
        yield from procedure.run()
        self._drop_plan()

    def _activity(self) -> str:
        if self.monitor.by_hand.pending:
            return "waiting for the operator"
        if self._moves.under_way:
            return "homing the stage" if self._moves.homing else "moving the stage"
        doing = self._procedure or self._imaging
        return doing.activity if doing else ""

    # News

    def _instrument_opened(self, role: str, opened: Opened) -> None:
        self._outbox.unconfirmed_stops.pop(role, None)  # opening an instrument also stops it
        try:
            self._connections.instrument_opened(role, opened)
        except FaultError as error:
            self.fault(str(error))

    def _stage_reported(self, outcome: Outcome) -> None:
        plan_is_moving = bool(self._procedure and self._procedure.moving)
        moved_by_itself = self._moves.add_status(outcome, plan_is_moving)
        if moved_by_itself:
            if self.state is State.SONICATING:
                self.fault("the stage moved by itself")
            self._disarm("the stage moved")

    # Stopping

    def _let_arming_lapse(self) -> None:
        if self.state is State.ARMED and self._clock() - self._armed_s > self.rig.limits.arm_timeout_s:
            self._disarm("arming lapsed")

    def _disarm(self, reason: str) -> None:
        if self._procedure:
            self._outbox.stop((HIFU, STAGE))
            self._procedure.interrupt(reason)
            self._tasks.cancel(TaskKind.PLAN)
        if self._armed:
            self.log(EventKind.DISARMED, f"Disarmed: {reason}", reason=reason)
            self._drop_plan()

    def _drop_plan(self) -> None:
        self.state = State.IMAGING
        self._armed = None
        self._procedure = None

    def _end_imaging(self, reason: str) -> None:
        if self._imaging:
            self._first_shot = self._imaging.next_number
            self.log(EventKind.STOPPED, f"Imaging ended: {reason}")
        self._tasks.cancel(TaskKind.IMAGING)
        self._imaging = None
        self._stream.forget_maps()

    def _stop_all(self, reason: str) -> None:
        self._disarm(reason)
        self._outbox.stop((HIFU, *LIGHT, STAGE, *COUNTERS))
        self._moves.cancel()
        self._end_imaging(reason)
        self._stopped_s = self._clock()
        if self.state is not State.FAULT:
            self.state = State.SAFE
