"""Whether a line's depth can be had without gaps at this focus and power and, if not, what to change."""

import numpy as np
from msgspec.structs import replace

from ..imaging.records import UNDER_FOCUS_MM, Sight, Summary
from .block import Dose
from .line import STEP_MM, depths_mm, least_depth_mm, places_along
from .plan import POSITION_SPACING_MM, Line
from .rig import Rig

LEAST_BEYOND_FOCUS_MM = 1.0  # a lesion that ends nearer its focus is a thin needle, or overshoots
LOOK_MM = 5.0  # to each side of the first lesion
WARM_SHARE = 0.5  # of the first lesion's energy, which each later one needs in tissue that is warm already


def advice_before(line: Line, rig: Rig, sight: Sight | None, depth_scale: float) -> str | None:
    """A sentence for the operator before arming, or None if nothing is foreseen. Pass `Summary.sight`.

    It is advice, and no check: the controller refuses what is unsafe, and logs this as a warning.
    """
    seen = [depths for x_mm in line.positions_mm if sight and (depths := sight.at(x_mm))]
    if not seen:
        return None
    deepest_focus_mm = depth_scale * (rig.focus_mm[1] - min(surface_mm for surface_mm, _ in seen))
    if line.depth_mm - deepest_focus_mm < LEAST_BEYOND_FOCUS_MM:
        return (
            f"the focus is up to {deepest_focus_mm:.1f} mm deep, so lesions {line.depth_mm:g} mm deep "
            "would be too narrow to join. Lower the block, or ask for "
            f"{deepest_focus_mm + LEAST_BEYOND_FOCUS_MM:.1f} mm or more"
        )
    return None


def advice_after_first(line: Line, first: Dose, after: Summary, energy_left_j: float) -> str | None:
    """The same, from a map of the line's first lesion once it has cooled."""
    around = replace(line, x_mm=(first.x_mm - LOOK_MM, first.x_mm + LOOK_MM))
    x_mm = places_along(around)
    depth_mm = depths_mm(after, x_mm, line.depth_mm)
    reached_mm = depth_mm[abs(x_mm - first.x_mm) <= UNDER_FOCUS_MM].max()
    if np.isnan(reached_mm):
        return None
    if reached_mm < least_depth_mm(line):
        return (
            f"its first lesion is only {reached_mm:.1f} mm deep after {first.spent_s:.0f} s. "
            "Raise the power or the time cap, or raise the block"
        )
    floor_width_mm = STEP_MM * np.count_nonzero(depth_mm >= least_depth_mm(line))
    if floor_width_mm < POSITION_SPACING_MM:
        return (
            f"its first lesion is only {floor_width_mm:.1f} mm wide at that depth, too narrow to join the "
            "next. Lower the power, or lower the block"
        )
    needed_j = WARM_SHARE * first.spent_j * (line.length_mm / floor_width_mm - 1)
    if needed_j > energy_left_j:
        return (
            f"at its first lesion's rate the rest needs about {needed_j:.0f} J, and {energy_left_j:.0f} J "
            "are left. Raise the line's energy cap, or raise the block"
        )
    return None
