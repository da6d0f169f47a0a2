"""Delay-and-sum for elements anywhere, optionally weighted by the coherence factor."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...drivers.probe import Probe, Sampling
from ...models.jit import kernel
from ...models.threads import THREADS, in_parallel
from .band_pass import BandPass, check_table_size
from .beamformer import aperture_weights, pass_band
from .focusing import Focusing
from .grid import Grid
from .lanes import LANES, Floats, claim

TAPER_STEPS = 1024


class Elements(NamedTuple):
    """Positions and unit normals are (element, 3): x, distance from the image plane, and z."""

    positions_mm: NDArray[np.floating]
    normals: NDArray[np.floating] | None = None  # along z by default; their sign does not matter
    live: NDArray[np.bool_] | None = None


class GeneralBeamformer:
    """Like Beamformer, but it works out every delay as it goes. `probe` gives the band, lens and pitch."""

    def __init__(
        self,
        elements: Elements,
        probe: Probe,
        sampling: Sampling,
        grid: Grid,
        focusing: Focusing,
        *,
        echo: bool = False,
        coherence: bool = False,
    ) -> None:
        count = len(elements.positions_mm)
        self.grid, self.echo, self._coherence = grid, echo, coherence
        self._live = np.ones(count, bool) if elements.live is None else elements.live
        self.positions_mm = elements.positions_mm[self._live]
        normals = np.tile([0.0, 0, 1], (count, 1)) if elements.normals is None else elements.normals
        self._geometry = np.c_[self.positions_mm, normals[self._live]].astype(np.float32)
        self._band_pass = BandPass(count, sampling, focusing.band_mhz or pass_band(probe.band_mhz))
        check_table_size(2 * self._band_pass.analytic.nbytes)
        self.rate_mhz = self._band_pass.rate_mhz
        self.mm_per_us = focusing.sound_speed_m_per_s / 1000
        # How long after the first sample sound would arrive from no distance at all.
        self.offset_us = (1 + echo) * probe.lens_delay_us + focusing.time_zero_us - sampling.first_sample_us
        # The linear array's taper, tabulated against the share of the half aperture. Past its end is zero.
        least_mm = 2 * probe.pitch_mm
        edges = (np.arange(TAPER_STEPS + 1) + 0.5) / TAPER_STEPS
        self._taper = aperture_weights(np.zeros(1), edges * least_mm, probe, focusing).astype(np.float32)
        self._aperture = (0.5 / focusing.f_number if focusing.f_number else 0.0, least_mm)

    def analytic(self, channels: NDArray) -> NDArray[np.complex64]:
        """The live elements' band-limited analytic signals, as (element, time) at `rate_mhz`."""
        band_pass = self._band_pass
        band_pass(channels, 0, band_pass.last, THREADS)
        pairs = band_pass.analytic[: band_pass.last + 1].transpose(2, 0, 1)[
            LANES + np.flatnonzero(self._live)
        ]
        return np.ascontiguousarray(pairs).view(np.complex64)[..., 0]

    def __call__(self, channels: NDArray) -> Floats:
        """(element, time) samples to a (z, x) envelope."""
        analytic, image = self.analytic(channels), np.empty(self.grid.shape, np.float32)
        x_mm, z_mm = self.grid.x_mm.astype(np.float32), self.grid.z_mm.astype(np.float32)
        per_mm = self.rate_mhz / self.mm_per_us
        starts = (self.offset_us * self.rate_mhz + self.echo * per_mm * z_mm).astype(np.float32)
        scalars = np.array([per_mm, *self._aperture], np.float32)
        heard = np.zeros(1, np.bool_)
        tables = (self._geometry, x_mm, z_mm, starts, scalars, self._taper)
        in_parallel(THREADS, _sum, analytic, *tables, self._coherence, image, heard)
        if not heard[0]:
            raise ValueError("the record holds no sound from the imaged region")
        return image


@kernel
def _sum(
    analytic: NDArray[np.complex64],
    geometry: Floats,
    x_mm: Floats,
    z_mm: Floats,
    starts: Floats,
    scalars: Floats,
    taper: Floats,
    coherence: bool,
    image: Floats,
    heard: NDArray[np.bool_],
    claimed: NDArray,
) -> None:
    per_mm, slope, least_mm = scalars
    columns, last = len(x_mm), np.float32(analytic.shape[1] - 1)
    samples, steps = np.empty(columns, np.float32), np.empty(columns, np.float32)
    while True:
        row = claim(claimed)
        if row >= len(z_mm):
            return
        sums = np.zeros((columns, 4), np.float32)  # real, imaginary, power, weight
        for element in range(len(geometry)):
            x, y, z, normal_x, normal_y, normal_z = geometry[element]
            down, trace = z_mm[row] - z, analytic[element]
            for column in range(columns):  # kept apart from the gathers below, so that it is vectorised
                across = x_mm[column] - x
                square = across * across + y * y + down * down
                ahead = abs(across * normal_x - y * normal_y + down * normal_z)
                aside = np.sqrt(max(square - ahead * ahead, np.float32(0)))
                samples[column] = starts[row] + np.sqrt(square) * per_mm
                steps[column] = min(aside / max(ahead * slope, least_mm), np.float32(1)) * np.float32(
                    TAPER_STEPS
                )
            for column in range(columns):
                sample, weight = samples[column], taper[np.uintp(steps[column])]
                if weight > 0 and 0 <= sample < last:
                    at = np.uintp(sample)
                    early, late, share = trace[at], trace[at + np.uintp(1)], sample - np.float32(at)
                    real = early.real + share * (late.real - early.real)
                    imaginary = early.imag + share * (late.imag - early.imag)
                    sums[column, 0] += weight * real
                    sums[column, 1] += weight * imaginary
                    sums[column, 2] += weight * (real * real + imaginary * imaginary)
                    sums[column, 3] += weight
        for column in range(columns):
            real, imaginary, power, weight = sums[column]
            coherent = np.float64(real) ** 2 + np.float64(imaginary) ** 2
            # Mallart and Fink's factor: the share of the aperture's energy that adds in phase.
            factor = min(coherent / max(np.float64(power) * weight, 1e-300), 1.0) if coherence else 1.0
            image[row, column] = np.sqrt(coherent) * factor
            if weight > 0:
                heard[0] = True
