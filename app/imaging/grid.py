"""Where an image's pixels are."""

import msgspec
import numpy as np
from numpy.typing import NDArray


class Grid(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Square pixels, indexed (z, x). The default is that of Wu et al.: a quarter wave at 5.208 MHz."""

    rows: int = 339
    columns: int = 512
    pixel_mm: float = 0.07392
    centre_x_mm: float = 0.0
    top_mm: float = 0.0

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.columns

    @property
    def x_mm(self) -> NDArray[np.floating]:
        return self.centre_x_mm + (np.arange(self.columns) - (self.columns - 1) / 2) * self.pixel_mm

    @property
    def z_mm(self) -> NDArray[np.floating]:
        return self.top_mm + np.arange(self.rows) * self.pixel_mm

    @property
    def extent_mm(self) -> tuple[float, float, float, float]:
        """The outer edges of the pixels: left, right, bottom, top."""
        x, z, half = self.x_mm, self.z_mm, self.pixel_mm / 2
        return x[0] - half, x[-1] + half, z[-1] + half, z[0] - half
