"""What a processor must be given to see a stretch of a recording as the live one did."""

import itertools
import math
from collections.abc import Iterator

from msgspec.structs import replace

from ..control.messages import EventKind
from ..imaging.records import REFERENCE_S, Problem, Shot
from .reader import RecordedPeriod, Recording

Span = tuple[float, float]  # from and to, in seconds on the run's clock
EVIDENCE_S = 1.0  # of maps, after which the processor's outline has caught up with the model
# A map that was withheld for any other reason says nothing against its newest shot.
SHOT_PROBLEMS = frozenset(Problem) - {
    Problem.REFILLING,
    Problem.MODEL,
    Problem.UNREGISTERED,
    Problem.IMPLAUSIBLE,
}


class Script:
    """The shots of one period, each marked with its reference and with whether the tissue was being heated.

    Format 1 has neither mark. There, both are worked out from the log, so that today's models can be used.
    """

    def __init__(self, recording: Recording, period: RecordedPeriod) -> None:
        self._recording = recording
        self._period = period
        self._numbers = recording.shot_range(period)
        self._sonications = _sonication_spans(recording)
        self._references = recording.reference_spans(period)
        self._is_marked = recording.version > 1
        if not self._is_marked and self._sonications:
            began_s = self._sonications[0][0]
            self._references = [(began_s - 1.5 * REFERENCE_S, began_s)]  # with room for doubted shots

    @property
    def lead_in_s(self) -> float:
        """The time that fills the running averages, and then the evidence."""
        setup = self._period.setup
        return (setup.averages + 1) * setup.sweep_s + EVIDENCE_S

    def shots(self, from_s: float = -math.inf, to_s: float = math.inf) -> Iterator[Shot]:
        first = max(self._recording.shot_from(from_s), self._numbers.start)
        stop = min(self._recording.shot_from(math.nextafter(to_s, math.inf)), self._numbers.stop)
        for _, shot in self._recording.shots(first, stop - 1):
            if self._is_marked:
                yield shot
            else:
                in_reference = _covers(self._references, shot.time_s)
                heating = _covers(self._sonications, shot.time_s)
                yield replace(shot, reference=int(in_reference), heating=heating)

    def stretches_before(self, time_s: float) -> list[Span]:
        """The references up to that time, and the lead-in to it, in order. They may overlap.

        A processor's evidence is fixed as a sonication ends, so the last end before each is there too.
        """
        goals = [span for span in self._references if span[0] <= time_s]
        goals.append((time_s - self.lead_in_s, time_s))
        stretches = set(goals)
        for goal_s, _ in goals:
            if ends_s := [ended_s for _, ended_s in self._sonications if ended_s <= goal_s + self.lead_in_s]:
                stretches.add((ends_s[-1] - self.lead_in_s, ends_s[-1] + EVIDENCE_S))
        return [(from_s, min(to_s, time_s)) for from_s, to_s in sorted(stretches)]


def _covers(spans: list[Span], time_s: float) -> bool:
    return any(from_s <= time_s < to_s for from_s, to_s in spans)


def _sonication_spans(recording: Recording) -> list[Span]:
    """One whose end was never recorded lasts until the next begins, or the recording ends."""
    kinds = (EventKind.SONICATION_BEGAN, EventKind.SONICATION_ENDED)
    events = [each for each in recording.events() if each.kind in kinds]
    return [
        (event.time_s, following.time_s if following else math.inf)
        for event, following in itertools.zip_longest(events, events[1:])
        if event.kind == EventKind.SONICATION_BEGAN
    ]
