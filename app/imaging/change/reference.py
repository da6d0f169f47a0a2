"""The tissue as it was before ablation, and that picture laid over the tissue as it lies now."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..grid import Grid
from .cells import Cells, Floats
from .registration import Displacement, Speckle
from .signal import Signal, measure

SAME_WARP_MM = 0.04  # a displacement that changes by less needs no new warp
LEAST_OVERLAP_CELLS = 8


@dataclass(frozen=True)
class Aligned:
    """A reference, warped to the present images."""

    displacement: Displacement
    cells: Cells
    columns: slice  # of the cells that the reference covers
    signal: Signal
    echo_power: Floats | None  # (z, x) by cell


@dataclass(frozen=True)
class Reference:
    images: Floats  # (wavelength, z, x) envelopes
    grid: Grid
    bmode: Floats | None = None  # (z, x) envelope
    stage_mm: float = 0.0
    slip_mm: tuple[float, float] = (0.0, 0.0)  # (x, z) back to where the block lay in its first reference

    def align(
        self, images: Floats, bmode: Floats | None, stage_mm: float, last: Aligned | None = None
    ) -> Aligned | None:
        """None if the images do not show this tissue. If nothing has moved, the result is `last`."""
        displacement = self.trace(images, bmode, stage_mm)
        if displacement is None:
            return None
        if last and displacement.differs_mm(last.displacement) < SAME_WARP_MM:
            return last
        shift_x_mm, shift_z_mm = displacement.slip_mm
        cells = Cells(self.grid, (shift_x_mm + self.stage_mm + self.slip_mm[0], shift_z_mm + self.slip_mm[1]))
        left_mm, right_mm, _, _ = self.grid.extent_mm
        # The cells at the image's own edges stick out of it a little.
        earlier_x_mm = cells.grid.x_mm.clip(left_mm, right_mm) + shift_x_mm
        margin_mm = cells.grid.pixel_mm
        covered = np.flatnonzero((earlier_x_mm > left_mm - margin_mm) & (earlier_x_mm < right_mm + margin_mm))
        if len(covered) < LEAST_OVERLAP_CELLS:
            return None
        columns = slice(int(covered[0]), int(covered[-1]) + 1)
        warped = displacement.warp(self._stack, self.grid)
        signal = measure(warped[: len(self.images)], cells, columns)
        echo_power = None if self.bmode is None else cells.mean_product(warped[-1], warped[-1])
        return Aligned(displacement, cells, columns, signal, echo_power)

    def trace(self, images: Floats, bmode: Floats | None, stage_mm: float) -> Displacement | None:
        """B-mode speckle is followed if both have it, as it is sharp, deep and does not depend on light."""
        moved_mm = stage_mm - self.stage_mm
        if bmode is not None and self._echo_speckle is not None:
            return Speckle(bmode, self.grid).trace_back(self._echo_speckle, moved_mm)
        return Speckle(_evened(images), self.grid).trace_back(self._light_speckle, moved_mm)

    @cached_property
    def _stack(self) -> Floats:
        parts = [self.images] if self.bmode is None else [self.images, self.bmode[None]]
        return np.concatenate(parts, dtype=np.float32)

    @cached_property
    def _echo_speckle(self) -> Speckle | None:
        return None if self.bmode is None else Speckle(self.bmode, self.grid)

    @cached_property
    def _light_speckle(self) -> Speckle:
        return Speckle(_evened(self.images), self.grid)


def _evened(images: Floats) -> Floats:
    """The mean over the wavelengths, each divided by its own mean."""
    weights = 1 / np.maximum(images.mean(axis=(1, 2)), np.finfo(np.float32).tiny)
    return np.einsum("k,kzx->zx", weights, images)
