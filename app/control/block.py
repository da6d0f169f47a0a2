"""What has been done to the block of tissue in the bath."""

import math
from collections import deque
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from ..imaging.records import Summary
from .line import assess_line, thinned
from .messages import BlockStatus, NewBlock
from .plan import Line, Sonication

SAME_TARGET_MM = 0.1
MOST_LINE_MAPS = 300
MAX_LABEL_CHARACTERS = 4000  # every status carries them


def time_left_s(cap_s: float, spent_s: float) -> float:
    """What remains of a time cap, in whole tenths of a second once some is spent."""
    return math.floor(10 * (cap_s - spent_s)) / 10 if spent_s else cap_s


@dataclass(eq=False)
class Dose:
    """One target of a plan, and how much of it has been delivered over all attempts."""

    sonication: Sonication  # as it was asked for, with its whole time cap
    x_mm: float  # in the tissue
    spent_s: float = 0.0
    spent_j: float = 0.0
    planned_j: float = 0.0  # what `spent_s` would have delivered, with no burst held back or skipped
    number: int | None = None  # given when it first begins
    finished: bool = False  # it ended by itself, and not by an interruption

    def is_at(self, x_mm: float) -> bool:
        return abs(self.x_mm - x_mm) <= SAME_TARGET_MM

    def is_like(self, other: "Dose") -> bool:
        """Whether they ask for the same, even if their line has another place in the plan."""
        return replace(self.sonication, of_line=None) == replace(other.sonication, of_line=None)

    @property
    def is_due(self) -> bool:
        return not self.finished and self.rest.max_time_s > 0

    @property
    def rest(self) -> Sonication:
        """The sonication with only what is left of its time cap."""
        return replace(self.sonication, max_time_s=time_left_s(self.sonication.max_time_s, self.spent_s))


class Block:
    """All that the controller knows of one block. It outlasts Stop and faults; a new block gets a new one."""

    def __init__(self, status: BlockStatus | None = None) -> None:
        self.status = status or BlockStatus()
        self.foci_mm: list[tuple[float, float]] = []  # each (x, z) at which HIFU has been aimed
        self._unfinished: list[Dose] = []  # the doses begun by plans that did not run to their end
        self._line_maps: deque[Summary] = deque(maxlen=MOST_LINE_MAPS)  # from the ends of plans with lines

    @property
    def burnt(self) -> bool:
        return bool(self.foci_mm)

    def successor(self, command: NewBlock) -> "Block":
        """The next block, with nothing done to it."""
        words = {"sample": command.sample, "operator": command.operator, "notes": command.notes}
        for name, text in words.items():
            if len(text) > MAX_LABEL_CHARACTERS:
                raise ValueError(f"the block's {name} may have {MAX_LABEL_CHARACTERS} characters at most")
        return Block(replace(BlockStatus(number=self.status.number + 1), **words))

    def doses_for(
        self, sonications: Sequence[Sonication], places_mm: Sequence[float], repeat: Collection[int]
    ) -> list[Dose]:
        """A dose for each sonication, less what an unfinished plan has already delivered at its place.

        Those whose indices are in `repeat` start afresh.
        """
        unclaimed = list(self._unfinished)
        doses = []
        for index, (sonication, x_mm) in enumerate(zip(sonications, places_mm, strict=True)):
            dose = Dose(sonication, x_mm)
            if index not in repeat and (earlier := _earlier_attempt(dose, unclaimed)):
                unclaimed.remove(earlier)
                dose.spent_s = earlier.spent_s
                dose.spent_j = earlier.spent_j
                dose.planned_j = earlier.planned_j
                dose.number = earlier.number
                dose.finished = earlier.finished
            doses.append(dose)
        return doses

    def begin(self, dose: Dose, focus_z_mm: float) -> None:
        """HIFU is about to be aimed at this target. From now on, `dose` stands for any earlier attempt."""
        if dose.number is None:
            dose.number = self.status.sonications + 1
            self.status = replace(self.status, sonications=dose.number)
        if (dose.x_mm, focus_z_mm) not in self.foci_mm:
            self.foci_mm.append((dose.x_mm, focus_z_mm))
        interrupted = [each for each in self._unfinished if not each.finished]
        if earlier := _earlier_attempt(dose, interrupted):
            self._unfinished.remove(earlier)
        self._unfinished.append(dose)

    def add_lines(self, lines: Iterable[Line], maps: Iterable[Summary]) -> None:
        """These lines have been made and mapped. One within an earlier line, as in a gap, is part of that."""
        known = [each.line for each in self.status.lines]
        for line in lines:
            if not any(holds(whole, line) for whole in known):
                known.append(line)
        self._line_maps.extend(thinned(maps))
        results = tuple(assess_line(line, self._line_maps) for line in known)
        self.status = replace(self.status, lines=results)

    def complete(self, places_mm: Sequence[float]) -> None:
        """A plan with these targets has run to its end, so arming it again is a deliberate repeat."""
        self._unfinished = [
            dose for dose in self._unfinished if not any(dose.is_at(x_mm) for x_mm in places_mm)
        ]


def holds(whole: Line, part: Line) -> bool:
    """Whether one line is part of another, as one that fills a gap is."""
    is_within = (
        whole.left_mm - SAME_TARGET_MM <= part.left_mm and part.right_mm <= whole.right_mm + SAME_TARGET_MM
    )
    return is_within and part.depth_mm == whole.depth_mm


def _earlier_attempt(dose: Dose, candidates: Sequence[Dose]) -> Dose | None:
    """The same sonication at the same place or, failing that, any that was interrupted there."""
    here = [each for each in candidates if each.is_at(dose.x_mm)]
    interrupted = [each for each in here if not each.finished]
    finished = [each for each in here if each.finished]
    alike = [each for each in interrupted + finished if each.is_like(dose)]
    return next(iter(alike + interrupted), None)
