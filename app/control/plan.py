"""The plan file: where to sonicate, how hard, and when to stop."""

import math
from pathlib import Path
from typing import Annotated, Literal

import tomli_w
from msgspec import Meta

from ..common.settings import Strict, checked, read_toml, to_tables
from ..common.writing import replacing
from .box import Box
from .rig import NO_MODEL, Millimetres, Rig

MAX_TEST_LESION_S = 10.0
Size = Annotated[float, Meta(gt=0, le=50)]


class Sonication(Strict, frozen=True, kw_only=True):
    """One target: HIFU at one place, until a cap or the lesion's size ends it."""

    x_mm: Millimetres | None = None  # in tissue coordinates; by default, wherever the focus is
    power_w: Annotated[float, Meta(gt=0, le=1000)]  # acoustic, during a burst
    max_time_s: Annotated[float, Meta(gt=0, le=600)]
    target_depth_mm: Size | None = None  # from the surface
    target_width_mm: Size | None = None
    cooling_s: Annotated[float, Meta(ge=0, le=3600)] = 2.0

    @property
    def has_size_target(self) -> bool:
        return bool(self.target_depth_mm or self.target_width_mm)


class KeepOut(Strict, frozen=True, kw_only=True):
    """A rectangle in tissue coordinates. A lesion that reaches it ends the plan."""

    x_mm: tuple[Millimetres, Millimetres]
    z_mm: tuple[Millimetres, Millimetres]

    def __post_init__(self) -> None:
        if not (self.x_mm[0] < self.x_mm[1] and self.z_mm[0] < self.z_mm[1]):
            raise ValueError("x_mm and z_mm must each run from low to high")

    @property
    def box(self) -> Box:
        return Box(*self.x_mm, *self.z_mm)

    def across_mm(self, x_mm: float) -> float:
        """The distance along x from a place to the zone."""
        return max(self.x_mm[0] - x_mm, x_mm - self.x_mm[1], 0.0)


class Plan(Strict, frozen=True, kw_only=True):
    """Sonications to make in order, and zones to spare. The names are those of the file's tables."""

    version: Literal[1] = 1
    test_lesion: bool = False  # one short sonication on the spot, to find the focus
    sonication: Annotated[tuple[Sonication, ...], Meta(min_length=1, max_length=200)]
    keep_out: Annotated[tuple[KeepOut, ...], Meta(max_length=200)] = ()

    @property
    def has_positions(self) -> bool:
        return bool(self.keep_out) or any(each.x_mm is not None for each in self.sonication)

    def save(self, path: Path) -> None:
        with replacing(path) as scratch:
            scratch.write_text(tomli_w.dumps(to_tables(self)), "utf-8")


def load_plan(path: Path) -> Plan:
    return checked(read_toml(path), Plan, str(path))


def energy_cap_j(sonication: Sonication, rig: Rig) -> float:
    """The acoustic energy of bursts in every gap for the whole time cap."""
    return sonication.power_w * sonication.max_time_s * rig.timing.duty


def places_mm(plan: Plan, focus_x_mm: float) -> list[float]:
    """The x of each sonication, from where the focus is now. One with no x_mm stays where the last was."""
    places = []
    x_mm = focus_x_mm
    for sonication in plan.sonication:
        if sonication.x_mm is not None:
            x_mm = sonication.x_mm
        places.append(x_mm)
    return places


def check_plan(plan: Plan, rig: Rig, stage_mm: float = math.nan) -> None:
    """Raise a ValueError, naming the key, unless the plan is within this rig's limits.

    Without the stage's position, sonications that are made wherever it is are not checked against zones.
    """
    checked(to_tables(plan), Plan, "the plan")  # a struct made in code has not had its ranges checked
    if not rig.hifu:
        raise ValueError("this rig has no HIFU source")
    if why := rig.why_bursts_cannot_fit():
        raise ValueError(why)
    if plan.test_lesion:
        _check_test_lesion(plan)
    elif not rig.calibration.focus_mm:
        raise ValueError("the rig file has no calibration.focus_mm: find it with `lesionscope calibrate`")
    places = places_mm(plan, (stage_mm if rig.stage else 0.0) + rig.focus_mm[0])
    for number, (sonication, x_mm) in enumerate(zip(plan.sonication, places, strict=True), 1):
        try:
            _check_sonication(sonication, rig)
            _check_focus_is_allowed(plan, rig, x_mm)
        except ValueError as error:
            raise ValueError(f"sonication {number}: {error}") from error
    energy_j = sum(energy_cap_j(each, rig) for each in plan.sonication)
    if energy_j > rig.limits.max_plan_energy_j:
        raise ValueError(f"the plan could deliver {energy_j:.0f} J, over limits.max_plan_energy_j")


def check_maps_can_stop(plan: Plan, why_not: str | None) -> None:
    """Raise a ValueError if the plan relies on maps, and there is a reason why they cannot end it."""
    if why_not and plan.keep_out:
        raise ValueError(f"keep_out zones cannot be watched: {why_not}")
    if why_not and any(each.has_size_target for each in plan.sonication):
        raise ValueError(
            f"a target depth or width cannot be watched: {why_not}. Remove it to sonicate for max_time_s"
        )


def check_plan_file(plan: Plan, rig: Rig) -> None:
    """All that can be refused before an instrument is opened, for a run with the rig file's settings."""
    check_plan(plan, rig)
    check_maps_can_stop(plan, None if rig.imaging.model else NO_MODEL)


def _check_test_lesion(plan: Plan) -> None:
    first, *others = plan.sonication
    if others or first.x_mm is not None or first.max_time_s > MAX_TEST_LESION_S:
        raise ValueError(f"a test_lesion is one sonication, with no x_mm, of {MAX_TEST_LESION_S:g} s at most")
    if plan.keep_out or first.has_size_target:
        raise ValueError("a test_lesion has no target size or keep_out zone, as its place is not known")


def _check_sonication(sonication: Sonication, rig: Rig) -> None:
    limits = rig.limits
    drive_vpp = rig.calibration.drive_vpp(sonication.power_w)
    if drive_vpp > limits.max_drive_vpp:
        raise ValueError(f"power_w needs {drive_vpp:.3g} Vpp, over limits.max_drive_vpp")
    if sonication.max_time_s > limits.max_sonication_s:
        raise ValueError(f"max_time_s is over limits.max_sonication_s ({limits.max_sonication_s:g})")
    if sonication.x_mm is not None:
        low_mm, high_mm = (end_mm + rig.focus_mm[0] for end_mm in rig.travel_mm)
        if not low_mm <= sonication.x_mm <= high_mm:
            raise ValueError(
                f"x_mm of {sonication.x_mm:g} is out of reach, which is {low_mm:g} to {high_mm:g}"
            )


def _check_focus_is_allowed(plan: Plan, rig: Rig, x_mm: float) -> None:
    focus = Box.at(x_mm, rig.focus_mm[1])
    if not math.isnan(x_mm) and any(zone.box.touches(focus) for zone in plan.keep_out):
        raise ValueError("the focus is in a keep_out zone")
