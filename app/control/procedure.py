"""Carry out a plan, as short bursts between shots. HIFU is off unless this keeps asking."""

import math
from collections.abc import Callable, Generator
from typing import Any

import msgspec

from .acquisition import Acquisition
from .calls import Call, FaultError, Task
from .endings import EndReason
from .lesion_guard import LesionGuard
from .messages import Progress
from .plan import Plan, Sonication, energy_cap_j
from .rig import BURST_GUARD_S, BURST_OPENS_S, Rig
from .stopping import StoppingRule, lesion_at
from .watch import FRESH_S, LATCH_S, Watch

MAX_REFILL_S = 10.0


def move(watch: Watch, rig: Rig, stage_mm: float) -> Task:
    watch.at_rest_since_s = math.inf
    yield Call("stage", "home")
    yield Call("stage", "move_to", (rig.calibration.stage_direction * stage_mm,))
    while watch.at_rest_since_s == math.inf:
        yield


class Procedure:
    def __init__(
        self,
        plan: Plan,
        rig: Rig,
        watch: Watch,
        acquisition: Acquisition,
        clock: Callable[[], float],
        log: Callable[..., None],
    ) -> None:
        self._plan, self._rig, self._watch, self._acquisition = plan, rig, watch, acquisition
        self._clock, self._log = clock, log
        self.progress = Progress(0)
        self._guard = LesionGuard(plan.keep_out)
        self.activity = ""
        self.moving = False
        self.due_s = math.inf
        self.ended_early: str | None = None
        self._x_mm: float | None = None  # where a sonication is under way
        self._focus_mm = rig.calibration.focus_mm or (0.0, 0.0)  # a test lesion is made to find it
        self._burst_s, self._quiet_s = rig.timing.burst_ms / 1000, -math.inf

    def run(self) -> Task:
        for index, sonication in enumerate(self._plan.sonication):
            self.progress = Progress(index)
            if sonication.x_mm is not None and self._rig.stage:
                self.activity, self.moving = "moving the stage", True
                yield from move(self._watch, self._rig, sonication.x_mm - self._focus_mm[0])
                self.moving = False
            rule = yield from self._begin(sonication)
            reason = yield from self._sonicate(sonication, rule)
            self.end(reason)
            yield Call("hifu", "stop")
            if reason.ends_plan:
                self.ended_early = f"{reason}, in sonication {index + 1} of {len(self._plan.sonication)}"
                return
            self.activity, cool_s = "cooling", self._clock() + sonication.cooling_s
            while self._clock() < cool_s:
                yield

    def check(self) -> None:
        """Latch a fault on anything that has been silent for too long, during pauses too."""
        if problem := self._watch.silent(self._clock(), LATCH_S, self._busy()):
            raise FaultError(problem)

    def end(self, reason: str) -> None:
        """Log the end of the sonication under way, if there is one."""
        if self._x_mm is not None:
            lesion = self._watch.summary and lesion_at(self._watch.summary, self._x_mm)
            self._log(
                "sonication_ended",
                f"Sonication {self.progress.index + 1} ended after {self.progress.elapsed_s:.1f} s: {reason}",
                reason=reason,
                lesion=msgspec.to_builtins(lesion),
                **msgspec.structs.asdict(self.progress),
            )
            self._x_mm = None

    def _busy(self) -> list[str]:
        """Who may be slow now. Between sonications, the next one waits for a fresh image anyway."""
        paused = self._x_mm is None
        return (
            ["stage"] * self.moving + ["tuner"] * self._acquisition.dwells + ["scanner", "processor"] * paused
        )

    def _begin(self, sonication: Sonication) -> Generator[Call | None, Any, StoppingRule]:
        """Set the generator up, and wait for the image against which the lesion will be judged."""
        rig, watch, clock = self._rig, self._watch, self._clock
        drive_vpp, x_mm = rig.calibration.drive_vpp(sonication.power_w), watch.stage_mm + self._focus_mm[0]
        yield Call("hifu", "prepare", (rig.calibration.hifu_frequency_mhz, drive_vpp, self._burst_s))
        self.activity, give_up_s = "waiting for an image", clock() + MAX_REFILL_S
        while problem := watch.blind(clock(), FRESH_S) or watch.unsettled():
            if clock() > give_up_s:
                raise FaultError(problem)
            yield
        self._log(
            "sonication_began",
            f"Sonication {self.progress.index + 1} began at x = {x_mm:.1f} mm, {sonication.power_w:g} W",
            index=self.progress.index,
            x_mm=x_mm,
            power_w=sonication.power_w,
            drive_vpp=drive_vpp,
            max_time_s=sonication.max_time_s,
            max_energy_j=energy_cap_j(sonication, rig),
        )
        self._x_mm = x_mm
        self._forgo_gap(clock())
        assert watch.summary
        self._guard.begin((x_mm, self._focus_mm[1]), watch.summary)
        return StoppingRule(sonication, (x_mm, self._focus_mm[1]), watch.summary)

    def _sonicate(self, sonication: Sonication, rule: StoppingRule) -> Generator[Call | None, Any, EndReason]:
        """Burst in each gap between shots while all is fresh. Returns why it ended."""
        watch, began_s, judged = self._watch, self._clock(), None
        cap_j, burst_j = energy_cap_j(sonication, self._rig), sonication.power_w * self._burst_s
        while True:
            now_s, self.due_s = self._clock(), math.inf
            self.progress = Progress(self.progress.index, now_s - began_s, self.progress.energy_j)
            if now_s + self._burst_s > began_s + sonication.max_time_s:
                return EndReason.TIME_CAP
            if self.progress.energy_j + burst_j > cap_j + 1e-9:
                return EndReason.ENERGY_CAP
            if watch.summary and watch.summary is not judged:
                judged = watch.summary
                reached = rule.reason(judged, now_s)
                unwanted = (
                    None if self._plan.test_lesion else self._guard.reason(judged, now_s, rule.forecast)
                )
                if reason := unwanted or reached:
                    return reason
            if problem := watch.blind(now_s, self._acquisition.patience_s):
                raise FaultError(problem)
            held = watch.silent(now_s, FRESH_S, self._busy()) or watch.blind(now_s, FRESH_S)
            self.activity = f"holding: {held}" if held else ""
            if held:
                self._forgo_gap(now_s)
            opens_s, closes_s = self._next_gap_s(now_s)
            if held or now_s < opens_s:
                self.due_s = opens_s
                yield
            else:
                yield from self._burst(now_s, closes_s, burst_j)

    def _forgo_gap(self, now_s: float) -> None:
        """A burst that joined a gap midway might spoil the next shot."""
        self._quiet_s = max(self._quiet_s, now_s + self._until_s(0, now_s))

    def _next_gap_s(self, now_s: float) -> tuple[float, float]:
        """The first and last moments to start a burst, in the first gap between shots that is not spent."""
        from_s, lead_s = max(now_s, self._quiet_s), self._burst_s + BURST_GUARD_S
        closes_s = from_s + self._until_s(lead_s, from_s)
        return max(closes_s + lead_s - self._acquisition.period_s + BURST_OPENS_S, from_s), closes_s

    def _until_s(self, lead_s: float, from_s: float) -> float:
        """How long until it is next this long before a pulse."""
        pulse_s = self._acquisition.tagger.pulse_s
        assert pulse_s is not None  # an image has been made of it
        return (pulse_s - lead_s - from_s) % self._acquisition.period_s

    def _burst(self, now_s: float, deadline_s: float, burst_j: float) -> Task:
        """Until it is confirmed, it counts as delivered, and as lying anywhere from now on."""
        bursts, before = self._acquisition.bursts, self.progress
        self.progress = msgspec.structs.replace(before, energy_j=before.energy_j + burst_j)
        bursts.append((now_s, math.inf))
        try:
            outcome = yield Call("hifu", "burst", deadline_s=deadline_s)
        finally:  # also when the plan is ended meanwhile
            bursts[-1] = (now_s, self._clock() + self._burst_s)
        if outcome.skipped:
            bursts.pop()
            self.progress = before
        else:
            bursts[-1] = (outcome.began_s, outcome.ended_s + self._burst_s)
            self._quiet_s = max(outcome.ended_s, deadline_s) + self._burst_s
