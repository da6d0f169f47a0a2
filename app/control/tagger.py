"""Which wavelength and pulse energy each of the scanner's captures had, or that this is in doubt.

The scanner and the tuner count triggers, and the meter's readings are counted here. While the offset
between a count and the scanner's holds, the shots are in step. A count says something about a shot only
if it was both asked for and answered between that shot's pulse and the next.
"""

import math
from collections import deque
from dataclasses import dataclass, field

from ...drivers.roles import Capture
from ..imaging.records import Problem
from .rig import Timing

CLOCK_DRIFT = 1e-4  # two crystals may differ by this much
SETTLING_SHOTS = 20  # until the quickest transfer has shown how the two clocks relate
MAX_UNCHECKED_S = 0.5
MAX_DOUBT_S = 3.0
# In periods after a pulse: when a count that is still short is a slip, and when the next may come.
REPORTED, GUARD = 0.4, 0.8


@dataclass
class Tagged:
    capture: Capture
    received_s: float
    time_s: float = 0.0
    problem: Problem | None = None
    wavelength_nm: float = 0.0
    reading_mj: float | None = None
    indices: dict[str, int | None] = field(default_factory=dict)  # its place in each count; None if in doubt


class Tagger:
    """Does no I/O. With no `schedule_nm` for the tuner's scan, the tuner dwells and reports by `dwell`."""

    def __init__(self, schedule_nm: list[float] | None, metered: bool, timing: Timing) -> None:
        self._schedule_nm, self._period_s = schedule_nm, 1 / timing.rate_hz
        self._transfer_s = timing.transfer_ms / 1000
        # Asked any sooner, a meter that is one reading ahead would seem to be in step.
        self._lag_s = {"tuner": 0.0, "meter": timing.meter_ms / 1000}
        # Every count starts from zero before the first trigger.
        self._offsets = {role: 0 for role, used in (("tuner", schedule_nm), ("meter", metered)) if used}
        self._proven: set[str] = set()  # counts that have ever agreed
        self._agreed: set[str] = set()  # and that did when last read
        self._pending: deque[Tagged] = deque()
        # Counts that were read after a pulse whose capture, being late, has yet to arrive.
        self._early: dict[str, deque[tuple[int, float, float]]] = {
            role: deque(maxlen=64) for role in self._offsets
        }
        self._clock_offset_s = math.inf
        self._beat: Capture | None = None  # the last capture that kept the lamp's rhythm
        self._readings_mj: deque[float] = deque(maxlen=1024)
        self._reading_count = 0
        self._dwell: tuple[float, float] | None = None
        self._trusted_s: float | None = None

    @property
    def pulse_s(self) -> float | None:
        """When the newest pulse was, on the host's clock."""
        return self._host_s(self._beat) if self._beat else None

    def capture(self, capture: Capture, now_s: float) -> None:
        gap_s = capture.time_s - self._beat.time_s if self._beat else self._period_s
        periods = gap_s / self._period_s
        shot = Tagged(capture, now_s)
        if periods < 0.5 or (periods < 3 and abs(periods - round(periods)) > 0.15):
            shot.problem = Problem.STRAY
        else:
            self._beat = capture
            self._clock_offset_s = min(self._clock_offset_s + CLOCK_DRIFT * gap_s, now_s - capture.time_s)
        if self._trusted_s is None:
            self._trusted_s = now_s
        self._pending.append(shot)
        for role, counts in self._early.items():
            for _ in range(len(counts)):
                self.count(role, *counts.popleft())

    def wanted(self) -> dict[str, float]:
        """The instruments whose counts are needed, and from when each is worth asking for."""
        if not self._pending:
            return {}
        newest = self._pending[-1]
        roles = (role for role in self._offsets if role not in newest.indices)
        return {role: self._surely_counted_s(newest, role) for role in roles}

    def readings(self, readings_mj: list[float], asked_s: float, answered_s: float) -> None:
        self._readings_mj += readings_mj
        self._reading_count += len(readings_mj)
        self.count("meter", self._reading_count, asked_s, answered_s)

    def count(self, role: str, count: int, asked_s: float, answered_s: float) -> None:
        if self._beat and asked_s >= self._host_s(self._beat) + self._period_s:
            self._early[role].append((count, asked_s, answered_s))
            return
        earlier = [
            shot
            for shot in self._pending
            if role not in shot.indices and self._surely_counted_s(shot, role) <= asked_s
        ]
        if not earlier or earlier[-1].problem:
            return
        last = earlier[-1]
        asked, answered = (
            (time_s - self._host_s(last.capture)) / self._period_s for time_s in (asked_s, answered_s)
        )
        offset = count - 1 - last.capture.count
        # A count from before the capture arrived may keep a good run going, but never settles a doubt.
        in_hand = last.received_s <= asked_s
        if answered > GUARD or not (in_hand or (role in self._agreed and offset == self._offsets[role])):
            return
        if offset == self._offsets[role]:
            self._proven.add(role)
            self._agreed.add(role)
            for shot in earlier:
                shot.indices[role] = shot.capture.count + offset
            return
        self._agreed.discard(role)
        # Only a count that once agreed shows that shots and readings arrive within their own period.
        if asked >= REPORTED and last.capture.count >= SETTLING_SHOTS and role in self._proven:
            self._offsets[role] = offset
            for shot in earlier:
                shot.indices[role] = None

    def dwell(self, wavelength_nm: float | None, now_s: float) -> None:
        """The tuner was read back at this wavelength or, given None, is about to leave it."""
        self._dwell = None if wavelength_nm is None else (wavelength_nm, now_s + self._period_s)

    def release(self, now_s: float) -> list[Tagged]:
        """The shots, in order, whose tags are now settled."""
        shots = []
        while self._pending:
            shot = self._pending[0]
            if len(shot.indices) < len(self._offsets) and now_s - shot.received_s < MAX_UNCHECKED_S:
                break
            self._settle(self._pending.popleft())
            if shot.problem in (None, Problem.TUNING):
                self._trusted_s = now_s
            shots.append(shot)
        return shots

    def hopeless(self, now_s: float) -> bool:
        return self._trusted_s is not None and now_s - self._trusted_s > MAX_DOUBT_S

    def _settle(self, shot: Tagged) -> None:
        shot.time_s = self._host_s(shot.capture)
        if not self._schedule_nm:
            if self._dwell and shot.time_s > self._dwell[1]:
                shot.wavelength_nm = self._dwell[0]
            else:
                shot.problem = shot.problem or Problem.TUNING
        elif (index := shot.indices.get("tuner")) is None:
            shot.problem = shot.problem or Problem.WAVELENGTH
        else:
            shot.wavelength_nm = self._schedule_nm[index % len(self._schedule_nm)]
        if "meter" in self._offsets:
            index = shot.indices.get("meter")
            if index is not None and 0 < (back := self._reading_count - index) <= len(self._readings_mj):
                shot.reading_mj = self._readings_mj[-back]
            else:
                shot.problem = shot.problem or Problem.ENERGY

    def _surely_counted_s(self, shot: Tagged, role: str) -> float:
        """A pulse precedes the end of the quickest transfer, whatever the rig file says of that."""
        quickest_s = min(shot.capture.time_s + self._clock_offset_s, shot.received_s)
        return quickest_s + self._lag_s[role]

    def _host_s(self, capture: Capture) -> float:
        return capture.time_s + self._clock_offset_s - self._transfer_s
