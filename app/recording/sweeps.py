"""Join a recording's shots into frames of the whole array, and those into sweeps of every wavelength."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..imaging.quality import judge
from ..imaging.records import SAME_PLACE_MM, Problem
from .reader import Recording, Spell, Tags


class Pair(NamedTuple):
    """Two successive shots of one wavelength, by half of the array."""

    low: Tags
    high: Tags

    def samples(self, recording: Recording) -> NDArray[np.int16]:
        """(element, time)"""
        return np.concatenate([recording.shot(tags.shot).samples for tags in self])

    def energies_mj(self, elements: int) -> NDArray[np.float64]:
        return np.repeat([tags.energy_mj for tags in self], elements // 2)


class Sweep(NamedTuple):
    stay: int  # rises with each move of the stage
    pairs: tuple[Pair, ...]  # in the order of the setup's wavelengths

    @property
    def time_s(self) -> float:
        return min(tags.time_s for pair in self.pairs for tags in pair)

    @property
    def stage_mm(self) -> float:
        return self.pairs[0].low.stage_mm


def sweeps(recording: Recording, spell: Spell, from_s: float, to_s: float) -> Iterator[Sweep]:
    """No shot is used twice, none that the processor left out, and no sweep spans a move or a pause."""
    setup, stay = spell.setup, 0
    waiting: dict[float, deque[Pair]] = {nm: deque() for nm in setup.wavelengths_nm}
    previous = single = visited_nm = None
    for tags in recording.tags(spell, from_s, to_s):
        moved = previous and abs(tags.stage_mm - previous.stage_mm) > SAME_PLACE_MM
        paused = previous and tags.time_s - previous.time_s > setup.sweep_s + 1
        if moved or paused or tags.problem is Problem.MOVING:
            waiting, single, stay = {nm: deque() for nm in waiting}, None, stay + bool(moved)
        previous, first, single = tags, single, None
        if tags.wavelength_nm not in waiting or not _usable(recording, spell, tags):
            continue
        mate = (tags.shot - 1, tags.wavelength_nm, 1 - tags.aperture)
        if not first or (first.shot, first.wavelength_nm, first.aperture) != mate:
            single = tags
            continue
        if visited_nm != (visited_nm := tags.wavelength_nm):
            waiting[visited_nm].clear()  # what is left of the last visit is a sweep old
        waiting[visited_nm].append(Pair(first, tags) if tags.aperture else Pair(tags, first))
        if all(waiting.values()):
            yield Sweep(stay, tuple(pairs.popleft() for pairs in waiting.values()))


def _usable(recording: Recording, spell: Spell, tags: Tags) -> bool:
    if tags.problem or not tags.energy_mj > 0:
        return False
    if summary := recording.summary(tags.shot):
        return summary.problem not in (Problem.HIFU, Problem.NO_SIGNAL)
    snr_db, swamped = judge(recording.shot(tags.shot).samples)
    return snr_db >= spell.setup.min_snr_db and not swamped
