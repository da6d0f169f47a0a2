"""What the console remembers of a run. All of it is bounded."""

import itertools
import math
from collections import deque
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...control.messages import State, Status
from ...control.plan import Sonication
from ...control.stopping import lesion_at
from ...imaging.grid import Grid
from ...imaging.records import Lesion, LesionMap, Summary
from ...recording.final import size_at

SAMPLE_S = 0.2
BREAK_S = 1.0  # with no map for longer, a curve is broken
KEPT_S = 600.0
MAX_LESIONS = 40
MAX_GAP_MM = 5.0  # lesions further apart than this are not a line


class GrowthSample(NamedTuple):
    """The lesion at the focus at one time. What was not measured, or not planned, is NaN."""

    time_s: float
    depth_mm: float = math.nan
    width_mm: float = math.nan
    area_mm2: float = math.nan
    target_depth_mm: float = math.nan
    target_width_mm: float = math.nan
    hifu: bool = False

    @classmethod
    def of(cls, summary: Summary, status: Status) -> "GrowthSample":
        sonication = current_sonication(status)
        return cls(
            summary.time_s,
            *size_at(summary, focus_x_mm(status, summary.stage_mm)),
            target_depth_mm=(sonication and sonication.target_depth_mm) or math.nan,
            target_width_mm=(sonication and sonication.target_width_mm) or math.nan,
            hifu=hifu_on(status),
        )


class Spacing(NamedTuple):
    """The untreated stretch between two neighbouring lesions."""

    left_mm: float
    right_mm: float
    z_mm: float


def focus_x_mm(status: Status, stage_mm: float) -> float:
    """Where the focus is in the tissue, with the stage at `stage_mm`."""
    return stage_mm + (status.focus_mm[0] if status.focus_mm else 0.0)


def current_sonication(status: Status) -> Sonication | None:
    return status.plan.sonication[status.progress.index] if status.plan and status.progress else None


def hifu_on(status: Status) -> bool:
    """Whether bursts are being fired. Preparing the generator has no activity of its own, but no energy."""
    has_begun = bool(status.progress and status.progress.energy_j)
    return has_begun and status.state is State.SONICATING and not status.activity


def spacings(lesions: list[Lesion]) -> list[Spacing]:
    """The stretches between lesions that are near each other. They must be in order from left to right."""
    found = []
    reach_mm = -math.inf
    for one, other in itertools.pairwise(lesions):
        reach_mm = max(reach_mm, one.right_mm)
        if 0 < other.left_mm - reach_mm <= MAX_GAP_MM:
            z_mm = (one.top_mm + one.bottom_mm + other.top_mm + other.bottom_mm) / 4
            found.append(Spacing(reach_mm, other.left_mm, z_mm))
    return found


def _overlap(one: Lesion, other: Lesion) -> bool:
    return one.left_mm < other.right_mm and other.left_mm < one.right_mm


class History:
    """The growth of the lesion at the focus, and the newest size of every lesion of the block."""

    def __init__(self) -> None:
        self.growth: deque[GrowthSample] = deque(maxlen=round(KEPT_S / SAMPLE_S))
        self.lesions: list[Lesion] = []  # from left to right, with those that the stage has left behind
        self.at_focus: Lesion | None = None
        self.image: LesionMap | None = None  # the newest map that was not withheld
        self._surface_mm: tuple[NDArray, NDArray] | None = None  # x in the tissue, and z

    def add(self, lesion_map: LesionMap, status: Status, grid: Grid) -> None:
        summary = lesion_map.summary
        if self.image and summary.time_s < self.image.summary.time_s:  # a replay has gone back
            self.lesions = []
            self.at_focus = None
        if not summary.problem:
            self.image = lesion_map
            self.at_focus = lesion_at(summary, focus_x_mm(status, summary.stage_mm))
            self._remember_lesions(summary, grid)
            if lesion_map.surface_mm is not None:
                self._surface_mm = grid.x_mm + summary.stage_mm, lesion_map.surface_mm
        self._extend_growth(summary, status)

    def surface_at_mm(self, x_mm: float) -> float | None:
        """The z of the tissue's surface, if the last image showed this place."""
        if self._surface_mm is None:
            return None
        z_mm = float(np.interp(x_mm, *self._surface_mm, left=math.nan, right=math.nan))
        return z_mm if math.isfinite(z_mm) else None

    def _extend_growth(self, summary: Summary, status: Status) -> None:
        while self.growth and self.growth[-1].time_s > summary.time_s:
            self.growth.pop()
        since_s = summary.time_s - self.growth[-1].time_s if self.growth else SAMPLE_S
        if since_s > BREAK_S:  # the curves, and the shading of HIFU, end where the maps did
            self.growth.append(GrowthSample(self.growth[-1].time_s + SAMPLE_S))
        if since_s >= 0.9 * SAMPLE_S:
            self.growth.append(GrowthSample.of(summary, status))

    def _remember_lesions(self, summary: Summary, grid: Grid) -> None:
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
