"""What a plan waits for before it may sonicate: references, the stage, and a fresh image."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from ...drivers.roles import Stage
from ..imaging.records import Summary
from .block import Block
from .calls import STAGE, FaultError, Steps, Task
from .health_monitor import HOLD_AFTER_S, HealthMonitor
from .imaging_period import MAX_TUNING_S, ImagingPeriod
from .messages import Log
from .references import MAX_AGE_S, References
from .rig import Rig

MAX_REFILL_S = 10.0  # the longest wait for an image before a sonication
REFERENCE_PATIENCE = 3  # a reference may take this many times as long as it would with no shot lost


def move_stage(monitor: HealthMonitor, rig: Rig, stage_mm: float) -> Task:
    """Home the stage if it needs that, move it, and wait until it rests."""
    monitor.expect_move()
    yield from monitor.by_hand.make(STAGE.call(Stage.home))
    yield from monitor.by_hand.make(STAGE.call(Stage.move_to, rig.calibration.stage_direction * stage_mm))
    while monitor.stage_is_moving:
        yield


@dataclass(frozen=True)
class Surroundings:
    """The parts of the state machine that a procedure works with."""

    rig: Rig
    monitor: HealthMonitor
    imaging: ImagingPeriod
    references: References
    block: Block
    clock: Callable[[], float]
    log: Log


class Approach:
    """The steps of a plan in which HIFU is off. Each raises a FaultError if it has to give up."""

    def __init__(self, surroundings: Surroundings) -> None:
        self._rig = surroundings.rig
        self._monitor = surroundings.monitor
        self._imaging = surroundings.imaging
        self._references = surroundings.references
        self._block = surroundings.block
        self._clock = surroundings.clock
        self.activity = ""  # what is being waited for
        self.moving = False

    def take_references(self, places_mm: Iterable[float]) -> Task:
        """Before anything is burnt, see that a reference serves each of the plan's positions."""
        setup = self._monitor.setup
        assert setup
        if not self._monitor.sees_no_signal(self._clock()):  # beside the block, none could be finished
            yield from self._await_reference()
        if not setup.live:
            return
        since_s = -math.inf if self._block.burnt else self._clock() - MAX_AGE_S
        # A new reference would hide the lesions made so far, and a hand cannot return to within a pitch.
        in_step = not (self._block.burnt or self._monitor.by_hand.moves_stage)
        for x_mm in places_mm:
            stage_mm = x_mm - self._rig.focus_mm[0]
            if self._references.reach(stage_mm, since_s, in_step):
                continue
            if not setup.serves(self._monitor.stage_mm, stage_mm, in_step) or self.why_blind():
                yield from self.go_to(x_mm)
            if not self._references.gathering:
                self._references.request("a plan needs one")
            yield from self._await_reference()

    def _await_reference(self) -> Task:
        setup = self._monitor.setup
        assert setup
        expected_s = setup.reference_averages * setup.sweep_s
        if self._imaging.tuner_dwells:
            expected_s += len(setup.wavelengths_nm) * MAX_TUNING_S
        give_up_s = self._clock() + max(MAX_REFILL_S, REFERENCE_PATIENCE * expected_s)
        while self._references.gathering:
            self.activity = "taking a reference"
            if self._clock() > give_up_s:
                raise FaultError(f"no reference could be taken: {self.why_blind() or 'too few good shots'}")
            yield

    def go_to(self, x_mm: float) -> Task:
        """Bring the focus to this place in the tissue."""
        if not self._rig.stage:
            return
        if not self._monitor.homed:  # or it would now search for its home with the laser firing
            raise FaultError("the stage is no longer homed")
        self.activity = "moving the stage"
        self.moving = True
        yield from move_stage(self._monitor, self._rig, x_mm - self._rig.focus_mm[0])
        self.moving = False

    def await_image(self) -> Steps[Summary]:
        """Returns a fresh and well-averaged map, made while no reference is being gathered."""
        give_up_s = self._clock() + MAX_REFILL_S
        while True:
            if self._references.gathering:
                yield from self._await_reference()
                give_up_s = self._clock() + MAX_REFILL_S
            problem = self.why_blind() or self._monitor.why_unsettled()
            if not problem:
                assert self._monitor.summary
                return self._monitor.summary
            if self._clock() > give_up_s:
                raise FaultError(problem)
            self.activity = "waiting for an image"
            yield

    def why_blind(self) -> str | None:
        return self._monitor.why_blind(self._clock(), HOLD_AFTER_S)
