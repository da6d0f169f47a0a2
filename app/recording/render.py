"""The map at any moment of a recording, made from its raw shots by the live processor."""

from collections.abc import Iterator

from msgspec.structs import replace

from ..imaging.beamforming.beamformer import THREADS
from ..imaging.processor import Processor
from ..imaging.records import LesionMap, Problem, Summary
from .changes import Changes
from .reader import Recording, Spell


class Renderer:
    """With no `changes`, only the photoacoustic images are made again: the rest is as it was stored."""

    def __init__(self, recording: Recording, changes: Changes | None = None, threads: int = THREADS) -> None:
        self._recording, self.changes, self._threads = recording, changes, threads
        self._processor: Processor | None = None
        self._spell: Spell | None = None
        self._fed = range(0)  # the shots that the processor has had

    def map(self, summary: Summary) -> LesionMap:
        """The whole of a recorded map."""
        recording = self._recording
        if summary.problem and not (self.changes and summary.problem is Problem.MODEL):
            return LesionMap(summary=summary)
        processor = self.wind_to(summary)
        made = processor.map()
        if made.summary.problem:  # a recording that began mid-run lacks the shots of its first maps
            return LesionMap(summary=replace(summary, problem=made.summary.problem, lesions=None))
        if not self.changes:
            return replace(recording.map(summary), images=made.images)
        summary = replace(summary, problem=None, oldest_s=made.summary.oldest_s, lesions=made.summary.lesions)
        return replace(made, summary=summary)

    def wind_to(self, summary: Summary) -> Processor:
        """Feed the processor up to that map's shot, from no further back than its averages reach."""
        spell = self._recording.spell_of(summary.shot)
        reach_s = (spell.setup.averages + 1) * spell.setup.sweep_s
        first = self._recording.shot_from(min(summary.oldest_s, summary.time_s - reach_s))
        if self._fed.start <= first <= self._fed.stop <= summary.shot + 1:
            first = self._fed.stop
        for _ in self.feed(first, summary.shot, only=spell):
            pass
        if not self._processor:
            raise ValueError(f"the recording lacks the samples of shot {summary.shot}")
        return self._processor

    def feed(self, first: int, last: int, only: Spell | None = None) -> Iterator[Processor]:
        """Yield the processor after each of these shots."""
        start = self._fed.start if first == self._fed.stop else None
        for spell, shot in self._recording.shots(first, last):
            if only and spell is not only:
                continue
            if not self._processor or spell is not self._spell:
                setup = self.changes.applied_to(spell) if self.changes else replace(spell.setup, model=None)
                self._processor, self._spell = Processor(setup, self._threads), spell
            elif start is None:
                self._processor.restart()
            start = first if start is None else start
            self._processor.add(shot)
            self._fed = range(start, shot.number + 1)
            yield self._processor
