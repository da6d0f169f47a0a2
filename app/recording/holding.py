"""Until a run is first armed, only its latest shots are kept, and these older ones: its references."""

from collections import deque

from ..imaging.records import Shot, Summary
from .layout import Row

MOST_SHOTS = 1000  # of a reference that never gets enough good ones


class HeldReferences:
    """The rows of the shots in each reference that the processor holds or is gathering."""

    def __init__(self) -> None:
        self._gathering: dict[int, deque[list[Row]]] = {}  # by the reference's number; a list for each shot
        self._finished: dict[float, list[Row]] = {}  # by the stage's position
        self._newest_finished = 0  # the controller marks a few more shots with it before it hears

    def add_shot(self, shot: Shot, rows: list[Row]) -> None:
        if shot.reference > self._newest_finished and not shot.problem:
            self._gathering.setdefault(shot.reference, deque(maxlen=MOST_SHOTS)).append(rows)
            # Maps trail shots, so the one before may yet be reported as finished.
            self._gathering = dict(sorted(self._gathering.items())[-2:])

    def add_summary(self, summary: Summary) -> None:
        if shots := self._gathering.pop(summary.reference, None):
            self._finished[summary.references_at_mm[-1]] = [row for each in shots for row in each]
            self._newest_finished = summary.reference
        self._finished = {mm: rows for mm, rows in self._finished.items() if mm in summary.references_at_mm}

    def rows_before(self, time_s: float) -> list[Row]:
        gathering = [row for shots in self._gathering.values() for each in shots for row in each]
        finished = [row for rows in self._finished.values() for row in rows]
        return [row for row in finished + gathering if row.time_s < time_s]
