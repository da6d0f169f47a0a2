"""When the lesion map may end a sonication. It can never start or lengthen one."""

from ..imaging.records import MAX_MAP_AGE_S, Lesion, Summary
from .plan import KeepOut, Sonication

KEEP_OUT = "the lesion reached a keep-out zone"
NEAR_FOCUS_MM = 1.0


def lesion_at(summary: Summary, x_mm: float) -> Lesion | None:
    """The largest lesion over this tissue position."""
    near = [
        each
        for each in summary.lesions or ()
        if each.left_mm - NEAR_FOCUS_MM <= x_mm <= each.right_mm + NEAR_FOCUS_MM
    ]
    return max(near, key=lambda lesion: lesion.area_mm2, default=None)


class StoppingRule:
    """Does no I/O. One instance follows one sonication."""

    def __init__(
        self, sonication: Sonication, keep_out: tuple[KeepOut, ...], x_mm: float, began_s: float
    ) -> None:
        self._sonication, self._keep_out, self._x_mm, self._began_s = sonication, keep_out, x_mm, began_s

    def reason(self, summary: Summary, now_s: float) -> str | None:
        """Why to stop now, if at all. It is called once for each map."""
        if summary.problem or now_s - summary.oldest_s > MAX_MAP_AGE_S:
            return None
        if not (lesion := lesion_at(summary, self._x_mm)):
            return None
        if any(
            zone.touches(lesion.left_mm, lesion.right_mm, lesion.top_mm, lesion.bottom_mm)
            for zone in self._keep_out
        ):
            return KEEP_OUT
        depth_mm, width_mm = self._sonication.target_depth_mm, self._sonication.target_width_mm
        if depth_mm and lesion.depth_mm >= depth_mm:
            return "the target depth was reached"
        if width_mm and lesion.width_mm >= width_mm:
            return "the target width was reached"
        return None
