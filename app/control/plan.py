"""The plan file: where to sonicate, how hard, and when to stop."""

from pathlib import Path
from typing import Annotated, Literal

import tomli_w
from msgspec import Meta

from ..common.settings import Strict, checked, read_toml, to_tables
from ..common.writing import replacing
from .box import Box
from .rig import Millimetres, Rig

MAX_TEST_LESION_S = 10.0
Size = Annotated[float, Meta(gt=0, le=50)]


class Sonication(Strict, frozen=True, kw_only=True):
    x_mm: Millimetres | None = None  # in tissue coordinates; by default, wherever the focus is
    power_w: Annotated[float, Meta(gt=0, le=1000)]  # acoustic, during a burst
    max_time_s: Annotated[float, Meta(gt=0, le=600)]
    target_depth_mm: Size | None = None  # from the surface
    target_width_mm: Size | None = None
    cooling_s: Annotated[float, Meta(ge=0, le=3600)] = 2.0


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


class Plan(Strict, frozen=True, kw_only=True):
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
    return sonication.power_w * sonication.max_time_s * rig.timing.rate_hz * rig.timing.burst_ms / 1000


def check_plan(plan: Plan, rig: Rig, stage_mm: float | None = None) -> None:
    """Raise a ValueError, naming the key, unless this rig may carry the plan out."""
    checked(to_tables(plan), Plan, "the plan")  # a struct made in code has not had its ranges checked
    limits, focus_mm = rig.limits, rig.calibration.focus_mm
    if not rig.hifu:
        raise ValueError("this rig has no HIFU source")
    if why := rig.why_bursts_cannot_fit():
        raise ValueError(why)
    if plan.test_lesion:
        first = plan.sonication[0]
        if len(plan.sonication) > 1 or first.x_mm is not None or first.max_time_s > MAX_TEST_LESION_S:
            raise ValueError(
                f"a test_lesion is one sonication, with no x_mm, of {MAX_TEST_LESION_S:g} s at most"
            )
    elif not focus_mm:
        raise ValueError("the rig file has no calibration.focus_mm: find it with `lesionscope calibrate`")
    stage_mm = stage_mm if rig.stage else 0.0
    x_mm = None if stage_mm is None or not focus_mm else stage_mm + focus_mm[0]
    for number, sonication in enumerate(plan.sonication, 1):
        x_mm = x_mm if sonication.x_mm is None else sonication.x_mm
        try:
            _check_sonication(sonication, rig)
            if (
                focus_mm
                and x_mm is not None
                and any(zone.box.touches(Box.at(x_mm, focus_mm[1])) for zone in plan.keep_out)
            ):
                raise ValueError("the focus is in a keep_out zone")
        except ValueError as error:
            raise ValueError(f"sonication {number}: {error}") from error
    if (energy_j := sum(energy_cap_j(each, rig) for each in plan.sonication)) > limits.max_plan_energy_j:
        raise ValueError(f"the plan could deliver {energy_j:.0f} J, over limits.max_plan_energy_j")


def _check_sonication(sonication: Sonication, rig: Rig) -> None:
    limits, focus_mm = rig.limits, rig.calibration.focus_mm
    if (drive_vpp := rig.calibration.drive_vpp(sonication.power_w)) > limits.max_drive_vpp:
        raise ValueError(f"power_w needs {drive_vpp:.3g} Vpp, over limits.max_drive_vpp")
    if sonication.max_time_s > limits.max_sonication_s:
        raise ValueError(f"max_time_s is over limits.max_sonication_s ({limits.max_sonication_s:g})")
    if sonication.x_mm is not None and focus_mm:
        low, high = (end + focus_mm[0] for end in rig.travel_mm)
        if not low <= sonication.x_mm <= high:
            raise ValueError(f"x_mm of {sonication.x_mm:g} is out of reach, which is {low:g} to {high:g}")
