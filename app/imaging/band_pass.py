"""One complex filter converts, band-passes and upsamples channel data, and makes its analytic signal."""

import math

import numpy as np
from numpy.typing import NDArray

from ...drivers.probe import Sampling
from ...models.jit import kernel, read_only
from ...models.threads import in_parallel
from .lanes import LANES, Floats, add_scaled, aligned_zeros, claim, load, store, zeros

MAX_TABLE_BYTES = 2**30
SAMPLES_PER_CYCLE = 7.5  # at the top of the band, so that linear interpolation loses under 6% there
STOP_BAND_DB = 50.0
CHUNK_SAMPLES = 128


class BandPass:
    """Fills `analytic`, which is (time, real or imaginary, run). A run is LANES zeros, then the elements."""

    def __init__(self, elements: int, sampling: Sampling, band_mhz: tuple[float, float]) -> None:
        taps = analytic_taps(band_mhz, sampling.rate_mhz)
        self._taps = np.stack([taps.real, taps.imag], axis=-1).astype(np.float32)
        self._shape = (elements, sampling.samples)
        self.rate_mhz = sampling.rate_mhz * len(taps)
        self.last = (sampling.samples - 1) * len(taps)  # the row of the record's last sample
        self.run = LANES + math.ceil(elements / LANES) * LANES
        # One spare row, because the zeros before each run also close the run before it.
        shape = (sampling.samples * len(taps) + 1, 2, self.run)
        check_table_size(4 * math.prod(shape))
        self.analytic = aligned_zeros(shape)

    def __call__(self, channels: NDArray, first: int, last: int, threads: int) -> None:
        """Filter (element, time) samples into rows `first` to `last`, inclusive."""
        if channels.shape != self._shape:
            raise ValueError(f"expected channel data of shape {self._shape}, not {channels.shape}")
        channels = read_only(channels, np.int16 if channels.dtype == np.int16 else np.float32)
        span = first // len(self._taps), last // len(self._taps) + 1
        in_parallel(threads, _filter, channels, self._taps, self.analytic, *span)


def check_table_size(size_bytes: int) -> None:
    if size_bytes > MAX_TABLE_BYTES:
        raise ValueError(f"this array, record and grid need over {MAX_TABLE_BYTES >> 20} MB of tables")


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


@kernel
def _filter(
    channels: NDArray, taps: Floats, analytic: Floats, first: int, last: int, claimed: NDArray
) -> None:
    """`taps` is (sub-sample, tap, real or imaginary)."""
    elements = len(channels)
    upsampling, length, _ = taps.shape
    run = analytic.shape[2]
    chunk = np.empty((CHUNK_SAMPLES + length, LANES), np.float32)
    while True:
        start = first + claim(claimed) * CHUNK_SAMPLES
        if start >= last:
            return
        count = min(CHUNK_SAMPLES, last - start)
        for block in range(0, elements, LANES):
            _transpose(channels, block, start - length // 2, count + length - 1, chunk)
            for sample in range(count):
                for sub in range(upsampling):
                    real, imaginary = zeros(), zeros()
                    for tap in range(length):
                        values = load(chunk, (sample + tap) * LANES)
                        real = add_scaled(real, taps[sub, tap, 0], values)
                        imaginary = add_scaled(imaginary, taps[sub, tap, 1], values)
                    at = ((start + sample) * upsampling + sub) * 2 * run + LANES + block
                    store(analytic, at, real)
                    store(analytic, at + run, imaginary)


@kernel
def _transpose(channels: NDArray, block: int, origin: int, rows: int, chunk: Floats) -> None:
    elements, samples = channels.shape
    before, inside = max(-origin, 0), min(rows, samples - origin)
    for row in range(rows):
        store(chunk, row * LANES, zeros())
    for lane in range(min(LANES, elements - block)):
        element = np.uintp(block + lane)
        for row in range(before, inside):
            chunk[np.uintp(row), lane] = channels[element, np.uintp(origin + row)]
        # Holding the end samples keeps a converter's offset from ringing the filter.
        for row in range(before):
            chunk[row, lane] = channels[element, 0]
        for row in range(inside, rows):
            chunk[row, lane] = channels[element, samples - 1]
