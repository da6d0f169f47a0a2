"""When the lesion at the focus has reached its target size. The map can never start or lengthen one."""

import math
from collections import deque

from ..imaging.records import MAX_MAP_AGE_S, Lesion, Summary
from .box import Box
from .endings import EndReason
from .plan import Sonication

NEAR_FOCUS_MM = 1.0
UNDER_FOCUS_MM = 0.4
LAG_SHARE = 0.5  # an average shows the tissue as it was half its age ago
MIN_SHOWN_S = 0.3
MAX_SMOOTHING_MM = 0.4
AFTER_STOP_MM = 0.12  # stored heat carries the edge this much further


def lesion_at(summary: Summary, x_mm: float) -> Lesion | None:
    """The largest lesion over this tissue position."""
    near = [
        each
        for each in summary.lesions or ()
        if each.left_mm - NEAR_FOCUS_MM <= x_mm <= each.right_mm + NEAR_FOCUS_MM
    ]
    return max(near, key=lambda lesion: lesion.area_mm2, default=None)


class _Growth:
    """The present size of something that spreads as heat does, from late and noisy readings.

    It fits size = start + scale * time ** POWER to the later readings. Only the scale is fitted, so the
    estimate is the measured growth, smoothed and carried forward over the map's lag.
    """

    POWER = 0.42  # under conduction's one half, as the surface cools and the beam widens
    KEPT_SHARE = 0.5  # readings from before this share of the time are dropped

    def __init__(self, start_mm: float) -> None:
        self._start_mm = start_mm
        self._readings: deque[tuple[float, float, float]] = deque()  # time, and its terms of the sums
        self._products = self._squares = 0.0

    def now_mm(self, size_mm: float, shown_s: float, now_s: float) -> float:
        if shown_s < MIN_SHOWN_S:
            return size_mm
        spread = shown_s**self.POWER
        self._readings.append((now_s, product := spread * (size_mm - self._start_mm), square := spread**2))
        self._products, self._squares = self._products + product, self._squares + square
        while self._readings[0][0] < self.KEPT_SHARE * now_s:
            _, product, square = self._readings.popleft()
            self._products, self._squares = self._products - product, self._squares - square
        scale = self._products / self._squares
        # However the lesion grows, it is never taken to be much smaller than it now looks.
        return max(self._start_mm + scale * now_s**self.POWER, size_mm - MAX_SMOOTHING_MM)


class StoppingRule:
    """Does no I/O. One instance follows one sonication, from the map made just before it."""

    def __init__(self, sonication: Sonication, focus_mm: tuple[float, float], before: Summary) -> None:
        self._sonication = sonication
        self._began_s = before.time_s
        # How far the lesion will reach if HIFU stops now, as of the last map. Keep-out zones act on it.
        self.forecast: Box | None = None
        self._x_mm, focus_z_mm = focus_mm
        # An earlier lesion may already cover this spot.
        earlier = lesion_at(before, self._x_mm)
        bottom_mm, width_mm = self._sizes(earlier) if earlier else (None, 0.0)
        self._bottom, self._width = _Growth(max(bottom_mm or 0.0, focus_z_mm)), _Growth(width_mm)

    def reason(self, summary: Summary, now_s: float) -> EndReason | None:
        """Why to stop now, if at all. Call it once for each map."""
        self.forecast = None
        age_s = now_s - summary.oldest_s
        if summary.problem or age_s > MAX_MAP_AGE_S or not (lesion := lesion_at(summary, self._x_mm)):
            return None
        bottom_mm, width_mm = self._sizes(lesion)
        ahead_mm, elapsed_s = AFTER_STOP_MM, now_s - self._began_s
        times_s = (elapsed_s - LAG_SHARE * age_s, elapsed_s)
        final_width_mm = self._width.now_mm(width_mm, *times_s) + 2 * AFTER_STOP_MM
        depth_mm = 0.0
        if bottom_mm is not None:
            final_bottom_mm = self._bottom.now_mm(bottom_mm, *times_s) + AFTER_STOP_MM
            depth_mm = final_bottom_mm - (lesion.bottom_mm - lesion.depth_mm)
            ahead_mm = max(final_bottom_mm - bottom_mm, ahead_mm)
        side_mm = max((final_width_mm - width_mm) / 2, AFTER_STOP_MM)
        self.forecast = Box(
            lesion.left_mm - side_mm,
            lesion.right_mm + side_mm,
            lesion.top_mm - side_mm,
            lesion.bottom_mm + ahead_mm,
        )
        if depth_mm >= (self._sonication.target_depth_mm or math.inf):
            return EndReason.TARGET_DEPTH
        if final_width_mm >= (self._sonication.target_width_mm or math.inf):
            return EndReason.TARGET_WIDTH
        return None

    def _sizes(self, lesion: Lesion) -> tuple[float | None, float]:
        """The bottom under the focus, and the width, which is judged by the side away from any neighbour."""
        half_mm = min(self._x_mm - lesion.left_mm, lesion.right_mm - self._x_mm)
        width_mm = min(lesion.width_mm, 2 * (half_mm + UNDER_FOCUS_MM)) if half_mm > 0 else 0.0
        return lesion.bottom_near(self._x_mm, UNDER_FOCUS_MM), width_mm
