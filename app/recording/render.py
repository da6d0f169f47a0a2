"""The map at any moment of a recording, made from its raw shots by the live processor."""

import math
from collections.abc import Iterable

from msgspec.structs import replace

from ...models.card import ON_CELLS
from ..imaging.beamforming.beamformer import THREADS
from ..imaging.processor import Processor, load_model
from ..imaging.records import LesionMap, Problem, Shot, Summary
from .changes import Changes
from .reader import RecordedPeriod, Recording
from .script import SHOT_PROBLEMS, Script

CATCH_UP_EVERY_S = 0.2  # between the unseen maps that build up the processor's evidence


class Renderer:
    """Gives the maps of a recording in any order. Going forward in small steps is quickest.

    With no `changes`, only the photoacoustic images are made again: the rest is as it was stored.
    """

    def __init__(self, recording: Recording, changes: Changes | None = None, threads: int = THREADS) -> None:
        self.changes = changes
        self._recording = recording
        self._threads = threads
        self._source: _StoredMaps | _ChangedMaps | None = None

    def map(self, summary: Summary) -> LesionMap:
        """The whole of a recorded map."""
        if summary.problem and (summary.problem in SHOT_PROBLEMS or not self.changes):
            return LesionMap(summary=summary)
        period = self._recording.period_of(summary.shot)
        if not self._source or self._source.period is not period:
            if self.changes:
                self._source = _ChangedMaps(self._recording, period, self.changes, self._threads)
            else:
                self._source = _StoredMaps(self._recording, period)
        return self._source.map(summary)


class _StoredMaps:
    """The stored maps of one period, with their photoacoustic images, which need no model or reference."""

    def __init__(self, recording: Recording, period: RecordedPeriod) -> None:
        self.period = period
        self._recording = recording
        self._processor = Processor(replace(period.setup, model=None))
        # Under a model that is tied to a grid, the live averages kept their length during a sonication.
        self._shortens_averages = period.card is None or period.card.preprocessing == ON_CELLS
        self._fed = range(0)  # the shots that the processor has had

    def map(self, summary: Summary) -> LesionMap:
        setup = self.period.setup
        reach_s = (setup.averages + 1) * setup.sweep_s
        first = self._recording.shot_from(min(summary.oldest_s, summary.time_s - reach_s))
        if not self._fed.start <= first <= self._fed.stop <= summary.shot + 1:
            self._processor.restart()
            self._fed = range(first, first)
        for period, shot in self._recording.shots(self._fed.stop, summary.shot):
            if period is self.period:
                self._processor.add(
                    replace(shot, reference=0, heating=shot.heating and self._shortens_averages)
                )
        self._fed = range(self._fed.start, summary.shot + 1)
        images = self._processor.images()
        if isinstance(images, Problem):  # a recording that began mid-run lacks the shots of its first maps
            return LesionMap(summary=replace(summary, problem=images, lesions=None, sight=None))
        return replace(self._recording.map(summary), images=images)


class _ChangedMaps:
    """The maps of one period under other settings.

    The processor remembers all that it has seen. So after a jump a new one is given the stretches that
    matter most (`Script.stretches_before`), and its map is near that of a whole reprocessing, not the same.
    """

    def __init__(self, recording: Recording, period: RecordedPeriod, changes: Changes, threads: int) -> None:
        self.period = period
        self._scripts = [Script(recording, each) for each in recording.periods_like(period)]
        self._setup = changes.within(recording, period).applied_to(period)
        self._threads = threads
        self._segmenter = load_model(self._setup, threads)
        self._processor: Processor | None = None
        self._fed_until_s = -math.inf
        self._mapped_s = -math.inf

    def map(self, summary: Summary) -> LesionMap:
        own = self._scripts[-1]
        if self._processor and 0 < summary.time_s - self._fed_until_s <= own.lead_in_s:
            self._feed(self._processor, own.shots(self._fed_until_s, summary.time_s), summary.shot)
        else:
            self._processor = Processor(self._setup, self._threads, self._segmenter)
            self._fed_until_s = -math.inf
            self._mapped_s = -math.inf
            for script in self._scripts:
                for from_s, to_s in script.stretches_before(summary.time_s):
                    shots = script.shots(max(from_s, self._fed_until_s), to_s)
                    self._feed(self._processor, shots, summary.shot)
        made = self._processor.map()
        self._mapped_s = summary.time_s
        counts = ("shots", "shots_lost", "maps_withheld", "maps_skipped")
        return replace(made, summary=replace(made.summary, **{key: getattr(summary, key) for key in counts}))

    def _feed(self, processor: Processor, shots: Iterable[Shot], wanted_shot: int) -> None:
        for shot in shots:
            if shot.time_s <= self._fed_until_s:
                continue
            processor.add(shot)
            self._fed_until_s = shot.time_s
            is_due = shot.time_s - self._mapped_s >= CATCH_UP_EVERY_S
            if is_due and shot.number != wanted_shot and not processor.map().summary.problem:
                self._mapped_s = shot.time_s
