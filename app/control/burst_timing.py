"""When a HIFU burst may begin. A burst that overlapped a shot would swamp it, so bursts go in the gaps.

    pulse                                                                      next pulse
      |-- BURST_OPENS_S --|------------------- slot -------------------|-- BURST_GUARD_S --|
                          |-- window --|----------- burst_ms ----------|
                        opens        closes

The computer only starts a burst: the generator counts its cycles and ends it. The trigger is sent as soon as
the window opens. If it cannot go out before the window closes, the burst is skipped, and never made up for.
With `timing.bursts_per_gap` above 1, the gap is cut into that many equal slots, each with its own window.

A trigger that was sent in time may still arrive late. So HIFU is taken to have been on from the sending until
a burst's length after the generator's reply, and any shot in that time is left out of the image.

`Procedure._sonicate` is the loop that uses this: `next_window`, `asked`, then `confirmed` or `skipped`.
"""

import math
from collections import deque
from typing import NamedTuple

from .lamp_clock import LampClock
from .rig import BURST_OPENS_S, RECEPTION_S, Timing

REMEMBERED_S = 3.0  # of bursts: longer than any shot can be on its way


class BurstWindow(NamedTuple):
    """The first and the last moment at which a burst may be triggered."""

    opens_s: float
    closes_s: float


class _Interval(NamedTuple):
    start_s: float
    end_s: float


class BurstTiming:
    """Finds the window for each burst, and remembers when HIFU may have been on. It does no I/O."""

    def __init__(self, timing: Timing, lamp: LampClock) -> None:
        self._lamp = lamp
        self._burst_s = timing.burst_ms / 1000
        self._slot_s = timing.slot_s
        self._slots = timing.bursts_per_gap
        self._free_from_s = -math.inf  # no burst may begin before this
        remembered = round(REMEMBERED_S * timing.rate_hz * timing.bursts_per_gap)
        self._maybe_on: deque[_Interval] = deque(maxlen=remembered)

    def next_window(self, now_s: float) -> BurstWindow:
        """The first window that has neither closed nor been used."""
        earliest_s = max(now_s, self._free_from_s)
        gap_opens_s = self._pulse_before_s(earliest_s) + BURST_OPENS_S
        slots_s = [gap_opens_s + slot * self._slot_s for slot in range(self._slots)]
        slots_s.append(gap_opens_s + self._lamp.period_s)  # the first of the next gap
        window_s = self._slot_s - self._burst_s
        opens_s = next(start_s for start_s in slots_s if start_s + window_s >= earliest_s)
        return BurstWindow(max(opens_s, earliest_s), opens_s + window_s)

    def skip_this_gap(self, now_s: float) -> None:
        """Allow no burst before the next pulse, so that HIFU begins or resumes as a window opens.

        A trigger sent near a window's close would leave the generator's reply no time to spare.
        """
        next_pulse_s = self._pulse_before_s(now_s) + self._lamp.period_s
        self._free_from_s = max(self._free_from_s, next_pulse_s)

    def asked(self, now_s: float) -> None:
        """A burst was asked for. Until its fate is known, HIFU may be on at any time from now."""
        self._maybe_on.append(_Interval(now_s, math.inf))

    def skipped(self) -> None:
        """That burst's window closed before its trigger could be sent."""
        self._maybe_on.pop()

    def confirmed(self, window: BurstWindow, sent_s: float, confirmed_s: float) -> None:
        """That burst began at some moment between its trigger's sending and the generator's reply."""
        self._maybe_on[-1] = _Interval(sent_s, confirmed_s + self._burst_s)
        # Its slot is used up, and the next burst must also wait until this one has surely ended.
        self._free_from_s = max(confirmed_s, window.closes_s) + self._burst_s

    def abandoned(self, now_s: float) -> None:
        """The plan was ended, and the generator told to stop, while that burst's trigger was on its way."""
        self._maybe_on[-1] = self._maybe_on[-1]._replace(end_s=now_s + self._burst_s)

    def may_have_overlapped(self, pulse_s: float) -> bool:
        """Whether HIFU may have been on while the scanner was receiving after this pulse."""
        return any(pulse_s < end_s and start_s < pulse_s + RECEPTION_S for start_s, end_s in self._maybe_on)

    def _pulse_before_s(self, time_s: float) -> float:
        """The last pulse at or before this time, if the lamp keeps its rhythm."""
        known_pulse_s = self._lamp.newest_pulse_s
        assert known_pulse_s is not None  # no sonication begins without an image
        return time_s - (time_s - known_pulse_s) % self._lamp.period_s
