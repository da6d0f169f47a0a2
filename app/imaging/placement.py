"""Where an image lies for viewers: one axial slice, with tissue x to the left and depth to the back."""

import numpy as np
from numpy.typing import NDArray

from .grid import Grid

SLICE_MM = 1.0  # nominal: the beam's thickness is not measured


def to_ras(grid: Grid, stage_mm: float) -> NDArray[np.float64]:
    """The 4 x 4 matrix from (column, row, slice) to right, anterior and superior millimetres."""
    matrix = np.diag([-grid.pixel_mm, -grid.pixel_mm, SLICE_MM, 1])
    matrix[:2, 3] = -(grid.x_mm[0] + stage_mm), -grid.top_mm
    return matrix
