"""Follow a plan's lines while they are made: their energy caps, what is covered, and what came of them."""

import math
from collections import deque
from collections.abc import Sequence

import msgspec
import numpy as np

from ..imaging.records import Summary
from .block import Block, Dose
from .line import SPAN_S, LineResult, assess_line, depths_mm
from .line_advice import advice_after_first
from .messages import EventKind, Log
from .plan import POSITION_SPACING_MM, Line

COVERED_MM = 0.25  # a position is skipped if the lesion falls short of the depth by no more
RECENT_S = 0.5  # of maps, by which that is judged
SETTLE_S = 3.0  # after HIFU ends, stored heat goes on spreading
MOST_MAPS = 3000


class LineRun:
    """Does no I/O, and can only take output away. `energy_j` is what each line may still deliver."""

    def __init__(self, lines: Sequence[Line], energy_j: Sequence[float], log: Log) -> None:
        self._lines = lines
        self._energy_j = list(energy_j)
        self._log = log
        self._maps: deque[Summary] = deque(maxlen=MOST_MAPS)  # since HIFU was last on
        self._advised: set[int] = set()  # the lines whose first lesion has been judged

    def add_map(self, summary: Summary) -> None:
        """Take a map from a pause."""
        if self._lines and summary.lesions is not None:
            self._maps.append(summary)

    def energy_left_j(self, dose: Dose) -> float:
        """Under the cap of its line, if it is part of one."""
        index = dose.sonication.of_line
        return math.inf if index is None else self._energy_j[index]

    def spend(self, dose: Dose, energy_j: float) -> None:
        """A sonication has ended, so the maps so far are out of date."""
        self._maps.clear()
        if (index := dose.sonication.of_line) is not None:
            self._energy_j[index] -= energy_j

    def is_covered(self, dose: Dose) -> bool:
        """Whether it is part of a line, and the newest maps show that part to be deep enough."""
        index = dose.sonication.of_line
        if index is None or not self._maps:
            return False
        line = self._lines[index]
        part_mm = dose.x_mm + min(POSITION_SPACING_MM, line.length_mm) * np.array([-0.4, 0.0, 0.4])
        recent = [each for each in self._maps if each.time_s >= self._maps[-1].time_s - RECENT_S]
        least_mm = [depths_mm(each, part_mm, line.depth_mm).min() for each in recent]
        return bool(np.median(least_mm) >= line.depth_mm - COVERED_MM)

    def advise(self, dose: Dose) -> None:
        """After a line's first lesion has cooled, warn if the rest is not going to join up."""
        index = dose.sonication.of_line
        if index is None or index in self._advised or not self._maps:
            return
        self._advised.add(index)
        if advice := advice_after_first(self._lines[index], dose, self._maps[-1], self._energy_j[index]):
            self._log(EventKind.WARNING, f"Warning: line {index + 1} may have gaps: {advice}", line=index)

    def viewpoints_mm(self, reach_mm: float) -> list[float]:
        """A few of the lines' own positions, such that all the others are within about `reach_mm` of one."""
        places_mm = sorted(x_mm for line in self._lines for x_mm in line.positions_mm)
        viewpoints_mm = []
        while places_mm:
            group_mm = np.array([x_mm for x_mm in places_mm if x_mm <= places_mm[0] + 2 * reach_mm])
            middle_mm = (group_mm[0] + group_mm[-1]) / 2
            viewpoints_mm.append(float(group_mm[abs(group_mm - middle_mm).argmin()]))
            places_mm = places_mm[len(group_mm) :]
        return viewpoints_mm

    def has_looked(self, since_s: float) -> bool:
        """Whether there are enough maps from after this time to judge by."""
        return bool(self._maps) and self._maps[-1].time_s >= since_s + SPAN_S

    def finish(self, block: Block) -> list[LineResult]:
        """Judge each line, and tell the log and the block."""
        results = [assess_line(line, self._maps) for line in self._lines]
        for index, result in enumerate(results):
            text = f"Line {index + 1}: {result}"
            self._log(EventKind.LINE_FINISHED, text, line=index, result=msgspec.to_builtins(result))
        block.add_lines(self._lines, self._maps)
        return results
