"""A line of lesions, as the maps show it: its depth along x, its gaps, and a plan that would fill them.

The controller, the console, reports and scripts all judge a line with `assess_line`.
"""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from ..imaging.records import Lesion, Summary
from .plan import KeepOut, Line, Plan

STEP_MM = 0.1  # between the places at which a line is judged
SHALLOW_MM = 0.5  # a place that falls short of the line's depth by more is part of a gap
SPAN_S = 1.5  # of maps, whose median gives the depth at a place
MOST_MAPS = 9  # of that span: successive maps share most of their shots


class Stretch(Struct, frozen=True):
    """A part of a line, in tissue coordinates."""

    left_mm: float
    right_mm: float

    @property
    def length_mm(self) -> float:
        return self.right_mm - self.left_mm

    def __str__(self) -> str:
        return f"x = {self.left_mm:z.1f} to {self.right_mm:z.1f} mm"


class Gap(Stretch, frozen=True):
    """Where the lesion is missing, or more than SHALLOW_MM too shallow."""

    least_depth_mm: float  # 0 where there is no lesion at all


class LineResult(Struct, frozen=True, kw_only=True):
    """What the maps show of one line. `str` gives it in a sentence. Depths are from the surface."""

    line: Line
    length_mm: float  # that is seen to be deep enough
    least_depth_mm: float | None  # None if no part could be judged
    greatest_depth_mm: float | None
    at_least: bool = False  # the lesion reaches the limit of sight, so the greatest depth may be more
    gaps: tuple[Gap, ...] = ()
    unseen: tuple[Stretch, ...] = ()  # where no map could tell, which is neither lesion nor gap

    @property
    def is_unbroken(self) -> bool:
        """Whether all of it was seen, and has no gap."""
        return not self.gaps and not self.unseen

    def __str__(self) -> str:
        if self.least_depth_mm is None or self.greatest_depth_mm is None:
            return "no map shows it"
        greatest = f"{'at least ' if self.at_least else ''}{self.greatest_depth_mm:.1f}"
        parts = [
            f"{self.length_mm:.1f} of {self.line.length_mm:.1f} mm made",
            f"{self.least_depth_mm:.1f} to {greatest} mm deep",
        ]
        parts += [f"a gap at {gap}" for gap in self.gaps] or ["no gap seen"]
        parts += [f"not seen at {stretch}" for stretch in self.unseen]
        return ", ".join(parts)


def assess_line(line: Line, summaries: Iterable[Summary]) -> LineResult:
    """Judge a line by maps of its block, oldest first. One map will do, and a few seconds' are steadier.

    Each place is judged by the newest maps that can see it, so the maps may be from several stage positions.
    """
    maps = _thinned([each for each in summaries if each.lesions is not None and each.sight])
    x_mm = places_along(line)
    seen_mm = np.full((len(maps), len(x_mm)), np.nan)
    for row, summary in enumerate(maps):
        seen_mm[row] = depths_mm(summary, x_mm, line.depth_mm)
    times_s = np.array([each.time_s for each in maps])
    depth_mm = np.array([_newest_median(column, times_s) for column in seen_mm.T])
    at_least = any(
        lesion.at_least and lesion.left_mm < line.right_mm and lesion.right_mm > line.left_mm
        for summary in maps[-1:]
        for lesion in summary.lesions or ()
    )
    return replace(judge(line, depth_mm), at_least=at_least)


def fill_the_gaps(results: Iterable[LineResult], keep_out: Sequence[KeepOut] = ()) -> Plan | None:
    """A draft with a short line over each gap, for the operator to arm. None if there is no gap.

    Pass the `keep_out` of the plan that made the lines.
    """
    lines = tuple(
        replace(result.line, x_mm=(gap.left_mm, gap.right_mm), max_energy_j=None)
        for result in results
        for gap in result.gaps
    )
    return Plan(line=lines, keep_out=tuple(keep_out)) if lines else None


def places_along(line: Line) -> NDArray[np.float64]:
    """The x at which a line is judged: the middles of equal steps, from left to right."""
    steps = max(round(line.length_mm / STEP_MM), 1)
    return line.left_mm + (np.arange(steps) + 0.5) * line.length_mm / steps


def judge(line: Line, depth_mm: NDArray[np.float64]) -> LineResult:
    """From the lesion's depth at each of `places_along(line)`: 0 for no lesion, and NaN for not seen."""
    edges_mm = np.linspace(line.left_mm, line.right_mm, len(depth_mm) + 1).round(3).tolist()
    is_seen = ~np.isnan(depth_mm)
    is_gap = depth_mm < least_depth_mm(line)
    return LineResult(
        line=line,
        length_mm=float(line.length_mm * np.mean(is_seen & ~is_gap)),
        least_depth_mm=float(np.nanmin(depth_mm)) if is_seen.any() else None,
        greatest_depth_mm=float(np.nanmax(depth_mm)) if is_seen.any() else None,
        gaps=tuple(
            Gap(edges_mm[start], edges_mm[stop], float(depth_mm[start:stop].min()))
            for start, stop in _runs(is_gap)
        ),
        unseen=tuple(Stretch(edges_mm[start], edges_mm[stop]) for start, stop in _runs(~is_seen)),
    )


def least_depth_mm(line: Line) -> float:
    """The shallowest lesion that is no gap."""
    return max(line.depth_mm - SHALLOW_MM, line.depth_mm / 2)


def depths_mm(summary: Summary, x_mm: NDArray[np.float64], wanted_mm: float) -> NDArray[np.float64]:
    """The lesion's depth under each x in one map, and 0 where there is none.

    It is NaN where the map cannot tell whether the lesion reaches `wanted_mm`.
    """
    sight = summary.sight
    if summary.lesions is None or sight is None:
        return np.full(len(x_mm), np.nan)
    surface_mm, limit_mm = np.array([sight.at(x) or (math.nan, math.nan) for x in x_mm.tolist()]).T
    depth_mm = np.zeros(len(x_mm))
    for lesion in summary.lesions:
        depth_mm = np.fmax(depth_mm, _floor_mm(lesion, x_mm) - surface_mm)
    can_tell = limit_mm - surface_mm >= wanted_mm
    return np.where(can_tell, depth_mm, np.nan)


def _floor_mm(lesion: Lesion, x_mm: NDArray[np.float64]) -> NDArray[np.float64]:
    """The z of a lesion's floor under each x, and NaN beside it."""
    floor_mm = np.array(lesion.floor_mm or (lesion.bottom_mm,))
    strips = np.floor((x_mm - lesion.left_mm) / lesion.width_mm * len(floor_mm)).astype(int)
    is_under = (strips >= 0) & (strips < len(floor_mm))
    return np.where(is_under, floor_mm.take(strips, mode="clip"), np.nan)


def _thinned(maps: Sequence[Summary]) -> list[Summary]:
    """No more than MOST_MAPS in each SPAN_S, with the newest among them."""
    kept: list[Summary] = []
    for summary in reversed(maps):
        if not kept or kept[-1].time_s - summary.time_s >= SPAN_S / MOST_MAPS:
            kept.append(summary)
    return kept[::-1]


def _newest_median(depth_mm: NDArray[np.float64], times_s: NDArray[np.float64]) -> float:
    """Of one place's depths, in the last SPAN_S in which it was seen."""
    is_seen = ~np.isnan(depth_mm)
    if not is_seen.any():
        return math.nan
    return float(np.median(depth_mm[is_seen & (times_s >= times_s[is_seen][-1] - SPAN_S)]))


def _runs(flags: NDArray[np.bool_]) -> list[list[int]]:
    """The start and stop of each run of true flags."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).tolist()
