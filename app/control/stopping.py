"""When the lesion at the focus has reached its target size. The map can never start or lengthen one."""

import math
import statistics
from collections import deque
from typing import NamedTuple

from ..imaging.records import MAX_MAP_AGE_S, UNDER_FOCUS_MM, Lesion, Summary
from .box import Box
from .endings import EndReason
from .plan import Sonication

NEAR_FOCUS_MM = 1.0
LAG_SHARE = 0.5  # an average shows the tissue as it was half its age ago
MIN_SHOWN_S = 0.3  # before this, a size is taken as it is
CONFIRMING_S = 0.5  # a hot focus can pass for a lesion for a moment, which must meet no target
AFTER_STOP_MM = 0.05  # stored heat carries the edge about this much further
OUT_OF_SIGHT_S = 0.5  # for which a lesion's floor must stay out of sight


def lesion_at(summary: Summary, x_mm: float) -> Lesion | None:
    """The largest lesion over this tissue position."""
    near = [
        each
        for each in summary.lesions or ()
        if each.left_mm - NEAR_FOCUS_MM <= x_mm <= each.right_mm + NEAR_FOCUS_MM
    ]
    return max(near, key=lambda lesion: lesion.area_mm2, default=None)


class _Reading(NamedTuple):
    time_s: float  # since the sonication began, of the tissue that the map showed
    size_mm: float


class _Growth:
    """The present size of something that spreads as heat does, from late and noisy readings.

    Conducted heat advances as the root of time. Only the last readings are used, so they are carried
    forward by a small step, and a lesion that grows by quite another law is still judged nearly rightly.
    """

    KEPT_SHARE = 0.25  # of the time so far,
    KEPT_S = (0.5, 1.5)  # within these bounds

    def __init__(self, start_mm: float) -> None:
        self._start_mm = start_mm
        self._readings: deque[_Reading] = deque()

    def now_mm(self, size_mm: float, shown_s: float, now_s: float) -> float:
        """Take in the size that the tissue had at `shown_s`, and estimate the one that it has at `now_s`."""
        self._readings.append(_Reading(shown_s, size_mm))
        kept_s = min(max(self.KEPT_SHARE * shown_s, self.KEPT_S[0]), self.KEPT_S[1])
        while self._readings[0].time_s < shown_s - kept_s:
            self._readings.popleft()
        estimate_mm = statistics.median(self._carried_forward_mm(each, now_s) for each in self._readings)
        # However the lesion grows, it is never taken to be smaller than it has lately looked throughout.
        lately_mm = min(each.size_mm for each in self._readings if each.time_s >= shown_s - CONFIRMING_S)
        return max(estimate_mm, lately_mm)

    def _carried_forward_mm(self, reading: _Reading, now_s: float) -> float:
        if reading.time_s < MIN_SHOWN_S:
            return reading.size_mm
        return self._start_mm + (reading.size_mm - self._start_mm) * math.sqrt(now_s / reading.time_s)


class StoppingRule:
    """Does no I/O. One instance follows one sonication, from the map made just before it."""

    def __init__(self, sonication: Sonication, focus_mm: tuple[float, float], before: Summary) -> None:
        self._sonication = sonication
        self._began_s = before.time_s
        # How far the lesion will reach if HIFU stops now, as of the last map. Keep-out zones act on it.
        self.forecast: Box | None = None
        self._x_mm, focus_z_mm = focus_mm
        self._in_sight_s = before.time_s
        self._absent_s = before.time_s  # when there was last no lesion at the focus
        # An earlier lesion may already cover this spot.
        earlier = lesion_at(before, self._x_mm)
        bottom_mm = earlier and earlier.bottom_near(self._x_mm, UNDER_FOCUS_MM)
        self._bottom = _Growth(max(bottom_mm or 0.0, focus_z_mm))
        self._width = _Growth(self._width_mm(earlier) if earlier else 0.0)

    def reason(self, summary: Summary, now_s: float) -> EndReason | None:
        """Why to stop now, if at all. Call it once for each map."""
        self.forecast = None
        age_s = now_s - summary.oldest_s
        lesion = lesion_at(summary, self._x_mm)
        if summary.problem or age_s > MAX_MAP_AGE_S:
            return None
        if lesion is None or not self._floor_is_out_of_sight(lesion, summary):
            self._in_sight_s = now_s
        if lesion is None:
            self._absent_s = now_s
            return None
        elapsed_s = now_s - self._began_s
        shown_s = elapsed_s - LAG_SHARE * age_s

        width_mm = self._width_mm(lesion)
        final_width_mm = self._width.now_mm(width_mm, shown_s, elapsed_s) + 2 * AFTER_STOP_MM
        final_depth_mm = 0.0
        deeper_mm = AFTER_STOP_MM
        bottom_mm = lesion.bottom_near(self._x_mm, UNDER_FOCUS_MM)
        if bottom_mm is not None:
            final_bottom_mm = self._bottom.now_mm(bottom_mm, shown_s, elapsed_s) + AFTER_STOP_MM
            final_depth_mm = lesion.depth_mm + final_bottom_mm - lesion.bottom_mm
            deeper_mm = max(final_bottom_mm - bottom_mm, AFTER_STOP_MM)
        wider_mm = max((final_width_mm - width_mm) / 2, AFTER_STOP_MM)
        self.forecast = Box(
            lesion.left_mm - wider_mm,
            lesion.right_mm + wider_mm,
            lesion.top_mm - wider_mm,
            lesion.bottom_mm + deeper_mm,
        )

        if now_s - self._absent_s < CONFIRMING_S:
            return None
        if final_depth_mm >= (self._sonication.target_depth_mm or math.inf):
            return EndReason.TARGET_DEPTH
        if final_width_mm >= (self._sonication.target_width_mm or math.inf):
            return EndReason.TARGET_WIDTH
        if self._sonication.target_depth_mm and now_s - self._in_sight_s > OUT_OF_SIGHT_S:
            return EndReason.OUT_OF_SIGHT
        return None

    def _floor_is_out_of_sight(self, lesion: Lesion, summary: Summary) -> bool:
        """Under the focus. In a line, a neighbour's floor may be out of sight while this one is not."""
        bottom_mm = lesion.bottom_near(self._x_mm, UNDER_FOCUS_MM)
        if not lesion.at_least or bottom_mm is None:
            return False
        return summary.sight is None or summary.sight.hides(self._x_mm, bottom_mm)

    def _width_mm(self, lesion: Lesion) -> float:
        """Judged by the side away from any neighbour with which it has merged."""
        half_mm = min(self._x_mm - lesion.left_mm, lesion.right_mm - self._x_mm)
        return min(lesion.width_mm, 2 * (half_mm + UNDER_FOCUS_MM)) if half_mm > 0 else 0.0
