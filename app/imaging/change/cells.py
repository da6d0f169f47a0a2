"""Square cells of a set size in millimetres, so that what follows suits any probe and any image grid."""

import math

import numpy as np
from numpy.typing import NDArray

from ....models.jit import kernel
from ..grid import Grid

Floats = NDArray[np.floating]  # single precision throughout
Flags = NDArray[np.bool_]
CELL_MM = 0.3  # about one speckle of a 5 MHz array


class Axis:
    """How one axis of an image falls into cells."""

    def __init__(self, first_pixel_mm: float, pixel_mm: float, pixels: int) -> None:
        self.first = math.floor(first_pixel_mm / CELL_MM)  # counted from the tissue's origin
        self.count = math.ceil(pixels * pixel_mm / CELL_MM) + 1
        edges_mm = (self.first + np.arange(self.count + 1)) * CELL_MM
        edges = np.ceil((edges_mm - first_pixel_mm) / pixel_mm - 1e-6).astype(np.int64)
        # A cell that holds no pixel, past the image's edge or on a coarse grid, takes the nearest.
        starts = edges[:-1].clip(0, pixels - 1)
        self.spans = np.stack([starts, edges[1:].clip(starts + 1, pixels)], axis=1)
        pixels_mm = first_pixel_mm + np.arange(pixels) * pixel_mm
        self.pixel_places = (pixels_mm / CELL_MM - self.first - 0.5).astype(np.float32)  # in cells


class Cells:
    """The cells that cover an image. A point's (x, z) in the tissue is `offset_mm` more than in the image."""

    def __init__(self, image_grid: Grid, offset_mm: tuple[float, float] = (0.0, 0.0)) -> None:
        self.image_grid = image_grid
        self.offset_mm = offset_mm
        pixel_mm = image_grid.pixel_mm
        self.across = Axis(float(image_grid.x_mm[0]) + offset_mm[0], pixel_mm, image_grid.columns)
        self.down = Axis(image_grid.top_mm + offset_mm[1], pixel_mm, image_grid.rows)
        self.grid = Grid(  # the cells' centres, in the image's coordinates
            rows=self.down.count,
            columns=self.across.count,
            pixel_mm=CELL_MM,
            centre_x_mm=(self.across.first + self.across.count / 2) * CELL_MM - offset_mm[0],
            top_mm=(self.down.first + 0.5) * CELL_MM - offset_mm[1],
        )

    def mean_product(self, first: Floats, second: Floats) -> Floats:
        """Each cell's mean of the product of two (z, x) images."""
        return _mean_product(first, second, self.down.spans, self.across.spans)

    def mean(self, image: NDArray) -> Floats:
        image = np.ascontiguousarray(image, np.float32)
        return self.mean_product(image, np.ones_like(image))

    def to_pixels(self, values: Floats) -> Floats:
        """(z, x) values of the cells, interpolated to the image's pixels."""
        return interpolate(np.ascontiguousarray(values), self.down.pixel_places, self.across.pixel_places)


@kernel
def _mean_product(first: Floats, second: Floats, row_spans: NDArray, column_spans: NDArray) -> Floats:
    means = np.empty((len(row_spans), len(column_spans)), np.float32)
    line = np.empty(first.shape[1], np.float32)
    for cell_row in range(len(row_spans)):
        top, bottom = row_spans[cell_row]
        line[:] = 0
        for row in range(top, bottom):
            one, other = first[row], second[row]
            for column in range(len(line)):
                line[column] += one[column] * other[column]
        for cell_column in range(len(column_spans)):
            left, right = column_spans[cell_column, 0], column_spans[cell_column, 1]
            total = np.float32(0)
            for column in range(np.uintp(left), np.uintp(right)):
                total += line[column]
            means[cell_row, cell_column] = total / np.float32((bottom - top) * (right - left))
    return means


@kernel
def weighted_sum(weights: Floats, maps: Floats) -> Floats:
    """Of (map, z, x) values, with a weight for each map."""
    total = np.empty(maps.shape[1:], np.float32)
    for row in range(len(total)):
        target = total[row]
        target[:] = 0
        for index, weight in enumerate(weights):
            source = maps[index, row]
            for column in range(len(target)):
                target[column] += weight * source[column]
    return total


@kernel
def interpolate(values: Floats, rows: Floats, columns: Floats) -> Floats:
    """A (z, x) map at these fractional rows and columns, linearly. Past its edge, the edge's values hold."""
    last_row, last_column = values.shape[0] - 1, values.shape[1] - 1
    places = np.minimum(np.maximum(columns, np.float32(0)), np.float32(last_column))
    lefts = places.astype(np.uint32)
    rights = np.minimum(lefts + np.uint32(1), np.uint32(last_column))
    shares = places - lefts.astype(np.float32)
    widened = np.zeros((len(values), len(columns)), np.float32)
    for row in range(len(values)):
        source, target = values[row], widened[row]
        if source.any():  # most of a lesion map's rows are empty
            for index in range(len(columns)):
                left = source[lefts[index]]
                target[index] = left + shares[index] * (source[rights[index]] - left)
    result = np.empty((len(rows), len(columns)), np.float32)
    for index in range(len(rows)):
        place = min(max(rows[index], np.float32(0)), np.float32(last_row))
        above = widened[int(place)]
        below = widened[min(int(place) + 1, last_row)]
        share = place - np.float32(int(place))
        target = result[index]
        for column in range(len(columns)):
            target[column] = above[column] + share * (below[column] - above[column])
    return result


@kernel
def blur(values: Floats, rows: int, columns: int) -> Floats:
    """The mean of a (z, x) map over this many places to each side. Past its edge, the edge's values hold."""
    height, width = values.shape
    result = np.zeros((height, width), np.float32)
    line = np.empty(width + 2 * columns, np.float32)
    inner = line[columns : columns + width]
    weight = np.float32(1 / ((2 * rows + 1) * (2 * columns + 1)))
    for row in range(height):
        inner[:] = 0
        for near in range(row - rows, row + rows + 1):
            source = values[min(max(near, 0), height - 1)]
            for column in range(width):
                inner[column] += weight * source[column]
        line[:columns] = inner[0]
        line[columns + width :] = inner[-1]
        target = result[row]
        for shift in range(2 * columns + 1):
            shifted = line[shift : shift + width]
            for column in range(width):
                target[column] += shifted[column]
    return result


class Canvas:
    """A value for each cell of the tissue that has ever been in view. It grows only as the stage travels."""

    def __init__(self, blank: float = 0.0) -> None:
        self._blank = blank
        self._values = np.empty((0, 0), np.float32)
        self._corner = (0, 0)  # the (z, x) cell of its first value

    def under(self, cells: Cells) -> Floats:
        """The (z, x) values of these cells. Writing to them changes the canvas."""
        if not self._values.size:
            self._corner = (cells.down.first, cells.across.first)
        height, width = self._values.shape
        top = cells.down.first - self._corner[0]
        left = cells.across.first - self._corner[1]
        above, below = max(-top, 0), max(top + cells.down.count - height, 0)
        before, after = max(-left, 0), max(left + cells.across.count - width, 0)
        if above or below or before or after:
            self._values = np.pad(
                self._values, ((above, below), (before, after)), constant_values=self._blank
            )
            self._corner = (self._corner[0] - above, self._corner[1] - before)
        return self._values[top + above :, left + before :][: cells.down.count, : cells.across.count]
