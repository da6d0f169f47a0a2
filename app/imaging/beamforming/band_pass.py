"""Channel data to its band-limited analytic signal, sampled finely enough for linear interpolation."""

import math

import numpy as np
from numpy.typing import NDArray

from ....drivers.probe import Sampling
from ....models.jit import kernel
from ....models.threads import in_parallel, threads_for
from . import interpolation
from .lanes import LANES, PAIR, Floats, add_scaled, aligned_zeros, claim, load, store, zeros

MAX_TABLE_BYTES = 2**30
SAMPLES_PER_CYCLE = 7.5  # at the top of the band, so that linear interpolation loses under 6% there
STOP_BAND_DB = 50.0
FINE_TAPS = 6
BAND_SHARE = 0.52  # of the coarse rate, that so many taps can interpolate
CHUNK_STEPS = 48


class BandPass:
    """Fills `analytic`, which is (time, real or imaginary, run). A run is LANES zeros, then the elements.

    The long filter runs only once a *step* of a few samples, which is all that the band needs. A short one
    then makes several rows of each step.
    """

    def __init__(self, elements: int, sampling: Sampling, band_mhz: tuple[float, float]) -> None:
        (low, high), rate_mhz, self._shape = band_mhz, sampling.rate_mhz, (elements, sampling.samples)
        taps, width_mhz = _analytic_taps(band_mhz, rate_mhz)
        self._step = step = max(int(BAND_SHARE * rate_mhz / width_mhz), 1)
        needed = SAMPLES_PER_CYCLE * high / rate_mhz  # rows to a sample
        rows = min(math.ceil(needed) * step, math.ceil(2 * needed * step))
        self.rate_mhz = rate_mhz * rows / step
        self.last = (sampling.samples - 1) * rows // step  # the last row within the record

        position = FINE_TAPS // 2 - 1 + np.arange(rows) / rows
        turns = (position[:, None] - np.arange(FINE_TAPS)) * step * (low + high) / 2 / rate_mhz
        fine = interpolation.weights(position, FINE_TAPS, BAND_SHARE) * np.exp(2j * np.pi * turns)
        self._taps, self._fine = (np.stack([c.real, c.imag], -1).astype(np.float32) for c in (taps, fine))

        lanes = math.ceil(elements / LANES) * LANES
        self.run = LANES + lanes
        # One spare row, because the zeros before each run also close the run before it.
        shape = (self.last + rows + 1, 2, self.run)
        self._lead = len(taps) // 2 + (FINE_TAPS // 2 - 1) * step
        padded = (lanes, sampling.samples + len(taps) + FINE_TAPS * step)
        check_table_size(4 * (math.prod(shape) + math.prod(padded)))
        self.analytic, self._padded = aligned_zeros(shape), np.zeros(padded, np.float32)

    def __call__(self, channels: NDArray, first: int, last: int, threads: int) -> None:
        """Filter (element, time) samples into rows `first` to `last`, inclusive."""
        if channels.shape != self._shape:
            raise ValueError(f"expected channel data of shape {self._shape}, not {channels.shape}")
        steps = first // len(self._fine), last // len(self._fine) + 1
        padded, lead, end = self._padded[: len(channels)], self._lead, self._lead + channels.shape[1]
        needed = slice(max(steps[0] * self._step - lead, 0), (steps[1] + 1) * self._step + lead)
        padded[:, lead:end][:, needed] = channels[:, needed]
        # Holding the end samples keeps a converter's offset from ringing the filter.
        padded[:, :lead], padded[:, end:] = channels[:, :1], channels[:, -1:]
        threads = threads_for(2 * len(self._taps) * len(channels) * (steps[1] - steps[0]), threads)
        in_parallel(threads, _filter, self._padded, self._taps, self._step, self._fine, self.analytic, *steps)


def check_table_size(size_bytes: int) -> None:
    if size_bytes > MAX_TABLE_BYTES:
        raise ValueError(f"this array, record and grid need over {MAX_TABLE_BYTES >> 20} MB of tables")


def _analytic_taps(band_mhz: tuple[float, float], rate_mhz: float) -> tuple[NDArray[np.complex128], float]:
    """A filter that passes only the band's positive frequencies, and its width in MHz with both skirts.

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
    window = np.kaiser(2 * half + 3, 0.1102 * (STOP_BAND_DB - 8.7))[1:-1]
    lag = np.arange(half, -half - 1, -1)
    low_pass = window * np.sinc(lag * (high - low) / rate_mhz)
    taps = 2 * low_pass / low_pass.sum() * np.exp(1j * np.pi * lag * (low + high) / rate_mhz)
    # No response at all to a converter's offset.
    return taps - window * taps.sum() / window.sum(), high - low + transition


@kernel
def _filter(
    padded: Floats,
    taps: Floats,
    step: int,
    fine: Floats,
    analytic: Floats,
    first: int,
    last: int,
    claimed: NDArray,
) -> None:
    """Steps `first` up to `last`. `taps` is (tap, real or imaginary), and `fine` is (row, tap, the same)."""
    run = analytic.shape[2]
    samples = np.empty((CHUNK_STEPS + FINE_TAPS) * step * LANES + len(taps) * LANES, np.float32)
    coarse = np.empty((CHUNK_STEPS + FINE_TAPS) * PAIR, np.float32)
    while True:
        start = first + claim(claimed) * CHUNK_STEPS
        if start >= last:
            return
        count = min(CHUNK_STEPS, last - start)
        # Each thread writes whole rows, or they would keep taking cache lines from each other.
        for element in range(0, len(padded), LANES):
            for time in range((count + FINE_TAPS - 2) * step + len(taps)):
                at, source = time * LANES, np.uintp(start * step + time)
                for lane in range(LANES):
                    samples[np.uintp(at + lane)] = padded[np.uintp(element + lane), source]
            _convolve(samples, taps, step, count + FINE_TAPS - 1, coarse)
            _upsample(coarse, fine, count, analytic, start * len(fine) * 2 * run + LANES + element)


@kernel
def _convolve(samples: Floats, taps: Floats, step: int, count: int, coarse: Floats) -> None:
    for index in range(count):
        real, imaginary = zeros(), zeros()
        for tap in range(len(taps)):
            values = load(samples, (index * step + tap) * LANES)
            real = add_scaled(real, taps[tap, 0], values)
            imaginary = add_scaled(imaginary, taps[tap, 1], values)
        store(coarse, index * PAIR, real)
        store(coarse, index * PAIR + LANES, imaginary)


@kernel
def _upsample(coarse: Floats, fine: Floats, count: int, analytic: Floats, target: int) -> None:
    run = analytic.shape[2]
    for index in range(count):
        for row in range(len(fine)):
            real, imaginary = zeros(), zeros()
            for tap in range(FINE_TAPS):
                at, cos, sin = (index + tap) * PAIR, fine[row, tap, 0], fine[row, tap, 1]
                values = load(coarse, at)
                real, imaginary = add_scaled(real, cos, values), add_scaled(imaginary, sin, values)
                values = load(coarse, at + LANES)
                real, imaginary = add_scaled(real, -sin, values), add_scaled(imaginary, cos, values)
            store(analytic, target, real)
            store(analytic, target + run, imaginary)
            target += 2 * run
