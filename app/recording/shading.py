"""How envelopes are shown."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

BMODE_RANGE_DB = 36.0
PHOTOACOUSTIC_RANGE_DB = 30.0
FLOOR_DB = -120.0
OUTLINE = "#35e0ff"


@dataclass(frozen=True)
class Levels:
    """Decibels above one unit of the envelope."""

    top_db: float
    range_db: float


def log_compress(envelope: NDArray[np.float32], levels: Levels) -> NDArray[np.uint8]:
    """An envelope as grey levels, in equal steps of decibels."""
    top = np.float32(10 ** (levels.top_db / 20))
    floor = np.float32(10 ** ((levels.top_db - levels.range_db) / 20))
    scaled = np.fmax(envelope, floor)  # which also makes NaN black
    np.minimum(scaled, top, out=scaled)
    scaled /= floor
    np.log(scaled, out=scaled)
    scaled *= np.float32(255.5) / np.log(top / floor)
    return scaled.astype(np.uint8)


def top_of(envelope: NDArray) -> float:
    """The level to show as white. A few glints may exceed it."""
    return float(np.percentile(envelope, 99.95)) or 1.0


def decibels(envelope: NDArray, top: float) -> NDArray:
    """An envelope's level against `top`, and never under FLOOR_DB."""
    return 20 * np.log10(np.fmax(envelope / top, 10 ** (FLOOR_DB / 20)))
