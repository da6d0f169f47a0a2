"""What has been done to the block, from the controller's events. Live runs and replays keep it alike."""

import math

import msgspec

from ...control.line import LineResult
from ...control.messages import Event, EventKind
from ...control.plan import Plan
from ...recording.final import Burn
from ...recording.lines import block_lines
from .draft import Outcome, Target


class Ledger:
    """The sonications so far, and the newest plan."""

    def __init__(self) -> None:
        self.burns: list[Burn] = []  # in order; a sonication that was resumed has several
        self.targets: dict[int, Target] = {}  # those that have begun, by number, each with its x
        self.plan: Plan | None = None  # the newest, as it was armed
        self.lines: tuple[LineResult, ...] = ()  # as they were last judged

    @property
    def is_heating(self) -> bool:
        return bool(self.burns) and self.burns[-1].ended_s == math.inf

    def follow(self, event: Event) -> None:
        if event.kind == EventKind.ARMED and "plan" in event.details:
            self.plan = msgspec.convert(event.details["plan"], Plan)
        elif event.kind == EventKind.LINE_FINISHED:
            self.lines = block_lines(event)
        elif event.kind == EventKind.SONICATION_BEGAN:
            self._begin(event)
        elif event.kind == EventKind.SONICATION_ENDED and self.is_heating:
            burn = self.burns[-1] = self.burns[-1]._replace(ended_s=event.time_s)
            if target := self.targets.get(burn.number):
                target.end(event)

    def _begin(self, event: Event) -> None:
        details = event.details
        number = details.get("number") or len(self.burns) + 1  # release 0.2.0 stored none
        self.burns.append(Burn(number, details["x_mm"], event.time_s, math.inf))
        if self.plan and details["index"] < len(self.plan.sonication):
            sonication = msgspec.structs.replace(self.plan.sonication[details["index"]], x_mm=details["x_mm"])
            self.targets[number] = Target(sonication, number, Outcome.UNDER_WAY)
