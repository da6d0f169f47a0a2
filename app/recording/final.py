"""A lesion's final size: measured once the tissue has settled, from many maps, with its uncertainty."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..control.stopping import UNDER_FOCUS_MM, lesion_at
from ..imaging.change.cells import CELL_MM
from ..imaging.grid import Grid
from ..imaging.records import Lesion, Summary

SETTLE_S = 3.0  # after HIFU ends: stored heat goes on spreading, and hot tissue is brighter
SPAN_S = 3.0  # of maps in a measurement
BRIEF_SPAN_S = 1.0  # of maps from the end of a pause that is too short for that
LEAST_SPAN_S = 0.8
HEAT_REACH_MM = 3.0  # a sonication further than this from a lesion's edge leaves it as it is
RECENT_BURNS = 3  # the lesions that are looked at in a short pause, so that a long line stays quick
EDGE_MM = CELL_MM / math.sqrt(3)  # the standard uncertainty of an edge that may be a cell off either way
VIEW_SHARE = 0.8  # a place outside this middle share of the image's width is not measured
MEANING = (
    "The ± is one standard uncertainty, from the maps' scatter and the size of their cells. On single "
    "simulated lesions it covers the error in depth and width, but small areas read low by more. It leaves "
    "out any bias of the model on real tissue."
)

Summaries = Callable[[float, float], Iterable[Summary]]  # those from one time to another, in order


class Burn(NamedTuple):
    """Where in the tissue a sonication was aimed, and when."""

    number: int
    x_mm: float
    began_s: float
    ended_s: float  # infinite while it lasts


class Estimate(NamedTuple):
    """A size, and its standard uncertainty: see MEANING. Both are zero where no lesion was seen."""

    value: float
    uncertainty: float
    at_least: bool = False  # the lesion reaches where it cannot be seen

    def __str__(self) -> str:
        return self.text()

    def text(self, unit: str = "") -> str:
        """For people. A size that is lost in its own uncertainty is given as a bound."""
        if not self.value:
            return "none"
        if self.at_least:
            number = f"at least {self.value:.1f}"
        elif round(self.uncertainty, 1) >= round(self.value, 1):
            number = f"up to {self.value + self.uncertainty:.1f}"
        else:
            number = f"{self.value:.1f} ± {self.uncertainty:.1f}"
        return f"{number} {unit}".rstrip()


@dataclass(frozen=True)
class Measurement:
    """The lesion at one place. The sizes are those in the most typical of its maps, and zero for no lesion.

    Of merged lesions, the depth is that under this place, and the width and area are those of the whole.
    """

    summary: Summary  # of the most typical map, which is the one to show
    lesion: Lesion | None  # in that map
    depth_mm: Estimate
    width_mm: Estimate
    area_mm2: Estimate
    maps: int
    seen_share: float  # of them, that show a lesion here
    settled: bool  # whether enough of them were taken long enough after all HIFU near it
    merged_with: tuple[int, ...]  # the numbers of the other sonications in the same lesion
    later_merged_with: tuple[int, ...] = ()  # and of those that joined it after it was measured

    @property
    def sizes(self) -> dict[str, Estimate]:
        return {"depth": self.depth_mm, "width": self.width_mm, "area": self.area_mm2}


def final_measurements(summaries: Summaries, burns: Sequence[Burn], grid: Grid) -> list[Measurement | None]:
    """One for each of a block's sonications, which must be in order; None where no model has looked since.

    Each is from the first pause in which its tissue had settled and was in view. In a line of lesions that
    is often after the last. Failing that, it is from the newest maps that were looked at, and not `settled`.
    """
    found: list[Measurement | None] = [None] * len(burns)
    ends_s = [each.began_s for each in burns[1:]] + [math.inf]
    for done, (latest, until_s) in enumerate(zip(burns, ends_s, strict=False), 1):
        maps = _maps_of_pause(summaries, latest.ended_s, until_s)
        is_thorough = done == len(burns) or _is_settled(maps, latest.ended_s)
        first = 0 if is_thorough else max(done - RECENT_BURNS, 0)
        for index in range(first, done):
            earlier, burn = found[index], burns[index]
            if not (earlier and earlier.settled):
                others = [each for each in burns[:done] if each.number != burn.number]
                # A sonication that was interrupted and resumed makes one lesion.
                ended_s = max(each.ended_s for each in burns[:done] if each.number == burn.number)
                found[index] = measure(maps, burn.x_mm, grid, others, ended_s) or earlier
    measured = {burn.number: each for burn, each in zip(burns, found, strict=True) if each}
    return [
        each and _with_later_merges(each, burn, measured) for burn, each in zip(burns, found, strict=True)
    ]


def measure(
    summaries: Iterable[Summary],
    x_mm: float,
    grid: Grid,
    others: Sequence[Burn] = (),
    hifu_ended_s: float = -math.inf,
) -> Measurement | None:
    """The lesion at `x_mm` in the tissue, from all of these maps that show that place. None if none does.

    For a measurement at any moment, pass the last SPAN_S of maps. `hifu_ended_s` is when this place was
    last sonicated, and `others` are the block's other sonications so far.
    """
    maps = [each for each in summaries if each.lesions is not None and _in_view(each, x_mm, grid)]
    if not maps:
        return None
    # (map, 3): depth, width and area
    sizes = np.array([size_at(each, x_mm, bool(_merged_with(each, x_mm, others))) for each in maps])
    seen = sizes.sum(axis=1) > 0
    typical = _most_typical(sizes)
    summary = maps[typical]
    lesion = lesion_at(summary, x_mm)
    # Successive maps share shots and evidence, so their scatter is not divided by the root of their number.
    # Whether there is a lesion at all is another doubt than its size, and `seen_share` tells of that.
    alike = sizes[seen == seen[typical]]
    scatter = np.sqrt(np.mean((alike - sizes[typical]) ** 2, axis=0))
    uncertainties = np.where(sizes[typical], np.hypot(scatter, _resolution(lesion)), 0.0)
    # Rounded here, once, so that no two tables can round a size differently.
    depth, width, area = np.stack([sizes[typical], uncertainties], axis=1).round(2).tolist()
    too_deep = bool(lesion and lesion.at_least)
    too_wide = bool(lesion and _leaves_image(lesion, summary, grid))
    left_mm, right_mm = (lesion.left_mm, lesion.right_mm) if lesion else (x_mm, x_mm)
    near = [each for each in others if left_mm - HEAT_REACH_MM <= each.x_mm <= right_mm + HEAT_REACH_MM]
    heated_until_s = max([hifu_ended_s, *(each.ended_s for each in near)])
    return Measurement(
        summary=summary,
        lesion=lesion,
        depth_mm=Estimate(*depth, at_least=too_deep),
        width_mm=Estimate(*width, at_least=too_wide),
        area_mm2=Estimate(*area, at_least=too_deep or too_wide),
        maps=len(maps),
        seen_share=round(float(seen.mean()), 2),
        settled=_is_settled(maps, heated_until_s),
        merged_with=_merged_with(summary, x_mm, others),
    )


def _with_later_merges(own: Measurement, burn: Burn, measured: dict[int, Measurement]) -> Measurement:
    """`measured` has all of the block's measurements, by number."""
    joined = {
        number
        for number, other in measured.items()
        if burn.number in other.merged_with and other.summary.time_s > own.summary.time_s
    }
    return replace(own, later_merged_with=tuple(sorted(joined - set(own.merged_with))))


def _maps_of_pause(summaries: Summaries, from_s: float, to_s: float) -> list[Summary]:
    """The first SPAN_S of maps once the tissue has settled or, if those are too few, the newest."""
    settled: list[Summary] = []
    for summary in summaries(from_s + SETTLE_S, to_s):
        if settled and summary.time_s > settled[0].time_s + SPAN_S:
            break
        if summary.lesions is not None:
            settled.append(summary)
        elif not summary.problem:  # there is no model
            break
    if _is_settled(settled, from_s):
        return settled
    early = summaries(from_s, min(from_s + SETTLE_S, to_s))
    maps = [each for each in early if each.lesions is not None] + settled
    return [each for each in maps if each.time_s >= maps[-1].time_s - BRIEF_SPAN_S]


def _is_settled(maps: Sequence[Summary], hifu_ended_s: float) -> bool:
    if not maps or maps[0].time_s < hifu_ended_s + SETTLE_S:
        return False
    return maps[-1].time_s - maps[0].time_s >= LEAST_SPAN_S


def _in_view(summary: Summary, x_mm: float, grid: Grid) -> bool:
    from_centre_mm = abs(x_mm - summary.stage_mm - grid.centre_x_mm)
    return from_centre_mm <= VIEW_SHARE * grid.columns * grid.pixel_mm / 2


def _leaves_image(lesion: Lesion, summary: Summary, grid: Grid) -> bool:
    left_mm, right_mm = (edge_mm + summary.stage_mm for edge_mm in grid.extent_mm[:2])
    return bool(min(lesion.left_mm - left_mm, right_mm - lesion.right_mm) < grid.pixel_mm / 2)


def size_at(summary: Summary | None, x_mm: float, merged: bool = False) -> tuple[float, float, float]:
    """The depth, width and area in one map: zero where the model saw no lesion, and NaN where none looked.

    The deepest point of a `merged` lesion may be a neighbour's, so its depth is taken under `x_mm`.
    """
    if not summary or summary.lesions is None:
        return math.nan, math.nan, math.nan
    lesion = lesion_at(summary, x_mm)
    if not lesion:
        return 0.0, 0.0, 0.0
    depth_mm = lesion.depth_mm
    if merged:
        floor_mm = lesion.bottom_near(x_mm, UNDER_FOCUS_MM)
        depth_mm = 0.0 if floor_mm is None else depth_mm - (lesion.bottom_mm - floor_mm)
    return depth_mm, lesion.width_mm, lesion.area_mm2


def _merged_with(summary: Summary, x_mm: float, others: Sequence[Burn]) -> tuple[int, ...]:
    lesion = lesion_at(summary, x_mm)
    if not lesion:
        return ()
    return tuple(sorted({each.number for each in others if lesion_at(summary, each.x_mm) is lesion}))


def _most_typical(sizes: np.ndarray) -> int:
    """The row nearest to the median of each column; of equals, the last."""
    scale = np.maximum(sizes.max(axis=0), EDGE_MM)
    distance = (np.abs(sizes - np.median(sizes, axis=0)) / scale).sum(axis=1)
    return len(sizes) - 1 - int(distance[::-1].argmin())


def _resolution(lesion: Lesion | None) -> tuple[float, float, float]:
    """What the size of a cell adds to the uncertainty of depth, width and area. Each length has two edges."""
    if not lesion:
        return 0.0, 0.0, 0.0
    length_mm = math.sqrt(2) * EDGE_MM
    return length_mm, length_mm, length_mm * math.hypot(lesion.width_mm, lesion.bottom_mm - lesion.top_mm)
