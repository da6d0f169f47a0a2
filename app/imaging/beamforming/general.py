"""Delay-and-sum for elements anywhere, optionally weighted by the coherence factor."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ....drivers.probe import Probe, Sampling
from ....models.jit import kernel
from ....models.threads import THREADS, in_parallel
from ..grid import Grid
from .band_pass import BandPass, check_table_size
from .beamformer import aperture_weights
from .focusing import Focusing, pass_band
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
        rows = band_pass.analytic[: band_pass.last + 1, :, LANES : LANES + len(self._live)]
        traces = np.empty(rows.shape[::-2], np.complex64)
        traces.real, traces.imag = rows[:, 0].T, rows[:, 1].T
        return traces[self._live]

    def __call__(self, channels: NDArray) -> Floats:
        """(element, time) samples to a (z, x) envelope."""
        analytic, image = self.analytic(channels), np.empty(self.grid.shape, np.float32)
        x_mm = np.pad(self.grid.x_mm.astype(np.float32), (0, -self.grid.columns % LANES), "edge")
        z_mm = self.grid.z_mm.astype(np.float32)
        per_mm = self.rate_mhz / self.mm_per_us
        starts = (self.offset_us * self.rate_mhz + self.echo * per_mm * z_mm).astype(np.float32)
        scalars = np.array([per_mm, *self._aperture], np.float32)
        heard = np.zeros(1, np.bool_)
        tables = (self._geometry, x_mm, z_mm, starts, scalars, self._taper)
        in_parallel(THREADS, _sum, analytic.view(np.int64), *tables, self._coherence, image, heard)
        if not heard[0]:
            raise ValueError("the record holds no sound from the imaged region")
        return image


@kernel
def _sum(
    analytic: NDArray[np.int64],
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
    """Each loop along a row has one job, so that all but the look-ups are vectorised.

    For those, a complex sample is moved as one whole number.
    """
    f, per_mm, slope, least_mm = np.float32, scalars[0], scalars[1], scalars[2]
    columns, last = len(x_mm), f(analytic.shape[1] - 1)
    radius_mm = (x_mm[LANES - 1] - x_mm[0]) / f(2)  # of a block of columns
    indices, steps = np.empty(columns, np.uint32), np.empty(columns, np.uint32)
    shares, weights = np.empty(columns, f), np.empty(columns, f)
    found_early, found_late = np.empty(columns, np.int64), np.empty(columns, np.int64)
    early, late = found_early.view(f), found_late.view(f)
    while True:
        row = claim(claimed)
        if row >= len(z_mm):
            return
        sums = np.zeros((4, columns), f)  # real, imaginary, power, weight
        for element in range(len(geometry)):
            x, y, z, normal_x, normal_y, normal_z = geometry[element]
            down, start = z_mm[row] - z, starts[row]
            off_row, facing = y * y + down * down, down * normal_z - y * normal_y
            left, right = columns, 0
            for block in range(0, columns, LANES):  # skip those that the aperture cannot reach
                across = x_mm[block] + radius_mm - x
                ahead = abs(across * normal_x + facing)
                half = max((ahead + radius_mm * abs(normal_x)) * slope, least_mm) + radius_mm
                if not slope or across * across + off_row - ahead * ahead < half * half:
                    left, right = min(left, block), block + LANES
            first, count = np.uintp(left), np.uintp(max(right - left, 0))
            for i in range(count):
                across = x_mm[first + i] - x
                sample = start + np.sqrt(across * across + off_row) * per_mm
                recorded = (sample >= 0) & (sample < last)
                at = np.int32(sample if recorded else f(0))
                indices[i], shares[i], weights[i] = at, sample - f(at), f(recorded)
            if slope:
                for i in range(count):
                    across = x_mm[first + i] - x
                    ahead = abs(across * normal_x + facing)
                    aside = np.sqrt(max(across * across + off_row - ahead * ahead, f(0)))
                    steps[i] = np.int32(min(f(1), aside / max(ahead * slope, least_mm)) * f(TAPER_STEPS))
                for i in range(count):
                    weights[i] *= taper[steps[i]]
            for i in range(count):
                at = np.uintp(indices[i])
                found_early[i], found_late[i] = analytic[element, at], analytic[element, at + np.uintp(1)]
            for i in range(count):
                at, column = i + i, first + i
                real = early[at] + shares[i] * (late[at] - early[at])
                at += np.uintp(1)
                imaginary = early[at] + shares[i] * (late[at] - early[at])
                sums[0, column] += weights[i] * real
                sums[1, column] += weights[i] * imaginary
                sums[2, column] += weights[i] * (real * real + imaginary * imaginary)
                sums[3, column] += weights[i]
        for column in range(image.shape[1]):
            coherent = np.float64(sums[0, column]) ** 2 + np.float64(sums[1, column]) ** 2
            # Mallart and Fink's factor: the share of the aperture's energy that adds in phase.
            energy = np.float64(sums[2, column]) * sums[3, column]
            factor = min(coherent / max(energy, 1e-300), 1.0) if coherence else 1.0
            image[row, column] = np.sqrt(coherent) * factor
            if sums[3, column] > 0:
                heard[0] = True
