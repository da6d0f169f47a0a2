"""Tag each of the scanner's captures with its pulse's wavelength and energy, or mark them as in doubt.

Three instruments see each laser pulse, and each has its own count of them:

- the scanner numbers its captures;
- the tuner steps through its list of wavelengths, so its count says which wavelength a pulse had;
- the meter sends one energy for each pulse, so the count of its readings says which belongs to a pulse.

Any of them may miss a pulse or see one twice. That is a slip, and after it every tag would be wrong. So
after each pulse the controller reads the tuner's and the meter's counts, and the tagger compares them with
the scanner's. While the difference, the offset, stays the same, the shots are tagged by it. When it changes,
the shots since the last agreement are in doubt, and later ones are tagged by the new offset, once a second
count has confirmed it. A rig with no meter, or with a tuner that cannot scan, has fewer counts to compare.

A count can be compared only if it is known which pulse it ends with. So it must have been asked for after
that pulse was surely counted, and answered well before the next:

    pulse     capture arrives     count asked     count answered         next pulse
      |-------------|------------------|----------------|----------:---------|
      0                                                    ANSWERED_BY      1 period
"""

from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from ...drivers.roles import Capture
from ..imaging.records import Problem
from .calls import METER, TUNER
from .lamp_clock import LampClock
from .rig import Timing

# In periods after a pulse:
ANSWERED_BY = 0.8  # a later answer might include the next pulse
SLIP_ASKED_FROM = 0.4  # a count that disagrees when asked any sooner may only be slow to update

SETTLING_SHOTS = 20  # until then the pulses' times are too rough to declare a slip
MAX_UNCHECKED_S = 0.5  # a shot that no count has vouched for by then is released as in doubt
MAX_DOUBT_S = 3.0  # with no trusted shot for so long, the rig is at fault
MOST_EARLY_COUNTS = 64  # that wait for a late capture; losing one only puts its shots in doubt
MOST_READINGS = 1024  # of the meter that are kept: far more than the shots that can be waiting


@dataclass
class TaggedCapture:
    """A capture and what is known of its pulse. The tags are filled in when it is released."""

    capture: Capture
    received_s: float
    time_s: float = 0.0  # of the pulse
    problem: Problem | None = None
    wavelength_nm: float = 0.0
    reading_mj: float | None = None  # at the meter's head
    # The pulse's number, from 0, in each instrument's own count. It is missing until that count has been
    # compared, and None if the count slipped around this pulse.
    pulse_numbers: dict[str, int | None] = field(default_factory=dict)


class CountReading(NamedTuple):
    """How many pulses an instrument had seen, at some moment between the question and the answer."""

    pulses: int
    asked_s: float
    answered_s: float


@dataclass
class _Counter:
    """The tuner or the meter, as a counter of pulses."""

    role: str
    lag_s: float  # the longest that it takes to count a pulse
    offset: int = 0  # its number for a pulse less the scanner's; both count from 0 when imaging starts
    agrees: bool = False  # whether its last count matched the offset
    # False until it has agreed once. A disagreement from the start may mean that every capture arrives a
    # whole period late, and a new offset would give each shot its neighbour's tags. Beside a free-running
    # laser the counts do not begin together, so there it is true from the start.
    may_take_new_offset: bool = False
    # Counts that include a pulse whose capture, being late, has yet to arrive.
    ahead_of_scanner: deque[CountReading] = field(default_factory=lambda: deque(maxlen=MOST_EARLY_COUNTS))


class Tagger:
    """Give it captures and counts as they come, and take the tagged shots from `release`. It does no I/O.

    `schedule_nm` is the wavelength of each pulse in one cycle of the tuner's scan. It is None for a tuner
    that cannot scan, which dwells on one wavelength at a time and is followed through `dwell`.
    A `free_running` laser is already firing when the counts begin, so they do not begin with the same pulse.
    """

    def __init__(
        self, schedule_nm: list[float] | None, metered: bool, timing: Timing, free_running: bool = False
    ) -> None:
        self.lamp = LampClock(timing)
        self._schedule_nm = schedule_nm
        self._counters: dict[str, _Counter] = {}
        if schedule_nm:
            self._counters[TUNER.name] = _Counter(TUNER.name, lag_s=0.0)
        if metered:
            # Asked before its lag is over, a meter that is one reading ahead would seem to agree.
            self._counters[METER.name] = _Counter(
                METER.name, lag_s=timing.meter_ms / 1000, may_take_new_offset=free_running
            )
        self._waiting: deque[TaggedCapture] = deque()  # shots that are not released yet, oldest first
        self._recent_readings_mj: deque[float] = deque(maxlen=MOST_READINGS)
        self._readings_so_far = 0
        self._dwell_nm: float | None = None
        self._dwell_from_s = 0.0
        self._last_trusted_s: float | None = None

    def add_capture(self, capture: Capture, received_s: float) -> None:
        shot = TaggedCapture(capture, received_s)
        if not self.lamp.add(capture, received_s):
            shot.problem = Problem.STRAY
        self._waiting.append(shot)
        if self._last_trusted_s is None:
            self._last_trusted_s = received_s
        for counter in self._counters.values():
            # Some of the counts that were set aside may be for this capture. The rest are set aside again.
            for _ in range(len(counter.ahead_of_scanner)):
                self._add_count(counter, counter.ahead_of_scanner.popleft())

    def add_tuner_count(self, pulses: int, asked_s: float, answered_s: float) -> None:
        self._add_count(self._counters[TUNER.name], CountReading(pulses, asked_s, answered_s))

    def add_meter_readings(self, readings_mj: list[float], asked_s: float, answered_s: float) -> None:
        """`readings_mj` are those that the meter has sent since it was last asked."""
        self._recent_readings_mj += readings_mj
        self._readings_so_far += len(readings_mj)
        self._add_count(self._counters[METER.name], CountReading(self._readings_so_far, asked_s, answered_s))

    def dwell(self, wavelength_nm: float | None, now_s: float) -> None:
        """A tuner that cannot scan was read back at this wavelength or, given None, is about to move."""
        self._dwell_nm = wavelength_nm
        self._dwell_from_s = now_s + self.lamp.period_s  # a margin for the error in a pulse's time

    def counts_wanted(self) -> dict[str, float]:
        """The roles whose counts the newest shot still needs, and from when each is worth asking."""
        if not self._waiting:
            return {}
        newest = self._waiting[-1]
        return {
            role: self._surely_counted_s(newest, counter)
            for role, counter in self._counters.items()
            if role not in newest.pulse_numbers
        }

    def release(self, now_s: float) -> list[TaggedCapture]:
        """The shots, in order, for which every count has been compared or the time is up."""
        released = []
        while self._waiting:
            shot = self._waiting[0]
            is_checked = len(shot.pulse_numbers) == len(self._counters)
            if not is_checked and now_s - shot.received_s < MAX_UNCHECKED_S:
                break
            self._waiting.popleft()
            shot.time_s = self.lamp.pulse_s(shot.capture)
            self._tag_wavelength(shot)
            self._tag_energy(shot)
            if shot.problem in (None, Problem.TUNING):  # a dwelling tuner's move is no disagreement
                self._last_trusted_s = now_s
            released.append(shot)
        return released

    def in_doubt_too_long(self, now_s: float) -> bool:
        """Whether no shot has been trusted for MAX_DOUBT_S, counted at first from the first capture."""
        return self._last_trusted_s is not None and now_s - self._last_trusted_s > MAX_DOUBT_S

    def _add_count(self, counter: _Counter, count: CountReading) -> None:
        """Compare a count with the scanner's, and number the waiting shots that it vouches for."""
        if self._is_ahead_of_scanner(count):
            counter.ahead_of_scanner.append(count)
            return
        shots = self._unchecked_shots_in(count, counter)
        if not shots or not self._ends_with(count, shots[-1]):
            return  # it proves nothing, and `counts_wanted` has it asked for again
        last = shots[-1]
        offset = (count.pulses - 1) - last.capture.count
        agrees = offset == counter.offset

        # If the capture came late, the pulse's time is less sure. Such a count may keep a run of agreements
        # going, but can neither start one nor show a slip.
        capture_came_first = last.received_s <= count.asked_s
        if not capture_came_first and not (agrees and counter.agrees):
            return

        counter.agrees = agrees
        if agrees:
            counter.may_take_new_offset = True
            for shot in shots:
                shot.pulse_numbers[counter.role] = shot.capture.count + offset
        elif self._shows_a_slip(count, counter, last):
            counter.offset = offset
            for shot in shots:  # it may have slipped at any of them
                shot.pulse_numbers[counter.role] = None

    def _is_ahead_of_scanner(self, count: CountReading) -> bool:
        """Whether another pulse was due, after that of the newest capture, before the count was asked for."""
        pulse_s = self.lamp.newest_pulse_s
        return pulse_s is not None and count.asked_s >= pulse_s + self.lamp.period_s

    def _unchecked_shots_in(self, count: CountReading, counter: _Counter) -> list[TaggedCapture]:
        """The waiting shots that this count surely includes, and that no earlier one has dealt with."""
        return [
            shot
            for shot in self._waiting
            if counter.role not in shot.pulse_numbers
            and self._surely_counted_s(shot, counter) <= count.asked_s
        ]

    def _ends_with(self, count: CountReading, shot: TaggedCapture) -> bool:
        """Whether the count was answered before any later pulse. After a stray trigger, nobody can say."""
        return not shot.problem and self._periods_after(shot, count.answered_s) <= ANSWERED_BY

    def _shows_a_slip(self, count: CountReading, counter: _Counter, last: TaggedCapture) -> bool:
        """Whether a count that disagrees is to be believed. If not, it is asked for again."""
        has_had_time = self._periods_after(last, count.asked_s) >= SLIP_ASKED_FROM
        times_are_settled = last.capture.count >= SETTLING_SHOTS
        return has_had_time and times_are_settled and counter.may_take_new_offset

    def _surely_counted_s(self, shot: TaggedCapture, counter: _Counter) -> float:
        """From when the counter surely includes this shot's pulse, even if `transfer_ms` is set wrongly."""
        pulse_was_before_s = min(self.lamp.soonest_arrival_s(shot.capture), shot.received_s)
        return pulse_was_before_s + counter.lag_s

    def _periods_after(self, shot: TaggedCapture, time_s: float) -> float:
        return (time_s - self.lamp.pulse_s(shot.capture)) / self.lamp.period_s

    def _tag_wavelength(self, shot: TaggedCapture) -> None:
        if self._schedule_nm:
            number = shot.pulse_numbers.get(TUNER.name)
            if number is None:
                shot.problem = shot.problem or Problem.WAVELENGTH
            else:
                shot.wavelength_nm = self._schedule_nm[number % len(self._schedule_nm)]
        elif self._dwell_nm is not None and shot.time_s > self._dwell_from_s:
            shot.wavelength_nm = self._dwell_nm
        else:
            shot.problem = shot.problem or Problem.TUNING

    def _tag_energy(self, shot: TaggedCapture) -> None:
        if METER.name not in self._counters:
            return
        number = shot.pulse_numbers.get(METER.name)
        oldest_kept = self._readings_so_far - len(self._recent_readings_mj)
        if number is not None and oldest_kept <= number < self._readings_so_far:
            shot.reading_mj = self._recent_readings_mj[number - oldest_kept]
        else:
            shot.problem = shot.problem or Problem.ENERGY
