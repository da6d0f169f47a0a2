"""Elements and waves that mirror each other about the image's middle column.

An element hears a pixel when its mirror image hears the mirrored pixel, so the two can share every delay.
Rings, arcs and lines are nearly always symmetric in this way.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .band_pass import NO_CHANNEL
from .travel import PlaneWave

TOLERANCE_MM = 1e-4  # a thousandth of a wave at 15 MHz
TOLERANCE_US = TOLERANCE_MM / 1.5
NORMAL_TOLERANCE = 1e-4
FLIP = np.array([-1, 1, 1])


class Mirror(NamedTuple):
    """While the first side of each pair takes one wave's record, the second takes the opposite wave's."""

    pairs: NDArray[np.intp]  # (pair, side) channels. An element with no partner has NO_CHANNEL beside it
    opposite_waves: list[int]


def find_mirror(
    positions_mm: NDArray[np.floating],
    normals: NDArray[np.floating] | None,
    waves: Sequence[PlaneWave],
    centre_x_mm: float,
) -> Mirror:
    """Positions and normals are (element, 3). Leave out the normals if they do not matter."""
    centred_mm = positions_mm - (centre_x_mm, 0, 0)
    channels = np.arange(len(centred_mm))
    partners = _partners(centred_mm, centred_mm * FLIP, TOLERANCE_MM)
    if normals is not None:
        skew = np.linalg.norm(np.cross(normals * FLIP, normals[partners]), axis=1)
        partners = np.where(np.maximum(skew, skew[partners]) < NORMAL_TOLERANCE, partners, channels)

    # When each wave passes the array's two ends, which mirroring swaps.
    ends_mm = centre_x_mm + abs(centred_mm[:, 0]).max() * np.array([-1, 1])
    ends_us = np.array([wave.delay_us + wave.slope_us_per_mm * ends_mm for wave in waves])
    opposite = _partners(ends_us, ends_us[:, ::-1], TOLERANCE_US)
    if not np.allclose(ends_us[opposite], ends_us[:, ::-1], rtol=0, atol=TOLERANCE_US):
        partners = channels

    second = np.where(partners == channels, NO_CHANNEL, partners)
    return Mirror(np.stack([channels, second], axis=1)[channels <= partners], opposite.tolist())


def _partners(points: NDArray, mirrored: NDArray, tolerance: float) -> NDArray[np.intp]:
    """For each of (point, coordinate), the one point at its mirror image, or itself if there is none."""
    own = np.arange(len(points))
    near = np.ones((len(points), len(points)), np.bool_)
    for coordinate, image in zip(points.T, mirrored.T, strict=True):
        near &= (coordinate > image[:, None] - tolerance) & (coordinate < image[:, None] + tolerance)
    found = np.where(near.any(axis=1), near.argmax(axis=1), own)
    return np.where(found[found] == own, found, own)
