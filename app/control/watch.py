"""What the controller last heard from everything that output depends on."""

import math
from collections.abc import Iterable

from ...drivers.roles import StageStatus
from ..imaging.records import Setup, Summary
from .messages import Alive, Health

FRESH_S = 0.2  # with a burst of 40 ms at most, HIFU is silent within 300 ms of anything freezing
STAGE_TOLERANCE_MM = 0.02


class Watch:
    def __init__(self, roles: Iterable[str], services: Iterable[str]) -> None:
        self.health = {role: Health() for role in roles}
        self.heard_s = dict.fromkeys(self.health, -math.inf)
        self.services: dict[str, Alive | None] = dict.fromkeys(services)
        self.setup: Setup | None = None
        self.operator_s = -math.inf  # the time of the newest status that the operator has answered
        self.summary: Summary | None = None
        self.imaged_s = -math.inf  # the newest shot that made a map
        self.stage_mm = 0.0
        self.at_rest_since_s = -math.inf  # infinite while it moves

    def stage(self, status: StageStatus, direction: int, now_s: float) -> bool:
        """Returns whether it is moving or has moved."""
        stage_mm = direction * status.position_mm
        moved = status.moving or abs(stage_mm - self.stage_mm) > STAGE_TOLERANCE_MM
        if moved or self.at_rest_since_s == math.inf:
            self.stage_mm = stage_mm
            self.at_rest_since_s = math.inf if status.moving else now_s
        return moved

    def unready(self) -> str | None:
        for name, alive in self.services.items():
            if alive is None or (name == "processor" and alive.setup != self.setup):
                return name
        return None

    def silent(self, now_s: float, limit_s: float, busy: Iterable[str] = ()) -> str | None:
        """Who has not been heard within the limit, if anyone."""
        if now_s - self.operator_s > limit_s:
            return "the operator's window or script is not responding"
        for role, heard_s in self.heard_s.items():
            if now_s - heard_s > limit_s and role not in busy:
                return f"the {role} is not answering"
        if not self.summary or now_s - self.summary.time_s > limit_s:
            return "the processor is not making maps"
        return None

    def blind(self, now_s: float, limit_s: float) -> str | None:
        """Why there is no recent image of the place where the stage now rests, if there is none."""
        if self.imaged_s > max(now_s - limit_s, self.at_rest_since_s):
            return None
        problem = self.summary and self.summary.problem
        return f"there is no fresh image ({problem})" if problem else "there is no fresh image"
