"""A block of bovine muscle in a water bath, drawn at random. Lengths are in mm; x is fixed to the bath."""

from dataclasses import dataclass

import numpy as np
import scipy.fft
from numpy.typing import NDArray

Floats = NDArray[np.floating]  # single precision throughout
Range = tuple[float, float]

CELL_MM = 0.1
X_MM = np.arange(-280, 280) * CELL_MM
Z_MM = np.arange(260) * CELL_MM
WATER_M_PER_S = 1482.0
ATTENUATION_AT_MHZ = 5.0  # it is in proportion to frequency
SURFACE_SPACING_MM = 0.04


@dataclass(frozen=True)
class Family:
    """The ranges that blocks are drawn from."""

    width_mm: Range = (32, 44)
    focus_under_surface_mm: Range = (1.0, 3.5)
    surface_ripple_mm: Range = (0.05, 0.3)
    sound_speed_m_per_s: Range = (1560, 1610)
    attenuation_np_per_m: Range = (28, 50)  # at 5 MHz
    ablated_attenuation_factor: Range = (1.4, 2.0)
    blood_equivalent: Range = (0.03, 0.065)  # myoglobin, as a share of whole blood
    oxygenation: Range = (0.0, 0.3)
    fat_share: Range = (0.01, 0.08)
    scattering_per_cm: Range = (4.0, 8.0)  # reduced, at 800 nm
    ablated_scattering_factor: Range = (1.5, 3.5)
    ablated_absorption_factor: Range = (0.7, 2.3)
    ablated_graininess: Range = (0.8, 3.5)  # only fine structure radiates in the probe's band
    ablated_spectral_power: Range = (-0.5, 1.5)
    ablated_native_share: Range = (0.05, 0.3)  # of the spectrum, 760 nm peak and all, that survives
    ablated_methaemoglobin_share: Range = (0.0, 0.3)
    ablated_peak_shift_nm: Range = (0.0, 0.0)
    ablated_deoxygenation: Range = (0.0, 0.0)  # of what survives, which makes its 760 nm peak grow
    ablated_peak_at_840_nm: Range = (0.08, 0.08)
    thickness_mm: Range = (99.0, 99.0)  # nothing deeper makes sound
    tilt: Range = (-0.04, 0.04)  # of the surface
    bloom_mm: Range = (0.1, 1.2)  # the thickness of the oxygenated top layer
    bloom_oxygenation: Range = (0.1, 0.6)
    surface_strength: Range = (0.35, 0.35)  # of the surface's line, beside the speckle


@dataclass(frozen=True)
class Scatterers:
    """The points that make both photoacoustic and B-mode speckle."""

    x_mm: Floats
    z_mm: Floats
    row: NDArray[np.int32]
    column: NDArray[np.int32]
    absorbing: Floats  # each one's share of the local absorption
    reflecting: Floats
    depth_mm: Floats  # under the surface


class TissueBlock:
    """Maps are (z, x) on Z_MM by X_MM."""

    def __init__(
        self, rng: np.random.Generator, focus_z_mm: float, family: Family, scatterers_per_mm2: float = 40.0
    ) -> None:
        self._rng = rng
        # These traits have a stream of their own, so that fixing one leaves the rest of a seed's block alone.
        draw = rng.spawn(1)[0].uniform
        self.ablated_peak_shift_nm = draw(*family.ablated_peak_shift_nm)
        self.ablated_deoxygenation = draw(*family.ablated_deoxygenation)
        self.ablated_peak_at_840_nm = draw(*family.ablated_peak_at_840_nm)
        self.surface_strength = draw(*family.surface_strength)
        self.thickness_mm = draw(*family.thickness_mm)
        draw = rng.uniform
        self.sound_speed_m_per_s = draw(*family.sound_speed_m_per_s)
        self.attenuation_np_per_m = draw(*family.attenuation_np_per_m)
        self.scattering_per_cm = draw(*family.scattering_per_cm)
        self.ablated_attenuation_factor = draw(*family.ablated_attenuation_factor)
        self.ablated_scattering_factor = draw(*family.ablated_scattering_factor)
        self.ablated_absorption_factor = draw(*family.ablated_absorption_factor)
        self.ablated_graininess = draw(*family.ablated_graininess)
        self.ablated_spectral_power = draw(*family.ablated_spectral_power)
        self.ablated_native_share = draw(*family.ablated_native_share)
        self.ablated_methaemoglobin_share = draw(*family.ablated_methaemoglobin_share)
        self.ablated_echo_factor = draw(0.9, 1.6)

        relief = draw(*family.surface_ripple_mm) * self.texture(3, 3)[0] + draw(*family.tilt) * X_MM
        self.surface_mm = focus_z_mm - draw(*family.focus_under_surface_mm) + relief - relief[len(X_MM) // 2]
        self.surface_mm = np.maximum(self.surface_mm, 1.0)
        depth_mm = Z_MM[:, None] - self.surface_mm
        self.inside = (depth_mm >= 0) & (abs(X_MM - draw(-1, 1)) < draw(*family.width_mm) / 2)

        grain = draw(-0.6, 0.6)
        fibres = self.texture(2.5, 0.2, grain)
        marbling = self.texture(2.0, 0.45, grain)
        fat = np.clip(4 * (marbling - np.quantile(marbling, 1 - draw(*family.fat_share))), 0, 0.9)
        haem = draw(*family.blood_equivalent) * np.exp(0.2 * self.texture(2, 1.5) + 0.2 * fibres) * (1 - fat)
        # Cut meat blooms: oxygen turns its top layer red, with a brown, oxidised band below.
        bloom_mm = draw(*family.bloom_mm) * np.exp(0.3 * self.texture(4, 4)[0])
        oxygenation = draw(*family.oxygenation) + 0.1 * self.texture(1.5, 1)
        oxygenation += draw(*family.bloom_oxygenation) * np.exp(-((depth_mm / bloom_mm) ** 2))
        oxidised = draw(0, 0.08) * (np.exp(-((depth_mm / bloom_mm - 1.5) ** 2)) + self.texture(2, 2).clip(0))
        for _ in range(rng.integers(6)):
            vessel = self._spot(draw(0.2, 0.7), depth_mm)
            haem += draw(0.05, 0.3) * vessel
            oxygenation += (draw(0, 0.9) - oxygenation) * vessel
        # Patches as large as a lesion, but with a living spectrum.
        for _ in range(rng.integers(4)):
            haem *= 1 + draw(-0.5, 1.2) * self._spot(draw(1, 2.5), depth_mm)
        oxygenation = oxygenation.clip(0, 1)
        reduced = haem * (1 - oxidised)
        parts = [reduced * oxygenation, reduced * (1 - oxygenation), haem * oxidised, 0.75 * (1 - fat), fat]
        self.composition = np.array(parts, np.float32)  # in the order of absorption.csv's columns
        self.damage_offset_k = (1.5 * self.texture(0.7, 0.7) + 0.7 * fibres).astype(np.float32)
        echogenicity = np.exp(0.55 * fibres + 0.2 * self.texture(3, 2)) + 2 * fat
        self.scatterers = self._scatter(echogenicity, scatterers_per_mm2)

    def texture(self, along_mm: float, across_mm: float, angle: float = 0.0) -> Floats:
        """Unit-variance noise with these correlation lengths."""
        kz = 2 * np.pi * np.fft.fftfreq(len(Z_MM), CELL_MM)[:, None]
        kx = 2 * np.pi * np.fft.rfftfreq(len(X_MM), CELL_MM)
        along, across = kx * np.cos(angle) + kz * np.sin(angle), kz * np.cos(angle) - kx * np.sin(angle)
        shape = np.exp(-np.minimum((along * along_mm) ** 2 + (across * across_mm) ** 2, 80) / 2)
        white = self._rng.standard_normal((*shape.shape, 2), np.float32).view(np.complex64)[..., 0]
        field = np.asarray(scipy.fft.irfft2(white * shape.astype(np.float32)))
        return (field - field.mean()) / field.std()

    def _spot(self, radius_mm: float, depth_mm: NDArray) -> NDArray:
        """A (z, x) map that is 1 inside an oval at a random place under the surface, and 0 far from it."""
        x_mm, z_mm, stretch = self._rng.uniform((-15, 0.5, 0.6), (15, 8, 1.8))
        return 1 / (1 + ((((X_MM - x_mm) / stretch) ** 2 + (depth_mm - z_mm) ** 2) / radius_mm**2) ** 4)

    def _scatter(self, echogenicity: NDArray, per_mm2: float) -> Scatterers:
        rng = self._rng
        count = int(per_mm2 * X_MM.size * Z_MM.size * CELL_MM**2)
        # The surface is a close-set row, which adds up to one coherent line.
        skin_x = np.arange(X_MM[0], X_MM[-1], SURFACE_SPACING_MM)
        x = np.r_[rng.uniform(X_MM[0], X_MM[-1], count), skin_x]
        surface = np.interp(x, X_MM, self.surface_mm)
        z = np.r_[rng.uniform(0, Z_MM[-1] - CELL_MM, count), surface[count:]]
        absorbing = np.r_[rng.exponential(1, count), np.full(skin_x.size, self.surface_strength)]
        row = np.ceil(z / CELL_MM + 0.5 * (np.arange(z.size) >= count)).astype(np.int32)
        column = np.rint((x - X_MM[0]) / CELL_MM).astype(np.int32)
        reflecting = echogenicity[row, column] * rng.standard_normal(z.size)
        reflecting[count:] = 1.5
        keep = np.flatnonzero(self.inside[row, column] & (z >= surface) & (z < surface + self.thickness_mm))
        keep = keep[np.lexsort((column[keep], row[keep]))]
        return Scatterers(
            x_mm=x[keep].astype(np.float32),
            z_mm=z[keep].astype(np.float32),
            row=row[keep],
            column=column[keep],
            absorbing=absorbing[keep].astype(np.float32),
            reflecting=reflecting[keep].astype(np.float32),
            depth_mm=(z - surface)[keep].astype(np.float32),
        )
