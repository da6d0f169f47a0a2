"""Carry out a plan, as short bursts between shots. HIFU is off unless this keeps asking."""

import math

import msgspec
from msgspec.structs import replace

from ...drivers.roles import Hifu
from ..imaging.records import MAX_MAP_AGE_S, SAME_PLACE_MM, Summary
from .approach import MAX_REFILL_S, Approach, Surroundings
from .arming import ArmedPlan
from .block import Dose
from .burst_timing import BurstWindow
from .calls import HIFU, SCANNER, STAGE, TUNER, FaultError, Steps, Task, wait
from .endings import EndReason
from .health_monitor import FAULT_AFTER_S, HOLD_AFTER_S, PROCESSOR
from .lesion_guard import LesionGuard
from .line_run import SETTLE_S, LineRun, PositionRule, viewpoints_mm
from .messages import EventKind, Progress
from .plan import Sonication, energy_cap_j
from .refusals import check_dose_in_view
from .stopping import StoppingRule, lesion_at

MAX_UNWATCHED_S = 3.0  # of a sonication that relies on maps, with none young enough to act on
OLD_MAPS = f"each map holds shots over {MAX_MAP_AGE_S:g} s old, so no target or keep-out zone can be watched"


class Procedure:
    """One run of an armed plan."""

    def __init__(self, armed: ArmedPlan, surroundings: Surroundings) -> None:
        self._plan = armed.plan
        self._doses = armed.doses
        self._places_mm = armed.places_mm
        self._line_places_mm = armed.line_places_mm
        self._rig = surroundings.rig
        self._monitor = surroundings.monitor
        self._imaging = surroundings.imaging
        self._block = surroundings.block
        self._clock = surroundings.clock
        self._log = surroundings.log
        self._burst_s = self._rig.timing.burst_ms / 1000
        assert self._monitor.setup
        self._guard = LesionGuard(armed.plan.keep_out, self._block.foci_mm, self._monitor.setup)
        self._approach = Approach(surroundings)
        self._lines = LineRun(armed.plan.line, armed.line_energy_j, self._log)
        self._ended_s = -math.inf  # when the last sonication did
        self._judged: Summary | None = None  # the newest map that the guard has seen
        self._watched_s = -math.inf  # when there last came a map that was young enough to act on
        self._under_way: Dose | None = None
        self._unwanted: EndReason | None = None  # what the guard saw between two sonications
        self._lesion_was_seen = False  # at the focus, during this sonication

        self.progress = Progress(0)
        self.due_s = math.inf  # when the next burst is to begin
        self._shortfalls: list[str] = []  # one for each sonication or line that did less than it should

    @property
    def heating(self) -> bool:
        return self._under_way is not None

    @property
    def moving(self) -> bool:
        return self._approach.moving

    @property
    def activity(self) -> str:
        """What is being waited for."""
        return self._approach.activity

    def run(self) -> Task:
        yield from self._approach.take_references(dose.x_mm for dose in self._doses)
        early = yield from self._treat_all()
        if self._plan.line:
            yield from self._look_from_here() if early else self._look_at_lines()
            early = early or self._unwanted
            self._judge_lines()
        if early:
            text = f"The plan ended early: {early}"
        else:
            self._block.complete(self._places_mm)
            text = (
                f"The plan fell short: {self._shortfalls[0]}" if self._shortfalls else "The plan is finished"
            )
        self._log(EventKind.PLAN_FINISHED, text, early=early, shortfalls=self._shortfalls)

    def check(self) -> None:
        """Call at every step, during pauses too. It raises a FaultError if anything has fallen silent."""
        now_s = self._clock()
        if silent := self._monitor.why_silent(now_s, FAULT_AFTER_S, self._excused()):
            raise FaultError(silent)
        # Heat goes on spreading after a sonication, and the map trails it.
        if not self.heating and (summary := self._new_map()):
            self._unwanted = self._unwanted or self._guard.reason(summary, now_s)
            self._lines.add_map(summary)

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

    def _treat_all(self) -> Steps[str | None]:
        """Returns why the rest of the plan was given up, if it was."""
        for index, dose in enumerate(self._doses):
            self.progress = Progress(index, number=dose.number)
            if self._skips(dose):
                yield
            elif cause := (yield from self._treat(dose)):
                if dose.number:
                    return f"{cause}, in sonication {dose.number}"
                return f"{cause}, before sonication {self._block.status.sonications + 1}"
        return None

    def _skips(self, dose: Dose) -> bool:
        """Whether this is a position of a line that needs no more, or can have none. It logs that."""
        is_covered = self._lines.is_covered(dose)
        if not is_covered and self._lines.can_afford(dose, self._rig.timing):
            return False
        if not is_covered and (words := _spent(dose)) not in self._shortfalls:
            self._fall_short(words)
        self._log(
            EventKind.POSITION_SKIPPED, "", index=self.progress.index, x_mm=dose.x_mm, covered=is_covered
        )
        return True

    def _treat(self, dose: Dose) -> Steps[str | None]:
        """Go to one target, sonicate it and let it cool. Returns why the plan must end here, if it must."""
        sonication = dose.rest
        drive_vpp = self._rig.calibration.drive_vpp(sonication.power_w)
        if sonication.x_mm is not None or abs(self._focus_x_mm - dose.x_mm) > SAME_PLACE_MM:
            yield from self._approach.go_to(dose.x_mm)
        yield HIFU.call(Hifu.prepare, self._rig.calibration.hifu_frequency_mhz, drive_vpp, self._burst_s)
        before = yield from self._approach.await_image()
        if objection := self._unwanted or self._why_unfit(dose):
            yield HIFU.call(Hifu.stop)
            return objection
        if self._skips(dose):  # it could not be seen from the last position, or has grown since
            yield HIFU.call(Hifu.stop)
            return None

        rule = self._begin_sonication(dose, drive_vpp, before)
        reason = yield from self._sonicate(dose, rule)
        self._end_sonication(reason, str(reason))
        yield HIFU.call(Hifu.stop)
        if reason.ends_plan:
            return reason

        self._approach.activity = "cooling"
        yield from wait(self._clock, sonication.cooling_s)
        self._lines.advise(dose)
        return self._unwanted

    def _look_at_lines(self) -> Task:
        """Gather maps of the whole of each line, once the tissue has settled."""
        assert self._monitor.setup
        for x_mm in viewpoints_mm(self._line_places_mm, self._monitor.setup.reference_reach_mm):
            yield from self._approach.go_to(x_mm)
            yield from self._approach.await_image()
            yield from self._look_from_here()

    def _look_from_here(self) -> Task:
        since_s = max(self._clock(), self._ended_s + SETTLE_S)
        self._approach.activity = "measuring the line"
        while not self._lines.has_looked(since_s) and self._clock() < since_s + MAX_REFILL_S:
            yield

    def _judge_lines(self) -> None:
        for number, result in enumerate(self._lines.finish(self._block), 1):
            if result.gaps:
                self._fall_short(f"line {number} is broken at {' and '.join(map(str, result.gaps))}")
            if result.unseen:
                self._fall_short(f"line {number} cannot be seen at {' and '.join(map(str, result.unseen))}")

    def _why_unfit(self, dose: Dose) -> str | None:
        try:
            check_dose_in_view(self._plan, dose, self._doses, self._rig, self._monitor)
        except ValueError as error:
            return str(error)
        return None

    def _begin_sonication(self, dose: Dose, drive_vpp: float, before: Summary) -> StoppingRule:
        sonication = dose.rest
        focus_mm = self._focus_x_mm, self._rig.focus_mm[1]
        verb = "was resumed" if dose.number else "began"
        self._block.begin(dose, focus_mm[1])
        self.progress = replace(self.progress, number=dose.number)
        self._log(
            EventKind.SONICATION_BEGAN,
            f"Sonication {dose.number} {verb} at x = {focus_mm[0]:z.1f} mm, {sonication.power_w:g} W",
            index=self.progress.index,
            number=dose.number,
            x_mm=focus_mm[0],
            power_w=sonication.power_w,
            drive_vpp=drive_vpp,
            max_time_s=sonication.max_time_s,
            max_energy_j=energy_cap_j(sonication, self._rig),
        )
        self._under_way = dose
        self._lesion_was_seen = False
        if not self._plan.test_lesion:  # nobody knows yet where that will form
            self._guard.begin(focus_mm, before)
        self._imaging.bursts.skip_this_gap(self._clock())
        if sonication.of_line is None:
            return StoppingRule(sonication, focus_mm, before)
        return PositionRule(sonication, focus_mm, before, self._lines.least_s(dose, self._rig.timing))

    def _sonicate(self, dose: Dose, rule: StoppingRule) -> Steps[EndReason]:
        """Ask for a burst in each window between shots, while all is well. Returns why it ended."""
        sonication = dose.rest
        cap_j = min(energy_cap_j(sonication, self._rig), self._lines.energy_left_j(dose))
        bursts = self._imaging.bursts
        began_s = self._clock()
        mean_power_w = sonication.power_w * self._rig.timing.duty
        while True:
            now_s = self._clock()
            elapsed_s = now_s - began_s
            planned_j = mean_power_w * min(elapsed_s, sonication.max_time_s)
            planned_j = max(planned_j, self.progress.energy_j)  # a burst is booked whole as it begins
            self.progress = replace(self.progress, elapsed_s=elapsed_s, planned_j=planned_j)
            self.due_s = math.inf
            if reason := self._cap_reached(sonication, cap_j) or self._map_says_stop(sonication, rule, now_s):
                return reason

            hold = self._why_hold(now_s) or self._why_unwatched(sonication, now_s)
            self._approach.activity = f"holding: {hold}" if hold else ""
            if hold:
                bursts.skip_this_gap(now_s)
            window = bursts.next_window(now_s)
            if hold or now_s < window.opens_s:
                self.due_s = window.opens_s
                yield
            else:
                yield from self._burst(sonication, window)

    def _cap_reached(self, sonication: Sonication, cap_j: float) -> EndReason | None:
        """Whether one more burst would go past the time cap or the energy cap."""
        if self.progress.elapsed_s + self._burst_s > sonication.max_time_s:
            return EndReason.TIME_CAP
        energy_j = self.progress.energy_j + sonication.power_w * self._burst_s
        if energy_j > cap_j + 1e-9:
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
        return self._monitor.why_silent(now_s, HOLD_AFTER_S, self._excused()) or self._approach.why_blind()

    def _why_unwatched(self, sonication: Sonication, now_s: float) -> str | None:
        """As `_why_hold`, for maps that keep coming but are too old, as when one wavelength is lost."""
        relies_on_maps = sonication.has_size_target or self._plan.keep_out
        unwatched_s = now_s - self._watched_s
        if not relies_on_maps or unwatched_s <= HOLD_AFTER_S:
            return None
        if min(unwatched_s, self.progress.elapsed_s) > MAX_UNWATCHED_S:
            raise FaultError(OLD_MAPS)
        return OLD_MAPS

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
        dose.spent_j += progress.energy_j
        dose.planned_j += progress.planned_j
        in_all = replace(progress, elapsed_s=dose.spent_s, energy_j=dose.spent_j, planned_j=dose.planned_j)
        dose.finished = reason is not EndReason.INTERRUPTED
        self._lines.spend(dose, progress.energy_j)
        self._ended_s = self._clock()
        number = dose.number
        delivered = f"{progress.energy_j:.1f} of {progress.planned_j:.1f} J"
        self._log(
            EventKind.SONICATION_ENDED,
            f"Sonication {number} ended after {progress.elapsed_s:.1f} s and {delivered}: {words}",
            reason=words,
            cause=reason.code,
            lesion=msgspec.to_builtins(summary and lesion_at(summary, dose.x_mm)),
            **msgspec.structs.asdict(progress),
        )
        if reason in (EndReason.NO_LESION, EndReason.OUT_OF_SIGHT):
            self._fall_short(f"in sonication {number} {reason}")
        elif dose.finished and progress.is_short:
            self._fall_short(
                f"sonication {number} delivered only {delivered}, because bursts were held back or "
                "skipped: is the computer busy?"
            )
        elif dose.finished and in_all.is_short:  # the time cap also ran while a fault held bursts back
            self._fall_short(
                f"sonication {number} delivered only {dose.spent_j:.1f} of {dose.planned_j:.1f} J in all, "
                "because bursts were held back before it was interrupted"
            )

    def _fall_short(self, words: str) -> None:
        self._shortfalls.append(words)
        self._log(EventKind.WARNING, f"Warning: {words}")

    def _new_map(self) -> Summary | None:
        """The newest map, once."""
        if self._monitor.summary is self._judged:
            return None
        self._judged = summary = self._monitor.summary
        now_s = self._clock()
        if summary and not summary.problem and now_s - summary.oldest_s <= MAX_MAP_AGE_S:
            self._watched_s = now_s
        return summary

    @property
    def _focus_x_mm(self) -> float:
        """Where the focus is now, in the tissue."""
        return self._monitor.stage_mm + self._rig.focus_mm[0]


def _spent(dose: Dose) -> str:
    return f"line {(dose.sonication.of_line or 0) + 1} reached its energy cap"
