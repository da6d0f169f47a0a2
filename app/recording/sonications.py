"""What each sonication of a recording delivered, and what the maps showed of it."""

import math
from dataclasses import dataclass, replace
from typing import Annotated

import msgspec
import numpy as np
from numpy.typing import NDArray

from ..control.endings import EndReason
from ..control.messages import Event, EventKind, Progress
from ..control.plan import KeepOut, Plan, Sonication
from ..imaging.records import Summary, has_moved
from .final import Burn, Measurement, final_measurements, size_at
from .reader import Recording

FOLLOWED_S = 30.0  # heat goes on spreading after the stop
CUT_SHORT = "the recording ends during it, so time and energy are at least these"


class Began(msgspec.Struct, frozen=True):
    """The details of a `sonication_began` event."""

    index: Annotated[int, msgspec.Meta(ge=0)]
    x_mm: float
    power_w: float
    drive_vpp: float
    max_time_s: float
    max_energy_j: float
    number: int | None = None  # which release 0.2.0 did not store


class Ended(msgspec.Struct, frozen=True):
    """The details of a `sonication_ended` event."""

    reason: str  # in words
    elapsed_s: float
    energy_j: float
    cause: str | None = None  # an EndReason's code, which release 0.2.0 did not store


@dataclass(frozen=True)
class Delivery:
    """One sonication of a recording."""

    number: int  # as the operator saw it, so a resumed sonication has its first attempt's
    began_s: float
    ended_s: float
    until_s: float  # the next begins, or it is FOLLOWED_S after the end
    began: Began
    ended: Ended
    planned: Sonication | None
    keep_out: tuple[KeepOut, ...]
    before: Summary | None
    after: Summary | None = None  # the map of the final measurement or, with none, the last at its place
    final: Measurement | None = None

    @property
    def end_reason(self) -> EndReason:
        return EndReason.of(msgspec.structs.asdict(self.ended))

    @property
    def planned_j(self) -> float:
        """What its time would have delivered, with no burst held back or skipped."""
        began = self.began
        share = min(self.ended.elapsed_s / began.max_time_s, 1) if began.max_time_s else 1
        return max(share * began.max_energy_j, self.ended.energy_j)  # a burst is booked whole as it begins

    @property
    def dose_is_short(self) -> bool:
        """Whether it ran its course with markedly less energy than planned."""
        progress = Progress(self.began.index, self.ended.elapsed_s, self.ended.energy_j, self.planned_j)
        return self.end_reason is not EndReason.INTERRUPTED and progress.is_short

    @property
    def targets_mm(self) -> dict[str, float]:
        planned = self.planned
        sizes = {"depth": planned.target_depth_mm, "width": planned.target_width_mm} if planned else {}
        return {name: mm for name, mm in sizes.items() if mm}


def deliveries(recording: Recording) -> list[Delivery]:
    """Every sonication of the recording, in order, with its final measurement."""
    started: list[tuple[Event, Plan | None]] = []
    endings: dict[int, Event] = {}  # by the sonication's number
    plan = None
    for event in recording.events():
        if event.kind == EventKind.ARMED:
            plan = msgspec.convert(event.details.get("plan"), Plan)
        elif event.kind == EventKind.SONICATION_BEGAN:
            started.append((event, plan))
        elif event.kind == EventKind.SONICATION_ENDED:
            endings[len(started)] = event
    found = []
    for number, (event, plan) in enumerate(started, 1):
        began = msgspec.convert(event.details, Began)
        next_s = started[number][0].time_s if number < len(started) else math.inf
        ending = endings.get(number)
        ended_s = ending.time_s if ending else min(next_s, recording.end_s)
        found.append(
            Delivery(
                number=began.number or number,
                began_s=event.time_s,
                ended_s=ended_s,
                until_s=min(next_s, ended_s + FOLLOWED_S),
                began=began,
                ended=msgspec.convert(ending.details, Ended)
                if ending
                else _last_known(recording, began, next_s),
                planned=dict(enumerate(plan.sonication)).get(began.index) if plan else None,
                keep_out=plan.keep_out if plan else (),
                before=recording.summary_at(event.time_s, valid=True),
            )
        )
    return _measured(recording, found)


def growth(recording: Recording, delivery: Delivery) -> NDArray:
    """(map, 4): the time from its start, then its lesion's depth, width and area, until the stage moves."""
    merged = bool(delivery.final and delivery.final.merged_with)
    rows = [
        (each.time_s - delivery.began_s, *size_at(each, delivery.began.x_mm, merged))
        for each in _followed(recording, delivery)
    ]
    return np.reshape(rows, (-1, 4))


def _measured(recording: Recording, found: list[Delivery]) -> list[Delivery]:
    periods = recording.imaged_periods()
    if not periods:
        return found
    burns = [Burn(each.number, each.began.x_mm, each.began_s, each.ended_s) for each in found]
    finals = final_measurements(recording.summaries, burns, periods[-1].setup.grid)
    return [
        replace(each, final=final, after=final.summary if final else _last_look(recording, each))
        for each, final in zip(found, finals, strict=True)
    ]


def _last_look(recording: Recording, delivery: Delivery) -> Summary | None:
    return next((each for each in reversed(_followed(recording, delivery)) if not each.problem), None)


def _last_known(recording: Recording, began: Began, next_s: float) -> Ended:
    """For a sonication whose end was never recorded, what its last status said."""
    progress = recording.status_at(min(next_s, recording.end_s)).progress
    if progress and progress.index == began.index:
        return Ended(CUT_SHORT, progress.elapsed_s, progress.energy_j)
    return Ended(CUT_SHORT, 0.0, 0.0)


def _followed(recording: Recording, delivery: Delivery) -> list[Summary]:
    """The maps from its start, before the stage first moves."""
    kept: list[Summary] = []
    for summary in recording.summaries(delivery.began_s, delivery.until_s):
        if kept and has_moved(kept[0], summary):
            break
        kept.append(summary)
    return kept
