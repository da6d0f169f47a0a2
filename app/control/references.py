"""When to take a reference: a long average of the tissue before it is burnt, with which maps are compared.

The controller only asks. It marks shots with a reference's number until the processor, which gathers and
keeps the references, reports that one as finished.
"""

import math
from collections import defaultdict, deque

from ..imaging.records import Setup, Summary
from .health_monitor import MISMATCHES, HealthMonitor
from .messages import EventKind, Log, ReferenceStatus

MAX_AGE_S = 60.0  # a plan takes a fresh one of an unburnt block, which may have dried or settled since
Taken = deque[tuple[float, float]]  # the (stage_mm, time_s) of references, oldest first


class References:
    """Does no I/O."""

    def __init__(self, monitor: HealthMonitor, log: Log) -> None:
        self._monitor = monitor
        self._log = log
        self.gathering = 0  # the number of the reference that is wanted, or 0 for none
        self._last_number = 0
        self._held_at_mm: tuple[float, ...] = ()  # stage positions, as the processor last reported them
        self._taken_under: dict[Setup | None, Taken] = defaultdict(lambda: deque(maxlen=1000))

    @property
    def _taken(self) -> Taken:
        """Those of the present settings."""
        return self._taken_under[self._monitor.setup]

    def request(self, why: str) -> None:
        """Begin a new reference, in place of any that is being gathered."""
        self._last_number += 1
        self.gathering = self._last_number
        self._log(EventKind.REFERENCE_BEGAN, "", number=self.gathering, why=why)

    def cancel(self) -> None:
        self.gathering = 0

    def forget(self) -> None:
        """The processor has lost them all, because it was replaced, or the block changed."""
        self._held_at_mm = ()
        self._taken_under.clear()

    def set_aside(self) -> None:
        """The settings are changing. If they return, the processor will say which references it has kept."""
        self._held_at_mm = ()

    def renew(self, why: str) -> None:
        """Replace them all, as each is next needed. The block must be unburnt."""
        self._taken.clear()
        if self._held_at_mm or self.gathering:
            self.request(why)

    def add_summary(self, summary: Summary, block_is_burnt: bool) -> None:
        """Follow the processor, and ask for a reference if one is needed and would show unburnt tissue."""
        self._held_at_mm = summary.references_at_mm
        if self.gathering and summary.reference == self.gathering:
            self._finish(summary, block_is_burnt)
        elif not self.gathering and not block_is_burnt and (why := self._why_needed(summary)):
            self.request(why)

    def reach(self, stage_mm: float, since_s: float = -math.inf, in_step: bool = False) -> bool:
        """Whether a reference serves this position of the stage, and was taken after `since_s`."""
        setup = self._monitor.setup
        if not setup or not any(setup.serves(at_mm, stage_mm, in_step) for at_mm in self._held_at_mm):
            return False
        fresh_mm = (at_mm for at_mm, time_s in self._taken if time_s > since_s)
        return any(setup.serves(at_mm, stage_mm, in_step) for at_mm in fresh_mm)

    def status(self) -> ReferenceStatus:
        return ReferenceStatus(
            gathering=bool(self.gathering),
            held_at_mm=self._held_at_mm,
            reaches_here=self.reach(self._monitor.stage_mm),
            taken_s=self._taken[-1][1] if self._taken and self._held_at_mm else None,
        )

    def _why_needed(self, summary: Summary) -> str | None:
        monitor = self._monitor
        is_from_here = summary.time_s > monitor.at_rest_since_s
        if not (monitor.setup and monitor.setup.live and is_from_here):
            return None
        if not self._held_at_mm:
            return "there is none"
        if summary.problem in MISMATCHES:
            return str(summary.problem)
        return None if self.reach(monitor.stage_mm) else "the stage is beyond the reach of the others"

    def _finish(self, summary: Summary, block_is_burnt: bool) -> None:
        self._taken.append((summary.stage_mm, summary.time_s))
        text = f"Reference {self.gathering} was taken with the stage at {summary.stage_mm:.1f} mm"
        if block_is_burnt:
            text += ", and includes the lesions made so far"
        self._log(EventKind.REFERENCE_TAKEN, text, number=self.gathering, stage_mm=summary.stage_mm)
        self.gathering = 0
