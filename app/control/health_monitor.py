"""What the controller last heard from everything that output depends on."""

import math
from collections.abc import Collection, Iterable

from ...drivers.roles import BurstLimits, StageStatus
from ..imaging.records import SAME_PLACE_MM, Problem, Setup, Sight, Summary
from .by_hand import OperatorTasks
from .messages import Alive, Health

HOLD_AFTER_S = 0.2  # of silence, bursts are held back: so HIFU ends within 300 ms of anything freezing
FAULT_AFTER_S = 0.75  # of silence, during a plan
MAX_BACKLOG_S = 5.0  # of the processor or recorder
MAX_UNATTENDED_S = 10.0  # of light, with nobody able to stop it
FILLED_S = 1.2  # a map with shots over so long is averaged enough, whatever the settings
PROCESSOR = "processor"
RECORDER = "recorder"
MISMATCHES = (Problem.UNREGISTERED, Problem.IMPLAUSIBLE)  # only a new reference mends these
NO_OPERATOR = "the operator's window or script is not responding"


class HealthMonitor:
    """The newest news of the instruments, the stage, the services and the operator.

    A service is a process that follows the shots: the processor, and the recorder if there is one.
    Each `why_` method returns words for the operator, or None if all is well.
    """

    def __init__(self, roles: Iterable[str], services: Iterable[str]) -> None:
        self.health = {role: Health() for role in roles}
        self.heard_s = dict.fromkeys(self.health, -math.inf)  # when each instrument last answered
        self.services: dict[str, Alive | None] = dict.fromkeys(services)
        self.setup: Setup | None = None  # None until the scanner has described itself
        self.burst_limits: BurstLimits | None = None  # None until the generator has
        self.laser_off_switch: str | None = None  # set for a free-running laser, whose light ignores Stop
        self.by_hand = OperatorTasks()
        self.operator_s = -math.inf  # the time of the newest status that the operator has answered
        self.summary: Summary | None = None  # of the newest map, even a withheld one
        self.imaged_s = -math.inf  # the time of the newest shot that made a map
        self.sight: Sight | None = None  # as that map showed it
        self.stage_mm = 0.0
        self.homed: bool | None = None  # unknown until the stage has reported
        self.at_rest_since_s = -math.inf  # infinite while the stage moves

    @property
    def stage_is_moving(self) -> bool:
        return self.at_rest_since_s == math.inf

    def expect_move(self) -> None:
        """Take the stage to be moving until it next reports that it is at rest."""
        self.at_rest_since_s = math.inf

    def add_stage_status(self, status: StageStatus, direction: int, now_s: float) -> bool:
        """Returns whether the stage is moving or has moved."""
        self.homed = status.homed
        stage_mm = direction * status.position_mm
        moved = status.moving or abs(stage_mm - self.stage_mm) > SAME_PLACE_MM
        if moved or self.stage_is_moving:
            self.stage_mm = stage_mm
            self.at_rest_since_s = math.inf if status.moving else now_s
        return moved

    def add_summary(self, summary: Summary) -> None:
        self.summary = summary
        if not summary.problem:
            self.imaged_s = summary.time_s
            self.sight = summary.sight

    def forget_maps(self) -> None:
        self.summary = None
        self.sight = None
        self.imaged_s = -math.inf

    def unready_service(self) -> str | None:
        """The name of a service that could not yet take a shot, if there is one."""
        for name, alive in self.services.items():
            if alive is None or (name == PROCESSOR and alive.setup != self.setup):
                return name
        return None

    def why_unattended(self, now_s: float) -> str | None:
        """Whether a service or the operator has been away for so long that even imaging must end."""
        for name, alive in self.services.items():
            if alive and now_s - alive.seen_s > MAX_BACKLOG_S:
                return f"the {name} has fallen {MAX_BACKLOG_S:g} s behind, or died"
        return NO_OPERATOR if now_s - self.operator_s > MAX_UNATTENDED_S else None

    def why_silent(self, now_s: float, limit_s: float, excused: Collection[str] = ()) -> str | None:
        """Whether an instrument, the operator or the processor has not been heard within the limit."""
        last_heard_s = {
            f"the {role} is not answering": heard_s
            for role, heard_s in self.heard_s.items()
            if role not in excused
        }
        last_heard_s[NO_OPERATOR] = self.operator_s
        if PROCESSOR not in excused:
            mapped_s = self.summary.time_s if self.summary else -math.inf
            last_heard_s["the processor is not making maps"] = mapped_s
        if now_s - min(last_heard_s.values()) <= limit_s:
            return None
        # A silent instrument starves the processor too, so blame the first in line that is nearly as late.
        return next(words for words, heard_s in last_heard_s.items() if now_s - heard_s > 0.7 * limit_s)

    def why_blind(self, now_s: float, limit_s: float) -> str | None:
        """Whether there is no image, younger than the limit, of the place where the stage now rests."""
        if self.imaged_s > max(now_s - limit_s, self.at_rest_since_s):
            return None
        problem = self.summary and self.summary.problem
        if problem in MISMATCHES:
            return f"there is no fresh image ({problem}): check the tissue, then take a new reference"
        return f"there is no fresh image ({problem})" if problem else "there is no fresh image"

    def why_unsettled(self) -> str | None:
        """Whether the newest map is a noisy one of a few shots, against which no lesion can be judged."""
        setup, summary = self.setup, self.summary
        if setup and summary and not summary.problem:
            filled_s = min((setup.averages - 1) * setup.sweep_s, FILLED_S)
            if summary.time_s - summary.oldest_s >= filled_s:
                return None
        return "the averages do not fill"

    def sees_no_signal(self, now_s: float) -> bool:
        """Whether shots are coming and show nothing, as when the stage is parked beside the block."""
        summary = self.summary
        if not summary or summary.problem is not Problem.NO_SIGNAL:
            return False
        return now_s - summary.time_s < FAULT_AFTER_S
