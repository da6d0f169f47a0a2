"""How the tissue moves in the bath: the block slips, and coagulated tissue shrinks."""

import numpy as np
import scipy.fft
import scipy.ndimage
from numpy.typing import NDArray

from .tissue import CELL_MM, X_MM, Z_MM, Floats


class Motion:
    """A displacement of each point of the tissue from where it began. Positions are on the tissue's grid."""

    def __init__(
        self, coagulation: Floats, slip_mm: tuple[float, float], shrinkage: float, give_mm: float
    ) -> None:
        """A lesion loses the share `shrinkage` of its length, and drags along what is within `give_mm`."""
        kz = 2 * np.pi * np.fft.fftfreq(len(Z_MM), CELL_MM)[:, None]
        kx = 2 * np.pi * np.fft.rfftfreq(len(X_MM), CELL_MM)
        # The gradient of a screened potential, whose divergence inside a lesion is its loss of area.
        potential = 2 * shrinkage * np.fft.rfft2(coagulation) / (kx**2 + kz**2 + give_mm**-2)
        self._along_x_mm = slip_mm[0] + np.asarray(scipy.fft.irfft2(1j * kx * potential))
        self._along_z_mm = slip_mm[1] + np.asarray(scipy.fft.irfft2(1j * kz * potential))

    def moved(self, x_mm: NDArray, z_mm: NDArray) -> tuple[NDArray, NDArray]:
        """Where the points that began here are now."""
        along_x_mm, along_z_mm = self._displacement(x_mm, z_mm)
        return x_mm + along_x_mm, z_mm + along_z_mm

    def origin(self, x_mm: NDArray, z_mm: NDArray) -> tuple[NDArray, NDArray]:
        """Where the points that are here now began."""
        from_x_mm, from_z_mm = x_mm, z_mm
        for _ in range(2):
            along_x_mm, along_z_mm = self._displacement(from_x_mm, from_z_mm)
            from_x_mm, from_z_mm = x_mm - along_x_mm, z_mm - along_z_mm
        return from_x_mm, from_z_mm

    def _displacement(self, x_mm: NDArray, z_mm: NDArray) -> tuple[NDArray, NDArray]:
        return sample(self._along_x_mm, x_mm, z_mm), sample(self._along_z_mm, x_mm, z_mm)


def sample(values: NDArray, x_mm: NDArray, z_mm: NDArray) -> Floats:
    """A (z, x) map on the tissue's grid, at these points."""
    cells = [(z_mm - Z_MM[0]) / CELL_MM, (x_mm - X_MM[0]) / CELL_MM]
    return scipy.ndimage.map_coordinates(values, cells, np.float32, order=1, mode="nearest")
