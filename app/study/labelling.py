"""Editing one acquisition's labels. Points are (x, z) in mm."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import scipy.ndimage
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from ...models.runtime import Network
from ...models.segmenter import Segmenter
from .masks import ABLATED, NOT_ABLATED, UNLABELLED, Labels, encode_mask
from .store import Acquisition, Study
from .takes import latest, write_durably

Point = tuple[float, float]
MAX_UNDO = 200
SURE = 0.9  # a proposal leaves unlabelled whatever its model is less sure of


class Sheet:
    """Each finished edit is on disk when its call returns. Earlier labels stay as an older take."""

    def __init__(self, acquisition: Acquisition) -> None:
        self.acquisition, self._grid = acquisition, acquisition.design.grid
        stored = acquisition.labels()
        self.labels: Labels = np.full(self._grid.shape, UNLABELLED, np.int8) if stored is None else stored
        self._saved = self.labels.copy()
        self._undo: list[Labels] = []
        self._redo: list[Labels] = []
        self._take: Path | None = None

    @property
    def can_undo(self) -> bool:
        return bool(self._undo)

    @property
    def can_redo(self) -> bool:
        return bool(self._redo)

    def brush(self, start: Point, end: Point, radius_mm: float, value: int) -> None:
        """One piece of a stroke, which `commit` ends."""
        x, z = self._grid.x_mm - start[0], self._grid.z_mm[:, None] - start[1]
        dx, dz = end[0] - start[0], end[1] - start[1]
        along = np.clip((x * dx + z * dz) / (dx * dx + dz * dz or 1), 0, 1)
        reach_mm = max(radius_mm, 0.71 * self._grid.pixel_mm)  # at least the pixel under the pointer
        self.labels[(x - along * dx) ** 2 + (z - along * dz) ** 2 <= reach_mm**2] = value

    def polygon(self, corners: Sequence[Point], value: int) -> None:
        if len(corners) > 2:
            grid, mask = self._grid, Image.new("1", (self._grid.columns, self._grid.rows))
            pixels = np.rint((np.array(corners) - (grid.x_mm[0], grid.z_mm[0])) / grid.pixel_mm)
            ImageDraw.Draw(mask).polygon(pixels.clip(-1e6, 1e6).ravel().tolist(), fill=1)
            self.labels[np.asarray(mask)] = value
            self.commit()

    def replace(self, labels: Labels) -> None:
        self.labels = labels.copy()
        self.commit()

    def fill_around(self, margin_mm: float) -> None:
        """Mark as not ablated all that is unlabelled and further than this from any ablated pixel."""
        far = np.ones(self._grid.shape, bool)
        if (self.labels == ABLATED).any():
            distance = scipy.ndimage.distance_transform_edt(self.labels != ABLATED, self._grid.pixel_mm)
            far = np.asarray(distance) > margin_mm
        self.replace(np.where(far & (self.labels == UNLABELLED), np.int8(NOT_ABLATED), self.labels))

    def commit(self) -> None:
        if not np.array_equal(self.labels, before := self._saved):
            self._save(self.labels)
            self._undo, self._redo = [*self._undo, before][-MAX_UNDO:], []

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
        if self._take and self._take == latest(self.acquisition.folder, "labels"):
            write_durably(self._take, encode_mask(labels))
        else:
            self._take = self.acquisition.add_labels(labels)
        self._saved = labels.copy()


def previous_labels(study: Study, acquisition: Acquisition) -> Labels:
    """Those of the nearest earlier acquisition of the block that has any, moved with the stage."""
    block = study.acquisitions(acquisition.block)
    for earlier in reversed(block[: [each.name for each in block].index(acquisition.name)]):
        if (labels := earlier.labels()) is not None:
            columns = round((earlier.stage_mm - acquisition.stage_mm) / study.grid.pixel_mm)
            return scipy.ndimage.shift(labels, (0, columns), order=0, cval=UNLABELLED).astype(np.int8)
    raise ValueError(f"no earlier acquisition of {acquisition.block} has labels")


def propose(acquisition: Acquisition, model: Path) -> Labels:
    grid, wavelengths_nm = acquisition.design.grid, Network(model).card.wavelengths_nm
    segmenter = Segmenter(model, wavelengths_nm, grid.shape, grid.pixel_mm)
    probability: NDArray = segmenter(acquisition.images(wavelengths_nm))
    sure = [probability >= SURE, probability <= 1 - SURE]
    return np.select(sure, [ABLATED, NOT_ABLATED], UNLABELLED).astype(np.int8)
