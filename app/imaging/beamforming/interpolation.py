"""Tables that take a complex image from the points where it is summed to the grid's pixels."""

import numpy as np
from numpy.typing import NDArray

from .lanes import LANES, Floats, aligned_zeros

TAPS = 12
BAND_SHARE = 0.8  # of the sampling rate, that so many taps can interpolate


def across(position: NDArray[np.floating], columns: int) -> tuple[NDArray[np.intp], Floats]:
    """Interpolation to pixels at these positions among so many columns, taken in blocks of LANES.

    Returns the (block, source) columns that each block draws on, and their (block, source, lane) weights.
    """
    position = np.pad(position, (0, -len(position) % LANES), "edge")
    first = np.clip(np.floor(position) + 1 - TAPS // 2, 0, columns - TAPS).astype(np.intp)
    block, lane = np.divmod(np.arange(len(position))[:, None], LANES)
    source = first[:, None] - first[::LANES][block] + np.arange(TAPS)
    mix = aligned_zeros((len(position) // LANES, source.max() + 1, LANES))
    mix[block, source, lane] = weights(position - first)
    return np.minimum(first[::LANES, None] + np.arange(mix.shape[1]), columns - 1), mix


def row_stride(band_per_row: float) -> int:
    """Of so many rows, only one need be summed."""
    return max(int(BAND_SHARE / band_per_row), 1)


def down(
    smooth: NDArray[np.bool_], band_per_row: float
) -> tuple[NDArray[np.bool_], NDArray[np.int32], Floats]:
    """Which rows must be summed, and for every row the (row, tap) summed rows and weights that make it.

    A row is interpolated only from rows that are `smooth`. One that is summed has the single weight 1.
    """
    stride = row_stride(band_per_row)
    row = np.arange(len(smooth))
    window = (row[:, None] // stride + 1 - TAPS // 2 + np.arange(TAPS)) * stride
    mix = weights((row - window[:, 0]) / stride).astype(np.float32)
    summed = (row % stride == 0) | ~np.isin(window, row[smooth]).all(axis=1)
    window[summed] = row[summed, None]
    mix[summed] = np.eye(TAPS)[0]
    return summed, (summed.cumsum() - 1)[window].astype(np.int32), mix


def weights(
    position: NDArray[np.floating], count: int = TAPS, band_share: float = BAND_SHARE
) -> NDArray[np.floating]:
    """Least-squares band-limited interpolation from samples 0 to count - 1, as (position, tap)."""
    taps = np.arange(count)
    among = np.sinc(band_share * (taps[:, None] - taps)) + 1e-5 * np.eye(count)
    return np.ascontiguousarray(np.linalg.solve(among, np.sinc(band_share * (position - taps[:, None]))).T)
