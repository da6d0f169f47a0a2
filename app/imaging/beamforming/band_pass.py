"""Channel data to its band-limited analytic signal, sampled finely enough for linear interpolation."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ....drivers.probe import Sampling
from ....models.jit import kernel
from ....models.threads import in_parallel, threads_for
from . import interpolation
from .lanes import LANES, PAIR, Floats, add_product, add_scaled, aligned_zeros, claim, load, store, zeros

MAX_TABLE_BYTES = 2**30
SAMPLES_PER_CYCLE = 7.5  # at the top of the band, so that linear interpolation loses under 6% there
STOP_BAND_DB = 50.0
FINE_TAPS = 6
BAND_SHARE = 0.52  # of the coarse rate, that so many taps can interpolate
CHUNK_STEPS = 48


class Filter(NamedTuple):
    """The long filter, which runs once every `step` samples, and the short one that fills in between."""

    taps: Floats  # (tap, real or imaginary)
    step: int
    fine: Floats  # (row within a step, tap, real or imaginary)


class ElementDelays(NamedTuple):
    """A delay for each element, as whole samples and as a long filter of its own for the fraction."""

    whole: NDArray[np.intp]  # (element,): how many samples short of the longest delay it is
    taps: Floats  # (block of elements, tap, real or imaginary, lane)


class BandPass:
    """Fills `analytic`, which is (time, real or imaginary, run). A run is LANES zeros, then the elements.

    The long filter runs only once a *step* of a few samples, which is all that the band needs. A short one
    then makes several rows of each step.

    Each of `shears_us` holds a delay for every element, which a call can apply as it filters. The record
    grows by the longest of them.
    """

    def __init__(
        self,
        elements: int,
        sampling: Sampling,
        band_mhz: tuple[float, float],
        shears_us: Sequence[NDArray[np.floating]] = (),
    ) -> None:
        self._shape = (elements, sampling.samples)
        self._filter = _design(band_mhz, sampling.rate_mhz)
        taps, step, fine = self._filter
        self._longest = math.ceil(max((each.max() for each in shears_us), default=0) * sampling.rate_mhz)
        samples = sampling.samples + self._longest
        self.rate_mhz = sampling.rate_mhz * len(fine) / step
        self.last = (samples - 1) * len(fine) // step  # the last row within the record

        lanes = math.ceil(elements / LANES) * LANES
        self.run = LANES + lanes
        # One spare row, because the zeros before each run also close the run before it.
        shape = (self.last + len(fine) + 1, 2, self.run)
        self._lead = len(taps) // 2 + (FINE_TAPS // 2 - 1) * step + self._longest
        padded = (lanes, samples + self._longest + len(taps) + FINE_TAPS * step)
        check_table_size(4 * (math.prod(shape) + math.prod(padded) + len(shears_us) * lanes * taps.size))
        self.analytic = aligned_zeros(shape)
        self._padded = np.zeros(padded, np.float32)
        self._shears = [
            self._element_delays(np.pad(each, (0, lanes - elements)), band_mhz, sampling.rate_mhz)
            for each in shears_us
        ]

    def _element_delays(
        self, delays_us: NDArray, band_mhz: tuple[float, float], rate_mhz: float
    ) -> ElementDelays:
        whole = np.rint(delays_us * rate_mhz).astype(np.intp)
        taps, _ = _analytic_taps(band_mhz, rate_mhz, delays_us * rate_mhz - whole)
        by_lane = _parts(taps).reshape(-1, LANES, taps.shape[1], 2).transpose(0, 2, 3, 1)
        aligned = aligned_zeros(by_lane.shape)
        aligned[:] = by_lane
        return ElementDelays(self._longest - whole, aligned)

    def __call__(
        self, channels: NDArray, first: int, last: int, threads: int, shear: int | None = None
    ) -> None:
        """Filter (element, time) samples into rows `first` to `last`, inclusive, with one of the shears."""
        if channels.shape != self._shape:
            raise ValueError(f"expected channel data of shape {self._shape}, not {channels.shape}")
        taps, step, fine = self._filter
        first_step, last_step = first // len(fine), last // len(fine) + 1
        padded = self._padded[: len(channels)]
        lead, end = self._lead, self._lead + channels.shape[1]
        needed = slice(max(first_step * step - lead, 0), (last_step + 1) * step + lead)
        padded[:, lead:end][:, needed] = channels[:, needed]
        # Holding the end samples keeps a converter's offset from ringing the filter.
        padded[:, :lead] = channels[:, :1]
        padded[:, end:] = channels[:, -1:]
        threads = threads_for(taps.size * len(channels) * (last_step - first_step), threads)
        delays = None if shear is None else self._shears[shear]
        in_parallel(
            threads, _filter, self._padded, self._filter, delays, self.analytic, first_step, last_step
        )


def check_table_size(size_bytes: int) -> None:
    if size_bytes > MAX_TABLE_BYTES:
        raise ValueError(f"this array, record and grid need over {MAX_TABLE_BYTES >> 20} MB of tables")


def _parts(values: NDArray) -> Floats:
    """With a last axis of real and imaginary parts."""
    return np.stack([np.real(values), np.imag(values)], axis=-1).astype(np.float32)


def _design(band_mhz: tuple[float, float], rate_mhz: float) -> Filter:
    low, high = band_mhz
    taps, width_mhz = _analytic_taps(band_mhz, rate_mhz, np.zeros(1))
    step = max(int(BAND_SHARE * rate_mhz / width_mhz), 1)
    rows_per_sample = SAMPLES_PER_CYCLE * high / rate_mhz
    rows = min(math.ceil(rows_per_sample) * step, math.ceil(2 * rows_per_sample * step))  # to a step
    position = FINE_TAPS // 2 - 1 + np.arange(rows) / rows
    turns = (position[:, None] - np.arange(FINE_TAPS)) * step * (low + high) / 2 / rate_mhz
    fine = interpolation.weights(position, FINE_TAPS, BAND_SHARE) * np.exp(2j * np.pi * turns)
    return Filter(_parts(taps[0]), step, _parts(fine))


def _analytic_taps(
    band_mhz: tuple[float, float], rate_mhz: float, delays: NDArray[np.floating]
) -> tuple[NDArray[np.complex128], float]:
    """(delay, tap) filters that pass only the band's positive frequencies, each with a delay of up to half a
    sample; and their width in MHz with both skirts.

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
    lag = np.arange(half, -half - 1, -1) - delays[:, None]
    beta = 0.1102 * (STOP_BAND_DB - 8.7)
    window = np.i0(beta * np.sqrt(1 - (lag / (half + 1)) ** 2))
    low_pass = window * np.sinc(lag * (high - low) / rate_mhz)
    low_pass /= low_pass.sum(axis=1, keepdims=True)
    taps = 2 * low_pass * np.exp(1j * np.pi * lag * (low + high) / rate_mhz)
    # No response at all to a converter's offset.
    taps -= window * taps.sum(axis=1, keepdims=True) / window.sum(axis=1, keepdims=True)
    return taps, high - low + transition


@kernel
def _filter(
    padded: Floats,
    design: Filter,
    delays: ElementDelays | None,
    analytic: Floats,
    first: int,
    last: int,
    claimed: NDArray,
) -> None:
    """Filter steps `first` up to `last` of the (element, time) samples in `padded`."""
    taps, step, fine = design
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
                for lane in range(LANES):
                    source = start * step + time
                    if delays is not None:
                        source += delays.whole[np.uintp(element + lane)]
                    samples[np.uintp(time * LANES + lane)] = padded[
                        np.uintp(element + lane), np.uintp(source)
                    ]
            if delays is None:
                _convolve(samples, taps, step, count + FINE_TAPS - 1, coarse)
            else:
                _convolve_each(samples, delays.taps[element // LANES], step, count + FINE_TAPS - 1, coarse)
            _upsample(coarse, fine, count, analytic, start * len(fine) * 2 * run + LANES + element)


@kernel
def _convolve(samples: Floats, taps: Floats, step: int, count: int, coarse: Floats) -> None:
    """(time, lane) samples to `count` steps of (step, real or imaginary, lane)."""
    for index in range(count):
        real, imaginary = zeros(), zeros()
        for tap in range(len(taps)):
            values = load(samples, (index * step + tap) * LANES)
            real = add_scaled(real, taps[tap, 0], values)
            imaginary = add_scaled(imaginary, taps[tap, 1], values)
        store(coarse, index * PAIR, real)
        store(coarse, index * PAIR + LANES, imaginary)


@kernel
def _convolve_each(samples: Floats, taps: Floats, step: int, count: int, coarse: Floats) -> None:
    """As `_convolve`, where each lane has its own taps: (tap, real or imaginary, lane)."""
    for index in range(count):
        real, imaginary = zeros(), zeros()
        for tap in range(len(taps)):
            values = load(samples, (index * step + tap) * LANES)
            real = add_product(real, load(taps, tap * PAIR), values)
            imaginary = add_product(imaginary, load(taps, tap * PAIR + LANES), values)
        store(coarse, index * PAIR, real)
        store(coarse, index * PAIR + LANES, imaginary)


@kernel
def _upsample(coarse: Floats, fine: Floats, count: int, analytic: Floats, target: int) -> None:
    """Interpolate `count` steps into rows of `analytic`, from its flat index `target` on."""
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
