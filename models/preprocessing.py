"""From (wavelength, z, x) envelopes, already divided by pulse energy, to what a network takes."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from .jit import kernel

Floats = NDArray[np.float32]
POOL = 4  # pixels to a side: about one resolution cell


def max_normalised(images: Floats) -> Floats:
    """Wu et al.: each pixel over its own maximum, which leaves its spectrum and lifts noise to full scale."""
    return images / np.maximum(images.max(axis=0), np.finfo(np.float32).tiny)


def pooled(images: Floats) -> Floats:
    """Each wavelength's contrast, then signal level, then spectral scatter, on cells of POOL x POOL pixels.

    It serves the live networks that users trained with release 0.2.0, which can be run but not trained.
    Averaging before dividing weights bright speckle over its noisy nulls, and the last two channels tell
    noise from spectrum. None of them depends on the scanner's gain.
    """
    means, scatter = _pool(np.ascontiguousarray(images))
    logs = np.log(means / (means.mean() + np.float32(1e-30)) + np.float32(1e-3))
    level = logs.mean(axis=0)
    return np.stack([*np.tanh(12 * (logs - level)), level / 2, np.sqrt(scatter) * 2 - 1])


@kernel
def _pool(images: Floats) -> tuple[Floats, Floats]:
    count, rows, columns = images.shape
    shape = (-(-rows // POOL), -(-columns // POOL))
    sums = np.zeros((count + 1, *shape), np.float32)
    lines = np.zeros((count + 1, shape[1] * POOL), np.float32)
    low, high = np.empty(columns, np.float32), np.empty(columns, np.float32)
    for cell_row in range(shape[0]):
        lines[:] = 0
        for offset in range(POOL):
            row = min(cell_row * POOL + offset, rows - 1)
            low[:], high[:] = np.inf, 1e-30
            for index in range(count):
                for x in range(columns):
                    value = images[index, row, x]
                    lines[index, x] += value
                    low[x], high[x] = min(low[x], value), max(high[x], value)
            for x in range(columns):
                lines[count, x] += max(np.float32(1) - low[x] / high[x], np.float32(0))
        for index in range(count + 1):
            lines[index, columns:] = lines[index, columns - 1]
            for cell in range(shape[1]):
                for offset in range(POOL):
                    sums[index, cell_row, cell] += lines[index, cell * POOL + offset]
    sums /= POOL**2
    return sums[:count], sums[count]


PREPROCESSING: dict[str, Callable[[Floats], Floats]] = {"max_normalised": max_normalised, "pooled": pooled}
