"""The laser's pulses, their way through the tissue, and the pressure that they raise."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..drivers.absorption import absorption_per_cm
from .diffusion import diffuse_fluence
from .heat import BATH_C, Heat
from .jit import kernel
from .tissue import CELL_MM, X_MM, Floats, TissueBlock

ENERGY_JITTER = 0.03
COARSE = 4  # tissue cells to a fluence cell: diffuse light has no finer detail


def pulse_energy_mj(wavelength_nm: float) -> float:
    """Wu et al. give the greatest (715 nm) and the least (950 nm); the curve between is ours."""
    return float(np.interp(wavelength_nm, (690, 715, 800, 880, 950), (13.4, 14.74, 12.6, 10.2, 7.93)))


def ablated_absorption_per_cm(block: TissueBlock, wavelength_nm: float) -> NDArray[np.float64]:
    """Of each part of the tissue, once coagulated. It is an assumption, as no table was found.

    The haem's spectrum is smooth, with a low peak at 840 nm, some methaemoglobin and some of what it was.
    """
    native = absorption_per_cm(wavelength_nm)
    surviving = absorption_per_cm(wavelength_nm - block.ablated_peak_shift_nm)[:3].copy()
    surviving[0] += block.ablated_deoxygenation * (surviving[1] - surviving[0])
    denatured = 4.2 * (wavelength_nm / 800) ** -block.ablated_spectral_power
    denatured *= 1 + block.ablated_peak_at_840_nm * np.exp(-(((wavelength_nm - 840) / 30) ** 2))
    denatured += block.ablated_methaemoglobin_share * (native[2] / 2 - denatured)
    haem = denatured + block.ablated_native_share * (surviving - denatured)
    return np.r_[block.ablated_absorption_factor * haem, native[3:]]


@dataclass(frozen=True)
class Lamp:
    """The lit strip, which moves with the array, and how its light is followed into the tissue."""

    half_length_mm: float = 20.0
    sharpness: float = 12.0  # of its ends
    diffusing: bool = False  # by the diffusion equation, or else by marching down
    out_of_plane_per_mm: float = 0.0  # only when diffusing


class Light:
    def __init__(self, block: TissueBlock, heat: Heat, lamp: Lamp | None = None) -> None:
        self._block = block
        self._heat = heat
        self._lamp = lamp or Lamp()
        points = block.scatterers
        self._composition = np.ascontiguousarray(block.composition[:, points.row, points.column].T)
        self._coarse_composition = _coarsen(block.composition * block.inside)
        self._coarse_inside = _coarsen(block.inside)

    def pressure(self, wavelength_nm: float, stage_mm: float) -> Floats:
        """Each scatterer's initial pressure, in arbitrary units per mJ."""
        block, heat, points = self._block, self._heat, self._block.scatterers
        native = absorption_per_cm(wavelength_nm).astype(np.float32)
        ablated = ablated_absorption_per_cm(block, wavelength_nm).astype(np.float32)
        x = wavelength_nm / 500  # Jacques' law for soft tissue, scaled to the block at 800 nm
        scattering = block.scattering_per_cm * (0.21 * x**-4 + 0.79 * x**-1.5) / 0.4224
        fluence = self._fluence(stage_mm, native, ablated, scattering)
        state = (fluence, heat.coagulation, heat.rise_k, block.ablated_graininess)
        return _pressure(
            points.row, points.column, points.absorbing, self._composition, native, ablated, *state
        )

    def _fluence(self, stage_mm: float, native: Floats, ablated: Floats, scattering: float) -> Floats:
        """(z + 1, x) on the coarse cells. The optical coefficients are in 1/cm."""
        lamp, composition, inside = self._lamp, self._coarse_composition, self._coarse_inside
        coagulation, factor = self._heat.coagulation, self._block.ablated_scattering_factor
        beam = 1 / (1 + abs((X_MM[COARSE // 2 :: COARSE] - stage_mm) / lamp.half_length_mm) ** lamp.sharpness)
        if not lamp.diffusing:
            return _march(beam, composition, inside, coagulation, native, ablated, scattering, factor)
        cooked = _coarsen(coagulation)
        absorption = np.tensordot(native, composition, 1) + cooked * np.tensordot(
            ablated - native, composition, 1
        )
        scatter = scattering * (inside + cooked * (factor - 1))
        return diffuse_fluence(
            beam, absorption / 10, scatter / 10, inside, COARSE * CELL_MM, lamp.out_of_plane_per_mm
        )


def _coarsen(maps: NDArray) -> Floats:
    """The means of (..., z, x) maps over the coarse cells."""
    *lead, rows, columns = maps.shape
    strips = maps.reshape(*lead, rows // COARSE, COARSE, columns).sum(axis=-2, dtype=np.float32)
    return strips.reshape(*lead, rows // COARSE, -1, COARSE) @ np.full(COARSE, COARSE**-2, np.float32)


@kernel
def _march(
    beam: NDArray,
    composition: Floats,
    inside: Floats,
    coagulation: Floats,
    native: Floats,
    ablated: Floats,
    scattering: float,
    scattering_factor: float,
) -> Floats:
    """March down at diffusion theory's attenuation, spreading sideways. Rows are the cells' tops."""
    rows, columns = inside.shape
    step_cm = COARSE * CELL_MM / 10
    fluence = np.empty((rows + 1, columns), np.float32)
    light, build_up = beam.copy(), np.ones(columns)
    for row in range(rows + 1):
        at = min(row, rows - 1)
        # Beside the block, the two fibres' beams have crossed and are leaving the image plane.
        spreading = 6 * inside[at].mean()
        for column in range(columns):
            cooked = coagulation[at * COARSE + COARSE // 2, column * COARSE + COARSE // 2]
            absorption = native[3] * (1 - inside[at, column])
            for part in range(len(native)):
                absorption += composition[part, at, column] * (
                    native[part] + cooked * (ablated[part] - native[part])
                )
            raised = 1 + cooked * (scattering_factor - 1)
            effective = np.sqrt(3 * absorption * (absorption + scattering * raised * inside[at, column]))
            # Stronger backscatter piles light up inside a lesion, while it shades what lies below.
            build_up[column] += (np.sqrt(np.sqrt(raised)) - build_up[column]) / 2
            fluence[row, column] = light[column] * build_up[column]
            loss = (effective + spreading * (inside[-1, column] == 0)) * step_cm
            light[column] /= 1 + loss + loss * loss / 2
        for column in range(1, columns):
            light[column] += 0.55 * inside[at, column] * (light[column - 1] - light[column])
        for column in range(columns - 2, -1, -1):
            light[column] += 0.55 * inside[at, column] * (light[column + 1] - light[column])
    return fluence


@kernel
def _pressure(
    rows: NDArray[np.int32],
    columns: NDArray[np.int32],
    absorbing: Floats,
    composition: Floats,
    native: Floats,
    ablated: Floats,
    fluence: Floats,
    coagulation: Floats,
    rise_k: Floats,
    graininess: float,
) -> Floats:
    pressure = np.empty(len(rows), np.float32)
    for i in range(len(rows)):
        row, column = np.uintp(rows[i]), np.uintp(columns[i])
        cooked, absorption = coagulation[row, column], np.float32(0)
        for part in range(5):
            absorption += composition[i, part] * (native[part] + cooked * (ablated[part] - native[part]))
        # Water's Grueneisen line (Wang and Wu) levels off as tissue coagulates; fat's is far higher.
        celsius = BATH_C + min(rise_k[row, column], 40.0)
        grueneisen = 0.0043 + 0.0053 * celsius + 0.69 * composition[i, 4]
        top, left, down = row // np.uintp(COARSE), column // np.uintp(COARSE), rows[i] % COARSE / COARSE
        light = fluence[top, left] * (1 - down) + fluence[top + np.uintp(1), left] * down
        pressure[i] = absorbing[i] * (1 + cooked * (graininess - 1)) * grueneisen * absorption * light
    return pressure
