"""Find the HIFU focus from a test lesion: it is where the photoacoustic image first changes."""

import numpy as np
import scipy.ndimage
from numpy.typing import NDArray

from .grid import Grid

SMOOTHING_MM = 0.4
MIN_CONTRAST = 2.5  # of the peak over the rest of the lit tissue


def relative_change(before: NDArray, after: NDArray, grid: Grid) -> NDArray:
    """Of (wavelength, z, x) images. Heat raises the Grueneisen parameter by about 4% a degree."""
    change, level = (
        scipy.ndimage.gaussian_filter(image.mean(axis=0), SMOOTHING_MM / grid.pixel_mm)
        for image in (abs(after - before), before)
    )
    return change / (level + 2 * np.median(level))


def locate_focus(change: NDArray, grid: Grid) -> tuple[float, float]:
    """(x, z) in the image."""
    if change.max() < MIN_CONTRAST * np.percentile(change, 95):
        raise ValueError(
            "no hot spot was seen: check the amplifier and coupling, or raise --power-w or --time-s"
        )
    labels, _ = scipy.ndimage.label(change > 0.5 * change.max())  # pyright: ignore[reportGeneralTypeIssues]
    rows, columns = np.nonzero(labels == labels.flat[change.argmax()])
    return round(float(grid.x_mm[columns].mean()), 2), round(float(grid.z_mm[rows].mean()), 2)
