"""Watch the whole map for ablation where none is wanted: in a keep-out zone, or away from the focus."""

from collections import Counter
from collections.abc import Iterable

from ..imaging.records import MAX_MAP_AGE_S, Lesion, Setup, Summary
from .box import Box
from .endings import EndReason
from .plan import KeepOut

CONFIRMING_MAPS = 5  # in succession, so that a speck of noise ends no plan
MIN_IN_ZONE_MM2 = 0.3  # the least lesion that counts in a zone: about three resolution cells
MIN_STRAY_MM2 = 1.0  # and the least that counts away from the focus
OLD_LESION_SWING = 0.5  # the share of its area by which an old lesion's outline may wander
# A stray lesion counts only in this middle share of the width of the image, and of its reference. Nearer
# the array's ends, tissue looks different from each position of the stage.
COMPARABLE_SHARE = 0.8
# How far a lesion may lie from the focus and still be its own. A focal zone is long along the beam.
ACROSS_BEAM_MM = 1.0
ALONG_BEAM_MM = 3.0


class LesionGuard:
    """Follows one plan, through its pauses too. It does no I/O, and can only end the plan.

    `earlier_foci_mm` is the (x, z) of each place where the block was sonicated before this plan.
    """

    def __init__(
        self,
        keep_out: Iterable[KeepOut],
        earlier_foci_mm: Iterable[tuple[float, float]] = (),
        setup: Setup | None = None,
    ) -> None:
        self._setup = setup  # without it, a stray lesion counts anywhere
        self._zones = [zone.box for zone in keep_out]
        self._earlier_focal_zones = [_focal_zone(focus_mm) for focus_mm in earlier_foci_mm]
        self._focal_zones: list[Box] = []  # of this plan's sonications so far
        self._old_lesions: list[Lesion] = []  # that this plan did not make
        self._maps_at_focus = 0  # successive maps with a real lesion at the present focus
        self._maps_showing: Counter[EndReason] = Counter()  # successive maps with each trouble

    def begin(self, focus_mm: tuple[float, float], before: Summary) -> None:
        """A sonication begins at this (x, z). `before` is the last map before its first burst."""
        self._old_lesions += [
            lesion
            for lesion in before.lesions or ()
            if not _touches_any(lesion, self._focal_zones) and not self._old_lesions_under(lesion)
        ]
        self._focal_zones.append(_focal_zone(focus_mm))
        self._maps_at_focus = 0

    def reason(self, summary: Summary, now_s: float, forecast: Box | None = None) -> EndReason | None:
        """Why to end the plan now, if at all. Call it once for each map.

        `forecast` is how far the lesion at the focus will reach if HIFU stops now.
        """
        too_old = now_s - summary.oldest_s > MAX_MAP_AGE_S
        if summary.problem or summary.lesions is None or too_old or not self._focal_zones:
            return None
        lesions = [lesion for lesion in summary.lesions if lesion.area_mm2 >= MIN_IN_ZONE_MM2]
        at_focus = any(_touches_any(lesion, self._focal_zones[-1:]) for lesion in lesions)
        self._maps_at_focus = self._maps_at_focus + 1 if at_focus else 0
        # A lesion that has been followed to the zone's edge needs no more confirming.
        followed = self._maps_at_focus >= CONFIRMING_MAPS
        if forecast and followed and any(zone.touches(forecast) for zone in self._zones):
            return EndReason.KEEP_OUT
        shown = {
            EndReason.KEEP_OUT: any(self._is_new_in_a_zone(lesion) for lesion in lesions),
            EndReason.STRAY_LESION: any(
                self._is_stray(lesion) for lesion in lesions if self._is_comparable(lesion, summary)
            ),
        }
        for reason, is_shown in shown.items():
            self._maps_showing[reason] = self._maps_showing[reason] + 1 if is_shown else 0
            if self._maps_showing[reason] >= CONFIRMING_MAPS:
                return reason
        return None

    def _is_new_in_a_zone(self, lesion: Lesion) -> bool:
        box = Box.around(lesion)
        old_boxes = [Box.around(old) for old in self._old_lesions_under(lesion)]
        for zone in self._zones:
            old_mm2 = sum(zone.shared_mm2(old) for old in old_boxes)
            if zone.touches(box) and (not old_mm2 or _has_grown(zone.shared_mm2(box), old_mm2)):
                return True
        return False

    def _is_comparable(self, lesion: Lesion, summary: Summary) -> bool:
        if self._setup is None:
            return True
        grid = self._setup.grid
        stage_mm = summary.stage_mm
        reference_mm = self._setup.serving_reference_mm(summary.references_at_mm, stage_mm)
        if reference_mm is None:
            reference_mm = stage_mm
        half_mm = COMPARABLE_SHARE * grid.columns * grid.pixel_mm / 2
        left_mm = grid.centre_x_mm + max(stage_mm, reference_mm) - half_mm
        right_mm = grid.centre_x_mm + min(stage_mm, reference_mm) + half_mm
        return lesion.right_mm >= left_mm and lesion.left_mm <= right_mm

    def _is_stray(self, lesion: Lesion) -> bool:
        # Where HIFU has been aimed, a lesion may go on growing, or come and go as it cools.
        if _touches_any(lesion, self._focal_zones + self._earlier_focal_zones):
            return False
        old_mm2 = sum(old.area_mm2 for old in self._old_lesions_under(lesion))
        return _has_grown(lesion.area_mm2, old_mm2)

    def _old_lesions_under(self, lesion: Lesion) -> list[Lesion]:
        box = Box.around(lesion)
        return [old for old in self._old_lesions if box.touches(Box.around(old))]


def _focal_zone(focus_mm: tuple[float, float]) -> Box:
    return Box.at(*focus_mm).widened(ACROSS_BEAM_MM, ALONG_BEAM_MM)


def _touches_any(lesion: Lesion, boxes: list[Box]) -> bool:
    return any(box.touches(Box.around(lesion)) for box in boxes)


def _has_grown(area_mm2: float, old_mm2: float) -> bool:
    return area_mm2 - old_mm2 >= max(MIN_STRAY_MM2, OLD_LESION_SWING * old_mm2)
