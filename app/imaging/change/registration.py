"""Where each part of the tissue was in an earlier image, found by following its speckle.

First the whole block's slip is found, and then how far each small tile has strayed from that, as it does
round a lesion that shrinks.
"""

from dataclasses import dataclass

import numpy as np
import scipy.fft
from numpy.typing import NDArray

from ....models.jit import kernel
from ..grid import Grid
from ..measure import RING_DOWN_MM
from .cells import Floats, blur, interpolate

STEP_MM = (0.13, 0.06)  # (z, x): speckle is followed on pixels of about this size
LAYER_MM = 0.6  # to each side; what is smoother than this along x is a layer, not speckle
MAX_SLIP_MM = 2.0
LEAST_PEAK = 6.0  # standard deviations, by which the right slip stands out from the others
TILE_MM = 0.75
STRAY_STEPS = (3, 6)  # (z, x): the furthest that a tile is sought, about 0.45 mm
CHANCE_MATCH = 0.4  # a tile's best correlation reaches this even with other speckle
STRAY_COST = 0.1  # of correlation, at the furthest


@dataclass(frozen=True)
class Displacement:
    """How to get from a point in the present image to the same tissue in the earlier one."""

    slip_mm: tuple[float, float]  # (x, z), of the whole block, the stage's move included
    along_x_mm: Floats  # (z, x) by tile, slip included
    along_z_mm: Floats
    tile_pixels: tuple[int, int]

    def differs_mm(self, other: "Displacement") -> float:
        along_x_mm = abs(self.along_x_mm - other.along_x_mm).max()
        along_z_mm = abs(self.along_z_mm - other.along_z_mm).max()
        return float(max(along_x_mm, along_z_mm))

    def warp(self, earlier: Floats, grid: Grid) -> Floats:
        """Earlier (image, z, x) envelopes, as they would lie now."""
        tiles = [
            ((np.arange(pixels) + 0.5) / size - 0.5).astype(np.float32)
            for pixels, size in zip(grid.shape, self.tile_pixels, strict=True)
        ]
        down = interpolate(self.along_z_mm / np.float32(grid.pixel_mm), *tiles)
        across = interpolate(self.along_x_mm / np.float32(grid.pixel_mm), *tiles)
        return _warp(earlier, down, across)


class Speckle:
    """An envelope image's fine pattern, without its brightness, which light and heat change."""

    def __init__(self, image: Floats, grid: Grid) -> None:
        self._steps = tuple(max(round(mm / grid.pixel_mm), 1) for mm in STEP_MM)
        self._step_mm = np.array(self._steps) * grid.pixel_mm
        coarse = _block_means(image, self._steps[0], self._steps[1])
        level = blur(coarse, 0, max(round(LAYER_MM / self._step_mm[1]), 2))
        sampled = level[::2, ::8]
        noise = np.quantile(sampled[sampled > 0], 0.2) if sampled.any() else 1.0
        self._pattern = _pattern(coarse, level, np.float32(2 * noise))
        self._pattern[: max(round((RING_DOWN_MM - grid.top_mm) / self._step_mm[0]), 0)] = 0

    def trace_back(self, earlier: "Speckle", moved_mm: float = 0.0) -> Displacement | None:
        """None if the two do not show the same tissue. `moved_mm` is how far the stage has gone since."""
        expected = round(moved_mm / self._step_mm[1])
        slip = _best_slip(self._pattern, _shifted(earlier._pattern, 0, expected), MAX_SLIP_MM / self._step_mm)
        if slip is None:
            return None
        slip[1] += expected
        whole = np.rint(slip).astype(int)
        tile = np.maximum(np.rint(TILE_MM / self._step_mm), 1).astype(int)
        stray = _strays(self._pattern, _shifted(earlier._pattern, *whole), tile, slip - whole)
        along_z_mm, along_x_mm = ((stray + slip[:, None, None]) * self._step_mm[:, None, None]).astype("f4")
        slip_z_mm, slip_x_mm = (slip * self._step_mm).tolist()
        tile_rows, tile_columns = (tile * self._steps).tolist()
        return Displacement((slip_x_mm, slip_z_mm), along_x_mm, along_z_mm, (tile_rows, tile_columns))


def _shifted(pattern: Floats, rows: int, columns: int) -> Floats:
    """What lies this many rows and columns further on, or zero."""
    height, width = pattern.shape
    result = np.zeros_like(pattern)
    if abs(rows) < height and abs(columns) < width:
        source = pattern[max(rows, 0) : height + min(rows, 0), max(columns, 0) : width + min(columns, 0)]
        result[max(-rows, 0) :, max(-columns, 0) :][: source.shape[0], : source.shape[1]] = source
    return result


def _best_slip(present: Floats, earlier: Floats, most_steps: NDArray) -> NDArray | None:
    """The (z, x) shift, in steps, at which the two patterns agree best, if it stands out."""
    shape = [scipy.fft.next_fast_len(size, real=True) for size in present.shape]
    now, then = (np.asarray(scipy.fft.rfft2(pattern, shape)) for pattern in (present, earlier))
    spectrum = np.conj(now) * then
    agreement = np.asarray(scipy.fft.irfft2(spectrum, shape))
    most = np.minimum(most_steps, (np.array(shape) - 1) // 2).astype(int)
    rows = np.arange(-most[0], most[0] + 1)
    columns = np.arange(-most[1], most[1] + 1)
    near = agreement[rows][:, columns]
    if min(near.shape) < 3 or not near.max() > LEAST_PEAK * agreement[rows].std():
        return None
    return _peaks(near[:, :, None, None])[:2, 0, 0] - most


def _strays(present: Floats, earlier: Floats, tile: NDArray, rest: NDArray) -> Floats:
    """(2, z, x): each tile's shift in steps beyond the slip. `earlier` has had all of that but `rest`."""
    reach_rows, reach_columns = STRAY_STEPS
    padded = np.pad(earlier, ((reach_rows,) * 2, (reach_columns,) * 2))
    products = _tile_products(present, padded, *tile)
    energy = _tile_products(present, present, *tile)[0, 0] * _tile_products(earlier, earlier, *tile)[0, 0]
    rows, columns = np.mgrid[-1 : 1 : products.shape[0] * 1j, -1 : 1 : products.shape[1] * 1j]
    cost = (STRAY_COST * np.hypot(rows, columns)).astype(np.float32)
    match = products / (np.sqrt(energy) + np.float32(1e-9)) - cost[:, :, None, None]
    down, across, best = _peaks(match)
    # A tile that matches no better than chance follows its neighbours, or else the slip.
    trust = np.maximum(best - CHANCE_MATCH, 0) ** 2
    total = blur(trust, 1, 1) + np.float32(0.002)
    strays = (down - reach_rows - rest[0], across - reach_columns - rest[1])
    return np.stack([blur((trust * stray).astype(np.float32), 1, 1) / total for stray in strays])


@kernel
def _tile_products(present: Floats, earlier: Floats, tile_rows: int, tile_columns: int) -> Floats:
    """(shift in z, shift in x, tile row, tile column) sums of products, over each tile and its neighbours.

    There are as many shifts as fit `present` into `earlier`.
    """
    height, width = present.shape
    shifts = (earlier.shape[0] - height + 1, earlier.shape[1] - width + 1)
    tiles = (-(-height // tile_rows), -(-width // tile_columns))
    products = np.empty((*shifts, *tiles), np.float32)
    sums = np.empty(tiles, np.float32)
    line = np.empty(tiles[1] * tile_columns, np.float32)
    for down in range(shifts[0]):
        for across in range(shifts[1]):
            for tile_row in range(tiles[0]):
                line[:] = 0
                for row in range(tile_row * tile_rows, min((tile_row + 1) * tile_rows, height)):
                    here, there = present[row], earlier[row + down, across:]
                    for column in range(width):
                        line[column] += here[column] * there[column]
                total = sums[tile_row]
                total[:] = 0
                for within in range(tile_columns):
                    for tile in range(tiles[1]):
                        total[tile] += line[np.uintp(tile * tile_columns + within)]
            products[down, across] = blur(sums, 1, 1)
    return products


@kernel
def _peaks(scores: Floats) -> Floats:
    """For each (z, x) of (row, column, z, x) scores: the best fractional row and column, and its score."""
    _, columns, height, width = scores.shape
    found = np.empty((3, height, width), np.float32)
    for z in range(height):
        for x in range(width):
            table = scores[:, :, z, x]
            row, column = divmod(int(table.argmax()), columns)
            found[0, z, x] = row + _vertex(table[:, column], row)
            found[1, z, x] = column + _vertex(table[row], column)
            found[2, z, x] = table[row, column]
    return found


@kernel
def _vertex(values: Floats, at: int) -> float:
    """How far from `at` the parabola through it and its neighbours peaks."""
    if not 0 < at < len(values) - 1:
        return 0.0
    bend = 2 * values[at] - values[at - 1] - values[at + 1]
    return (values[at + 1] - values[at - 1]) / (2 * bend) if bend > 0 else 0.0


@kernel
def _block_means(image: Floats, rows: int, columns: int) -> Floats:
    means = np.zeros((max(image.shape[0] // rows, 1), max(image.shape[1] // columns, 1)), np.float32)
    weight = np.float32(1 / (rows * columns))
    for row in range(min(len(means) * rows, len(image))):
        source, target = image[row], means[row // rows]
        for within in range(min(columns, len(source))):
            for column in range(len(target)):
                target[column] += weight * source[np.uintp(column * columns + within)]
    return means


@kernel
def _pattern(image: Floats, level: Floats, noise: np.float32) -> Floats:
    """Relative departures from the level, faded where that is under `noise`, and capped for bright spots."""
    pattern = np.empty_like(image)
    for row in range(image.shape[0]):
        for column in range(image.shape[1]):
            strength = level[row, column] / noise
            departure = image[row, column] / noise - strength
            pattern[row, column] = min(departure * strength / (strength * strength + np.float32(1)), 1)
    return pattern


@kernel
def _warp(images: Floats, down: Floats, across: Floats) -> Floats:
    """(image, z, x) values from `down` rows and `across` columns further on, or else from the edge."""
    count, height, width = images.shape
    warped = np.empty_like(images)
    corners = np.empty(width, np.uint32)  # the flat index of the pixel above and left of each source
    lower, righter = np.empty(width, np.float32), np.empty(width, np.float32)
    right, below = np.uintp(1), np.uintp(width)
    for row in range(height):
        for column in range(width):
            z = min(max(np.float32(row) + down[row, column], np.float32(0)), np.float32(height - 1))
            x = min(max(np.float32(column) + across[row, column], np.float32(0)), np.float32(width - 1))
            top, left = min(np.int32(z), np.int32(height - 2)), min(np.int32(x), np.int32(width - 2))
            corners[column] = top * width + left
            lower[column], righter[column] = z - np.float32(top), x - np.float32(left)
        for index in range(count):
            source, target = images[index].ravel(), warped[index, row]
            for column in range(width):
                at = np.uintp(corners[column])
                upper = source[at] + righter[column] * (source[at + right] - source[at])
                at += below
                under = source[at] + righter[column] * (source[at + right] - source[at])
                target[column] = upper + lower[column] * (under - upper)
    return warped
