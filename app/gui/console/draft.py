"""The plan as the operator is editing it, and how much of it has been carried out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum

from msgspec.structs import replace

from ...control.block import time_left_s
from ...control.endings import EndReason
from ...control.messages import Arm, Event, EventKind
from ...control.plan import KeepOut, Plan, Sonication, check_plan
from ...control.rig import Rig


class Outcome(StrEnum):
    """What became of a target, as the plan's table shows it."""

    NOT_BEGUN = ""
    UNDER_WAY = "now"
    INTERRUPTED = "stopped"
    DONE = "done"
    CAPPED = "capped"
    KEPT_OUT = "kept out"
    STRAYED = "strayed"
    UNSEEN = "unseen"

    @property
    def fell_short(self) -> bool:
        return self in (Outcome.CAPPED, Outcome.KEPT_OUT, Outcome.STRAYED, Outcome.UNSEEN)


OUTCOMES = {
    EndReason.INTERRUPTED: Outcome.INTERRUPTED,
    EndReason.KEEP_OUT: Outcome.KEPT_OUT,
    EndReason.STRAY_LESION: Outcome.STRAYED,
    EndReason.NO_LESION: Outcome.UNSEEN,
}


@dataclass(eq=False)
class Target:
    """One sonication of the draft."""

    sonication: Sonication
    name: str = ""  # its number in the plan that is armed, or would be
    outcome: Outcome = Outcome.NOT_BEGUN
    spent_s: float = 0.0  # of its time cap

    @property
    def left_s(self) -> float:
        return time_left_s(self.sonication.max_time_s, self.spent_s)

    @property
    def done(self) -> bool:
        return self.outcome is Outcome.DONE or self.outcome.fell_short or self.left_s <= 0

    @property
    def rest(self) -> Sonication:
        """What the controller will give it: stopping and going on never adds up to more than the cap."""
        return replace(self.sonication, max_time_s=self.left_s)

    def end(self, reason: EndReason, elapsed_s: float) -> None:
        self.spent_s += elapsed_s
        if reason.is_cap and self.sonication.has_size_target:
            self.outcome = Outcome.CAPPED
        else:
            self.outcome = OUTCOMES.get(reason, Outcome.DONE)

    def renew(self) -> None:
        self.outcome = Outcome.NOT_BEGUN
        self.spent_s = 0.0


class Draft:
    """`check_in_view` raises a ValueError if the newest image shows that a sonication is unfit.

    `focus_depth_mm` gives the focus's depth under the surface at an x, or at the present one for None.
    """

    def __init__(
        self,
        rig: Rig,
        focus_depth_mm: Callable[[float | None], float | None],
        check_in_view: Callable[[Sonication], None],
    ) -> None:
        self.rig = rig
        self.focus_depth_mm = focus_depth_mm
        self._check_in_view = check_in_view
        self.targets: list[Target] = []
        self.zones: list[KeepOut] = []
        self.test_lesion = False
        self._passed: Plan | None = None
        self._sent: Arm | None = None
        self._armed: list[Target] = []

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
            self._check_in_view(target.sonication)

    def problem(self) -> str | None:
        """Why what remains cannot be armed."""
        if not self.remaining:
            return f"{'every target is done' if self.targets else 'the plan is empty'}: add a target"
        try:
            self.check(self.remaining)
        except ValueError as error:
            return str(error)
        return None

    def to_arm(self) -> Arm:
        """The command for what remains. A finished target is never repeated unless the operator asks."""
        self.renumber()
        self._armed = self.remaining
        self._sent = self._command()
        return self._sent

    @property
    def edited_since_arming(self) -> bool:
        return self._sent != self._command()

    def follow(self, event: Event) -> None:
        """Keep each target's outcome up to date."""
        details = event.details
        if event.kind == EventKind.ARMED and len(details["kept"]) < len(self._armed):
            self._armed = [self._armed[index] for index in details["kept"]]
        is_of_a_target = event.kind in (EventKind.SONICATION_BEGAN, EventKind.SONICATION_ENDED)
        if not is_of_a_target or details["index"] >= len(self._armed):
            return
        target = self._armed[details["index"]]
        if event.kind == EventKind.SONICATION_BEGAN:
            target.outcome = Outcome.UNDER_WAY
            target.spent_s = target.sonication.max_time_s - details["max_time_s"]
        else:
            target.end(EndReason.of(details), details["elapsed_s"])

    def _command(self) -> Arm:
        """Whole caps, from which the controller takes off what a stopped target has had."""
        targets = self.remaining
        plan = self.plan([Target(each.sonication) for each in targets])
        fresh = (index for index, each in enumerate(targets) if each.outcome is Outcome.NOT_BEGUN)
        return Arm(plan, repeat=tuple(fresh))
