"""Join a recording's shots into frames of the whole array, and those into sweeps of every wavelength."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..imaging.quality import shot_problem
from ..imaging.records import Problem, has_moved
from .reader import RecordedPeriod, Recording, ShotTags
from .script import SHOT_PROBLEMS


class FrameShots(NamedTuple):
    """Successive shots of one wavelength that together cover the array, in the order of their apertures."""

    shots: tuple[ShotTags, ...]

    def samples(self, recording: Recording) -> NDArray[np.int16]:
        """(element, time) converter counts."""
        return np.concatenate([recording.shot(tags.shot).samples for tags in self.shots])

    def energies_mj(self, channels: int) -> NDArray[np.float64]:
        """The pulse energy for each element, where each shot is received on `channels` of them."""
        return np.repeat([tags.energy_mj for tags in self.shots], channels)


class Sweep(NamedTuple):
    """One frame at each wavelength."""

    stay: int  # rises with each move of the stage
    frames: tuple[FrameShots, ...]  # in the order of the setup's wavelengths

    @property
    def time_s(self) -> float:
        return min(tags.time_s for frame in self.frames for tags in frame.shots)

    @property
    def stage_mm(self) -> float:
        return self.frames[0].shots[0].stage_mm


def sweeps(recording: Recording, period: RecordedPeriod, from_s: float, to_s: float) -> Iterator[Sweep]:
    """No shot is used twice, none that the processor left out, and no sweep spans a move or a pause."""
    setup = period.setup
    stay = 0
    waiting: dict[float, deque[FrameShots]] = {nm: deque() for nm in setup.wavelengths_nm}
    run: deque[ShotTags] = deque(maxlen=setup.apertures)  # the latest usable shots that are in no frame yet
    previous = visited_nm = None
    for tags in recording.tags(period, from_s, to_s):
        if previous and has_moved(previous, tags):
            stay += 1
        if (previous and setup.separates(previous, tags)) or tags.problem is Problem.MOVING:
            waiting = {nm: deque() for nm in waiting}
            run.clear()
        previous = tags
        if tags.wavelength_nm not in waiting or not _usable(recording, period, tags):
            continue
        if run and (run[-1].shot + 1, run[-1].wavelength_nm) != (tags.shot, tags.wavelength_nm):
            run.clear()
        run.append(tags)
        if len({each.aperture for each in run}) < setup.apertures:
            continue
        if tags.wavelength_nm != visited_nm:
            waiting[tags.wavelength_nm].clear()  # what is left of the last visit is a sweep old
        visited_nm = tags.wavelength_nm
        waiting[visited_nm].append(FrameShots(tuple(sorted(run, key=lambda each: each.aperture))))
        run.clear()
        if all(waiting.values()):
            yield Sweep(stay, tuple(frames.popleft() for frames in waiting.values()))


def _usable(recording: Recording, period: RecordedPeriod, tags: ShotTags) -> bool:
    """The live processor's verdict, where that is stored, saves reading the samples."""
    if tags.problem:
        return False
    if summary := recording.summary(tags.shot):
        return summary.problem not in SHOT_PROBLEMS
    _, problem = shot_problem(recording.shot(tags.shot), period.setup)
    return problem is None
