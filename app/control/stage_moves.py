"""The stage outside a plan: homing, the moves that the operator asks for, and moves that nobody asked for."""

from .approach import move_stage
from .calls import Outcome, Task, TaskKind, Tasks
from .health_monitor import HealthMonitor
from .messages import EventKind
from .outbox import Outbox
from .rig import Rig


class StageMoves:
    """Does no I/O. What a move means for arming and for the light is the state machine's to decide."""

    def __init__(self, rig: Rig, monitor: HealthMonitor, tasks: Tasks, outbox: Outbox) -> None:
        self._rig = rig
        self._monitor = monitor
        self._tasks = tasks
        self._outbox = outbox

    @property
    def under_way(self) -> bool:
        return TaskKind.MOVE in self._tasks

    @property
    def unhomed(self) -> bool:
        return bool(self._rig.stage) and not self._monitor.homed

    @property
    def homing(self) -> bool:
        return self.unhomed and self.under_way

    def check_travel(self, stage_mm: float) -> None:
        low_mm, high_mm = self._rig.travel_mm
        if not low_mm <= stage_mm <= high_mm:
            raise ValueError(f"{stage_mm:g} mm is outside the stage's travel, {low_mm:g} to {high_mm:g}")

    def begin(self, stage_mm: float) -> None:
        self._monitor.expect_move()
        verb = "Homing, then moving" if self.unhomed else "Moving"
        self._outbox.log(EventKind.MOVE, f"{verb} the stage to {stage_mm:g} mm")
        self._tasks.start(TaskKind.MOVE, self._move(stage_mm))

    def cancel(self) -> None:
        self._tasks.cancel(TaskKind.MOVE)

    def add_status(self, outcome: Outcome, plan_is_moving: bool) -> bool:
        """Take the stage's answer to `Stage.status`. Returns whether it has moved without being told to."""
        was_told_to_move = self.under_way or plan_is_moving
        # Until a move has been accepted, being at rest says nothing about its end.
        is_being_told = self._tasks.is_in_a_call(TaskKind.MOVE) or self._tasks.is_in_a_call(TaskKind.PLAN)
        if was_told_to_move and is_being_told:
            return False
        direction = self._rig.calibration.stage_direction
        moved = self._monitor.add_stage_status(outcome.value, direction, outcome.ended_s)
        return moved and not was_told_to_move

    def _move(self, stage_mm: float) -> Task:
        while self.unhomed and self._outbox.unconfirmed_stops:  # homing waits until the light is surely out
            yield
        yield from move_stage(self._monitor, self._rig, stage_mm)
