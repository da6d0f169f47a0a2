"""What each sonication of a recording delivered, and what the maps showed of it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import msgspec
import numpy as np
from numpy.typing import NDArray

from ..control.endings import EndReason
from ..control.messages import Event, EventKind, Progress
from ..control.plan import Plan, Sonication
from ..control.stopping import lesion_at
from ..imaging.records import SAME_PLACE_MM, Summary
from .reader import Recording

FOLLOWED_S = 30.0  # heat goes on spreading after the stop
CUT_SHORT = "the recording ends during it, so time and energy are at least these"
Size = tuple[float, float, float]  # depth, width and area


class Began(msgspec.Struct, frozen=True):
    """The details of a `sonication_began` event."""

    index: int
    x_mm: float
    power_w: float
    drive_vpp: float
    max_time_s: float
    max_energy_j: float


class Ended(msgspec.Struct, frozen=True):
    """The details of a `sonication_ended` event."""

    reason: str  # in words
    elapsed_s: float
    energy_j: float
    cause: str | None = None  # an EndReason's code, which release 0.2.0 did not store


@dataclass(frozen=True)
class Delivery:
    """One sonication of a recording."""

    number: int  # from 1, through the whole recording
    began_s: float
    began: Began
    ended: Ended
    planned: Sonication | None
    before: Summary | None
    after: Summary | None  # before the stage moves, the next begins, or FOLLOWED_S after the end
    growth: NDArray  # (map, 4): the time from its start, and the size

    @property
    def end_reason(self) -> EndReason:
        return EndReason.of(msgspec.structs.asdict(self.ended))

    @property
    def planned_j(self) -> float:
        """What its time would have delivered, with no burst held back or skipped."""
        began = self.began
        share = min(self.ended.elapsed_s / began.max_time_s, 1) if began.max_time_s else 1
        return share * began.max_energy_j

    @property
    def dose_is_short(self) -> bool:
        """Whether it ran its course with markedly less energy than planned."""
        progress = Progress(self.began.index, self.ended.elapsed_s, self.ended.energy_j, self.planned_j)
        return self.end_reason is not EndReason.INTERRUPTED and progress.is_short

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
    """Every sonication of the recording, in order."""
    started: list[tuple[Event, Plan | None]] = []
    endings: dict[int, Ended] = {}  # by the sonication's number
    plan = None
    for event in recording.events():
        if event.kind == EventKind.ARMED:
            plan = msgspec.convert(event.details.get("plan"), Plan)
        elif event.kind == EventKind.SONICATION_BEGAN:
            started.append((event, plan))
        elif event.kind == EventKind.SONICATION_ENDED:
            endings[len(started)] = msgspec.convert(event.details, Ended)
    found = []
    for number, (event, plan) in enumerate(started, 1):
        began = msgspec.convert(event.details, Began)
        next_s = started[number][0].time_s if number < len(started) else math.inf
        ended = endings.get(number) or _last_known(recording, began, next_s)
        until_s = min(next_s, event.time_s + ended.elapsed_s + FOLLOWED_S)
        summaries = _at_one_place(recording.summaries(event.time_s, until_s))
        growth = [(each.time_s - event.time_s, *size_at(each, began.x_mm)) for each in summaries]
        found.append(
            Delivery(
                number=number,
                began_s=event.time_s,
                began=began,
                ended=ended,
                planned=dict(enumerate(plan.sonication)).get(began.index) if plan else None,
                before=recording.summary_at(event.time_s, valid=True),
                after=next((each for each in reversed(summaries) if not each.problem), None),
                growth=np.reshape(growth, (-1, 4)),
            )
        )
    return found


def _last_known(recording: Recording, began: Began, next_s: float) -> Ended:
    """For a sonication whose end was never recorded, what its last status said."""
    progress = recording.status_at(min(next_s, recording.end_s)).progress
    if progress and progress.index == began.index:
        return Ended(CUT_SHORT, progress.elapsed_s, progress.energy_j)
    return Ended(CUT_SHORT, 0.0, 0.0)


def _at_one_place(summaries: Iterable[Summary]) -> list[Summary]:
    """Those before the stage first moves."""
    kept: list[Summary] = []
    for summary in summaries:
        if kept and abs(summary.stage_mm - kept[0].stage_mm) > SAME_PLACE_MM:
            break
        kept.append(summary)
    return kept
