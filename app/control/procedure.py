"""Carry out a plan, as short bursts between shots. HIFU is off unless this keeps asking."""

import math
from collections.abc import Callable, Generator
from typing import Any

import msgspec

from .acquisition import RECEPTION_S, Acquisition
from .calls import Call, FaultError, Task
from .messages import Progress
from .plan import Plan, Sonication, energy_cap_j
from .rig import Rig
from .stopping import KEEP_OUT, StoppingRule, lesion_at
from .watch import FRESH_S, Watch

LATCH_S = 0.75  # a shorter hiccup only holds the bursts back
MAX_TUNING_S = 5.0
MAX_REFILL_S = 10.0
BURST_GUARD_S = 0.003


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
        self.activity = ""
        self.moving = False
        self.ended_early: str | None = None
        self._x_mm: float | None = None  # where a sonication is under way

    def run(self) -> Task:
        focus_x_mm = (self._rig.calibration.focus_mm or (0.0,))[0]
        for index, sonication in enumerate(self._plan.sonication):
            self.progress = Progress(index)
            if sonication.x_mm is not None and self._rig.stage:
                self.activity, self.moving = "moving the stage", True
                yield from move(self._watch, self._rig, sonication.x_mm - focus_x_mm)
                self.moving = False
            reason = yield from self._sonicate(sonication, self._watch.stage_mm + focus_x_mm)
            self.end(reason)
            yield Call("hifu", "stop")
            if reason == KEEP_OUT:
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

    def _sonicate(self, sonication: Sonication, x_mm: float) -> Generator[Call | None, Any, str]:
        rig, watch, acquisition, clock = self._rig, self._watch, self._acquisition, self._clock
        drive_vpp, burst_s = rig.calibration.drive_vpp(sonication.power_w), rig.timing.burst_ms / 1000
        yield Call("hifu", "prepare", (rig.calibration.hifu_frequency_mhz, drive_vpp, burst_s))
        self.activity, give_up_s = "waiting for an image", clock() + MAX_REFILL_S
        while problem := watch.blind(clock(), FRESH_S) or watch.unsettled():
            if clock() > give_up_s:
                raise FaultError(problem)
            yield
        index, cap_j, burst_j = (
            self.progress.index,
            energy_cap_j(sonication, rig),
            sonication.power_w * burst_s,
        )
        self._log(
            "sonication_began",
            f"Sonication {index + 1} began at x = {x_mm:.1f} mm, {sonication.power_w:g} W",
            index=index,
            x_mm=x_mm,
            power_w=sonication.power_w,
            drive_vpp=drive_vpp,
            max_time_s=sonication.max_time_s,
            max_energy_j=cap_j,
        )
        self._x_mm, began_s, energy_j, quiet_s, judged = x_mm, clock(), 0.0, 0.0, None
        assert watch.summary
        focus_mm = (x_mm, (rig.calibration.focus_mm or (0.0, 0.0))[1])
        rule = StoppingRule(sonication, self._plan.keep_out, focus_mm, watch.summary)
        while True:
            now_s = clock()
            self.progress = Progress(index, now_s - began_s, energy_j)
            if now_s + burst_s > began_s + sonication.max_time_s:
                return "the time cap was reached"
            if energy_j + burst_j > cap_j + 1e-9:
                return "the energy cap was reached"
            if watch.summary and watch.summary is not judged:
                judged = watch.summary
                if reason := rule.reason(judged, now_s):
                    return reason
            if problem := watch.blind(now_s, MAX_TUNING_S if acquisition.dwells else LATCH_S):
                raise FaultError(problem)
            held = watch.silent(now_s, FRESH_S, self._busy()) or watch.blind(now_s, FRESH_S)
            self.activity = f"holding: {held}" if held else ""
            deadline_s = self._burst_deadline_s(now_s, burst_s)
            if held or now_s < quiet_s or deadline_s is None:
                yield
                continue
            energy_j += burst_j
            self.progress = Progress(index, now_s - began_s, energy_j)
            # Until it is confirmed, the burst may be anywhere from now on.
            acquisition.bursts.append((now_s, math.inf))
            try:
                outcome = yield Call("hifu", "burst", deadline_s=deadline_s)
            finally:  # also when the plan is ended meanwhile
                acquisition.bursts[-1] = (now_s, clock() + burst_s)
            if outcome.skipped:
                acquisition.bursts.pop()
                energy_j -= burst_j
            else:
                quiet_s = max(outcome.ended_s, deadline_s) + burst_s

    def _burst_deadline_s(self, now_s: float, burst_s: float) -> float | None:
        """The last moment to start a burst in this gap between shots, if one may start now."""
        pulse_s, period_s = self._acquisition.tagger.pulse_s, self._acquisition.period_s
        if pulse_s is None:
            return None
        since_s, latest_s = (now_s - pulse_s) % period_s, period_s - burst_s - BURST_GUARD_S
        return now_s + latest_s - since_s if RECEPTION_S + BURST_GUARD_S / 2 <= since_s < latest_s else None
