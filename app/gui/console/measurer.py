"""Keep the live maps that final measurements are made from. No Qt here."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from ...imaging.grid import Grid
from ...imaging.records import Summary
from ...recording.final import SETTLE_S, SPAN_S, Burn, Measurement, final_measurements, measure
from .ledger import Ledger

MOST_MAPS = 6000
EVERY_S = 1.0  # of maps, between one working out and the next


class Final(NamedTuple):
    """A sonication's final measurement, if a model has looked since."""

    number: int
    x_mm: float
    measurement: Measurement | None


class Measurer:
    """The measuring is that of reports. It is done on another thread, as it is slow for a long line."""

    def __init__(self, ledger: Ledger) -> None:
        self.finals: list[Final] = []
        self._ledger = ledger
        self._recent: deque[Summary] = deque()  # the last SPAN_S
        self._pauses: deque[Summary] = deque(maxlen=MOST_MAPS)  # from the start of each pause
        self._settled_s = -math.inf  # the first map of this pause in which the tissue had settled
        self._worked_out: tuple[int, float] = 0, -math.inf  # up to how many burns, and to which map
        self._working: Future[list[Final]] | None = None
        self._thread = ThreadPoolExecutor(1, "measurer")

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
        if summary.time_s < settles_s or summary.time_s <= self._settled_s + SPAN_S:
            self._pauses.append(summary)

    def update(self, grid: Grid, now_s: float) -> None:
        """Take up `finals` that are ready, and begin on newer ones. Call it only while no plan is running."""
        if self._working and self._working.done():
            self.finals = self._working.result()
            self._working = None
        burns = self._ledger.burns
        newest_s = self._pauses[-1].time_s if self._pauses else -math.inf
        burns_then, newest_then_s = self._worked_out
        has_news = len(burns) > burns_then or (newest_then_s < newest_s and now_s - newest_then_s >= EVERY_S)
        if has_news and not self._working:
            self._worked_out = len(burns), newest_s
            self._working = self._thread.submit(_finals, list(self._pauses), list(burns), grid)

    def measure_now(self, x_mm: float, grid: Grid, now_s: float) -> Measurement | None:
        """The lesion at this place, from the last few seconds of maps."""
        burns = self._ledger.burns
        own = min(reversed(burns), key=lambda each: abs(each.x_mm - x_mm), default=None)
        others = [each for each in burns if own and each.number != own.number]
        maps = [each for each in self._recent if each.time_s >= now_s - SPAN_S]
        return measure(maps, x_mm, grid, others, own.ended_s if own else -math.inf)


def _finals(maps: Sequence[Summary], burns: Sequence[Burn], grid: Grid) -> list[Final]:
    def between(from_s: float, to_s: float) -> Iterator[Summary]:
        return (each for each in maps if from_s <= each.time_s < to_s)

    measured = zip(burns, final_measurements(between, burns, grid), strict=True)
    return list({burn.number: Final(burn.number, burn.x_mm, final) for burn, final in measured}.values())
