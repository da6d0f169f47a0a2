"""What the console remembers of a run. All of it is bounded."""

import itertools
import math
from collections import deque

import numpy as np
from numpy.typing import NDArray

from ...control.messages import State, Status
from ...control.plan import Sonication
from ...control.stopping import lesion_at
from ...imaging.grid import Grid
from ...imaging.records import Lesion, LesionMap, Summary
from ...recording.sonications import size_at

SAMPLE_S = 0.2
KEPT_S = 600.0
MAX_LESIONS = 40
MAX_GAP_MM = 5.0  # lesions further apart than this are not a line
GROWTH = ("time_s", "depth_mm", "width_mm", "area_mm2", "target_depth_mm", "target_width_mm", "hifu")


def focus_x_mm(status: Status, stage_mm: float) -> float:
    return stage_mm + (status.focus_mm[0] if status.focus_mm else 0.0)


def current_sonication(status: Status) -> Sonication | None:
    return status.plan.sonication[status.progress.index] if status.plan and status.progress else None


def hifu_on(status: Status) -> bool:
    """Not while the generator is being prepared, which has no activity of its own."""
    begun = bool(status.progress and status.progress.energy_j)
    return begun and status.state is State.SONICATING and not status.activity


def gaps(lesions: list[Lesion]) -> list[tuple[float, float, float]]:
    """The left and right ends of each untreated stretch between neighbours, and its z."""
    found, reach_mm = [], -math.inf
    for one, other in itertools.pairwise(lesions):
        reach_mm = max(reach_mm, one.right_mm)
        if 0 < other.left_mm - reach_mm <= MAX_GAP_MM:
            z_mm = (one.top_mm + one.bottom_mm + other.top_mm + other.bottom_mm) / 4
            found.append((reach_mm, other.left_mm, z_mm))
    return found


def sample(summary: Summary, status: Status) -> tuple[float, ...]:
    """One point of the growth curves, in the order of GROWTH."""
    sonication = current_sonication(status)
    targets = (sonication.target_depth_mm, sonication.target_width_mm) if sonication else (None, None)
    return (
        summary.time_s,
        *size_at(summary, focus_x_mm(status, summary.stage_mm)),
        *(target or math.nan for target in targets),
        float(hifu_on(status)),
    )


def _overlap(one: Lesion, other: Lesion) -> bool:
    return one.left_mm < other.right_mm and other.left_mm < one.right_mm


class History:
    def __init__(self) -> None:
        self.growth: deque[tuple[float, ...]] = deque(maxlen=round(KEPT_S / SAMPLE_S))
        self.lesions: list[Lesion] = []  # from left to right, with those that the stage has left behind
        self.at_focus: Lesion | None = None
        self.image: LesionMap | None = None  # the newest map that was not withheld
        self._surface_mm: tuple[NDArray, NDArray] | None = None

    def add(self, lesion_map: LesionMap, status: Status, grid: Grid) -> None:
        summary = lesion_map.summary
        if self.image and summary.time_s < self.image.summary.time_s:  # a replay has gone back
            self.lesions, self.at_focus = [], None
        if not summary.problem:
            self.image = lesion_map
            self.at_focus = lesion_at(summary, focus_x_mm(status, summary.stage_mm))
            self._remember(summary, grid)
            if lesion_map.surface_mm is not None:
                self._surface_mm = grid.x_mm + summary.stage_mm, lesion_map.surface_mm
        while self.growth and self.growth[-1][0] > summary.time_s:
            self.growth.pop()
        since_s = summary.time_s - self.growth[-1][0] if self.growth else SAMPLE_S
        if since_s > 5 * SAMPLE_S:  # the curves, and the shading of HIFU, end where the maps did
            self.growth.append((self.growth[-1][0] + SAMPLE_S, *[math.nan] * (len(GROWTH) - 1)))
        if since_s >= 0.9 * SAMPLE_S:
            self.growth.append(sample(summary, status))

    def surface_at_mm(self, x_mm: float) -> float | None:
        """The z of the tissue's surface, if the last image showed this place."""
        if self._surface_mm is None:
            return None
        z_mm = float(np.interp(x_mm, *self._surface_mm, left=math.nan, right=math.nan))
        return z_mm if math.isfinite(z_mm) else None

    def _remember(self, summary: Summary, grid: Grid) -> None:
        """A lesion that a move has put partly or wholly out of view keeps its last full measurement."""
        left_mm, right_mm = (edge + summary.stage_mm for edge in grid.extent_mm[:2])
        kept = [
            each
            for each in self.lesions
            if max(left_mm - each.left_mm, each.right_mm - right_mm) > grid.pixel_mm
            and not (self.at_focus and _overlap(each, self.at_focus))
        ]
        seen = [each for each in summary.lesions or () if not any(_overlap(each, old) for old in kept)]
        self.lesions = sorted(kept + seen, key=lambda lesion: lesion.left_mm)[:MAX_LESIONS]
