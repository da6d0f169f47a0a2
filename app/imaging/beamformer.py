"""Delay-and-sum for a linear array: channel data in, envelope image out."""

import math
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from ...drivers.probe import Probe, Sampling
from ...models.jit import read_only
from .focusing import Focusing
from .grid import Grid
from .kernels import filter_channels, sum_to_envelope
from .lanes import LANES

THREADS = min(os.cpu_count() or 1, 4)
MAX_TABLE_BYTES = 2**30
SAMPLES_PER_CYCLE = 7.5  # at the top of the band, so that linear interpolation loses under 6% there
COLUMNS_PER_CYCLE = 2.5
RESAMPLING_TAPS = 12
STOP_BAND_DB = 50.0
TAPERED_SHARE = {"none": 0.0, "tukey": 0.5, "hann": 1.0}


class Beamformer:
    """Photoacoustic (one-way) or, with `echo`, unsteered plane-wave (two-way) imaging."""

    def __init__(
        self,
        probe: Probe,
        sampling: Sampling,
        grid: Grid | None = None,
        focusing: Focusing | None = None,
        *,
        echo: bool = False,
        threads: int = THREADS,
    ) -> None:
        self.grid = grid = grid or Grid()
        focusing = focusing or Focusing()
        self._shape = (probe.elements, sampling.samples)
        band_mhz = focusing.band_mhz or pass_band(probe.band_mhz)
        taps = analytic_taps(band_mhz, sampling.rate_mhz)
        self._taps = np.stack([taps.real, taps.imag], axis=-1).astype(np.float32)
        upsampling = len(taps)

        # The steepest accepted ray sets the finest lateral detail, and so how many columns a pitch needs.
        speed = focusing.sound_speed_m_per_s / 1000  # mm/us
        cycles_per_pitch = probe.pitch_mm * band_mhz[1] / speed / math.hypot(1, 2 * focusing.f_number)
        self._phases = math.ceil(COLUMNS_PER_CYCLE * cycles_per_pitch)
        step_mm = probe.pitch_mm / self._phases
        position = (grid.x_mm - probe.element_x_mm[0]) / step_mm
        needed, block = math.ceil(position[-1]) - math.floor(position[0]) + 1, LANES * self._phases
        self._columns = math.ceil(needed / block) * block
        self._first_column = math.floor(position[0]) - (self._columns - needed) // 2
        span = (probe.elements - 1) * self._phases
        distances = max(self._first_column + self._columns, span - self._first_column + 1)
        run = LANES + math.ceil(probe.elements / LANES) * LANES
        if 12 * grid.rows * distances + 8 * sampling.samples * upsampling * run > MAX_TABLE_BYTES:
            raise ValueError(f"this array, record and grid need over {MAX_TABLE_BYTES >> 20} MB of tables")
        self._sources, self._mix = _resampler(position - self._first_column, self._columns)

        z_mm, offset_mm = grid.z_mm[:, None], np.arange(distances) * step_mm
        time_us = np.hypot(z_mm, offset_mm) / speed + probe.lens_delay_us + focusing.time_zero_us
        if echo:
            time_us += z_mm / speed + probe.lens_delay_us
        sample = (time_us - sampling.first_sample_us) * sampling.rate_mhz * upsampling
        last = (sampling.samples - 1) * upsampling
        weight = aperture_weights(z_mm, offset_mm, probe, focusing) * ((sample >= 0) & (sample < last))
        row = np.clip(sample, 0, last - 1).astype(np.int32)
        self._starts = row * 2 * run + LANES
        late = weight * (sample - row)
        self._weights = np.stack([weight - late, late], axis=-1).astype(np.float32)
        self._reach = ((weight > 0) * np.arange(1, distances + 1)).max(axis=1).astype(np.int32)
        used = row[weight > 0]
        if not used.size:
            raise ValueError("the record holds no sound from the imaged region")
        self._span = (int(used.min()) // upsampling, (int(used.max()) + 1) // upsampling + 1)

        # One spare row, because the zeros before each run also close the run before it.
        self._analytic = _cache_aligned_zeros((sampling.samples * upsampling + 1, 2, run))
        self._lock = threading.Lock()
        self._threads = threads
        self._pool = ThreadPoolExecutor(threads)

    @property
    def table_bytes(self) -> int:
        return sum(a.nbytes for a in (self._starts, self._weights, self._mix, self._sources, self._analytic))

    def __call__(self, channels: NDArray) -> NDArray[np.float32]:
        """(element, time) samples to a (z, x) envelope."""
        with self._lock:
            self.band_pass(channels)
            return self.focus()

    def band_pass(self, channels: NDArray) -> None:
        """The first half of a call: convert the samples to their band-limited analytic signal."""
        if channels.shape != self._shape:
            raise ValueError(f"expected channel data of shape {self._shape}, not {channels.shape}")
        channels = read_only(channels, np.int16 if channels.dtype == np.int16 else np.float32)
        self._in_parallel(filter_channels, channels, self._taps, self._analytic, *self._span)

    def focus(self) -> NDArray[np.float32]:
        """The second half of a call: sum, resample and take the envelope."""
        image = np.empty(self.grid.shape, np.float32)
        delays = (self._starts, self._weights, self._reach)
        columns = (self._phases, self._first_column, self._columns, self._sources, self._mix)
        self._in_parallel(sum_to_envelope, self._analytic, self._shape[0], *delays, *columns, image)
        return image

    def _in_parallel(self, function: Callable[..., None], *arguments: object) -> None:
        # Plain threads sleep when idle and may be used from any thread; Numba's own pools promise neither.
        others = [self._pool.submit(function, *arguments, i, self._threads) for i in range(1, self._threads)]
        function(*arguments, 0, self._threads)
        for other in others:
            other.result()


def pass_band(probe_band_mhz: tuple[float, float]) -> tuple[float, float]:
    """The default filter: a little wider than the probe."""
    return 0.75 * probe_band_mhz[0], 1.15 * probe_band_mhz[1]


def analytic_taps(band_mhz: tuple[float, float], rate_mhz: float) -> NDArray[np.complex128]:
    """A (sub-sample, tap) filter that passes only the band's positive frequencies, and upsamples.

    The band may lie above half the sampling rate, as in band-pass sampling, but not across a multiple of it.
    """
    low, high = band_mhz
    if not 0 < low < high:
        raise ValueError(f"the band {low:g} to {high:g} MHz must run upwards from above zero")
    nyquist = rate_mhz / 2
    zone = (low + high) / 2 // nyquist
    transition = min(2 * (low - zone * nyquist), 2 * ((zone + 1) * nyquist - high), 0.6 * (high - low))
    if transition < rate_mhz / 1000 or zone > 8:
        raise ValueError(f"the band {low:g} to {high:g} MHz cannot be filtered from {rate_mhz:g} MS/s data")
    # Kaiser's design formulas.
    half = math.ceil((STOP_BAND_DB - 8) / (2.285 * 4 * math.pi * transition / rate_mhz))
    beta = 0.1102 * (STOP_BAND_DB - 8.7)
    upsampling = math.ceil(SAMPLES_PER_CYCLE * high / rate_mhz)
    lag = np.arange(upsampling)[:, None] / upsampling - np.arange(-half, half + 1)
    window = np.i0(beta * np.sqrt(1 - (lag / (half + 1)) ** 2))
    low_pass = window * np.sinc(lag * (high - low) / rate_mhz)
    taps = (
        2
        * low_pass
        / low_pass.sum(axis=1, keepdims=True)
        * np.exp(1j * np.pi * lag * (low + high) / rate_mhz)
    )
    # No response at all to a converter's offset.
    return taps - window * taps.sum(axis=1, keepdims=True) / window.sum(axis=1, keepdims=True)


def aperture_weights(
    z_mm: NDArray, offset_mm: NDArray, probe: Probe, focusing: Focusing
) -> NDArray[np.float64]:
    """The weight of an element `offset_mm` to the side of a pixel at depth `z_mm`."""
    if not focusing.f_number:
        return np.ones(np.broadcast_shapes(z_mm.shape, offset_mm.shape))
    edge = offset_mm / np.maximum(z_mm / (2 * focusing.f_number), 2 * probe.pitch_mm)
    if share := TAPERED_SHARE[focusing.apodisation]:
        return (1 + np.cos(np.pi * np.clip((edge - 1 + share) / share, 0, 1))) / 2
    return (edge <= 1).astype(np.float64)


def _resampler(position: NDArray[np.float64], columns: int) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """Least-squares band-limited interpolation, which turns one-sided at the edges."""
    taps, width = np.arange(RESAMPLING_TAPS), 2 / COLUMNS_PER_CYCLE
    sources = np.clip(np.floor(position) + 1 - RESAMPLING_TAPS // 2, 0, columns - RESAMPLING_TAPS)
    among = np.sinc(width * (taps[:, None] - taps)) + 1e-5 * np.eye(RESAMPLING_TAPS)
    mix = np.linalg.solve(among, np.sinc(width * (position - sources - taps[:, None])))
    return sources.astype(np.int32), np.ascontiguousarray(mix.T, np.float32)


def _cache_aligned_zeros(shape: tuple[int, ...]) -> NDArray[np.float32]:
    spare = np.zeros(math.prod(shape) + 16, np.float32)
    start = -spare.ctypes.data % 64 // 4
    return spare[start : start + math.prod(shape)].reshape(shape)
