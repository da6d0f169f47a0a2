"""Delay-and-sum for a linear array: channel data in, envelope image out."""

import threading
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ....drivers.probe import Probe, Sampling
from ....models.threads import THREADS, in_parallel, threads_for
from ..grid import Grid
from . import interpolation, tables
from .band_pass import BandPass, check_table_size
from .focusing import Focusing
from .kernels import delay_and_sum, mix_to_envelope
from .lanes import LANES, Floats, aligned_zeros
from .steering import SteeredDelays, shear_of
from .tables import Delays, Resampling, Spectrum
from .travel import SILENT, PlaneWave, Travel, aperture_weights, per_wave

DELAY_BYTES = 12  # a start and two weights
STEERED_DELAY_BYTES = 40  # on both sides, with what they are made from
MULTIPLY_ADDS = 4  # for each element of each summed pixel: two complex samples


class Beamformer:
    """Photoacoustic (one-way) or, with `echo`, plane-wave (two-way) imaging.

    Channel data is (element, time). With steered `waves` it is (wave, element, time), and their images
    are compounded coherently, as a mean.

    A call is `focus` and then `envelope`. Between the two lies a *field*: the complex image, on only as many
    depths as its band needs. Fields are linear in the channel data, so they can be kept and mixed.
    """

    def __init__(
        self,
        probe: Probe,
        sampling: Sampling,
        grid: Grid,
        focusing: Focusing | None = None,
        *,
        echo: bool = False,
        waves: Sequence[PlaneWave] = (),
        threads: int = THREADS,
    ) -> None:
        self.grid = grid
        self._probe = probe
        self._focusing = focusing or Focusing()
        self._waves = tuple(waves)
        self._threads = threads
        self._lock = threading.Lock()
        self._travel = Travel.of(probe, sampling, self._focusing, echo or bool(waves))

        band_mhz = self._focusing.band_for(probe)
        shears_us = [shear_of(wave, probe).delays_us for wave in waves]
        self._band_pass = BandPass(probe.elements, sampling, band_mhz, shears_us)

        spectrum = Spectrum.of(band_mhz, self._focusing.f_number, self._travel, waves)
        self._columns = tables.choose_columns(probe, self.grid, spectrum)
        entries = self.grid.rows * self._columns.distances(probe.elements)
        check_table_size(entries * (STEERED_DELAY_BYTES if waves else DELAY_BYTES))
        self._across = tables.resampling_across(probe, self.grid, self._columns)
        z_mm, self._down = self._summed_rows(spectrum)
        self._to_baseband = (
            np.exp(-2j * np.pi * spectrum.carrier * z_mm).astype(np.complex64).view(np.float32)
        )
        self._plan_delays(z_mm)

        self.field_shape = (len(self._across.weights), len(z_mm), 2, LANES)
        self._field = aligned_zeros((2 if waves else 1, *self.field_shape))  # the second is for one wave

    def _summed_rows(self, spectrum: Spectrum) -> tuple[NDArray, Resampling]:
        """The (row, 1) depths in mm at which to sum, and how the grid's other rows follow from them.

        Rows are interpolated only where the image is smooth. It is not at the record's ends, nor where an
        aperture with no taper takes in another element.
        """
        z_mm = self.grid.z_mm
        smooth = self._recorded(self._travel.arrival_us(z_mm, 0) * self._band_pass.rate_mhz) & (z_mm >= 0)
        if self._focusing.f_number and self._focusing.apodisation == "none":
            smooth[:] = False
        summed, sources, weights = interpolation.down(smooth, spectrum.down * self.grid.pixel_mm)
        return z_mm[summed, None], Resampling(sources, weights)

    def _recorded(self, sample: NDArray) -> NDArray[np.bool_]:
        return (sample >= 0) & (sample < self._band_pass.last)

    def _plan_delays(self, z_mm: NDArray) -> None:
        probe, columns, band_pass = self._probe, self._columns, self._band_pass
        offset_mm = np.arange(columns.distances(probe.elements)) * probe.pitch_mm / columns.phases
        weight = aperture_weights(z_mm, offset_mm, probe, self._focusing)
        if self._waves:
            self._steered = SteeredDelays(probe, self._travel, columns, z_mm, weight, band_pass)
            self._delays = self._steered.table
            if not any(map(self._steered.fill, self._waves)):
                raise ValueError(SILENT)
        else:
            sample = self._travel.arrival_us(z_mm, offset_mm) * band_pass.rate_mhz
            weight = weight * self._recorded(sample)
            earlier = np.clip(sample, 0, band_pass.last - 1).astype(np.int32)
            later_weight = weight * (sample - earlier)
            self._delays = Delays(
                starts=earlier * 2 * band_pass.run + LANES,
                weights=np.stack([weight - later_weight, later_weight], axis=-1).astype(np.float32),
                spans=tables.element_spans(tables.reach_of(weight), columns, probe.elements),
            )
            used = earlier[weight > 0]
            if not used.size:
                raise ValueError(SILENT)
            self._used_rows = (int(used.min()), int(used.max()) + 1)
        terms = columns.total * np.count_nonzero(weight) / columns.phases
        self._sum_threads = threads_for(MULTIPLY_ADDS * terms, self._threads)

    @property
    def table_bytes(self) -> int:
        delays = self._delays
        arrays = (delays.starts, delays.weights, delays.spans, *self._across, *self._down)
        return sum(array.nbytes for array in (*arrays, self._band_pass.analytic, self._field))

    def __call__(self, channels: NDArray) -> Floats:
        """Channel data to a (z, x) envelope."""
        image = np.empty(self.grid.shape, np.float32)
        with self._lock:
            self.focus(channels, self._field[0])
            self.envelope(self._field, {0: 1.0}, image)
        return image

    def band_pass(self, channels: NDArray) -> None:
        """The first step of `focus`, for data with no steering."""
        self._band_pass(channels, *self._used_rows, self._threads)

    def focus(self, channels: NDArray, field: Floats) -> None:
        """Fill an array of `field_shape` from channel data. For one thread at a time."""
        if not self._waves:
            self.band_pass(channels)
            self._sum(field)
            return
        field[:] = 0
        for number, record in enumerate(per_wave(channels, self._waves)):
            if used_rows := self._steered.fill(self._waves[number]):
                self._band_pass(record, *used_rows, self._threads, shear=number)
                self._sum(self._field[1])
                field += self._field[1]
        field /= len(self._waves)

    def _sum(self, field: Floats) -> None:
        in_parallel(
            self._sum_threads,
            delay_and_sum,
            self._band_pass.analytic,
            self._delays,
            self._columns,
            self._across,
            self._to_baseband,
            field,
        )

    def envelope(self, fields: Floats, weights: dict[int, float], image: Floats) -> None:
        """Fill a (z, x) image with the envelope of a sum of fields, which `weights` names by their index."""
        chosen = np.fromiter(weights, np.int32)
        shares = np.fromiter(weights.values(), np.float32)
        threads = threads_for(interpolation.TAPS * image.size, self._threads)
        in_parallel(threads, mix_to_envelope, fields, chosen, shares, self._down, image)
