"""When each laser pulse was, on this computer's clock.

The scanner stamps each capture exactly, but on its own clock. A capture reaches this computer after a delay
that varies, so its arrival says little. The capture that arrived soonest after its stamp, though, shows how
the two clocks relate: that one took the least possible time, `timing.transfer_ms`.
"""

import math
import statistics
from collections import deque

from ...drivers.roles import Capture
from .rig import Timing

CLOCK_DRIFT = 1e-4  # two crystals may differ by this share
RHYTHM_TOLERANCE = 0.15  # of a period, for a pulse to count as the lamp's
RHYTHM_PERIODS = 3  # after a longer silence, the next capture sets the rhythm afresh
RATE_INTERVALS = 20  # between captures, from which the lamp's rate is measured
RATE_TOLERANCE = 0.03


class LampClock:
    """Follows the flashlamp's rhythm from the scanner's captures. It does no I/O."""

    def __init__(self, timing: Timing) -> None:
        self.period_s = 1 / timing.rate_hz
        self._transfer_s = timing.transfer_ms / 1000
        self._least_delay_s = math.inf  # the least (arrival on our clock - stamp on the scanner's) so far
        self._newest: Capture | None = None
        self._newest_in_rhythm: Capture | None = None
        self._intervals_s: deque[float] = deque(maxlen=RATE_INTERVALS)

    def add(self, capture: Capture, received_s: float) -> bool:
        """Returns whether the capture keeps the lamp's rhythm. One that does not came of a stray trigger."""
        if self._newest:
            self._intervals_s.append(capture.time_s - self._newest.time_s)
        self._newest = capture

        previous = self._newest_in_rhythm
        interval_s = capture.time_s - previous.time_s if previous else self.period_s
        if not _keeps_rhythm(interval_s / self.period_s):
            return False
        self._newest_in_rhythm = capture
        # The old minimum is let rise a little, or it could not follow clocks that drift apart.
        drifted_s = self._least_delay_s + CLOCK_DRIFT * interval_s
        self._least_delay_s = min(drifted_s, received_s - capture.time_s)
        return True

    def pulse_s(self, capture: Capture) -> float:
        """The best estimate of when this capture's pulse was."""
        return self.soonest_arrival_s(capture) - self._transfer_s

    def soonest_arrival_s(self, capture: Capture) -> float:
        """When it would have arrived by the quickest transfer. Its pulse was surely before this."""
        return capture.time_s + self._least_delay_s

    @property
    def newest_pulse_s(self) -> float | None:
        return self.pulse_s(self._newest_in_rhythm) if self._newest_in_rhythm else None

    def other_rate_hz(self) -> float | None:
        """The lamp's measured rate, if it is steady and is not the rig file's."""
        if len(self._intervals_s) < RATE_INTERVALS:
            return None
        interval_s = statistics.median(self._intervals_s)
        is_steady = max(self._intervals_s) - min(self._intervals_s) < RHYTHM_TOLERANCE * interval_s
        if is_steady and abs(interval_s / self.period_s - 1) > RATE_TOLERANCE:
            return 1 / interval_s
        return None


def _keeps_rhythm(periods: float) -> bool:
    """Whether an interval is a whole number of periods. It is more than one after a missed trigger."""
    if periods >= RHYTHM_PERIODS:
        return True
    return periods >= 0.5 and abs(periods - round(periods)) <= RHYTHM_TOLERANCE
