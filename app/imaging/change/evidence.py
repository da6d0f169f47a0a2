"""The model's maps, gathered over time in the tissue's coordinates, so that the outline is steady."""

import math

import numpy as np
from numpy.typing import NDArray

from ..records import THRESHOLD
from .cells import Canvas, Cells, Flags, Floats

HEATING_S = 0.08  # time constants: of the map where a lesion is growing,
SURPRISE_S = 1.0  # of the watch for one that forms anywhere else,
RESTING_S = (0.3, 30.0)  # and the least and most at rest, where it grows with the time since the heating
SURPRISE_MARGIN = 0.4  # of probability
SURE = 0.8  # a probability
LONGEST_STEP_S = 0.3
FOR_GOOD_S = 6.0  # without heating; what looks ablated for this long is not merely hot


class Evidence:
    """It follows the model closely where the tissue is being heated, and ever more slowly afterwards.

    Ablation cannot be undone, so a cell that has long looked ablated stays so.
    """

    def __init__(self) -> None:
        self._recent = Canvas()
        self._settled = Canvas()
        self._lasting = Canvas()  # the least that is ever shown
        self._rested_s = Canvas(2 * RESTING_S[1])  # tissue that comes into view has long been at rest
        self._ablated_for_s = Canvas()
        self._time_s = -math.inf

    def add(
        self, cells: Cells, probability: Floats, time_s: float, heated: NDArray, judged: NDArray
    ) -> Floats:
        """Take in one (z, x) map of the cells, and return the probability that all the maps so far give.

        `heated` and `judged` say of each column whether HIFU is near it, and whether the map counts there.
        """
        step_s = np.float32(min(time_s - self._time_s, LONGEST_STEP_S)) * judged
        self._time_s = time_s
        recent = self._recent.under(cells)
        settled = self._settled.under(cells)
        rested_s = self._rested_s.under(cells)

        just_ended = (rested_s == 0) & ~heated
        np.maximum(settled, recent, out=settled, where=just_ended)
        rested_s += step_s
        rested_s[:, heated] = 0
        _follow(recent, probability, step_s / np.where(heated, HEATING_S, SURPRISE_S))
        settling_s = np.where(heated, np.float32(RESTING_S[1]), (rested_s / 2).clip(*RESTING_S))
        _follow(settled, probability, step_s / settling_s)
        np.maximum(settled, recent - SURPRISE_MARGIN, out=settled, where=~heated)

        lasting = self._lasting.under(cells)
        ablated_for_s = self._ablated_for_s.under(cells)
        # The core of a lesion that has cooled is not put in doubt by the heating of its neighbour.
        ablated_for_s += step_s * (~heated | (settled > SURE))
        ablated_for_s *= settled > THRESHOLD
        np.copyto(lasting, settled, where=(ablated_for_s >= FOR_GOOD_S) & (lasting <= THRESHOLD))
        return np.maximum(np.maximum(settled, lasting), recent * heated)

    def ablated(self, cells: Cells) -> Flags:
        """Which of these (z, x) cells have looked ablated for more than a moment."""
        return np.maximum(self._settled.under(cells), self._lasting.under(cells)) > THRESHOLD

    def keep(self, cells: Cells) -> None:
        """Hold on to what is known of these cells for good, as a new reference is about to hide it."""
        lasting = self._lasting.under(cells)
        np.maximum(lasting, self._settled.under(cells), out=lasting)


def _follow(average: Floats, newest: Floats, time_constants: NDArray) -> None:
    """Move an exponential average on by this many of its time constants."""
    average += (1 - np.exp(-time_constants.astype(np.float32))) * (newest - average)
