"""How envelopes are shown outside the window."""

import numpy as np
from numpy.typing import NDArray

BMODE_RANGE_DB = 36.0
PHOTOACOUSTIC_RANGE_DB = 30.0
FLOOR_DB = -120.0
OUTLINE = "#35e0ff"


def top_of(envelope: NDArray) -> float:
    """The level to show as white. A few glints may exceed it."""
    return float(np.percentile(envelope, 99.95)) or 1.0


def decibels(envelope: NDArray, top: float) -> NDArray:
    return 20 * np.log10(np.fmax(envelope / top, 10 ** (FLOOR_DB / 20)))
