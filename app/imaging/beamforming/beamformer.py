"""Delay-and-sum for a linear array: channel data in, envelope image out."""

import math
import threading

import numpy as np
from numpy.typing import NDArray

from ....drivers.probe import Probe, Sampling
from ....models.threads import THREADS, in_parallel, threads_for
from ..grid import Grid
from . import interpolation
from .band_pass import BandPass, check_table_size
from .focusing import Focusing, pass_band
from .kernels import delay_and_sum, mix_to_envelope
from .lanes import LANES, PAIR, Floats, aligned_zeros

TAPERED_SHARE = {"none": 0.0, "tukey": 0.5, "hann": 1.0}


class Beamformer:
    """Photoacoustic (one-way) or, with `echo`, unsteered plane-wave (two-way) imaging.

    A call is `focus` and then `envelope`. Between the two lies a *field*: the complex image, on only as many
    depths as its band needs. Fields are linear in the channel data, so they can be kept and mixed.
    """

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
        self._threads, self._lock = threads, threading.Lock()
        band_mhz = focusing.band_mhz or pass_band(probe.band_mhz)
        self._band_pass = band_pass = BandPass(probe.elements, sampling, band_mhz)
        speed = focusing.sound_speed_m_per_s / 1000  # mm/us
        lowest, highest = (mhz / speed for mhz in band_mhz)  # cycles/mm
        steepest = math.atan2(1, 2 * focusing.f_number)

        def sample_at(z_mm: NDArray, offset_mm: NDArray | float) -> NDArray:
            time_us = (np.hypot(z_mm, offset_mm) + echo * z_mm) / speed + focusing.time_zero_us
            time_us += (1 + echo) * probe.lens_delay_us - sampling.first_sample_us
            return time_us * band_pass.rate_mhz

        def recorded(sample: NDArray) -> NDArray[np.bool_]:
            return (sample >= 0) & (sample < band_pass.last)

        # The steepest accepted ray sets the finest lateral detail, and so how many columns a pitch needs.
        phases = math.ceil(2 * highest * math.sin(steepest) * probe.pitch_mm / interpolation.BAND_SHARE)
        blocks, first_column, position = _columns(probe, grid, phases)
        columns = blocks * LANES * phases
        distances = max(first_column + columns, (probe.elements - 1) * phases - first_column + 1)
        check_table_size(12 * grid.rows * distances)
        sources, mix = interpolation.across(position, columns)
        block, lane, phase = np.unravel_index(sources, (blocks, LANES, phases))
        self._columns = (phases, first_column)
        self._across = (((block * phases + phase) * PAIR + lane).astype(np.int32), mix)

        # Along depth, the image's band is no wider than its highest frequency. The image is not smooth at the
        # record's ends, nor where an aperture with no taper takes in another element.
        smooth = recorded(sample_at(grid.z_mm, 0)) & (grid.z_mm >= 0)
        smooth &= not (focusing.f_number and focusing.apodisation == "none")
        summed, *self._down = interpolation.down(smooth, (1 + echo) * highest * grid.pixel_mm)
        z_mm, offset_mm = grid.z_mm[summed, None], np.arange(distances) * probe.pitch_mm / phases
        carrier = (lowest * (math.cos(steepest) + echo) + highest * (1 + echo)) / 2
        self._to_baseband = np.exp(-2j * np.pi * carrier * z_mm).astype(np.complex64).view(np.float32)
        self.field_shape = (len(mix), len(z_mm), 2, LANES)
        self._field = aligned_zeros((1, *self.field_shape))

        sample = sample_at(z_mm, offset_mm)
        weight = aperture_weights(z_mm, offset_mm, probe, focusing) * recorded(sample)
        row = np.clip(sample, 0, band_pass.last - 1).astype(np.int32)
        late = weight * (sample - row)
        reach = ((weight > 0) * np.arange(1, distances + 1)).max(axis=1)  # in columns
        origins = first_column + LANES * phases * np.arange(blocks)[:, None]
        spans = np.stack([(origins - reach) // phases + 1, (origins + reach - 2) // phases + 2], axis=-1)
        self._delays = (
            row * 2 * band_pass.run + LANES,
            np.stack([weight - late, late], axis=-1).astype(np.float32),
            spans.clip(1 - LANES, probe.elements).astype(np.int32),
        )
        used = row[weight > 0]
        if not used.size:
            raise ValueError("the record holds no sound from the imaged region")
        self._span = (int(used.min()), int(used.max()) + 1)
        self._sum_threads = threads_for(4 * columns * used.size / phases, threads)

    @property
    def table_bytes(self) -> int:
        tables = (*self._delays, *self._across, *self._down, self._band_pass.analytic, self._field)
        return sum(table.nbytes for table in tables)

    def __call__(self, channels: NDArray) -> Floats:
        """(element, time) samples to a (z, x) envelope."""
        image = np.empty(self.grid.shape, np.float32)
        with self._lock:
            self.focus(channels, self._field[0])
            self.envelope(self._field, {0: 1.0}, image)
        return image

    def band_pass(self, channels: NDArray) -> None:
        """The first step of `focus`."""
        self._band_pass(channels, *self._span, self._threads)

    def focus(self, channels: NDArray, field: Floats) -> None:
        """Fill an array of `field_shape` from (element, time) samples. For one thread at a time."""
        self.band_pass(channels)
        tables = (*self._delays, *self._columns, *self._across, self._to_baseband)
        in_parallel(self._sum_threads, delay_and_sum, self._band_pass.analytic, *tables, field)

    def envelope(self, fields: Floats, weights: dict[int, float], image: Floats) -> None:
        """Fill a (z, x) image with the envelope of a sum of fields, which `weights` names by their index."""
        terms = np.fromiter(weights, np.int32), np.fromiter(weights.values(), np.float32)
        threads = threads_for(interpolation.TAPS * image.size, self._threads)
        in_parallel(threads, mix_to_envelope, fields, *terms, *self._down, image)


def _columns(probe: Probe, grid: Grid, phases: int) -> tuple[int, int, NDArray[np.floating]]:
    """The blocks of columns that cover the grid: how many, their first column, and each pixel's place."""
    position = (grid.x_mm - probe.element_x_mm[0]) * phases / probe.pitch_mm
    needed = math.ceil(position[-1]) - math.floor(position[0]) + 1
    blocks = math.ceil(needed / (LANES * phases))
    first_column = math.floor(position[0]) - (blocks * LANES * phases - needed) // 2
    return blocks, first_column, position - first_column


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
