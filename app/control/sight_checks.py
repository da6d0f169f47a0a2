"""Check a plan against what the image shows. The stage has one axis, so the focus's depth is not a choice.

Each check raises a ValueError that says what is wrong.
"""

from collections.abc import Sequence

from ..imaging.records import Setup, Sight, Summary
from .plan import KeepOut, Sonication


def check_tissue(x_mm: float, sight: Sight | None) -> tuple[float, float]:
    """There must be tissue at this x. Returns the z of its surface and of the limit of sight."""
    depths_mm = sight.at(x_mm) if sight else None
    if depths_mm is None:
        raise ValueError(f"at x = {x_mm:.1f} mm no tissue is seen, so the focus would be off the block")
    return depths_mm


def check_target(
    sonication: Sonication, focus_mm: tuple[float, float], sight: Sight | None, depth_scale: float
) -> None:
    """The focus, at this (x, z), must be in tissue, and a size target must be where a lesion can be seen.

    A target is a true depth, so depths in the image are multiplied by the setup's `depth_scale`.
    """
    x_mm, z_mm = focus_mm
    surface_mm, limit_mm = check_tissue(x_mm, sight)
    where = f"at x = {x_mm:.1f} mm"
    if z_mm < surface_mm:
        raise ValueError(
            f"{where} the focus would be outside the tissue, {surface_mm - z_mm:.1f} mm above its surface"
        )
    if not sonication.has_size_target:
        return
    focus_depth_mm = depth_scale * (z_mm - surface_mm)
    sight_depth_mm = depth_scale * (limit_mm - surface_mm)
    depth_mm = sonication.target_depth_mm or focus_depth_mm  # a width is judged at the focus
    if depth_mm < focus_depth_mm:
        raise ValueError(
            f"{where} a depth of {depth_mm:g} mm is shallower than the focus, "
            f"which is {focus_depth_mm:.1f} mm deep"
        )
    if depth_mm > sight_depth_mm:
        raise ValueError(
            f"{where} a lesion {depth_mm:.1f} mm deep could not be seen: "
            f"there is too little signal below {sight_depth_mm:.1f} mm"
        )


def check_zone(zone: KeepOut, focus_mm: tuple[float, float], sight: Sight | None) -> None:
    """The part of a zone that a lesion from this focus would reach first must be in sight."""
    x_mm, z_mm = zone.box.nearest_to(*focus_mm)
    depths_mm = sight.at(x_mm) if sight else None
    name = f"the keep_out zone at x = {x_mm:.1f} mm, z = {z_mm:.1f} mm cannot be seen"
    if depths_mm is None:
        raise ValueError(f"{name}: the image shows no tissue there")
    if z_mm > depths_mm[1]:
        raise ValueError(f"{name}: there is too little signal below z = {depths_mm[1]:.1f} mm")


def check_zone_has_reference(
    zone: KeepOut, focus_mm: tuple[float, float], setup: Setup, summary: Summary
) -> None:
    """No lesion is drawn beyond the reference's edge, and that can be near a focus that is off-centre."""
    reference_mm = setup.serving_reference_mm(summary.references_at_mm, summary.stage_mm)
    if reference_mm is None or not setup.serves(reference_mm, summary.stage_mm):
        return  # the plan takes one before its first burst
    x_mm, _ = zone.box.nearest_to(*focus_mm)
    left_mm, right_mm, _, _ = setup.grid.extent_mm
    if not left_mm <= x_mm - reference_mm <= right_mm:
        raise ValueError(
            f"the keep_out zone at x = {x_mm:.1f} mm cannot be watched, as the reference does not show it: "
            "take a new reference with the stage at this target"
        )


def zones_to_see(
    zones: Sequence[KeepOut], x_mm: float, places_mm: Sequence[float], near_mm: float
) -> list[KeepOut]:
    """The zones that must be in sight from the target at `x_mm`, which is one of the plan's `places_mm`.

    They are those within `near_mm` of it, and those to which no other target is nearer.
    """
    return [
        zone
        for zone in zones
        if zone.across_mm(x_mm) <= max(near_mm, min(zone.across_mm(place_mm) for place_mm in places_mm))
    ]
