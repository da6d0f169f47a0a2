"""The plan as the operator is editing it, and how much of it has been carried out."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from ...control.endings import EndReason
from ...control.messages import Event
from ...control.plan import KeepOut, Plan, Sonication, check_plan
from ...control.rig import Rig

DONE, CAPPED, KEPT_OUT, INTERRUPTED = "done", "capped", "kept out", "stopped"


@dataclass(eq=False)
class Target:
    sonication: Sonication
    name: str = ""  # its number in the plan that is armed, or would be
    outcome: str = ""
    spent_s: float = 0.0  # of its time cap

    @property
    def left_s(self) -> float:
        cap_s = self.sonication.max_time_s
        return math.floor(10 * (cap_s - self.spent_s)) / 10 if self.spent_s else cap_s

    @property
    def done(self) -> bool:
        return self.outcome in (DONE, CAPPED, KEPT_OUT) or self.left_s <= 0

    @property
    def rest(self) -> Sonication:
        """Stopping and going on never adds up to more than the time cap."""
        return replace(self.sonication, max_time_s=self.left_s)

    def end(self, reason: str, elapsed_s: float) -> None:
        self.spent_s += elapsed_s
        sized = self.sonication.target_depth_mm or self.sonication.target_width_mm
        short = sized and reason.endswith("cap was reached")
        self.outcome = KEPT_OUT if reason == EndReason.KEEP_OUT else CAPPED if short else DONE


def check_reach(sonication: Sonication, focus_depth_mm: float | None) -> None:
    """The stage has one axis, so the focus's depth under the surface cannot be chosen."""
    if focus_depth_mm is None:
        return
    if focus_depth_mm < 0:
        raise ValueError(f"the focus would be outside the tissue, {-focus_depth_mm:.1f} mm above its surface")
    if (depth_mm := sonication.target_depth_mm) and depth_mm < focus_depth_mm:
        raise ValueError(
            f"a depth of {depth_mm:g} mm is shallower than the focus, which is {focus_depth_mm:.1f} mm deep"
        )


class Draft:
    def __init__(self, rig: Rig, focus_depth_mm: Callable[[float | None], float | None]) -> None:
        self.rig, self.focus_depth_mm = rig, focus_depth_mm
        self.targets: list[Target] = []
        self.zones: list[KeepOut] = []
        self.test_lesion = False
        self._passed: Plan | None = None
        self._armed: list[Target] = []
        self._ended: tuple[Target, str] | None = None

    @property
    def remaining(self) -> list[Target]:
        return [target for target in self.targets if not target.done]

    def load(self, plan: Plan) -> None:
        self.targets = [Target(each) for each in plan.sonication]
        self.zones, self.test_lesion = list(plan.keep_out), plan.test_lesion
        self.renumber()

    def plan(self, targets: Sequence[Target]) -> Plan:
        sonications = tuple(target.rest for target in targets)
        return Plan(test_lesion=self.test_lesion, sonication=sonications, keep_out=tuple(self.zones))

    def renumber(self) -> None:
        for target in self.targets:
            target.name = "✓"
        for index, target in enumerate(self.remaining, 1):
            target.name = str(index)

    def check(self, targets: Sequence[Target]) -> None:
        if (plan := self.plan(targets)) != self._passed:  # this runs several times a second
            check_plan(plan, self.rig)
            self._passed = plan
        for target in targets:
            x_mm = target.sonication.x_mm
            try:
                check_reach(target.sonication, self.focus_depth_mm(x_mm))
            except ValueError as error:
                raise ValueError(f"{'here' if x_mm is None else f'at x = {x_mm:g} mm'} {error}") from error

    def problem(self) -> str | None:
        """Why what remains cannot be armed."""
        if not self.remaining:
            return f"{'every target is done' if self.targets else 'the plan is empty'}: add a target"
        try:
            self.check(self.remaining)
        except ValueError as error:
            return str(error)
        return None

    def to_arm(self) -> Plan:
        """What remains. A finished target is never repeated unless the operator asks."""
        self.renumber()
        self._armed, self._ended = self.remaining, None
        return self.plan(self._armed)

    def follow(self, event: Event) -> None:
        if event.kind in ("sonication_began", "sonication_ended") and event.details["index"] < len(
            self._armed
        ):
            target = self._armed[event.details["index"]]
            target.outcome, self._ended = "now", None
            if event.kind == "sonication_ended":
                target.end(event.details["reason"], event.details["elapsed_s"])
                self._ended = target, event.details["reason"]
        elif event.kind == "disarmed" and self._ended and self._ended[1] == event.details["reason"]:
            self._ended[0].outcome, self._ended = INTERRUPTED, None
