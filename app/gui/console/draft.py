"""The plan as the operator is editing it, and how much of it has been carried out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum

import msgspec
from msgspec.structs import replace

from ...control.block import time_left_s
from ...control.endings import EndReason
from ...control.line import LineResult
from ...control.messages import Arm, BlockStatus, Event, EventKind
from ...control.plan import KeepOut, Line, Plan, Sonication, check_plan, laid_out
from ...control.rig import Rig


class Outcome(StrEnum):
    """What became of a target or a line, as the plan's table shows it."""

    NOT_BEGUN = ""
    UNDER_WAY = "now"
    INTERRUPTED = "stopped"
    DONE = "done"
    CAPPED = "capped"
    KEPT_OUT = "kept out"
    STRAYED = "strayed"
    UNSEEN = "unseen"
    GAPS = "gaps"

    @property
    def fell_short(self) -> bool:
        return self in (Outcome.CAPPED, Outcome.KEPT_OUT, Outcome.STRAYED, Outcome.UNSEEN, Outcome.GAPS)

    @property
    def is_final(self) -> bool:
        return self is Outcome.DONE or self.fell_short

    @classmethod
    def of_line(cls, result: LineResult) -> "Outcome":
        if result.gaps:
            return cls.GAPS
        return cls.UNSEEN if result.unseen else cls.DONE


OUTCOMES = {
    EndReason.INTERRUPTED: Outcome.INTERRUPTED,
    EndReason.KEEP_OUT: Outcome.KEPT_OUT,
    EndReason.STRAY_LESION: Outcome.STRAYED,
    EndReason.NO_LESION: Outcome.UNSEEN,
    EndReason.OUT_OF_SIGHT: Outcome.UNSEEN,
}
INTERRUPTIONS = (EventKind.STOPPED, EventKind.DISARMED, EventKind.FAULT)


@dataclass(eq=False)
class Target:
    """One sonication of the draft."""

    sonication: Sonication
    number: int | None = None  # the controller's; until it begins, the one that it is expected to get
    outcome: Outcome = Outcome.NOT_BEGUN
    spent_s: float = 0.0  # of its time cap

    @property
    def left_s(self) -> float:
        return time_left_s(self.sonication.max_time_s, self.spent_s)

    @property
    def done(self) -> bool:
        return self.outcome.is_final or self.left_s <= 0

    @property
    def rest(self) -> Sonication:
        """What the controller will give it: stopping and going on never adds up to more than the cap."""
        return replace(self.sonication, max_time_s=self.left_s)

    def begin(self, event: Event) -> None:
        self.outcome = Outcome.UNDER_WAY
        self.number = event.details.get("number") or self.number
        self.spent_s = self.sonication.max_time_s - event.details["max_time_s"]

    def end(self, event: Event) -> None:
        reason = EndReason.of(event.details)
        self.spent_s += event.details["elapsed_s"]
        if reason.is_cap and self.sonication.has_size_target:
            self.outcome = Outcome.CAPPED
        else:
            self.outcome = OUTCOMES.get(reason, Outcome.DONE)

    def renew(self) -> None:
        self.outcome = Outcome.NOT_BEGUN
        self.spent_s = 0.0


@dataclass(eq=False)
class DraftLine:
    """One unbroken line of the draft. The controller chooses its sonications."""

    line: Line
    outcome: Outcome = Outcome.NOT_BEGUN

    @property
    def done(self) -> bool:
        return self.outcome.is_final

    def renew(self) -> None:
        self.outcome = Outcome.NOT_BEGUN


Item = Target | DraftLine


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
        self.lines: list[DraftLine] = []
        self.zones: list[KeepOut] = []
        self.test_lesion = False
        self._numbered = 0  # the block's highest number so far
        self._passed: Plan | None = None
        self._sent: Arm | None = None
        self._armed: list[Item] = []  # what each sonication of the armed plan belongs to
        self._armed_lines: list[DraftLine] = []

    @property
    def items(self) -> list[Item]:
        """In the order in which they are carried out."""
        return [*self.targets, *self.lines]

    @property
    def remaining(self) -> list[Item]:
        return [each for each in self.items if not each.done]

    def load(self, plan: Plan) -> None:
        self.targets = [Target(each) for each in plan.sonication if each.of_line is None]
        self.lines = [DraftLine(each) for each in plan.line]
        self.zones = list(plan.keep_out)
        self.test_lesion = plan.test_lesion
        self.renumber()

    def begin_block(self) -> None:
        """A plan that was begun belongs to the last block. One that was not is kept for the new block."""
        if any(each.outcome is not Outcome.NOT_BEGUN for each in self.items):
            self.targets = []
            self.lines = []
            self.zones = []
            self.test_lesion = False
        self._numbered = 0
        self.renumber()

    def plan(self, items: Sequence[Item], *, whole_caps: bool = False) -> Plan:
        targets = [each for each in items if isinstance(each, Target)]
        return Plan(
            test_lesion=self.test_lesion,
            sonication=tuple(each.sonication if whole_caps else each.rest for each in targets),
            line=tuple(each.line for each in items if isinstance(each, DraftLine)),
            keep_out=tuple(self.zones),
        )

    def renumber(self) -> None:
        """A target that has begun keeps its number for good."""
        waiting = [each for each in self.targets if each.outcome is Outcome.NOT_BEGUN]
        for number, target in enumerate(waiting, self._numbered + 1):
            target.number = number

    def check(self, items: Sequence[Item]) -> None:
        """Raise the ValueError with which the controller would refuse these, as far as that is known."""
        plan = self.plan(items)
        if plan != self._passed:  # this runs several times a second
            check_plan(plan, self.rig)
            self._passed = plan
        for sonication in laid_out(plan).sonication:
            self._check_in_view(sonication)

    def problem(self) -> str | None:
        """Why what remains cannot be armed."""
        if not self.remaining:
            return f"{'every target is done' if self.items else 'the plan is empty'}: add a target or a line"
        try:
            self.check(self.remaining)
        except ValueError as error:
            return str(error)
        return None

    def to_arm(self) -> Arm:
        """The command for what remains. A finished target is never repeated unless the operator asks."""
        self._armed = self._owners()
        self._armed_lines = [each for each in self.lines if not each.done]
        self._sent = self._command()
        return self._sent

    @property
    def edited_since_arming(self) -> bool:
        return self._sent != self._command()

    def follow(self, event: Event) -> None:
        """Keep each outcome up to date."""
        details = event.details
        if event.kind == EventKind.ARMED and len(details["kept"]) < len(self._armed):
            self._armed = [self._armed[index] for index in details["kept"]]
        elif event.kind in (EventKind.SONICATION_BEGAN, EventKind.SONICATION_ENDED):
            self._follow_sonication(event)
        elif event.kind == EventKind.LINE_FINISHED and details["line"] < len(self._armed_lines):
            result = msgspec.convert(details["result"], LineResult)
            self._armed_lines[details["line"]].outcome = Outcome.of_line(result)
        elif event.kind in INTERRUPTIONS:
            for each in self.lines:
                if each.outcome is Outcome.UNDER_WAY:
                    each.outcome = Outcome.INTERRUPTED

    def follow_block(self, block: BlockStatus) -> None:
        """A finished line's outcome changes when its gaps are filled."""
        results = {each.line: each for each in block.lines}
        for each in self.lines:
            if each.done and each.line in results:
                each.outcome = Outcome.of_line(results[each.line])

    def _follow_sonication(self, event: Event) -> None:
        if event.details["index"] >= len(self._armed):
            return
        item = self._armed[event.details["index"]]
        if isinstance(item, DraftLine):
            item.outcome = Outcome.UNDER_WAY
        elif event.kind == EventKind.SONICATION_BEGAN:
            item.begin(event)
        else:
            item.end(event)
        self._numbered = max(self._numbered, event.details.get("number") or 0)
        self.renumber()

    def _owners(self) -> list[Item]:
        """The target or line of each sonication that remains, once the lines are laid out."""
        owners: list[Item] = []
        for each in self.remaining:
            owners += [each] * (len(each.line.positions_mm) if isinstance(each, DraftLine) else 1)
        return owners

    def _command(self) -> Arm:
        """Whole caps, from which the controller takes off what a stopped target has had."""
        fresh = (index for index, each in enumerate(self._owners()) if each.outcome is Outcome.NOT_BEGUN)
        return Arm(self.plan(self.remaining, whole_caps=True), repeat=tuple(fresh))
