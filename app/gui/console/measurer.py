"""The block's final measurements: from its recording, as in reports, or else from the live maps. No Qt."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from ...imaging.grid import Grid
from ...imaging.records import Summary
from ...recording.final import SETTLE_S, SPAN_S, Burn, Measurement, final_measurements, measure
from ...recording.reader import Recording
from ...recording.sonications import deliveries
from .ledger import Ledger

MOST_MAPS = 6000
EVERY_S = 1.0  # between one working out and the next


class Final(NamedTuple):
    """A sonication's final measurement, if a model has looked since."""

    number: int
    x_mm: float
    measurement: Measurement | None


class _Evidence(NamedTuple):
    """What the window has seen of the block so far."""

    burns: Sequence[Burn]
    maps: Sequence[Summary]
    folders: Sequence[Path]  # of its recordings, in order

    @property
    def newest_map_s(self) -> float:
        return self.maps[-1].time_s if self.maps else -math.inf


def recorded_finals(recording: Recording) -> dict[int, Final]:
    """By number. A sonication that was resumed has that of its last attempt."""
    return {each.number: Final(each.number, each.began.x_mm, each.final) for each in deliveries(recording)}


class Measurer:
    """A busy window skips maps and the recorder does not, so what is recorded is measured in the recording.

    The window and a report therefore agree. It is done on another thread, as it is slow for a long line.
    """

    def __init__(self, ledger: Ledger) -> None:
        self.finals: list[Final] = []
        self._ledger = ledger
        self._folders: list[Path] = []
        self._recent: deque[Summary] = deque()  # the last SPAN_S
        self._pauses: deque[Summary] = deque(maxlen=MOST_MAPS)  # from the start of each pause
        self._settled_s = -math.inf  # the first map of this pause in which the tissue had settled
        self._worked_from = _Evidence([], [], [])
        self._worked_s = -math.inf
        self._recording_was_behind = False
        self._working: Future[tuple[list[Final], bool]] | None = None
        self._thread = ThreadPoolExecutor(1, "measurer")

    def add_recording(self, folder: Path) -> None:
        """The block is being recorded there."""
        if folder not in self._folders:
            self._folders.append(folder)

    def add(self, summary: Summary) -> None:
        if summary.lesions is None:
            return
        self._recent.append(summary)
        while self._recent[0].time_s < summary.time_s - SPAN_S:
            self._recent.popleft()
        if not self._ledger.burns or self._ledger.is_heating:
            return
        settles_s = self._ledger.burns[-1].ended_s + SETTLE_S
        if self._settled_s < settles_s <= summary.time_s:
            self._settled_s = summary.time_s
        # The first map past the measurement is kept too: a recording that has that one has all that count.
        if summary.time_s < settles_s or self._newest_pause_s <= self._settled_s + SPAN_S:
            self._pauses.append(summary)

    def update(self, grid: Grid, now_s: float) -> None:
        """Take up `finals` that are ready, and begin on newer ones. Call it only while no plan is running."""
        if self._working and self._working.done():
            self.finals, self._recording_was_behind = self._working.result()
            self._working = None
        if self._working:
            return
        has_new_maps = self._newest_pause_s > self._worked_from.newest_map_s
        is_due = (has_new_maps or self._recording_was_behind) and now_s - self._worked_s >= EVERY_S
        if is_due or self._ledger.burns != self._worked_from.burns:
            self._worked_from = _Evidence(list(self._ledger.burns), list(self._pauses), list(self._folders))
            self._worked_s = now_s
            self._working = self._thread.submit(_work_out, self._worked_from, grid)

    def measure_now(self, x_mm: float, grid: Grid, now_s: float) -> Measurement | None:
        """The lesion at this place, from the last few seconds of maps."""
        burns = self._ledger.burns
        own = min(reversed(burns), key=lambda each: abs(each.x_mm - x_mm), default=None)
        others = [each for each in burns if own and each.number != own.number]
        maps = [each for each in self._recent if each.time_s >= now_s - SPAN_S]
        return measure(maps, x_mm, grid, others, own.ended_s if own else -math.inf)

    @property
    def _newest_pause_s(self) -> float:
        return self._pauses[-1].time_s if self._pauses else -math.inf


def _work_out(evidence: _Evidence, grid: Grid) -> tuple[list[Final], bool]:
    """The finals, and whether a recording had yet to catch up with the window."""
    finals: dict[int, Final] = {}
    is_behind = False
    for folder in evidence.folders:
        try:
            with Recording(folder) as recording:
                is_behind |= not _has_caught_up(recording, evidence)
                found = recorded_finals(recording)
        except (OSError, ValueError):  # it is not written yet, or cannot be: the controller tells of that
            is_behind = True
        else:
            finals |= {number: each for number, each in found.items() if each.measurement}
    if any(burn.number not in finals for burn in evidence.burns):
        finals = _live_finals(evidence, grid) | finals
    return [finals[number] for number in sorted(finals)], is_behind


def _has_caught_up(recording: Recording, evidence: _Evidence) -> bool:
    newest = recording.summary_at(math.inf)
    return recording.finished or (newest.time_s if newest else -math.inf) >= evidence.newest_map_s


def _live_finals(evidence: _Evidence, grid: Grid) -> dict[int, Final]:
    def between(from_s: float, to_s: float) -> Iterator[Summary]:
        return (each for each in evidence.maps if from_s <= each.time_s < to_s)

    measured = zip(evidence.burns, final_measurements(between, evidence.burns, grid), strict=True)
    return {burn.number: Final(burn.number, burn.x_mm, final) for burn, final in measured}
