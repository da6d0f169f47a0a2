"""The mammary gland: the layer between the subcutaneous margin and the chest muscle's line."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from .frame import Grey, Mask, label

STEP_PERCENTILES = (97, 93, 88, 82, 75, 65, 55, 45)
LEAST_RATIO = 3.0  # width to height
LEAST_WIDTH_SHARE = 0.2
# Where each margin's centre may lie, as shares of the depth.
TOP_ZONE, BOTTOM_ZONE = (0.0, 0.2), (0.5, 1.0)


def find_gland(image: Grey) -> Mask:
    """Step the threshold down until a long, flat white region shows in each zone.

    The image's own edge stands in for a margin that never shows.
    """
    depth, width = image.shape
    margins: dict[tuple[float, float], NDArray] = {}
    for threshold in np.percentile(image, STEP_PERCENTILES):
        labels, _ = label(image > threshold)
        lines = [
            (ratio, (z.start + z.stop) / 2 / depth, number)
            for number, (z, x) in enumerate(ndimage.find_objects(labels), 1)
            if z.start > 0 and z.stop < depth and x.stop - x.start >= LEAST_WIDTH_SHARE * width
            if (ratio := (x.stop - x.start) / (z.stop - z.start)) >= LEAST_RATIO
        ]
        for zone in {TOP_ZONE, BOTTOM_ZONE} - margins.keys():
            if inside := [line for line in lines if zone[0] <= line[1] < zone[1]]:
                margins[zone] = _trace(labels == max(inside)[2])
        if len(margins) == 2:
            break
    rows = np.arange(depth)[:, None]
    return (rows >= margins.get(TOP_ZONE, np.zeros(width))) & (rows <= margins.get(BOTTOM_ZONE, depth))


def _trace(region: Mask) -> NDArray:
    """A region's middle row in each column, carried level to the image's sides."""
    columns = np.flatnonzero(region.any(0))
    middle = np.arange(len(region)) @ region[:, columns] / region[:, columns].sum(0)
    width = region.shape[1]
    return ndimage.uniform_filter1d(np.interp(np.arange(width), columns, middle), 1 + width // 8)
