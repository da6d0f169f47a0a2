"""What the controller last heard from everything that output depends on."""

import math
from collections.abc import Iterable

from ...drivers.roles import StageStatus
from ..imaging.records import SAME_PLACE_MM, Setup, Summary
from .messages import Alive, Health

FRESH_S = 0.2  # with a burst of 40 ms at most, HIFU is silent within 300 ms of anything freezing
LATCH_S = 0.75  # a shorter hiccup only holds the bursts back
MAX_BACKLOG_S = 5.0
MAX_UNATTENDED_S = 10.0  # of light, with nobody able to stop it
SETTLED_S = 1.2
NO_OPERATOR = "the operator's window or script is not responding"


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
        self.homed: bool | None = None  # unknown until the stage has reported
        self.at_rest_since_s = -math.inf  # infinite while it moves

    def stage(self, status: StageStatus, direction: int, now_s: float) -> bool:
        """Returns whether it is moving or has moved."""
        stage_mm, self.homed = direction * status.position_mm, status.homed
        moved = status.moving or abs(stage_mm - self.stage_mm) > SAME_PLACE_MM
        if moved or self.at_rest_since_s == math.inf:
            self.stage_mm = stage_mm
            self.at_rest_since_s = math.inf if status.moving else now_s
        return moved

    def unready(self) -> str | None:
        for name, alive in self.services.items():
            if alive is None or (name == "processor" and alive.setup != self.setup):
                return name
        return None

    def absent(self, now_s: float) -> str | None:
        """Who has been away for so long that even imaging must end, if anyone."""
        for name, alive in self.services.items():
            if alive and now_s - alive.seen_s > MAX_BACKLOG_S:
                return f"the {name} has fallen {MAX_BACKLOG_S:g} s behind, or died"
        return NO_OPERATOR if now_s - self.operator_s > MAX_UNATTENDED_S else None

    def silent(self, now_s: float, limit_s: float, busy: Iterable[str] = ()) -> str | None:
        """Who has not been heard within the limit, if anyone."""
        heard = {f"the {role} is not answering": at for role, at in self.heard_s.items() if role not in busy}
        heard[NO_OPERATOR] = self.operator_s
        if "processor" not in busy:
            heard["the processor is not making maps"] = self.summary.time_s if self.summary else -math.inf
        if now_s - min(heard.values()) <= limit_s:
            return None
        # A silent instrument starves the processor too, so blame the first in line that is nearly as late.
        return next(who for who, at in heard.items() if now_s - at > 0.7 * limit_s)

    def unsettled(self) -> str | None:
        """A sonication is judged against the map before it, which must not be a noisy one of a few shots."""
        if self.setup and self.summary and not self.summary.problem:
            full_s = min((self.setup.averages - 1) * self.setup.sweep_s, SETTLED_S)
            if self.summary.time_s - self.summary.oldest_s >= full_s:
                return None
        return "the averages do not fill"

    def blind(self, now_s: float, limit_s: float) -> str | None:
        """Why there is no recent image of the place where the stage now rests, if there is none."""
        if self.imaged_s > max(now_s - limit_s, self.at_rest_since_s):
            return None
        problem = self.summary and self.summary.problem
        return f"there is no fresh image ({problem})" if problem else "there is no fresh image"
