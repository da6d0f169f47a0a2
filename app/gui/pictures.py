"""Arrays to what is drawn: the part to tint, outlines and the surface."""

import contourpy
import numpy as np
from numpy.typing import NDArray

from ..imaging.grid import Grid
from ..imaging.records import THRESHOLD

FAINTEST = 0.1  # a lower probability is not tinted
MAX_OUTLINE_POINTS = 3000  # more is noise, and would take too long to draw
SURFACE_COLUMNS = 8  # to a point of its line
FAINTEST_SURFACE = 0.3  # of the echo along most of it


def crop(probability: NDArray, grid: Grid, stage_mm: float) -> tuple[NDArray[np.float32], Grid] | None:
    """The part that is worth drawing, and where it lies in the tissue."""
    seen = probability > FAINTEST
    rows, columns = np.flatnonzero(seen.any(axis=1)), np.flatnonzero(seen.any(axis=0))
    if not rows.size:
        return None
    part = np.fmin(np.fmax(probability[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1], 0), 1)
    centre_x_mm = float(grid.x_mm[columns[[0, -1]]].mean()) + stage_mm
    height, width = part.shape
    return part.astype(np.float32), Grid(height, width, grid.pixel_mm, centre_x_mm, float(grid.z_mm[rows[0]]))


def surface_line_mm(
    bmode: NDArray[np.float32], surface_mm: NDArray[np.float32], grid: Grid
) -> tuple[NDArray, NDArray]:
    """Its x and z, with NaN where it has no echo: beside the block, the processor only guesses."""
    rows = np.rint((np.nan_to_num(surface_mm) - grid.top_mm) / grid.pixel_mm).astype(int)
    echo = np.nan_to_num(bmode[rows.clip(0, grid.rows - 1), np.arange(grid.columns)], posinf=0)
    starts = np.arange(0, grid.columns, SURFACE_COLUMNS)
    strength = np.add.reduceat(echo, starts)
    seen = strength > FAINTEST_SURFACE * np.sort(strength)[3 * len(strength) // 4]
    return grid.x_mm[starts], np.where(seen, surface_mm[starts], np.nan)


def outline_mm(probability: NDArray[np.float32], grid: Grid) -> NDArray[np.float64]:
    """Closed curves as rows of (x, z), with NaN between them."""
    contours = contourpy.contour_generator(z=np.pad(probability, 1), line_type="ChunkCombinedNan")
    points = np.asarray(contours.lines(THRESHOLD)[0][0])
    if points.ndim != 2:
        return np.empty((0, 2))
    return (points[:MAX_OUTLINE_POINTS] - 1) * grid.pixel_mm + (grid.x_mm[0], grid.top_mm)
