"""The plan file: where to sonicate, how hard, and when to stop."""

import math
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import tomli_w
from msgspec import Meta
from msgspec.structs import replace

from ..common.settings import Strict, checked, read_toml, to_tables
from ..common.writing import replacing
from .box import Box
from .rig import NO_MODEL, Millimetres, Rig

MAX_TEST_LESION_S = 10.0
MAX_SONICATIONS = 200
POSITION_SPACING_MM = 0.45  # of a line's positions: about the width of a focus, and less than any lesion's
PASSES = 2  # along a line. The second finds most of its positions covered, and judges cooled tissue
BUDGET_SPACING_MM = 2.0  # a line's default energy cap allows a whole time cap this often
Size = Annotated[float, Meta(gt=0, le=50)]
Power = Annotated[float, Meta(gt=0, le=1000)]
TimeCap = Annotated[float, Meta(gt=0, le=600)]
Cooling = Annotated[float, Meta(ge=0, le=3600)]


class Sonication(Strict, frozen=True, kw_only=True):
    """One target: HIFU at one place, until a cap or the lesion's size ends it."""

    x_mm: Millimetres | None = None  # in tissue coordinates; by default, wherever the focus is
    power_w: Power  # acoustic, during a burst
    max_time_s: TimeCap
    target_depth_mm: Size | None = None  # from the surface
    target_width_mm: Size | None = None
    cooling_s: Cooling = 2.0
    of_line: Annotated[int, Meta(ge=0)] | None = None  # set by `laid_out`: its line's index in `Plan.line`

    @property
    def has_size_target(self) -> bool:
        return bool(self.target_depth_mm or self.target_width_mm)


class Line(Strict, frozen=True, kw_only=True):
    """An unbroken lesion along x, of a set depth.

    It is armed as a dense row of positions under one energy cap. Each is skipped if the map shows that it
    is already deep enough, and otherwise sonicated until it is.
    """

    x_mm: tuple[Millimetres, Millimetres]  # from where it starts to where it ends, in tissue coordinates
    depth_mm: Size  # from the surface
    power_w: Power  # acoustic, during a burst
    max_time_s: TimeCap = 20.0  # at each position
    max_energy_j: Annotated[float, Meta(gt=0, le=1e6)] | None = None  # for the whole line
    cooling_s: Cooling = 2.0  # after each sonication

    def __post_init__(self) -> None:
        if self.x_mm[0] == self.x_mm[1]:
            raise ValueError("x_mm must be two different places: the line's start and its end")

    @property
    def left_mm(self) -> float:
        return min(self.x_mm)

    @property
    def right_mm(self) -> float:
        return max(self.x_mm)

    @property
    def length_mm(self) -> float:
        return self.right_mm - self.left_mm

    @property
    def positions_mm(self) -> list[float]:
        """About where HIFU may be aimed, in order: the middles of equal parts of the line."""
        start_mm, end_mm = self.x_mm
        count = max(math.ceil(self.length_mm / POSITION_SPACING_MM - 1e-6), 1)
        count += (1 - count) % PASSES  # so that the first pass takes in both ends
        return [round(start_mm + (end_mm - start_mm) * (index + 0.5) / count, 3) for index in range(count)]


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
    """Sonications and then lines to make in order, and zones to spare, as in the file's tables."""

    version: Literal[1] = 1
    test_lesion: bool = False  # one short sonication on the spot, to find the focus
    sonication: Annotated[tuple[Sonication, ...], Meta(max_length=MAX_SONICATIONS)] = ()
    line: Annotated[tuple[Line, ...], Meta(max_length=MAX_SONICATIONS)] = ()
    keep_out: Annotated[tuple[KeepOut, ...], Meta(max_length=200)] = ()

    def __post_init__(self) -> None:
        if not self.sonication and not self.line:
            raise ValueError("a plan needs at least one sonication or line")
        for each in self.sonication:
            if each.of_line is not None and each.of_line >= len(self.line):
                raise ValueError("a sonication's of_line names no line: leave that key out")

    @property
    def has_positions(self) -> bool:
        return bool(self.keep_out or self.line) or any(each.x_mm is not None for each in self.sonication)

    def save(self, path: str | Path) -> None:
        tables = to_tables(replace(self, sonication=_single_sonications(self)))
        with replacing(Path(path)) as scratch:
            scratch.write_text(tomli_w.dumps({key: it for key, it in tables.items() if it != []}), "utf-8")


def load_plan(path: Path) -> Plan:
    return checked(read_toml(path), Plan, str(path))


class PitchSteps(NamedTuple):
    """The places of the focus in the tissue that are a whole number of the probe's pitches apart.

    One reference serves them all equally well (see `Setup.pitches_out_of_step`).
    """

    origin_mm: float
    pitch_mm: float

    def nearest_mm(self, x_mm: float, line: Line) -> float:
        """Of the steps on this line. The place itself if there is none, or they are too coarse for a line."""
        first = math.ceil((line.left_mm - self.origin_mm) / self.pitch_mm)
        last = math.floor((line.right_mm - self.origin_mm) / self.pitch_mm)
        if first > last or self.pitch_mm > POSITION_SPACING_MM:
            return x_mm
        nearest = round((x_mm - self.origin_mm) / self.pitch_mm)
        return round(self.origin_mm + self.pitch_mm * min(max(nearest, first), last), 3)


def laid_out(plan: Plan, steps: PitchSteps | None = None) -> Plan:
    """The plan as it is armed: after its own sonications comes one for each position of each line.

    With `steps`, each of those moves to the nearest step. Laying a plan out again changes nothing.
    """
    positions = [
        Sonication(
            x_mm=steps.nearest_mm(x_mm, line) if steps else x_mm,
            power_w=line.power_w,
            max_time_s=line.max_time_s,
            target_depth_mm=line.depth_mm,
            cooling_s=line.cooling_s,
            of_line=index,
        )
        for index, line in enumerate(plan.line)
        for first in range(PASSES)
        for x_mm in line.positions_mm[first::PASSES]
    ]
    return replace(plan, sonication=(*_single_sonications(plan), *positions))


def _single_sonications(plan: Plan) -> tuple[Sonication, ...]:
    return tuple(each for each in plan.sonication if each.of_line is None)


def line_energy_cap_j(line: Line, rig: Rig) -> float:
    """The most acoustic energy that all of a line's positions may deliver together."""
    each_j = line.power_w * line.max_time_s * rig.timing.duty
    default_j = min(each_j * math.ceil(line.length_mm / BUDGET_SPACING_MM), rig.limits.max_plan_energy_j)
    return min(line.max_energy_j or default_j, each_j * len(line.positions_mm))


def plan_energy_cap_j(plan: Plan, rig: Rig) -> float:
    """The most acoustic energy that the whole plan may deliver."""
    singles_j = sum(energy_cap_j(each, rig) for each in _single_sonications(plan))
    return singles_j + sum(line_energy_cap_j(each, rig) for each in plan.line)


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


def check_plan(plan: Plan, rig: Rig, stage_mm: float = math.nan, steps: PitchSteps | None = None) -> None:
    """Raise a ValueError, naming the key, unless the plan is within this rig's limits.

    Without the stage's position, sonications that are made wherever it is are not checked against zones.
    """
    checked(to_tables(plan), Plan, "the plan")  # a struct made in code has not had its ranges checked
    if len(_single_sonications(plan)) + sum(len(each.positions_mm) for each in plan.line) > MAX_SONICATIONS:
        raise ValueError(
            f"the plan has over {MAX_SONICATIONS} positions, as a line takes one every "
            f"{POSITION_SPACING_MM:g} mm: split it into several plans"
        )
    plan = laid_out(plan, steps)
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
            name = f"sonication {number}" if sonication.of_line is None else f"line {sonication.of_line + 1}"
            raise ValueError(f"{name}: {error}") from error
    energy_j = plan_energy_cap_j(plan, rig)
    if energy_j > rig.limits.max_plan_energy_j:
        raise ValueError(f"the plan could deliver {energy_j:.0f} J, over limits.max_plan_energy_j")


def check_maps_can_stop(plan: Plan, why_not: str | None) -> None:
    """Raise a ValueError if the plan relies on maps, and there is a reason why they cannot end it."""
    if why_not and plan.keep_out:
        raise ValueError(f"keep_out zones cannot be watched: {why_not}")
    if why_not and plan.line:
        raise ValueError(f"a line cannot be watched: {why_not}")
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
    if others or plan.line or first.x_mm is not None or first.max_time_s > MAX_TEST_LESION_S:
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
