"""Delay-and-sum for elements anywhere, optionally weighted by the coherence factor."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ....drivers.probe import Probe, Sampling
from ....models.jit import kernel
from ....models.threads import THREADS, in_parallel
from ..grid import Grid
from .band_pass import BandPass, check_table_size
from .focusing import Focusing, pass_band
from .lanes import LANES, QUADS, Floats, add_product, claim, gather_quads, load, load_doubled, store
from .travel import LEAST_HALF_APERTURE_PITCHES, SILENT, TAPERED_SHARE, PlaneWave, Travel, per_wave

STRIP_ROWS = 4  # that a thread claims at a time: they read nearly the same samples
SHARPEST_TAPER = 1e-6  # stands in for none
single = np.float32  # in a kernel, a plain number would turn the arithmetic to double precision


class Elements(NamedTuple):
    """Positions and unit normals are (element, 3): x, distance from the image plane, and z."""

    positions_mm: NDArray[np.floating]
    normals: NDArray[np.floating] | None = None  # along z by default; their sign does not matter
    live: NDArray[np.bool_] | None = None


class Receivers(NamedTuple):
    """The live elements, as the kernel takes them."""

    channels: NDArray[np.intp]  # each one's row in the channel data
    positions_mm: Floats
    normals: Floats


class Aperture(NamedTuple):
    """The cone in front of an element within which it hears."""

    slope: np.float32  # its radius for each mm ahead; 0 for no cone, as the element hears all round
    least_mm: np.float32  # its radius at the element
    tapered_share: np.float32  # of the radius


class Pixels(NamedTuple):
    """Where the pixels are, and when a wave or the light reaches them, in samples of the analytic signal."""

    x_mm: Floats  # padded to whole blocks of LANES
    z_mm: Floats
    lit_by_x: Floats  # a pixel's time is the sum of these two
    lit_by_z: Floats
    samples_per_mm: np.float32


class Sums(NamedTuple):
    """What each (z, x) pixel has gathered. The last two are filled only for the coherence factor."""

    field: NDArray[np.complex64]
    heard: NDArray[np.bool_]  # (z,): whether any recorded sample falls in that row
    power: Floats
    weight: Floats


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
        waves: Sequence[PlaneWave] = (),
        coherence: bool = False,
    ) -> None:
        count = len(elements.positions_mm)
        live = np.arange(count) if elements.live is None else np.flatnonzero(elements.live)
        normals = np.tile([0.0, 0, 1], (count, 1)) if elements.normals is None else elements.normals
        self.grid = grid
        self.travel = Travel.of(probe, sampling, focusing, echo or bool(waves))
        self.positions_mm = elements.positions_mm[live]
        self._waves = tuple(waves)
        self._coherence = coherence
        self._receivers = Receivers(live, self.positions_mm.astype(single), normals[live].astype(single))
        self._aperture = Aperture(
            slope=single(0.5 / focusing.f_number if focusing.f_number else 0),
            least_mm=single(LEAST_HALF_APERTURE_PITCHES * probe.pitch_mm),
            tapered_share=single(TAPERED_SHARE[focusing.apodisation] or SHARPEST_TAPER),
        )
        self._band_pass = BandPass(count, sampling, focusing.band_mhz or pass_band(probe.band_mhz))
        check_table_size(2 * self._band_pass.analytic.nbytes)
        self.rate_mhz = self._band_pass.rate_mhz
        self._traces = np.empty((len(live), self._band_pass.last + 1, 2), single)

    def analytic(self, channels: NDArray) -> NDArray[np.complex64]:
        """The live elements' band-limited analytic signals, as (element, time) at `rate_mhz`.

        The next call overwrites them.
        """
        self._band_pass(channels, 0, self._band_pass.last, THREADS)
        _by_element(self._band_pass.analytic, self._receivers.channels, self._traces)
        return self._traces.view(np.complex64)[..., 0]

    def __call__(self, channels: NDArray) -> Floats:
        """(element, time) samples, or (wave, element, time) with steered waves, to a (z, x) envelope."""
        shape = self.grid.shape
        power, weight = np.zeros((2, *(shape if self._coherence else (0, 0))), single)
        sums = Sums(np.zeros(shape, np.complex64), np.zeros(self.grid.rows, np.bool_), power, weight)
        records = per_wave(channels, self._waves)
        for record, wave in zip(records, self._waves or [PlaneWave()], strict=True):
            self.analytic(record)
            in_parallel(
                THREADS, _sum, self._traces, self._receivers, self._aperture, self._pixels(wave), sums
            )
        if not sums.heard.any():
            raise ValueError(SILENT)
        image = abs(sums.field)
        if self._coherence:
            # Mallart and Fink's factor: the share of the aperture's energy that adds in phase.
            energy = np.maximum(power.astype(np.float64) * weight, 1e-300)
            image *= np.minimum(image.astype(np.float64) ** 2 / energy, 1).astype(single)
        image /= len(records)
        return image

    def _pixels(self, wave: PlaneWave) -> Pixels:
        travel, z_mm = self.travel, self.grid.z_mm
        x_mm = np.pad(self.grid.x_mm, (0, -self.grid.columns % LANES), "edge")
        by_z_us = travel.offset_us + wave.delay_us + z_mm * travel.outward_us_per_mm(wave)
        return Pixels(
            x_mm=x_mm.astype(single),
            z_mm=z_mm.astype(single),
            lit_by_x=(x_mm * wave.slope_us_per_mm * self.rate_mhz).astype(single),
            lit_by_z=(by_z_us * self.rate_mhz).astype(single),
            samples_per_mm=single(self.rate_mhz / travel.mm_per_us),
        )


@kernel
def _by_element(analytic: Floats, channels: NDArray[np.intp], traces: Floats) -> None:
    """Copy `BandPass.analytic` to (element, time, real or imaginary), in pieces that stay in the cache."""
    samples = traces.shape[1]
    for start in range(0, samples, LANES):
        for element in range(len(channels)):
            lane = np.uintp(LANES + channels[element])
            for time in range(np.uintp(start), np.uintp(min(start + LANES, samples))):
                traces[element, time, 0] = analytic[time, 0, lane]
                traces[element, time, 1] = analytic[time, 1, lane]


@kernel
def _sum(
    traces: Floats, receivers: Receivers, aperture: Aperture, pixels: Pixels, sums: Sums, claimed: NDArray
) -> None:
    """Add each element's trace, which is (time, real or imaginary), to every pixel that it hears.

    A *quad* is two successive complex samples. One load fetches it, and the pixel's value lies between them.
    """
    x_mm, z_mm, lit_by_x, lit_by_z, samples_per_mm = pixels
    field, heard, power, weight = sums
    columns, end = len(x_mm), single(traces.shape[1] - 1)
    starts = np.empty(columns, np.uint32)  # of each column's quad in the trace
    shares = np.empty(2 * columns, single)  # each column's weights for its earlier and its later sample
    quads = np.empty((STRIP_ROWS, 4 * columns), single)  # weighted, and summed over the elements
    while True:
        top = claim(claimed) * STRIP_ROWS
        rows = min(STRIP_ROWS, len(z_mm) - top)
        if rows <= 0:
            return
        quads[:] = 0
        for element in range(len(traces)):
            x, y, z = receivers.positions_mm[element]
            normal_x, normal_y, normal_z = receivers.normals[element]
            trace = traces[element]
            for row in range(top, top + rows):
                down = z_mm[row] - z
                off_row = y * y + down * down  # the squared distance from the element to the row
                facing = down * normal_z - y * normal_y
                left, right = _reach(x_mm, x, off_row, normal_x, facing, aperture)
                first, lit, any_recorded = np.uintp(left), lit_by_z[row], np.int32(0)
                for i in range(np.uintp(max(right - left, 0))):
                    across = x_mm[first + i] - x
                    squared = across * across + off_row
                    sample = lit + lit_by_x[first + i] + np.sqrt(squared) * samples_per_mm
                    recorded = (sample >= 0) & (sample < end)
                    earlier = np.int32(sample if recorded else single(0))
                    share = single(recorded)
                    if aperture.slope:
                        share *= _taper(squared, abs(across * normal_x + facing), aperture)
                    later = share * (sample - single(earlier))
                    starts[i] = earlier + earlier
                    shares[i + i] = share - later
                    shares[i + i + np.uintp(1)] = later
                    any_recorded = np.int32(any_recorded | np.int32(recorded))
                if any_recorded:
                    heard[row] = True
                for i in range(0, right - left, QUADS):
                    at = 4 * ((row - top) * columns + left + i)
                    found = gather_quads(trace, starts, i)
                    store(quads, at, add_product(load(quads, at), load_doubled(shares, 2 * i), found))
                if power.size:
                    count = min(right, field.shape[1]) - left
                    _add_power(trace, starts, shares, count, power[row, left:], weight[row, left:])
        for row in range(rows):
            for column in range(field.shape[1]):
                real = quads[row, 4 * column] + quads[row, 4 * column + 2]
                imaginary = quads[row, 4 * column + 1] + quads[row, 4 * column + 3]
                field[top + row, column] += complex(real, imaginary)


@kernel
def _reach(
    x_mm: Floats, x: float, off_row: float, normal_x: float, facing: float, aperture: Aperture
) -> tuple[int, int]:
    """The first and last-plus-one columns of the blocks that an element's cone may touch in a row."""
    if not aperture.slope:
        return 0, len(x_mm)
    radius_mm = (x_mm[LANES - 1] - x_mm[0]) / single(2)  # of a block
    left, right = len(x_mm), 0
    for block in range(0, len(x_mm), LANES):
        across = x_mm[block] + radius_mm - x
        ahead = abs(across * normal_x + facing)
        half = max((ahead + radius_mm * abs(normal_x)) * aperture.slope, aperture.least_mm) + radius_mm
        if across * across + off_row - ahead * ahead < half * half:
            left, right = min(left, block), block + LANES
    return left, right


@kernel
def _taper(squared_mm2: np.float32, ahead_mm: np.float32, aperture: Aperture) -> np.float32:
    """`aperture_weights` for a pixel at this squared distance, which lies this far along the normal."""
    aside_mm = np.sqrt(max(squared_mm2 - ahead_mm * ahead_mm, single(0)))
    inside = single(1) - aside_mm / max(ahead_mm * aperture.slope, aperture.least_mm)
    phase = (min(max(inside / aperture.tapered_share, single(0)), single(1)) - single(0.5)) * single(math.pi)
    # A series for the sine, which unlike the function is vectorised. It errs by under 0.0002.
    square = phase * phase
    sine = phase * (single(0.9996949) + square * (single(-0.16567) + square * single(0.0075134)))
    return single(0.5) + single(0.5) * sine if inside > 0 else single(0)


@kernel
def _add_power(
    trace: Floats, starts: NDArray[np.uint32], shares: Floats, count: int, power: Floats, weight: Floats
) -> None:
    """Add one element's weighted power, and its weight, to `count` pixels of a row."""
    values = trace.reshape(-1)
    for i in range(count):
        at, early, late = starts[i], shares[2 * i], shares[2 * i + 1]
        if early + late > 0:
            real = early * values[at] + late * values[at + 2]
            imaginary = early * values[at + 1] + late * values[at + 3]
            power[i] += (real * real + imaginary * imaginary) / (early + late)
            weight[i] += early + late
