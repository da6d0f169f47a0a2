"""What each sonication of a recording delivered, and what the maps showed of it."""

import math
from dataclasses import dataclass

import msgspec

from ..control.messages import Event
from ..control.plan import Plan, Sonication
from ..control.stopping import lesion_at
from ..imaging.processor import SAME_PLACE_MM
from ..imaging.records import Lesion, Summary
from ..storage.recording import Recording

FOLLOWED_S = 30.0  # heat goes on spreading after the stop
CUT_SHORT = "the recording ends during it, so time and energy are at least these"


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
    maps: list[Summary]  # until the stage moves, the next begins, or FOLLOWED_S after the end

    @property
    def after(self) -> Summary | None:
        return next((summary for summary in reversed(self.maps) if not summary.problem), None)

    @property
    def lesion(self) -> Lesion | None:
        return self.after and lesion_at(self.after, self.began.x_mm)

    def size(self, summary: Summary | None) -> tuple[float, float, float]:
        """Depth, width and area: zero where the model saw no lesion, NaN where none looked."""
        if not summary or summary.lesions is None:
            return math.nan, math.nan, math.nan
        lesion = lesion_at(summary, self.began.x_mm)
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
        maps: list[Summary] = []
        for summary in recording.summaries(
            event.time_s, min(next_s, event.time_s + ended.elapsed_s + FOLLOWED_S)
        ):
            if maps and abs(summary.stage_mm - maps[0].stage_mm) > SAME_PLACE_MM:
                break
            maps.append(summary)
        planned = plan and dict(enumerate(plan.sonication)).get(began.index)
        before = recording.summary_at(event.time_s, valid=True)
        found.append(Delivery(number, event.time_s, began, ended, planned, before, maps))
    return found
