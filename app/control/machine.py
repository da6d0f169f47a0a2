"""The one owner of output: safe, imaging, armed, sonicating, fault.

It does no I/O. It is told of commands and outcomes, and puts calls, shots and events in its outbox.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from ...drivers.probe import Probe, Sampling
from ..imaging.records import Shot, Summary
from . import messages as m
from .acquisition import Acquisition
from .calls import Call, FaultError, Outcome, Running, Task, Tasks
from .messages import State
from .plan import Plan
from .procedure import Procedure, move
from .refusals import check_arming, refusals
from .rig import Rig
from .watch import Watch

MAX_COMMAND_AGE_S = 1.0
EMITTERS = ("hifu", "timer", "scanner", "laser")  # the order of stopping: triggers before the lamp
UNLOGGED = ("poll", "status", "read", "pulse_count", "is_warm")


class Machine:
    def __init__(
        self, rig: Rig, scans: bool, clock: Callable[[], float], services: Iterable[str] = ("processor",)
    ) -> None:
        rig.check()
        self.rig, self._scans, self._clock = rig, scans, clock
        self.outbox: list[Call | Shot | m.Event] = []
        self.watch = Watch(rig.roles, services)
        self.state = State.SAFE
        self._fault: str | None = None
        self._tasks = Tasks()
        self._acquisition: Acquisition | None = None
        self._procedure: Procedure | None = None
        self._plan: Plan | None = None
        self._armed_s = self._stopped_s = -math.inf
        self._stopping: dict[str, Call] = {}
        self._scanner: tuple[Probe, Sampling, Sampling] | None = None
        self._next_shot = 0
        self._proven = rig

    def command(self, command: m.Command, seen_s: float) -> None:
        """`seen_s` is the time of the newest status that the sender had. A refusal raises ValueError."""
        if isinstance(command, m.Stop):
            self._stop_all("the operator stopped it")
        name = type(command).__name__
        try:
            if reason := self._refusals().get(name):
                raise ValueError(reason)
            if isinstance(command, m.Image | m.Move | m.Arm | m.Start):
                if not 0 <= self._clock() - seen_s <= MAX_COMMAND_AGE_S or seen_s < self._stopped_s:
                    raise ValueError("the command was given before the rig last stopped, or was held up")
                self.watch.operator_s = max(self.watch.operator_s, seen_s)
            self.log("command", "", command=msgspec.to_builtins(command))
            self._obey(command)
        except ValueError as error:
            self.log("refused", f"{name} was refused: {error}")
            raise

    def outcome(self, outcome: Outcome) -> None:
        call, watch = outcome.call, self.watch
        if outcome.error:
            if not watch.health[call.role].problem:
                self.log("instrument_failed", "", role=call.role, method=call.method, error=outcome.error)
            watch.health[call.role] = m.Health(problem=outcome.error)
            self.fault(outcome.error)
            return
        self._log_call("skipped" if outcome.skipped else "confirmed", call)
        reads_shots = (call.role, call.method) == ("scanner", "read")
        if not (outcome.skipped or (reads_shots and not outcome.value)):
            watch.heard_s[call.role] = outcome.ended_s
        if call.method == "open":  # which also stops it
            watch.health[call.role] = m.Health(outcome.value[0])
            self._stopping.pop(call.role, None)
            if call.role == "scanner":
                self._scanner = outcome.value[1:]
                self._use(self.rig)
        elif self._stopping.get(call.role) is call:
            del self._stopping[call.role]
        elif call.method == "status":
            self._stage_reported(outcome)
        elif self._acquisition and reads_shots:
            if outcome.value and "scanner" not in self._stopping:
                self._acquisition.capture(outcome.value, outcome.ended_s)
        elif self._acquisition:
            self._acquisition.outcome(outcome)
        self._tasks.deliver(outcome)

    def report(self, message: Summary | m.Alive) -> None:
        if isinstance(message, Summary):
            if message.shot < self._next_shot:  # from an earlier spell of imaging
                return
            self.watch.summary = message
            if not message.problem:
                self.watch.imaged_s = message.time_s
        elif message.setup and message.setup != self.watch.setup:
            pass  # the processor has yet to hear of the change
        elif message.problem:
            self.fault(f"the {message.name} failed: {message.problem}")
            if message.setup:  # go back to settings that worked, or the fault could never be reset
                self._use(self._proven)
            elif before := self.watch.services.get(message.name):  # its successor must warm up first
                self.watch.services[message.name] = msgspec.structs.replace(before, setup=None)
        else:
            if message.setup:
                self._proven = self.rig
            before, self.watch.services[message.name] = self.watch.services.get(message.name), message
            if message.provider != (before and before.provider):
                self.log("provider", "", provider=message.provider)
            if message.warning and message.warning != (before and before.warning):
                self.log("warning", f"Warning: {message.warning}")

    def step(self) -> None:
        """Call after anything happens, at `due_s`, and every few milliseconds."""
        try:
            if self.state is State.ARMED and self._clock() - self._armed_s > self.rig.limits.arm_timeout_s:
                self._disarm("arming lapsed")
            if self._acquisition:
                self.outbox += self._acquisition.step()
            if self._procedure:
                self._procedure.check()
            for call in self._tasks.resume():
                self._log_call("commanded", call)
                self.outbox.append(call)
        except FaultError as error:
            self.fault(str(error))

    @property
    def due_s(self) -> float:
        """When a count is next to be read, or a burst to begin."""
        return min((each.due_s for each in (self._acquisition, self._procedure) if each), default=math.inf)

    def fault(self, reason: str) -> None:
        if self.state is not State.FAULT:
            self._stop_all("a fault")
            self.state, self._fault = State.FAULT, reason
            self.log("fault", f"Fault: {reason}", reason=reason)

    def log(self, kind: str, text: str, **details: Any) -> None:
        self.outbox.append(m.Event(self._clock(), kind, text, details))

    def status(self) -> m.Status:
        watch, processor = self.watch, self.watch.services.get("processor")
        doing = self._procedure or self._acquisition
        return m.Status(
            time_s=self._clock(),
            state=self.state,
            activity="moving the stage" if "move" in self._tasks else doing.activity if doing else "",
            fault=self._fault,
            unconfirmed=tuple(role for role in self._stopping if role in (*EMITTERS, "stage")),
            health=dict(watch.health),
            refusals=self._refusals(),
            setup=watch.setup,
            card=processor and processor.card,
            provider=processor and processor.provider,
            maps_address=processor and processor.maps_address,
            focus_mm=self.rig.calibration.focus_mm,
            stage_mm=watch.stage_mm,
            unhomed=bool(self.rig.stage) and not watch.homed,
            recording="recorder" in watch.services,
            plan=self._plan,
            progress=self._procedure and self._procedure.progress,
        )

    def _log_call(self, kind: str, call: Call) -> None:
        if call.method not in UNLOGGED:
            self.log(kind, "", role=call.role, method=call.method, arguments=call.arguments)

    def _refusals(self) -> dict[str, str]:
        blind = self.watch.blind(self._clock(), self._acquisition.patience_s if self._acquisition else 0)
        return refusals(self.state, self._fault, self.rig, self.watch, blind, bool(self._stopping))

    def _obey(self, command: m.Command) -> None:
        match command:
            case m.Image(imaging) if imaging or self.state is State.SAFE:
                if imaging:
                    self._use(msgspec.structs.replace(self.rig, imaging=imaging))
                if self.state is not State.SAFE:
                    self._stop_all("the imaging settings changed")
                self._acquisition = Acquisition(
                    self.rig, self.watch, self._scans, self._next_shot, self._clock
                )
                self._tasks["image"] = Running(self._image(self._acquisition))
                self.state = State.IMAGING
            case m.Move(stage_mm):
                low, high = self.rig.travel_mm
                if not low <= stage_mm <= high:
                    raise ValueError(f"{stage_mm:g} mm is outside the stage's travel, {low:g} to {high:g}")
                self._disarm("the stage was moved")
                self.watch.at_rest_since_s = math.inf
                self.log(
                    "move",
                    f"{'Moving' if self.watch.homed else 'Homing, then moving'} the stage to {stage_mm:g} mm",
                )
                self._tasks["move"] = Running(move(self.watch, self.rig, stage_mm))
            case m.Arm(plan):
                self._disarm("the plan was changed")
                if warning := check_arming(plan, self.rig, self.watch, self._scans):
                    self.log("warning", f"Warning: {warning}")
                self.state, self._plan, self._armed_s = State.ARMED, plan, self._clock()
                self.log("armed", "Armed", plan=msgspec.to_builtins(plan))
            case m.Start() if self._plan and self._acquisition:
                parts = (self._plan, self.rig, self.watch, self._acquisition, self._clock, self.log)
                self._procedure = Procedure(*parts)
                self._tasks["plan"] = Running(self._carry_out(self._procedure))
                self.state = State.SONICATING
            case m.Disarm():
                self._disarm("the operator disarmed it")
            case m.Reset():
                self.state, self._fault, self._stopped_s = State.SAFE, None, self._clock()
                self.log("reset", "The fault was reset")
            case m.Note(text):
                self.log("note", text)

    def _image(self, acquisition: Acquisition) -> Task:
        while self._stopping:  # counts can be zeroed only once the triggers have ended
            yield
        yield from acquisition.run()

    def _carry_out(self, procedure: Procedure) -> Task:
        yield from procedure.run()
        early = procedure.ended_early
        self.log(
            "plan_finished",
            f"The plan ended early: {early}" if early else "The plan is finished",
            early=early,
        )
        self.state, self._plan, self._procedure = State.IMAGING, None, None

    def _stage_reported(self, outcome: Outcome) -> None:
        commanded = "move" in self._tasks or (self._procedure and self._procedure.moving)
        # Until a move has been accepted, being at rest says nothing about its end.
        if commanded and any(
            each.awaited or each.outcome for name, each in self._tasks.items() if name != "image"
        ):
            return
        if (
            self.watch.stage(outcome.value, self.rig.calibration.stage_direction, outcome.ended_s)
            and not commanded
        ):
            if self.state is State.SONICATING:
                self.fault("the stage moved by itself")
            self._disarm("the stage moved")

    def _use(self, rig: Rig) -> None:
        rig.check()
        self.rig = rig
        if self._scanner:
            self.watch.setup = rig.imaging.setup(
                self._scanner, rig.focusing, rig.timing.rate_hz, rig.simulated
            )

    def _stop(self, roles: Iterable[str]) -> None:
        calls = [Call(role, "stop") for role in roles if role in self.rig.roles]
        self._stopping |= {call.role: call for call in calls}
        # Nothing that was about to be asked of them may follow, and a stop waits for no log.
        stopped = {call.role for call in calls}
        self.outbox[:] = [
            *calls,
            *(each for each in self.outbox if not (isinstance(each, Call) and each.role in stopped)),
        ]
        self.log("commanded", "", roles=[call.role for call in calls], method="stop")

    def _disarm(self, reason: str) -> None:
        if self._procedure:
            self._stop(("hifu", "stage"))
            self._procedure.end(reason)
            self._tasks.pop("plan").task.close()
        if self._plan:
            self.log("disarmed", f"Disarmed: {reason}", reason=reason)
            self.state, self._plan, self._procedure = State.IMAGING, None, None

    def _stop_all(self, reason: str) -> None:
        self._disarm(reason)
        self._stop((*EMITTERS, "stage", "tuner", "meter"))
        if self._acquisition:
            self._next_shot = self._acquisition.next_number
            self.log("stopped", f"Imaging ended: {reason}")
        self._tasks.clear()
        self._acquisition, self._stopped_s = None, self._clock()
        self.watch.summary, self.watch.imaged_s = None, -math.inf
        if self.state is not State.FAULT:
            self.state = State.SAFE
