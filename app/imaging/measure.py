"""The tissue's surface, and the size of each lesion."""

from typing import NamedTuple

import numpy as np
import scipy.ndimage
from numpy.typing import NDArray

from .grid import Grid
from .records import Lesion, Sight

MIN_AREA_MM2 = 0.1  # about one resolution cell
RING_DOWN_MM = 1.0  # to this depth the array's own ringing hides any signal
STRIP_MM = 0.6
PULSE_MM = 0.4
STRAY_MM = 1.0
FLOOR_STRIP_MM = 0.3


class Surface(NamedTuple):
    """The tissue's surface, at each x."""

    z_mm: NDArray[np.float32]  # beside the block, that of its nearest edge
    on_block: NDArray[np.bool_]


def find_surface(image: NDArray[np.float32], grid: Grid) -> Surface:
    """The first strong echo under the water, in a (z, x) envelope."""
    width = min(max(round(STRIP_MM / grid.pixel_mm), 1), grid.columns)
    starts = np.arange(0, grid.columns - width + 1, width)
    strips = np.einsum("zsw->zs", image[:, : starts[-1] + width].reshape(grid.rows, -1, width))
    strips[grid.z_mm < RING_DOWN_MM] = 0
    peaks = strips.max(axis=0)
    # Beside the block there is only noise, so those strips neither count nor set the level.
    level = 0.3 * np.median(peaks[peaks >= 0.2 * np.quantile(peaks, 0.8)])
    first = (strips > level).argmax(axis=0)
    found = np.asarray(scipy.ndimage.binary_opening(peaks > level, np.ones(min(len(peaks), 3))), bool)
    pulse = np.minimum(first + np.arange(round(PULSE_MM / grid.pixel_mm) + 1)[:, None], grid.rows - 1)
    rows = first + np.take_along_axis(strips, pulse, axis=0).argmax(axis=0)
    if not found.any():
        return Surface(np.full(grid.columns, grid.top_mm, np.float32), np.zeros(grid.columns, bool))
    # The block's edge also throws an arc into the next few strips.
    stray = abs(rows[found] - scipy.ndimage.median_filter(rows[found], 15, mode="mirror"))
    found[found] = stray <= max(STRAY_MM / grid.pixel_mm, stray.min())
    depth_mm = grid.top_mm + grid.pixel_mm * scipy.ndimage.median_filter(rows[found], 5, mode="nearest")
    columns = np.arange(grid.columns)
    z_mm = np.interp(columns, starts[found] + (width - 1) / 2, depth_mm).astype(np.float32)
    # A gap of a strip or two is a dull patch or a bubble, not the block's edge.
    block = scipy.ndimage.binary_closing(np.pad(found, 2, "edge"), np.ones(3))[2:-2]
    return Surface(z_mm, np.asarray(block, bool)[np.minimum(columns // width, len(starts) - 1)])


def find_lesions(
    mask: NDArray[np.bool_],
    surface_mm: NDArray[np.float32],
    grid: Grid,
    stage_mm: float = 0.0,
    sight: Sight | None = None,
    depth_scale: float = 1.0,
) -> tuple[Lesion, ...]:
    """The mask's connected regions, from left to right. `sight` tells which may go deeper unseen."""
    used = np.flatnonzero(mask.any(axis=1))
    if not used.size:
        return ()
    mask = mask[used[0] : used[-1] + 1]
    left, right = np.flatnonzero(mask.any(axis=0))[[0, -1]]
    labels, _ = scipy.ndimage.label(mask[:, left : right + 1])  # pyright: ignore[reportGeneralTypeIssues]
    x_mm, z_mm, surface_mm = grid.x_mm[left:] + stage_mm, grid.z_mm[used[0] :], surface_mm[left:]
    half = grid.pixel_mm / 2
    lesions = []
    for label, (rows, columns) in enumerate(scipy.ndimage.find_objects(labels), 1):
        region = labels[rows, columns] == label
        area_mm2 = np.count_nonzero(region) * grid.pixel_mm**2
        if area_mm2 >= MIN_AREA_MM2:
            bottom_mm = float(z_mm[rows.stop - 1] + half)
            floor_mm = bottom_mm - grid.pixel_mm * region[::-1].argmax(axis=0)
            strips = max(int(len(floor_mm) * grid.pixel_mm / max(FLOOR_STRIP_MM, grid.pixel_mm)), 1)
            floor_mm = np.maximum.reduceat(floor_mm, np.arange(strips) * len(floor_mm) // strips)
            strips_mm = (
                x_mm[columns.start] + (np.arange(strips) + 0.5) / strips * region.shape[1] * grid.pixel_mm
            )
            lesions.append(
                Lesion(
                    left_mm=float(x_mm[columns.start] - half),
                    right_mm=float(x_mm[columns.stop - 1] + half),
                    top_mm=float(z_mm[rows.start] - half),
                    bottom_mm=bottom_mm,
                    depth_mm=depth_scale * (bottom_mm - float(surface_mm[columns].mean())),
                    area_mm2=float(area_mm2),
                    floor_mm=tuple(floor_mm.round(2).tolist()),
                    at_least=sight is not None
                    and any(map(sight.hides, strips_mm.tolist(), floor_mm.tolist())),
                )
            )
    return tuple(sorted(lesions, key=lambda lesion: lesion.left_mm))
