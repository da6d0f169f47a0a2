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
from .lanes import (
    HALF,
    LANES,
    OCTET,
    PAIR,
    QUAD,
    Floats,
    aligned_zeros,
    claim,
    half_zeros,
    hold_back_loads,
    load,
    load_half,
    scatter_quads,
    store,
    transpose,
    zeros,
)

MAX_TABLE_BYTES = 2**30
SAMPLES_PER_CYCLE = 7.5  # at the top of the band, so that linear interpolation loses under 6% there
STOP_BAND_DB = 50.0
FINE_TAPS = 6
BAND_SHARE = 0.52  # of the coarse rate, that so many taps can interpolate
CHUNK_STEPS = 48
NO_CHANNEL = -1


class Filter(NamedTuple):
    """The long filter, which runs once every `step` samples, and the short one that fills in between."""

    taps: Floats  # (tap, real or imaginary)
    step: int
    fine: Floats  # (row within a step, tap, real or imaginary)


class Feed(NamedTuple):
    """What each lane filters. A delay's whole samples move its start, and the fraction needs its own taps."""

    starts: NDArray[np.uint32]  # (lane,): in the flat, padded samples
    taps: Floats | None = None  # (block of lanes, tap, real or imaginary, lane)


class BandPass:
    """Fills `analytic`, which is (time, real or imaginary, run). A run is LANES zeros, then the elements.

    The long filter runs only once a *step* of a few samples, which is all that the band needs. A short one
    then makes several rows of each step.

    Each of `shears_us` holds a delay for every element, which a call can apply as it filters. The record
    grows by the longest of them.

    With `pairs`, which holds (pair, side) channels or NO_CHANNEL, `analytic` is instead (pair, time, quad).
    A quad is the real part of both sides, and then the imaginary part of both.
    """

    def __init__(
        self,
        elements: int,
        sampling: Sampling,
        band_mhz: tuple[float, float],
        shears_us: Sequence[NDArray[np.floating]] = (),
        pairs: NDArray[np.intp] | None = None,
    ) -> None:
        self._shape = (elements, sampling.samples)
        self._paired = pairs is not None
        self._filter = _design(band_mhz, sampling.rate_mhz)
        taps, step, fine = self._filter
        rows = len(fine)
        self._longest = math.ceil(max((each.max() for each in shears_us), default=0) * sampling.rate_mhz)
        samples = sampling.samples + self._longest
        self.rate_mhz = sampling.rate_mhz * rows / step
        self.last = (samples - 1) * rows // step  # the last row within the record

        channels = np.arange(elements) if pairs is None else pairs.ravel()
        channels = np.pad(channels, (0, -len(channels) % LANES), constant_values=NO_CHANNEL)
        self.run = LANES + len(channels)
        # One spare row, because the zeros before each run also close the run before it.
        shape = (self.last + rows + 1, 2, self.run)
        if self._paired:
            # An odd number of cache lines long, or the pairs would evict each other as they are written.
            shape = (len(channels) // 2, (shape[0] | 7) + 5, QUAD)
        self._lead = len(taps) // 2 + (FINE_TAPS // 2 - 1) * step + self._longest
        width = samples + self._longest + len(taps) + FINE_TAPS * step + QUAD
        own_taps = len(shears_us) * len(channels) * taps.size
        check_table_size(4 * (math.prod(shape) + (elements + 1) * width + own_taps))
        self.analytic = aligned_zeros(shape)
        self._padded = np.zeros((elements + 1, width), np.float32)  # the last row is NO_CHANNEL's
        self._plain = Feed((channels % len(self._padded) * width).astype(np.uint32))
        self._sheared = [self._delayed(each[channels], band_mhz, sampling.rate_mhz) for each in shears_us]

    def _delayed(self, delays_us: NDArray, band_mhz: tuple[float, float], rate_mhz: float) -> Feed:
        whole = np.rint(delays_us * rate_mhz).astype(np.intp)
        taps, _ = _analytic_taps(band_mhz, rate_mhz, delays_us * rate_mhz - whole)
        by_lane = _parts(taps).reshape(-1, LANES, taps.shape[1], 2).transpose(0, 2, 3, 1)
        aligned = aligned_zeros(by_lane.shape)
        aligned[:] = by_lane
        return Feed((self._plain.starts + self._longest - whole).astype(np.uint32), aligned)

    def __call__(
        self, channels: NDArray, first: int, last: int, threads: int, shear: int | None = None
    ) -> None:
        """Filter (element, time) samples into rows `first` to `last`, inclusive, with one of the shears."""
        if channels.shape != self._shape:
            raise ValueError(f"expected channel data of shape {self._shape}, not {channels.shape}")
        taps, step, fine = self._filter
        rows = len(fine)
        first_step, last_step = first // rows, last // rows + 1
        self._pad(channels, first_step * step - self._lead, (last_step + 1) * step + self._lead)
        threads = threads_for(taps.size * len(channels) * (last_step - first_step), threads)
        feed = self._plain if shear is None else self._sheared[shear]
        arguments = (self._padded, *feed, self._filter, self.analytic, self._paired, first_step, last_step)
        in_parallel(threads, _filter, *arguments)

    def _pad(self, channels: NDArray, start: int, stop: int) -> None:
        """Copy these samples. Holding the end ones keeps a converter's offset from ringing the filter."""
        lead, samples = self._lead, channels.shape[1]
        if start < 0:
            self._padded[:-1, :lead] = channels[:, :1].astype(np.float32)
        if stop > samples:
            self._padded[:-1, lead + samples :] = channels[:, -1:].astype(np.float32)
        start, stop = max(start, 0), min(stop, samples)
        self._padded[:-1, lead + start : lead + stop] = channels[:, start:stop]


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
    starts: NDArray[np.uint32],
    own_taps: Floats | None,
    design: Filter,
    analytic: Floats,
    paired: bool,
    first: int,
    last: int,
    claimed: NDArray,
) -> None:
    """Filter steps `first` up to `last` of the samples in `padded`, as a `Feed` says."""
    taps, step, fine = design
    samples = np.empty(((CHUNK_STEPS + FINE_TAPS) * step + len(taps) + QUAD) * LANES, np.float32)
    coarse = np.empty((CHUNK_STEPS + FINE_TAPS) * PAIR, np.float32)
    while True:
        start = first + claim(claimed) * CHUNK_STEPS
        if start >= last:
            return
        count = min(CHUNK_STEPS, last - start)
        # Each thread writes whole rows, or they would keep taking cache lines from each other.
        for block in range(0, len(starts), LANES):
            for lane in range(0, LANES, OCTET):
                sources = starts[block + lane : block + lane + OCTET]
                for time in range(0, (count + FINE_TAPS - 2) * step + len(taps), QUAD):
                    transpose(padded, sources, start * step + time, samples, time * LANES + lane)
            if own_taps is None:
                _convolve(samples, taps, step, count + FINE_TAPS - 1, coarse)
            else:
                _convolve_each(samples, own_taps[block // LANES], step, count + FINE_TAPS - 1, coarse)
            _upsample(coarse, fine, count, analytic, paired, start * len(fine), block)


@kernel
def _convolve(samples: Floats, taps: Floats, step: int, count: int, coarse: Floats) -> None:
    """(time, lane) samples to `count` steps of (step, real or imaginary, lane).

    The taps' real part is even about the middle and their imaginary part is odd, which halves the work.
    """
    middle = len(taps) // 2
    for index in range(count):
        early, late = index * step * LANES, (index * step + 2 * middle) * LANES
        # A left half and then a right one: with all of the lanes loaded at once, the registers overflow.
        left_real = taps[middle, 0] * load_half(samples, early + middle * LANES)
        right_real = taps[middle, 0] * load_half(samples, early + middle * LANES + HALF)
        left_imaginary, right_imaginary = half_zeros(), half_zeros()
        for tap in range(np.uintp(middle)):
            even, odd = taps[tap, 0], taps[tap, 1]
            before, after = load_half(samples, early), load_half(samples, late)
            left_real += even * (before + after)
            left_imaginary += odd * (before - after)
            hold_back_loads()
            before, after = load_half(samples, early + HALF), load_half(samples, late + HALF)
            right_real += even * (before + after)
            right_imaginary += odd * (before - after)
            hold_back_loads()
            early, late = early + LANES, late - LANES
        store(coarse, index * PAIR, left_real)
        store(coarse, index * PAIR + HALF, right_real)
        store(coarse, index * PAIR + LANES, left_imaginary)
        store(coarse, index * PAIR + LANES + HALF, right_imaginary)


@kernel
def _convolve_each(samples: Floats, taps: Floats, step: int, count: int, coarse: Floats) -> None:
    """As `_convolve`, where each lane has its own taps: (tap, real or imaginary, lane)."""
    for index in range(count):
        real, imaginary = zeros(), zeros()
        for tap in range(len(taps)):
            values = load(samples, (index * step + tap) * LANES)
            real += load(taps, tap * PAIR) * values
            imaginary += load(taps, tap * PAIR + LANES) * values
        store(coarse, index * PAIR, real)
        store(coarse, index * PAIR + LANES, imaginary)


@kernel
def _upsample(
    coarse: Floats, fine: Floats, count: int, analytic: Floats, paired: bool, row: int, block: int
) -> None:
    """Interpolate `count` steps into `analytic`, from this row on, for the lanes from `block` on."""
    run, trace = analytic.shape[2], analytic.shape[1] * QUAD
    for index in range(count):
        for within in range(len(fine)):
            if within == 0:  # the long filter made this row itself
                at = (index + FINE_TAPS // 2 - 1) * PAIR
                real, imaginary = load(coarse, at), load(coarse, at + LANES)
            else:
                real, imaginary = zeros(), zeros()
                for tap in range(FINE_TAPS):
                    at, cos, sin = (index + tap) * PAIR, fine[within, tap, 0], fine[within, tap, 1]
                    values = load(coarse, at)
                    real += cos * values
                    imaginary += sin * values
                    values = load(coarse, at + LANES)
                    real -= sin * values
                    imaginary += cos * values
            if paired:
                scatter_quads(analytic, block // 2 * trace + row * QUAD, trace, real, imaginary)
            else:
                store(analytic, 2 * row * run + LANES + block, real)
                store(analytic, (2 * row + 1) * run + LANES + block, imaginary)
            row += 1
