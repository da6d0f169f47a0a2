"""Follow a plan's lines while they are made: their energy caps, what is covered, and what came of them."""

import math
import statistics
from collections import deque
from collections.abc import Iterable, Sequence

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from ..imaging.records import MAX_MAP_AGE_S, UNDER_FOCUS_MM, Summary
from .block import Block, Dose, holds
from .endings import EndReason
from .line import SHALLOW_MM, SPAN_S, LineResult, assess_line, depths_mm
from .line_advice import WARM_SHARE, advice_after_first
from .messages import EventKind, Log
from .plan import POSITION_SPACING_MM, Line, Sonication
from .rig import Timing
from .stopping import CONFIRMING_S, NEAR_FOCUS_MM, StoppingRule, lesion_at

AIM_DEEPER_MM = 0.15  # the floor rises between two positions, and too shallow is a gap
DEEPENED_MM = 0.2  # the most by which a floor that is too deep already may grow
NEIGHBOURS = 5  # the latest sonications of a line, which tell how much energy its tissue needs
LEAST_SHARE = 0.7  # of that energy. A map that shows the depth on less is taken to be noise
CONFIRMING_MAPS = 3  # in succession, to end a position
RECENT_S = 0.5  # of maps, by which a position is skipped
SETTLE_S = 3.0  # after HIFU ends, stored heat goes on spreading
LEAST_DOSE_S = 0.5  # no position is begun on less: it would only warm the tissue
MOST_MAPS = 3000


def part_mm(x_mm: float) -> NDArray[np.float64]:
    """Places across the part of a line that is one position's to cover."""
    return x_mm + POSITION_SPACING_MM * np.array([-0.4, 0.0, 0.4])


def viewpoints_mm(places_mm: Iterable[float], reach_mm: float) -> list[float]:
    """A few of these places, such that all the others are within about `reach_mm` of one."""
    rest_mm = np.sort(list(places_mm))
    chosen_mm = []
    while rest_mm.size:
        group_mm = rest_mm[rest_mm <= rest_mm[0] + 2 * reach_mm]
        middle_mm = (group_mm[0] + group_mm[-1]) / 2
        chosen_mm.append(float(group_mm[abs(group_mm - middle_mm).argmin()]))
        rest_mm = rest_mm[len(group_mm) :]
    return chosen_mm


class PositionRule(StoppingRule):
    """Ends a position of a line once its own part of the line is covered.

    Its lesion starts inside its neighbour's, in warm tissue, so no law of growth can be fitted to it.
    That neighbour's floor can look a millimetre deeper for a moment, so no depth counts before `least_s`.
    """

    def __init__(
        self, sonication: Sonication, focus_mm: tuple[float, float], before: Summary, least_s: float
    ) -> None:
        assert sonication.target_depth_mm
        # The usual rule only makes the forecast on which keep-out zones act.
        super().__init__(replace(sonication, target_depth_mm=None), focus_mm, before)
        self._depth_mm = sonication.target_depth_mm + AIM_DEEPER_MM
        self._credible_s = before.time_s + least_s
        self._position_mm = focus_mm[0]
        # A dull patch in the map must not keep HIFU on while the lesion deepens beside it.
        self._too_deep_mm = max(
            sonication.target_depth_mm + SHALLOW_MM, self._deepest_mm(before) + DEEPENED_MM
        )
        self._verdicts: deque[EndReason | None] = deque(maxlen=CONFIRMING_MAPS)

    def reason(self, summary: Summary, now_s: float) -> EndReason | None:
        super().reason(summary, now_s)
        if summary.lesions is None or now_s - summary.oldest_s > MAX_MAP_AGE_S:
            return None
        self._verdicts.append(self._verdict(summary))
        is_confirmed = len(self._verdicts) == CONFIRMING_MAPS and all(self._verdicts)
        return self._verdicts[-1] if is_confirmed else None

    def _verdict(self, summary: Summary) -> EndReason | None:
        least_mm = depths_mm(summary, part_mm(self._position_mm)).min()
        is_deep = least_mm >= self._depth_mm or self._deepest_mm(summary) >= self._too_deep_mm
        if is_deep and summary.time_s >= self._credible_s:
            return EndReason.TARGET_DEPTH
        # A merged lesion is "at least" so deep if any part of it is, so this part's own floor is checked.
        lesion = lesion_at(summary, self._position_mm)
        seen = summary.sight and summary.sight.at(self._position_mm)
        if lesion and lesion.at_least and seen:
            floor_mm = lesion.bottom_near(self._position_mm, UNDER_FOCUS_MM)
            if floor_mm is not None and floor_mm >= seen[1] - SHALLOW_MM:
                return EndReason.OUT_OF_SIGHT
        return None

    def _deepest_mm(self, summary: Summary) -> float:
        around_mm = self._position_mm + np.linspace(-NEAR_FOCUS_MM, NEAR_FOCUS_MM, 9)
        return float(np.nan_to_num(depths_mm(summary, around_mm)).max())


class LineRun:
    """Does no I/O, and can only take output away. `energy_j` is what each line may still deliver."""

    def __init__(self, lines: Sequence[Line], energy_j: Sequence[float], log: Log) -> None:
        self._lines = lines
        self._energy_j = list(energy_j)
        self._needed_j: list[list[float]] = [[] for _ in lines]  # by each sonication, in warm tissue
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

    def can_afford(self, dose: Dose, timing: Timing) -> bool:
        """Whether enough is left under its line's cap for it to be worth beginning."""
        least_s = min(LEAST_DOSE_S, dose.rest.max_time_s)
        return self.energy_left_j(dose) >= dose.sonication.power_w * timing.duty * least_s

    def spend(self, dose: Dose, energy_j: float) -> None:
        """A sonication has ended, so the maps so far are out of date."""
        self._maps.clear()
        if (index := dose.sonication.of_line) is not None:
            self._energy_j[index] -= energy_j
            needed_j = self._needed_j[index]
            needed_j.append(energy_j if needed_j else WARM_SHARE * energy_j)

    def least_s(self, dose: Dose, timing: Timing) -> float:
        """How soon a position of a line could be deep enough, to judge by those before it."""
        assert dose.sonication.of_line is not None
        needed_j = self._needed_j[dose.sonication.of_line][-NEIGHBOURS:]
        if not needed_j:
            return CONFIRMING_S
        return LEAST_SHARE * statistics.median(needed_j) / (dose.sonication.power_w * timing.duty)

    def is_covered(self, dose: Dose) -> bool:
        """Whether it is part of a line, and the newest maps show that part to be deep enough."""
        index = dose.sonication.of_line
        if index is None or not self._maps:
            return False
        line = self._lines[index]
        recent = [each for each in self._maps if each.time_s >= self._maps[-1].time_s - RECENT_S]
        least_mm = [depths_mm(each, part_mm(dose.x_mm)).min() for each in recent]
        return bool(np.median(least_mm) >= line.depth_mm)

    def advise(self, dose: Dose) -> None:
        """After a line's first lesion has cooled, warn if the rest is not going to join up."""
        index = dose.sonication.of_line
        if index is None or index in self._advised or not self._maps:
            return
        self._advised.add(index)
        if advice := advice_after_first(self._lines[index], dose, self._maps[-1], self._energy_j[index]):
            self._log(EventKind.WARNING, f"Warning: line {index + 1} may have gaps: {advice}", line=index)

    def has_looked(self, since_s: float) -> bool:
        """Whether there are enough maps from after this time to judge by."""
        return bool(self._maps) and self._maps[-1].time_s >= since_s + SPAN_S

    def finish(self, block: Block) -> list[LineResult]:
        """Judge each line, and tell the block and the log. The log speaks of the block's whole lines."""
        block.add_lines(self._lines, self._maps)
        results = [assess_line(line, self._maps) for line in self._lines]
        wholes = block.status.lines
        for index, result in enumerate(results):
            number = next(number for number, each in enumerate(wholes, 1) if holds(each.line, result.line))
            details = msgspec.to_builtins({"result": result, "block_lines": wholes})
            self._log(EventKind.LINE_FINISHED, f"Line {number}: {wholes[number - 1]}", line=index, **details)
        return results
