"""Labels that a person paints over an image, with undo."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

Point = tuple[float, float]  # (x, z), in the drawing's unit of length
Labels = NDArray[np.int8]  # (z, x)
MAX_UNDO = 200


def _span(offsets: NDArray, length: float, reach: float) -> slice:
    """Those of these rising offsets that are within reach of the stretch from 0 to `length`."""
    first = np.searchsorted(offsets, min(length, 0) - reach, "left")
    return slice(first, np.searchsorted(offsets, max(length, 0) + reach, "right"))


class Drawing:
    """Each finished edit has gone through `save` when its call returns.

    `origin` is the centre of the first pixel, and `pixel` the (x, z) size of each.
    """

    def __init__(self, labels: Labels, origin: Point, pixel: Point, save: Callable[[Labels], None]) -> None:
        self.labels = labels
        self.origin = origin
        self.pixel = pixel
        self._write = save
        self._saved = labels.copy()
        self._undo: list[Labels] = []
        self._redo: list[Labels] = []

    @property
    def can_undo(self) -> bool:
        return bool(self._undo)

    @property
    def can_redo(self) -> bool:
        return bool(self._redo)

    def brush(self, start: Point, end: Point, radius: float, value: int) -> None:
        """One piece of a stroke, which `commit` ends."""
        reach = max(radius, 0.71 * max(self.pixel))  # at least the pixel under the pointer
        rows, columns = self.labels.shape
        x = self.origin[0] + self.pixel[0] * np.arange(columns) - start[0]
        z = self.origin[1] + self.pixel[1] * np.arange(rows)[:, None] - start[1]
        dx, dz = end[0] - start[0], end[1] - start[1]
        across = _span(x, dx, reach)
        down = _span(z[:, 0], dz, reach)
        x, z = x[across], z[down]
        along = np.clip((x * dx + z * dz) / (dx * dx + dz * dz or 1), 0, 1)
        self.labels[down, across][(x - along * dx) ** 2 + (z - along * dz) ** 2 <= reach**2] = value

    def polygon(self, corners: Sequence[Point], value: int) -> None:
        if len(corners) > 2:
            rows, columns = self.labels.shape
            inside = Image.new("1", (columns, rows))
            pixels = np.rint((np.array(corners) - self.origin) / self.pixel)
            ImageDraw.Draw(inside).polygon(pixels.clip(-1e6, 1e6).ravel().tolist(), fill=1)
            self.labels[np.asarray(inside)] = value
            self.commit()

    def replace(self, labels: Labels) -> None:
        self.labels = labels.copy()
        self.commit()

    def commit(self) -> None:
        """Save what has changed, as one step to undo."""
        before = self._saved
        if not np.array_equal(self.labels, before):
            self._save(self.labels)
            self._undo = [*self._undo, before][-MAX_UNDO:]
            self._redo = []

    def undo(self) -> None:
        self._step(self._undo, self._redo)

    def redo(self) -> None:
        self._step(self._redo, self._undo)

    def _step(self, source: list[Labels], target: list[Labels]) -> None:
        if source:
            before = self._saved
            self._save(source[-1])
            self.labels = source.pop().copy()
            target.append(before)

    def _save(self, labels: Labels) -> None:
        self._write(labels)
        self._saved = labels.copy()
