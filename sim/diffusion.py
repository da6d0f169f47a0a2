"""Light by the diffusion equation. It is slower than marching down, but has the light that comes back up."""

import numpy as np
import scipy.linalg
from numpy.typing import NDArray

WATER_DIFFUSION_MM = 0.7


def diffuse_fluence(
    beam: NDArray,
    absorption_per_mm: NDArray,
    scattering_per_mm: NDArray,
    inside: NDArray,
    cell_mm: float,
    out_of_plane_per_mm: float,
) -> NDArray[np.float32]:
    """(z + 1, x) fluence at the cells' tops, from a beam that comes straight down. The maps are (z, x).

    The beam is dimmed by absorption and reduced scattering, and what is scattered then diffuses.
    `inside` is each cell's share of tissue, and `out_of_plane_per_mm` grows as the lit strip narrows.
    """
    transport_per_mm = absorption_per_mm + scattering_per_mm + 1e-6
    depths = np.cumsum(transport_per_mm * cell_mm, axis=0)
    straight = beam * np.exp(-np.vstack([np.zeros_like(beam), depths]))
    source = -np.diff(straight, axis=0) / cell_mm * scattering_per_mm / transport_per_mm
    diffusion_mm = np.minimum(1 / (3 * transport_per_mm), WATER_DIFFUSION_MM)
    # Light that gets out into the water does not come back.
    escape_per_mm = (1 - inside) ** 2 * 0.5 / cell_mm
    loss_per_mm = absorption_per_mm + escape_per_mm + diffusion_mm * out_of_plane_per_mm**2

    resistance = cell_mm**2 / diffusion_mm / 2
    down = np.pad(1 / (resistance[:-1] + resistance[1:]), ((0, 1), (0, 0)))
    across = np.pad(1 / (resistance[:, :-1] + resistance[:, 1:]), ((0, 0), (0, 1)))
    diagonal = loss_per_mm + down + np.roll(down, 1, axis=0) + across + np.roll(across, 1, axis=1)
    rows = len(inside)
    bands = np.zeros((rows + 1, inside.size), order="F")
    bands[0] = diagonal.ravel("F")
    bands[1] = -down.ravel("F")
    bands[rows] = -across.ravel("F")
    scattered = scipy.linalg.solveh_banded(bands, source.ravel("F"), overwrite_ab=True, lower=True)
    centres = np.pad(scattered.reshape(inside.shape, order="F"), ((1, 1), (0, 0)), "edge")
    return np.ascontiguousarray(straight + (centres[:-1] + centres[1:]) / 2, np.float32)
