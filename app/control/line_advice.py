"""Whether a line's depth can be had without gaps at this focus and power and, if not, what to change."""

from ..imaging.records import Sight
from .plan import Line
from .rig import Rig

LEAST_BEYOND_FOCUS_MM = 1.0  # a lesion that ends nearer its focus is a thin needle, or overshoots


def advice_before(line: Line, rig: Rig, sight: Sight | None) -> str | None:
    """A sentence for the operator before arming, or None if nothing is foreseen. Pass `Summary.sight`.

    It is advice, and no check: the controller refuses what is unsafe, and logs this as a warning.
    """
    seen = [depths for x_mm in line.positions_mm if sight and (depths := sight.at(x_mm))]
    if not seen:
        return None
    deepest_focus_mm = rig.focus_mm[1] - min(surface_mm for surface_mm, _ in seen)
    if line.depth_mm - deepest_focus_mm < LEAST_BEYOND_FOCUS_MM:
        return (
            f"the focus is up to {deepest_focus_mm:.1f} mm deep, so lesions {line.depth_mm:g} mm deep "
            "would be too narrow to join. Move the transducer away from the tissue, or ask for "
            f"{deepest_focus_mm + LEAST_BEYOND_FOCUS_MM:.1f} mm or more"
        )
    return None
