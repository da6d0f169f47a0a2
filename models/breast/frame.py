"""Find the scan inside the scanner's frame, and move between its pixels and a working grid."""

from typing import TypeAlias, cast

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

Grey: TypeAlias = NDArray[np.uint8]
Mask: TypeAlias = NDArray[np.bool_]
Box: TypeAlias = tuple[slice, slice]

SEARCH_GRID = (96, 96)
FLAT_LEVELS = 3  # JPEG leaves this much ripple in a flat frame
SMALLEST_SCAN_SHARE = 0.15
FAINTEST_ECHO_LEVEL = 10
LEAST_TISSUE_SHARE = 0.05


def resize(image: NDArray, shape: tuple[int, ...]) -> NDArray:
    """Resample a uint8 or float32 image to (z, x) `shape`, averaging when it shrinks."""
    return np.array(Image.fromarray(image).resize((shape[1], shape[0]), Image.Resampling.BILINEAR))


def label(mask: NDArray, *, diagonal: bool = False) -> tuple[NDArray[np.int32], int]:
    """Number a mask's connected regions from 1, and count them."""
    return cast(tuple[NDArray[np.int32], int], ndimage.label(mask, np.ones((3, 3)) if diagonal else None))


def region_at(mask: Mask, z: int, x: int) -> Mask:
    """The connected part of a mask that holds this pixel; empty if the pixel is outside it."""
    labels, _ = label(mask)
    return mask & (labels == labels[z, x])


def find_scan(image: Grey) -> Box:
    """The box around the echoes, without flat margins and the text in them."""
    whole = slice(0, image.shape[0]), slice(0, image.shape[1])
    border = np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])
    level = int(np.median(border))
    if np.mean(border == level) < 0.5:
        level = 0
    echoes = (image < level - FLAT_LEVELS) | (image > level + FLAT_LEVELS)
    solid = resize(echoes * np.uint8(255), SEARCH_GRID) > 160
    labels, count = label(ndimage.grey_opening(solid, 7))
    if not count:
        return whole
    areas = np.bincount(labels.ravel())
    areas[0] = 0
    cells = np.nonzero((areas > 0.25 * areas.max())[labels])  # a shadow can cut the scan in two
    if np.prod(np.ptp(cells, axis=1) + 1) < SMALLEST_SCAN_SHARE * solid.size:
        return whole
    rows, columns = (
        slice(index.min() * size // grid, -(-(index.max() + 1) * size // grid))
        for index, size, grid in zip(cells, image.shape, SEARCH_GRID, strict=True)
    )
    return rows, columns


def shows_tissue(image: Grey) -> bool:
    """Whether it has an expanse of speckle. A probe in air, a page of text and a mask have none."""
    lit = resize((image > FAINTEST_ECHO_LEVEL) * np.uint8(255), SEARCH_GRID) > 200
    varying = resize((image[1:] != image[:-1]) * np.uint8(255), SEARCH_GRID) > 50
    return bool(ndimage.grey_opening(lit & varying, 5).mean() >= LEAST_TISSUE_SHARE)


def paste(values: NDArray, box: Box, shape: tuple[int, ...]) -> NDArray:
    """Stretch working-grid `values` over `box` in an image of `shape` that is zero elsewhere."""
    image = np.zeros(shape, values.dtype)
    image[box] = resize(values, image[box].shape)
    return image


def bounds(mask: Mask) -> Box:
    """The smallest box that holds it, or one pixel if it is empty."""
    rows, columns = (np.flatnonzero(mask.any(axis)) for axis in (1, 0))
    return np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1] if rows.size else np.s_[:1, :1]


def rim(mask: Mask, pixels: int) -> Mask:
    """The part of a mask that lies within so many pixels of its edge."""
    edge, box = mask.copy(), bounds(mask)
    edge[box] = np.logical_xor(mask[box], ndimage.binary_erosion(mask[box], iterations=pixels))
    return edge
