"""Speckle reduction by the 2D homogeneity histogram and directional average filters.

The paper cites this filter without describing it, so this is a reconstruction.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, special

from .frame import Grey, Mask

LEVEL, EDGE, SPOT = (1, 4, 6, 4, 1), (-1, -2, 0, 2, 1), (-1, 0, 2, 0, -1)  # Laws' texture masks
HOMOGENEITY_LEVELS = 32
FULL_TEXTURE_PERCENTILE = 85  # scaled to the maximum, which a caliper sets, speckle would count as flat
WINDOW = 5
HOMOGENEOUS_SHARE = 0.9
MAX_PASSES = 3  # each pass rescales the texture, so the share need not rise
DOMINANCE = 2.0


def homogeneity(image: NDArray[np.float32]) -> NDArray[np.float32]:
    """From 1 where the image is flat to 0 where its texture is strongest."""
    energy = np.zeros_like(image)
    for axis in (0, 1):
        level = ndimage.correlate1d(image, LEVEL, axis)
        for mask in (EDGE, SPOT):
            energy += ndimage.correlate1d(level, mask, 1 - axis) ** 2
    texture = np.sqrt(energy)
    full_texture = max(float(np.percentile(texture[::2, ::2], FULL_TEXTURE_PERCENTILE)), 1.0)
    return 1 - np.minimum(texture / full_texture, 1)


def entropy_thresholds(homogram: NDArray) -> tuple[int, int]:
    """The first row and column of the upper quadrant, for the most entropy in it and the lower one."""

    def entropy(counts: NDArray) -> NDArray:
        total = counts.cumsum(0).cumsum(1)[:-1, :-1].clip(min=1)
        return np.log(total) + special.entr(counts).cumsum(0).cumsum(1)[:-1, :-1] / total

    both = entropy(homogram) + entropy(homogram[::-1, ::-1])[::-1, ::-1]
    row, column = np.unravel_index(both.argmax(), both.shape)
    return int(row) + 1, int(column) + 1


def homogeneous(image: NDArray[np.float32]) -> Mask:
    """The pixels that are flat themselves, and whose neighbours are too."""
    levels = homogeneity(image) * (HOMOGENEITY_LEVELS - 1)
    own = levels.astype(np.intp)
    nearby = ndimage.uniform_filter(levels, WINDOW).astype(np.intp)
    counts = np.bincount((own * HOMOGENEITY_LEVELS + nearby).ravel(), minlength=HOMOGENEITY_LEVELS**2)
    least_own, least_nearby = entropy_thresholds(counts.reshape(HOMOGENEITY_LEVELS, -1).astype(float))
    return (own >= least_own) & (nearby >= least_nearby)


def directional_average(image: NDArray[np.float32]) -> NDArray[np.float32]:
    """Average along an edge, or over a square where neither direction dominates."""
    down, across = (np.abs(ndimage.sobel(image, axis)) for axis in (0, 1))
    column, row = (ndimage.uniform_filter1d(image, WINDOW, axis) for axis in (0, 1))
    square = ndimage.uniform_filter1d(row, WINDOW, 0)
    return np.where(down > DOMINANCE * across, row, np.where(across > DOMINANCE * down, column, square))


def reduce_speckle(image: Grey) -> Grey:
    """Average the pixels that are not homogeneous, again and again."""
    smooth = image.astype(np.float32)
    for _ in range(MAX_PASSES):
        keep = homogeneous(smooth)
        smooth = np.where(keep, smooth, directional_average(smooth))
        if keep.mean() >= HOMOGENEOUS_SHARE:
            break
    return np.rint(smooth).astype(np.uint8)
