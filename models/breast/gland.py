"""The mammary gland: the layer between the subcutaneous margin and the chest muscle's line."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from .frame import Grey, Mask, label

STEP_PERCENTILES = (97, 93, 88, 82, 75, 65, 55, 45)
LEAST_RATIO = 3.0  # width to height
LEAST_WIDTH_SHARE = 0.2
# Where each margin's centre may lie, as shares of the depth.
TOP_ZONE, BOTTOM_ZONE = (0.0, 0.2), (0.5, 1.0)


class _Line(NamedTuple):
    width_to_height: float
    depth_share: float
    number: int  # among the labels


def _flat_lines(labels: NDArray) -> Iterator[_Line]:
    """The long, flat regions that touch neither the top nor the bottom."""
    depth, width = labels.shape
    for number, (rows, columns) in enumerate(ndimage.find_objects(labels), 1):
        length = columns.stop - columns.start
        ratio = length / (rows.stop - rows.start)
        is_clear = rows.start > 0 and rows.stop < depth
        if is_clear and length >= LEAST_WIDTH_SHARE * width and ratio >= LEAST_RATIO:
            yield _Line(ratio, (rows.start + rows.stop) / 2 / depth, number)


def find_gland(image: Grey) -> Mask:
    """Step the threshold down until a long, flat white region shows in each zone.

    The image's own edge stands in for a margin that never shows.
    """
    depth, width = image.shape
    margins: dict[tuple[float, float], NDArray] = {}
    for threshold in np.percentile(image, STEP_PERCENTILES):
        labels, _ = label(image > threshold)
        lines = list(_flat_lines(labels))
        for zone in {TOP_ZONE, BOTTOM_ZONE} - margins.keys():
            inside = [line for line in lines if zone[0] <= line.depth_share < zone[1]]
            if inside:
                flattest = max(inside)
                margins[zone] = _trace(labels == flattest.number)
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
