"""A line of lesions, as the maps show it: its depth along x, its gaps, and a plan that would fill them.

The controller, the console, reports and scripts all judge a line with `assess_line`.
"""

import math
import statistics
from collections.abc import Iterable, Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from ..imaging.records import Lesion, Sight, Summary
from .plan import POSITION_SPACING_MM, KeepOut, Line, Plan

STEP_MM = 0.1  # between the places at which a line is judged
SHALLOW_MM = 0.5  # a place that falls short of the line's depth by more is part of a gap
SPAN_S = 1.5  # of maps, whose median gives the depth at a place
MOST_MAPS = 9  # of that span: successive maps share most of their shots
NO_GAP = "no gap as far as the map can tell"
CAVEAT = "The map can draw merged lesions too deep, by up to about 1 mm, and so miss a gap."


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
        """Whether all of it was seen, and has no gap as far as the map can tell."""
        return not self.gaps and not self.unseen

    def __str__(self) -> str:
        if self.least_depth_mm is None or self.greatest_depth_mm is None:
            return "no map shows it"
        greatest = f"{'at least ' if self.at_least else ''}{self.greatest_depth_mm:.1f}"
        if round(self.least_depth_mm, 1):
            depths = f"{self.least_depth_mm:.1f} to {greatest} mm deep"
        elif round(self.greatest_depth_mm, 1):
            depths = f"no lesion in places and {greatest} mm at its deepest"
        else:
            depths = "no lesion"
        parts = [f"{self.length_mm:.1f} of {self.line.length_mm:.1f} mm made", depths]
        parts += [f"a gap at {gap}" for gap in self.gaps] or [NO_GAP]
        parts += [f"not seen at {stretch}" for stretch in self.unseen]
        return ", ".join(parts)


def assess_line(line: Line, summaries: Iterable[Summary]) -> LineResult:
    """Judge a line by maps of its block, oldest first. One map will do, and a few seconds' are steadier.

    Each place is judged by the newest maps that can see it, so the maps may be from several stage positions.
    """
    maps = thinned(summaries)
    x_mm = places_along(line)
    seen_mm = []  # (map, place), newest first
    seen_s = np.full(len(x_mm), -math.inf)  # when each place was last seen
    for summary in reversed(maps):
        is_wanted = np.isinf(seen_s) | (seen_s - summary.time_s <= SPAN_S)
        if not is_wanted.any():
            break
        seen_mm.append(np.where(is_wanted, depths_mm(summary, x_mm, line.depth_mm), np.nan))
        seen_s[np.isinf(seen_s) & ~np.isnan(seen_mm[-1])] = summary.time_s
    is_seen = np.isfinite(seen_s)
    depth_mm = np.full(len(x_mm), np.nan)
    if is_seen.any():
        depth_mm[is_seen] = np.nanmedian(np.array(seen_mm)[:, is_seen], axis=0)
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
        replace(result.line, x_mm=_ends_over_mm(gap, result.line), max_energy_j=None)
        for result in results
        for gap in result.gaps
    )
    return Plan(line=lines, keep_out=tuple(keep_out)) if lines else None


def _ends_over_mm(gap: Gap, line: Line) -> tuple[float, float]:
    """Those of a part of the line that holds the gap, and a position that is in step with the reference.

    From any other position the map draws lesions too deep, and could call the gap closed.
    """
    length_mm = min(max(gap.length_mm, POSITION_SPACING_MM), line.length_mm)
    left_mm = gap.left_mm - (length_mm - gap.length_mm) / 2
    left_mm = min(max(left_mm, line.left_mm), line.right_mm - length_mm)
    return round(left_mm, 3), round(left_mm + length_mm, 3)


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


def depths_mm(summary: Summary, x_mm: NDArray[np.float64], wanted_mm: float = 0.0) -> NDArray[np.float64]:
    """The lesion's depth under each x in one map, and 0 where there is none.

    It is NaN where the map cannot tell whether the lesion reaches `wanted_mm`.
    """
    sight = summary.sight
    if summary.lesions is None or sight is None:
        return np.full(len(x_mm), np.nan)
    surface_mm = _in_strips(sight.surface_mm, sight.left_mm, sight.strip_mm, x_mm)
    limit_mm = _in_strips(sight.limit_mm, sight.left_mm, sight.strip_mm, x_mm)
    depth_mm = np.zeros(len(x_mm))
    for lesion in summary.lesions:
        floor_mm = lesion.floor_mm or (lesion.bottom_mm,)
        under_mm = _in_strips(floor_mm, lesion.left_mm, lesion.width_mm / len(floor_mm), x_mm) - surface_mm
        depth_mm = np.fmax(depth_mm, _depth_scale(lesion, sight) * under_mm)
    can_tell = limit_mm - surface_mm >= wanted_mm
    return np.where(can_tell, depth_mm, np.nan)


def _depth_scale(lesion: Lesion, sight: Sight) -> float:
    """True depth over depth in the image, which the lesion's own `depth_mm` allows for."""
    x_mm = np.linspace(lesion.left_mm, lesion.right_mm, max(len(lesion.floor_mm), 2)).tolist()
    surface_mm = [seen[0] for x in x_mm if (seen := sight.at(x))]
    imaged_mm = lesion.bottom_mm - statistics.fmean(surface_mm) if surface_mm else 0.0
    return lesion.depth_mm / imaged_mm if imaged_mm > SHALLOW_MM else 1.0


def _in_strips(
    values: Sequence[float | None], left_mm: float, strip_mm: float, x_mm: NDArray[np.float64]
) -> NDArray[np.float64]:
    """The value of the strip at each x. It is NaN for None, and beside the strips."""
    strips = np.floor((x_mm - left_mm) / strip_mm).astype(int)
    return np.array([None, *values, None], float).take(strips + 1, mode="clip")


def thinned(summaries: Iterable[Summary]) -> list[Summary]:
    """Of those in which a model looked, no more than MOST_MAPS in each SPAN_S, with the newest among them."""
    maps = [each for each in summaries if each.lesions is not None and each.sight]
    kept: list[Summary] = []
    for summary in reversed(maps):
        if not kept or kept[-1].time_s - summary.time_s >= SPAN_S / MOST_MAPS:
            kept.append(summary)
    return kept[::-1]


def _runs(flags: NDArray[np.bool_]) -> list[list[int]]:
    """The start and stop of each run of true flags."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).tolist()
