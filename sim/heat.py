"""HIFU heating, conduction and thermal dose. The tissue is ex vivo, so nothing perfuses it."""

import functools
import math
from dataclasses import dataclass

import numpy as np
import scipy.special
from numpy.typing import NDArray

from .head import Bowl
from .jit import kernel
from .tissue import ATTENUATION_AT_MHZ, CELL_MM, X_MM, Z_MM, Floats, TissueBlock

BATH_C = 22.0
LESION_CEM43_MIN = 240.0
HEAT_CAPACITY_J_PER_MM3_K = 1090 * 3421e-9
DIFFUSIVITY_MM2_PER_S = 0.49e-3 / HEAT_CAPACITY_J_PER_MM3_K
MAX_STEP_S = CELL_MM**2 / (6 * DIFFUSIVITY_MM2_PER_S) * 0.99  # the explicit scheme's limit, on the axis
RINGS = 112
COLD_K = 0.3


def focal_intensity(bowl: Bowl, radius_mm: NDArray, beyond_focus_mm: NDArray) -> NDArray[np.float64]:
    """Relative (z, r) intensity of the bowl in muscle, by the Debye integral."""
    k = 2 * np.pi * bowl.frequency_mhz / 1.588
    angle = (np.arange(160) + 0.5) / 160 * math.asin(bowl.aperture_mm / 2 / bowl.focal_length_mm)
    axial = np.exp(1j * k * np.outer(beyond_focus_mm, np.cos(angle))) * np.sin(angle)
    radial = scipy.special.j0(k * np.outer(np.sin(angle), radius_mm))
    return (np.real(axial) @ radial) ** 2 + (np.imag(axial) @ radial) ** 2


@functools.lru_cache(maxsize=4)
def _beam(bowl: Bowl, focus_z_mm: float) -> Floats:
    """The share of the beam's power that crosses each (z, ring)."""
    radius_mm = (np.arange(4 * RINGS) + 0.5) * CELL_MM / 4
    intensity = focal_intensity(bowl, radius_mm, Z_MM - focus_z_mm)
    flux = (intensity * radius_mm).reshape(-1, RINGS, 4).sum(axis=2)
    return (flux / flux.sum(axis=1, keepdims=True)).astype(np.float32)


@dataclass
class _Site:
    """The temperature rise round one sonicated position, as (z, ring). Sites add, as conduction is linear."""

    rise_k: Floats
    top_row: int


class Heat:
    """Maps are (z, x) on the tissue's grid."""

    def __init__(self, block: TissueBlock, bowl: Bowl, focus_z_mm: float) -> None:
        self._block = block
        self._bowl = bowl
        self._focus_z_mm = focus_z_mm
        self._sites: dict[int, _Site] = {}
        self.rise_k = np.zeros(block.inside.shape, np.float32)
        self.dose_cem43_min = np.zeros_like(self.rise_k)
        self.coagulation = np.zeros_like(self.rise_k)  # 0 to 1, and a half at the lesion's edge

    def advance(self, seconds: float, energy_j: float, focus_x_mm: float) -> None:
        """Let time pass while this much acoustic energy enters the tissue."""
        block = self._block
        focus = round((focus_x_mm - X_MM[0]) / CELL_MM)
        if energy_j > 0 and focus not in self._sites and 0 <= focus < len(X_MM) and block.inside[-1, focus]:
            # The bath holds the water at its own temperature beyond a thin, still layer.
            top_row = int(block.inside[:, focus].argmax()) - 2
            self._sites[focus] = _Site(np.zeros((len(Z_MM), RINGS), np.float32), top_row)
        if not self._sites:
            return
        self.rise_k[:] = 0
        steps = math.ceil(seconds / MAX_STEP_S)
        for column, site in list(self._sites.items()):
            heated = column == focus and energy_j > 0
            source_k = np.zeros_like(site.rise_k)
            if heated:
                np_per_m = block.attenuation_np_per_m * self._bowl.frequency_mhz / ATTENUATION_AT_MHZ
                loss = 2 * np_per_m * CELL_MM / 1000
                beam = _beam(self._bowl, self._focus_z_mm)
                factor = block.ablated_attenuation_factor
                _absorb(
                    beam, self.coagulation, column, site.top_row + 2, loss, factor, energy_j / steps, source_k
                )
            _conduct(
                site.rise_k,
                source_k,
                site.top_row,
                DIFFUSIVITY_MM2_PER_S * seconds / steps / CELL_MM**2,
                steps,
            )
            if heated or site.rise_k[:, 0].max() > COLD_K:
                _add_site(site.rise_k, column, self.rise_k)
            else:
                del self._sites[column]
        _cook(
            self.rise_k,
            block.inside,
            block.damage_offset_k,
            seconds / 60,
            self.dose_cem43_min,
            self.coagulation,
        )

    def lesion(self, x_mm: NDArray, z_mm: NDArray) -> NDArray[np.bool_]:
        """The true lesion at these positions, as (z, x)."""
        return _above_half(self.coagulation, (z_mm - Z_MM[0]) / CELL_MM, (x_mm - X_MM[0]) / CELL_MM)


@kernel
def _absorb(
    beam: Floats,
    coagulation: Floats,
    axis: int,
    top: int,
    loss: float,
    factor: float,
    energy_j: float,
    out_k: Floats,
) -> None:
    """Fill (z, ring) `out_k` with the heating by `energy_j`, of which each row takes the share `loss`."""
    ring_j_per_k = 2 * np.pi * CELL_MM**3 * HEAT_CAPACITY_J_PER_MM3_K
    for row in range(top, len(beam)):
        absorbed_j = 0.0
        for ring in range(RINGS):
            # Coagulated tissue attenuates more, and so shields what lies behind it.
            cooked = coagulation[row, max(axis - ring, 0)] + coagulation[row, min(axis + ring, len(X_MM) - 1)]
            part_j = energy_j * beam[row, ring] * loss * (1 + (factor - 1) * cooked / 2)
            out_k[row, ring] = part_j / (ring_j_per_k * (ring + 0.5))
            absorbed_j += part_j
        energy_j -= absorbed_j


@kernel
def _conduct(rise_k: Floats, source_k: Floats, top: int, fourier: float, steps: int) -> None:
    """Past boiling the rise stands for stored heat, which steam carries outwards as conduction would."""
    radius = np.arange(RINGS).astype(np.float32) + np.float32(0.5)
    rate, tiny = np.float32(fourier), np.float32(1e-12)
    inwards, outwards = rate * (radius - np.float32(0.5)) / radius, rate * (radius + np.float32(0.5)) / radius
    above, here = np.empty(RINGS, np.float32), np.zeros(RINGS + 2, np.float32)
    for _ in range(steps):
        above[:] = 0
        for row in range(top, len(rise_k) - 1):
            new, below, source = rise_k[row], rise_k[row + 1], source_k[row]
            for ring in range(RINGS):
                here[ring + 1] = new[ring]
            for ring in range(RINGS):
                old = here[ring + 1]
                flow = inwards[ring] * (here[ring] - old) + outwards[ring] * (here[ring + 2] - old)
                # The floor keeps the far field out of slow subnormal numbers.
                new[ring] = max(
                    old + flow + rate * (above[ring] + below[ring] - old - old) + source[ring], tiny
                )
                above[ring] = old


@kernel
def _add_site(site_k: Floats, axis: int, plane_k: Floats) -> None:
    for row in range(len(site_k)):
        for column in range(max(axis + 1 - RINGS, 0), min(axis + RINGS, plane_k.shape[1])):
            ring = np.uintp(abs(column - axis))
            plane_k[row, np.uintp(column)] += (
                site_k[row, ring] + site_k[row, np.uintp(max(ring - 1, 0))]
            ) / 2


@kernel
def _cook(
    rise_k: Floats,
    inside: NDArray[np.bool_],
    offset_k: Floats,
    minutes: float,
    dose: Floats,
    coagulation: Floats,
) -> None:
    """Sapareto and Dewey's dose. Below 43 C it would take hours, so it is left out."""
    for row in range(rise_k.shape[0]):
        for column in range(rise_k.shape[1]):
            if rise_k[row, column] > 43 - BATH_C and inside[row, column] and coagulation[row, column] < 0.999:
                excess_k = min(BATH_C + rise_k[row, column] + offset_k[row, column] - 43, 57.0)
                dose[row, column] += minutes * 2.0**excess_k
                coagulation[row, column] = dose[row, column] / (dose[row, column] + LESION_CEM43_MIN)


@kernel
def _above_half(field: Floats, rows: NDArray, columns: NDArray) -> NDArray[np.bool_]:
    """Where a (z, x) field is a half or more, at these fractional rows and columns."""
    out = np.zeros((len(rows), len(columns)), np.bool_)
    for i, row in enumerate(rows):
        if 0 <= row < field.shape[0] - 1:
            line = field[int(row)] * np.float32(1 - row % 1) + field[int(row) + 1] * np.float32(row % 1)
            if line.max() >= 0.5:
                for j, column in enumerate(columns):
                    if 0 <= column < len(line) - 1:
                        left = int(column)
                        out[i, j] = line[left] + (line[left + 1] - line[left]) * (column - left) >= 0.5
    return out
