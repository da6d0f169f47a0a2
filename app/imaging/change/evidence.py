"""The model's maps, gathered over time in the tissue's coordinates, so that the outline is steady."""

import math

import numpy as np

from ..records import THRESHOLD
from .cells import Canvas, Cells, Floats

HEATING_S = 0.08  # time constants: of the map while a lesion grows,
SURPRISE_S = 0.7  # of the watch for one that forms unannounced,
RESTING_S = (0.3, 30.0)  # and the least and most at rest, where it grows with the time since the sonication
SURPRISE_MARGIN = 0.4  # of probability
LONGEST_STEP_S = 0.3
FOR_GOOD_S = 6.0  # with the HIFU off; what looks ablated for this long is not merely hot


class Evidence:
    """It follows the model closely during a sonication, and ever more slowly after one.

    Ablation cannot be undone, so a cell that has long looked ablated stays so.
    """

    def __init__(self) -> None:
        self._recent = Canvas()
        self._settled = Canvas()
        self._lasting = Canvas()  # the least that is ever shown
        self._ablated_for_s = Canvas()
        self._time_s = -math.inf
        self._rested_s = 0.0

    def add(self, cells: Cells, probability: Floats, time_s: float, heating: bool) -> Floats:
        """Take in one (z, x) map of the cells, and return the probability that all the maps so far give."""
        step_s = min(time_s - self._time_s, LONGEST_STEP_S)
        self._time_s = time_s
        recent, settled = self._recent.under(cells), self._settled.under(cells)
        _follow(recent, probability, step_s, HEATING_S if heating else SURPRISE_S)
        if heating:
            self._rested_s = 0.0
            _follow(settled, probability, step_s, RESTING_S[1])
            shown = np.maximum(settled, recent)
        else:
            if not self._rested_s:
                np.maximum(settled, recent, out=settled)
            self._rested_s += step_s
            _follow(settled, probability, step_s, float(np.clip(self._rested_s / 2, *RESTING_S)))
            np.maximum(settled, recent - SURPRISE_MARGIN, out=settled)
            self._make_lasting(cells, settled, step_s)
            shown = settled
        return np.maximum(shown, self._lasting.under(cells))

    def keep(self, cells: Cells) -> None:
        """Hold on to what is known of these cells for good, as a new reference is about to hide it."""
        lasting = self._lasting.under(cells)
        np.maximum(lasting, self._settled.under(cells), out=lasting)

    def _make_lasting(self, cells: Cells, settled: Floats, step_s: float) -> None:
        ablated_for_s, lasting = self._ablated_for_s.under(cells), self._lasting.under(cells)
        ablated_for_s[:] = np.where(settled > THRESHOLD, ablated_for_s + step_s, 0)
        newly = (ablated_for_s >= FOR_GOOD_S) & (lasting <= THRESHOLD)
        lasting[newly] = settled[newly]


def _follow(average: Floats, newest: Floats, step_s: float, time_constant_s: float) -> None:
    average += np.float32(1 - math.exp(-step_s / time_constant_s)) * (newest - average)
