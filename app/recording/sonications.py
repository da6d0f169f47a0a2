"""What each sonication of a recording delivered, and what the maps showed of it."""

import math
from dataclasses import dataclass

import msgspec
import numpy as np
from numpy.typing import NDArray

from ..control.messages import Event
from ..control.plan import Plan, Sonication
from ..control.stopping import lesion_at
from ..imaging.records import SAME_PLACE_MM, Summary
from .reader import Recording

FOLLOWED_S = 30.0  # heat goes on spreading after the stop
CUT_SHORT = "the recording ends during it, so time and energy are at least these"
Size = tuple[float, float, float]  # depth, width and area


class Began(msgspec.Struct, frozen=True):
    index: int
    x_mm: float
    power_w: float
    drive_vpp: float
    max_time_s: float
    max_energy_j: float


class Ended(msgspec.Struct, frozen=True):
    reason: str
    elapsed_s: float
    energy_j: float


@dataclass(frozen=True)
class Delivery:
    number: int  # from 1, through the whole recording
    began_s: float
    began: Began
    ended: Ended
    planned: Sonication | None
    before: Summary | None
    after: Summary | None  # before the stage moves, the next begins, or FOLLOWED_S after the end
    growth: NDArray  # (map, 4): the time from its start, and the size

    @property
    def final_size(self) -> Size:
        return size_at(self.after, self.began.x_mm)

    @property
    def targets_mm(self) -> dict[str, float]:
        planned = self.planned
        sizes = {"depth": planned.target_depth_mm, "width": planned.target_width_mm} if planned else {}
        return {name: mm for name, mm in sizes.items() if mm}


def size_at(summary: Summary | None, x_mm: float) -> Size:
    """Zero where the model saw no lesion, and NaN where none looked."""
    if not summary or summary.lesions is None:
        return math.nan, math.nan, math.nan
    lesion = lesion_at(summary, x_mm)
    return (lesion.depth_mm, lesion.width_mm, lesion.area_mm2) if lesion else (0.0, 0.0, 0.0)


def deliveries(recording: Recording) -> list[Delivery]:
    started: list[tuple[Event, Plan | None]] = []
    endings, plan = {}, None
    for event in recording.events():
        if event.kind == "armed":
            plan = msgspec.convert(event.details.get("plan"), Plan)
        elif event.kind == "sonication_began":
            started.append((event, plan))
        elif event.kind == "sonication_ended":
            endings[len(started)] = msgspec.convert(event.details, Ended)
    found = []
    for number, (event, plan) in enumerate(started, 1):
        began, next_s = msgspec.convert(event.details, Began), math.inf
        if number < len(started):
            next_s = started[number][0].time_s
        if not (ended := endings.get(number)):
            progress = recording.status_at(min(next_s, recording.end_s)).progress
            known = progress and progress.index == began.index and (progress.elapsed_s, progress.energy_j)
            ended = Ended(CUT_SHORT, *(known or (0.0, 0.0)))
        first, after, growth = None, None, []
        until_s = min(next_s, event.time_s + ended.elapsed_s + FOLLOWED_S)
        for summary in recording.summaries(event.time_s, until_s):
            if abs(summary.stage_mm - (first := first or summary).stage_mm) > SAME_PLACE_MM:
                break
            after = after if summary.problem else summary
            growth.append((summary.time_s - event.time_s, *size_at(summary, began.x_mm)))
        planned = plan and dict(enumerate(plan.sonication)).get(began.index)
        before = recording.summary_at(event.time_s, valid=True)
        found.append(
            Delivery(number, event.time_s, began, ended, planned, before, after, np.reshape(growth, (-1, 4)))
        )
    return found
