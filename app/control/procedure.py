"""Carry out a plan, as short bursts between shots. HIFU is off unless this keeps asking."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from ...drivers.roles import Hifu, Stage
from ..imaging.records import SAME_PLACE_MM, Summary
from .block import Block, Dose
from .burst_timing import BurstWindow
from .calls import HIFU, SCANNER, STAGE, TUNER, FaultError, Steps, Task, wait
from .endings import EndReason
from .health_monitor import FAULT_AFTER_S, HOLD_AFTER_S, PROCESSOR, HealthMonitor
from .imaging_period import MAX_TUNING_S, ImagingPeriod
from .lesion_guard import LesionGuard
from .messages import EventKind, Log, Progress
from .plan import Plan, Sonication, energy_cap_j
from .references import MAX_AGE_S, References
from .refusals import check_dose_in_view
from .rig import Rig
from .stopping import StoppingRule, lesion_at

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


class Procedure:
    """One run of an armed plan. `doses` has an entry for each of the plan's sonications."""

    def __init__(self, plan: Plan, doses: Sequence[Dose], surroundings: Surroundings) -> None:
        self._plan = plan
        self._doses = doses
        self._rig = surroundings.rig
        self._monitor = surroundings.monitor
        self._imaging = surroundings.imaging
        self._references = surroundings.references
        self._block = surroundings.block
        self._clock = surroundings.clock
        self._log = surroundings.log
        self._burst_s = self._rig.timing.burst_ms / 1000
        self._guard = LesionGuard(plan.keep_out, self._block.foci_mm)
        self._judged: Summary | None = None  # the newest map that the guard has seen
        self._under_way: Dose | None = None
        self._unwanted: EndReason | None = None  # what the guard saw between two sonications
        self._lesion_was_seen = False  # at the focus, during this sonication

        self.progress = Progress(0)
        self.activity = ""  # what is being waited for
        self.moving = False
        self.due_s = math.inf  # when the next burst is to begin
        self.ended_early: str | None = None  # why the rest of the plan was given up
        self.shortfalls: list[str] = []  # one for each sonication that did less than it should

    @property
    def heating(self) -> bool:
        return self._under_way is not None

    def run(self) -> Task:
        yield from self._take_references()
        for index, dose in enumerate(self._doses):
            self.progress = Progress(index)
            if cause := (yield from self._treat(dose)):
                self.ended_early = f"{cause}, in sonication {index + 1} of {len(self._doses)}"
                return

    def check(self) -> None:
        """Call at every step, during pauses too. It raises a FaultError if anything has fallen silent."""
        now_s = self._clock()
        if silent := self._monitor.why_silent(now_s, FAULT_AFTER_S, self._excused()):
            raise FaultError(silent)
        # Heat goes on spreading after a sonication, and the map trails it.
        if not self.heating and not self._unwanted and (summary := self._new_map()):
            self._unwanted = self._guard.reason(summary, now_s)

    def interrupt(self, cause: str) -> None:
        """The plan is being ended from outside."""
        self._end_sonication(EndReason.INTERRUPTED, cause)

    def _excused(self) -> set[str]:
        """Who may be slow to answer now."""
        excused = set()
        if self.moving:
            excused.add(STAGE.name)
        if self._imaging.tuner_dwells:
            excused.add(TUNER.name)
        if not self.heating:  # the next sonication waits for a fresh image anyway
            excused |= {SCANNER.name, PROCESSOR}
        return excused

    def _take_references(self) -> Task:
        """Before anything is burnt, see that a reference serves each of the plan's positions."""
        setup = self._monitor.setup
        assert setup
        if not self._monitor.sees_no_signal(self._clock()):  # beside the block, none could be finished
            yield from self._await_reference()
        if not setup.live:
            return
        since_s = -math.inf if self._block.burnt else self._clock() - MAX_AGE_S
        for dose in self._doses:
            stage_mm = dose.x_mm - self._rig.focus_mm[0]
            if self._references.reach(stage_mm, since_s):
                continue
            is_near = abs(stage_mm - self._monitor.stage_mm) <= setup.reference_reach_mm
            if not is_near or self._why_blind():
                yield from self._go_to(dose)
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
                raise FaultError(f"no reference could be taken: {self._why_blind() or 'too few good shots'}")
            yield

    def _treat(self, dose: Dose) -> Steps[str | None]:
        """Go to one target, sonicate it and let it cool. Returns why the plan must end here, if it must."""
        sonication = dose.rest
        drive_vpp = self._rig.calibration.drive_vpp(sonication.power_w)
        if sonication.x_mm is not None or abs(self._focus_x_mm - dose.x_mm) > SAME_PLACE_MM:
            yield from self._go_to(dose)
        yield HIFU.call(Hifu.prepare, self._rig.calibration.hifu_frequency_mhz, drive_vpp, self._burst_s)
        before = yield from self._await_image()
        if objection := self._unwanted or self._why_unfit(dose):
            yield HIFU.call(Hifu.stop)
            return objection

        rule = self._begin_sonication(dose, drive_vpp, before)
        reason = yield from self._sonicate(sonication, rule)
        self._end_sonication(reason, str(reason))
        yield HIFU.call(Hifu.stop)
        if reason.ends_plan:
            return reason

        self.activity = "cooling"
        yield from wait(self._clock, sonication.cooling_s)
        return self._unwanted

    def _go_to(self, dose: Dose) -> Task:
        if not self._rig.stage:
            return
        if not self._monitor.homed:  # or it would now search for its home with the laser firing
            raise FaultError("the stage is no longer homed")
        self.activity = "moving the stage"
        self.moving = True
        yield from move_stage(self._monitor, self._rig, dose.x_mm - self._rig.focus_mm[0])
        self.moving = False

    def _await_image(self) -> Steps[Summary]:
        """Returns a fresh and well-averaged map, made while no reference is being gathered."""
        give_up_s = self._clock() + MAX_REFILL_S
        while True:
            if self._references.gathering:
                yield from self._await_reference()
                give_up_s = self._clock() + MAX_REFILL_S
            problem = self._why_blind() or self._monitor.why_unsettled()
            if not problem:
                assert self._monitor.summary
                return self._monitor.summary
            if self._clock() > give_up_s:
                raise FaultError(problem)
            self.activity = "waiting for an image"
            yield

    def _why_unfit(self, dose: Dose) -> str | None:
        try:
            check_dose_in_view(self._plan, dose, self._doses, self._rig, self._monitor)
        except ValueError as error:
            return str(error)
        return None

    def _begin_sonication(self, dose: Dose, drive_vpp: float, before: Summary) -> StoppingRule:
        sonication = dose.rest
        focus_mm = self._focus_x_mm, self._rig.focus_mm[1]
        self._log(
            EventKind.SONICATION_BEGAN,
            f"Sonication {self.progress.index + 1} began at x = {focus_mm[0]:.1f} mm, "
            f"{sonication.power_w:g} W",
            index=self.progress.index,
            x_mm=focus_mm[0],
            power_w=sonication.power_w,
            drive_vpp=drive_vpp,
            max_time_s=sonication.max_time_s,
            max_energy_j=energy_cap_j(sonication, self._rig),
        )
        self._under_way = dose
        self._lesion_was_seen = False
        self._block.begin(dose, focus_mm[1])
        if not self._plan.test_lesion:  # nobody knows yet where that will form
            self._guard.begin(focus_mm, before)
        self._imaging.bursts.skip_this_gap(self._clock())
        return StoppingRule(sonication, focus_mm, before)

    def _sonicate(self, sonication: Sonication, rule: StoppingRule) -> Steps[EndReason]:
        """Ask for a burst in each window between shots, while all is well. Returns why it ended."""
        bursts = self._imaging.bursts
        began_s = self._clock()
        mean_power_w = sonication.power_w * self._rig.timing.duty
        while True:
            now_s = self._clock()
            elapsed_s = now_s - began_s
            planned_j = mean_power_w * min(elapsed_s, sonication.max_time_s)
            self.progress = Progress(self.progress.index, elapsed_s, self.progress.energy_j, planned_j)
            self.due_s = math.inf
            if reason := self._cap_reached(sonication) or self._map_says_stop(sonication, rule, now_s):
                return reason

            hold = self._why_hold(now_s)
            self.activity = f"holding: {hold}" if hold else ""
            if hold:
                bursts.skip_this_gap(now_s)
            window = bursts.next_window(now_s)
            if hold or now_s < window.opens_s:
                self.due_s = window.opens_s
                yield
            else:
                yield from self._burst(sonication, window)

    def _cap_reached(self, sonication: Sonication) -> EndReason | None:
        """Whether one more burst would go past the time cap or the energy cap."""
        if self.progress.elapsed_s + self._burst_s > sonication.max_time_s:
            return EndReason.TIME_CAP
        energy_j = self.progress.energy_j + sonication.power_w * self._burst_s
        if energy_j > energy_cap_j(sonication, self._rig) + 1e-9:
            return EndReason.ENERGY_CAP
        return None

    def _map_says_stop(self, sonication: Sonication, rule: StoppingRule, now_s: float) -> EndReason | None:
        if not (summary := self._new_map()):
            return None
        target_reached = rule.reason(summary, now_s)
        if reason := self._guard.reason(summary, now_s, rule.forecast) or target_reached:
            return reason
        if lesion_at(summary, self._focus_x_mm):
            self._lesion_was_seen = True
        is_overdue = self.progress.energy_j > self._rig.limits.max_unseen_energy_j
        if sonication.has_size_target and is_overdue and not self._lesion_was_seen:
            return EndReason.NO_LESION
        return None

    def _why_hold(self, now_s: float) -> str | None:
        """Why no burst may be asked for just now. A longer loss of the image raises a FaultError."""
        if blind := self._monitor.why_blind(now_s, self._imaging.max_image_gap_s):
            raise FaultError(blind)
        return self._monitor.why_silent(now_s, HOLD_AFTER_S, self._excused()) or self._why_blind()

    def _burst(self, sonication: Sonication, window: BurstWindow) -> Task:
        """Ask for one burst. It counts as delivered unless it is known to have been skipped."""
        bursts = self._imaging.bursts
        before = self.progress
        self.progress = replace(before, energy_j=before.energy_j + sonication.power_w * self._burst_s)
        bursts.asked(self._clock())
        try:
            outcome = yield HIFU.call(Hifu.burst).no_later_than(window.closes_s)
        except GeneratorExit:
            bursts.abandoned(self._clock())
            raise
        if outcome.skipped:
            bursts.skipped()
            self.progress = before
        else:
            bursts.confirmed(window, outcome.began_s, outcome.ended_s)

    def _end_sonication(self, reason: EndReason, words: str) -> None:
        """Book and log the end of the sonication under way, if there is one."""
        dose, progress, summary = self._under_way, self.progress, self._monitor.summary
        if not dose:
            return
        self._under_way = None
        dose.spent_s += progress.elapsed_s
        dose.finished = reason is not EndReason.INTERRUPTED
        number = progress.index + 1
        delivered = f"{progress.energy_j:.1f} of {progress.planned_j:.1f} J"
        self._log(
            EventKind.SONICATION_ENDED,
            f"Sonication {number} ended after {progress.elapsed_s:.1f} s and {delivered}: {words}",
            reason=words,
            cause=reason.code,
            lesion=msgspec.to_builtins(summary and lesion_at(summary, dose.x_mm)),
            **msgspec.structs.asdict(progress),
        )
        if reason is EndReason.NO_LESION:
            self._fall_short(f"in sonication {number} {reason}")
        elif dose.finished and progress.is_short:
            self._fall_short(
                f"sonication {number} delivered only {delivered}, because bursts were held back or "
                "skipped: is the computer busy?"
            )

    def _fall_short(self, words: str) -> None:
        self.shortfalls.append(words)
        self._log(EventKind.WARNING, f"Warning: {words}")

    def _new_map(self) -> Summary | None:
        """The newest map, once."""
        if self._monitor.summary is self._judged:
            return None
        self._judged = self._monitor.summary
        return self._judged

    def _why_blind(self) -> str | None:
        return self._monitor.why_blind(self._clock(), HOLD_AFTER_S)

    @property
    def _focus_x_mm(self) -> float:
        """Where the focus is now, in the tissue."""
        return self._monitor.stage_mm + self._rig.focus_mm[0]
