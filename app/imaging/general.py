"""Delay-and-sum for elements anywhere, optionally weighted by the coherence factor."""

import math
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...drivers.probe import Probe, Sampling
from ...models.jit import kernel, read_only
from .beamformer import MAX_TABLE_BYTES, THREADS, analytic_taps, aperture_weights, pass_band
from .focusing import Focusing
from .grid import Grid
from .kernels import Floats, filter_channels
from .lanes import LANES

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
        self._shape = (count, sampling.samples)
        self._live = np.ones(count, bool) if elements.live is None else elements.live
        self.positions_mm = elements.positions_mm[self._live]
        normals = np.tile([0.0, 0, 1], (count, 1)) if elements.normals is None else elements.normals
        self._geometry = np.c_[self.positions_mm, normals[self._live]].astype(np.float32)
        taps = analytic_taps(focusing.band_mhz or pass_band(probe.band_mhz), sampling.rate_mhz)
        self._taps = np.stack([taps.real, taps.imag], axis=-1).astype(np.float32)
        if 16 * sampling.samples * len(taps) * (count + 2 * LANES) > MAX_TABLE_BYTES:
            raise ValueError(f"this array and record need over {MAX_TABLE_BYTES >> 20} MB of tables")
        self.rate_mhz = sampling.rate_mhz * len(taps)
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
        if channels.shape != self._shape:
            raise ValueError(f"expected channel data of shape {self._shape}, not {channels.shape}")
        live = read_only(channels[self._live], np.float32)
        count, samples = live.shape
        rows = np.zeros((samples * len(self._taps), 2, LANES + math.ceil(count / LANES) * LANES), np.float32)
        filter_channels(live, self._taps, rows, 0, samples, 0, 1)
        pairs = rows[: (samples - 1) * len(self._taps) + 1, :, LANES : LANES + count].transpose(2, 0, 1)
        return np.ascontiguousarray(pairs).view(np.complex64)[..., 0]

    def __call__(self, channels: NDArray) -> Floats:
        """(element, time) samples to a (z, x) envelope."""
        analytic, image = self.analytic(channels), np.empty(self.grid.shape, np.float32)
        x_mm, z_mm = self.grid.x_mm.astype(np.float32), self.grid.z_mm.astype(np.float32)
        per_mm = self.rate_mhz / self.mm_per_us
        starts = (self.offset_us * self.rate_mhz + self.echo * per_mm * z_mm).astype(np.float32)
        scalars = np.array([per_mm, *self._aperture], np.float32)
        arguments = (
            analytic,
            self._geometry,
            x_mm,
            z_mm,
            starts,
            scalars,
            self._taper,
            self._coherence,
            image,
        )
        with ThreadPoolExecutor(THREADS) as pool:
            heard = list(pool.map(lambda part: _sum(*arguments, part, THREADS), range(THREADS)))
        if not any(heard):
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
    part: int,
    parts: int,
) -> bool:
    """One thread's rows. Returns whether any of their pixels lies within the record."""
    per_mm, slope, least_mm = scalars
    columns, last, heard = len(x_mm), np.float32(analytic.shape[1] - 1), False
    samples, steps = np.empty(columns, np.float32), np.empty(columns, np.float32)
    for row in range(part, len(z_mm), parts):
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
            heard |= weight > 0
    return heard
